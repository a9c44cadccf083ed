"""The models of a job, which search each picture together."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates, join_candidates
from streetveil.detect.detector import Detector
from streetveil.detect.foreign import detr
from streetveil.detect.foreign.detector import ForeignDetector, ForeignModel
from streetveil.detect.foreign.onnx_files import read_onnx_model
from streetveil.detect.geometries import search_fisheyes, search_stereo
from streetveil.detect.looks import ViewCounts
from streetveil.detect.merge import merge_duplicates
from streetveil.detect.model import CARD, Model, load_model, model_path
from streetveil.detect.odds import expit, logit
from streetveil.detect.runtime import Device
from streetveil.detect.scope import WHOLE_PHOTO, SearchScope
from streetveil.errors import UsageError
from streetveil.geometry.sphere import Geometry, Sphere, wrap_width
from streetveil.kinds import MAIN_KINDS, ClassThresholds, Kind
from streetveil.settings import Settings

#: One model's name or path, or several. None is the default.
ModelChoice = PathLike[str] | str | Sequence[PathLike[str] | str] | None


@dataclass(frozen=True, eq=False)
class Ensemble:
    """One detector or more. For each class, scores are on the scale of the first that finds it."""

    members: tuple[Detector | ForeignDetector, ...]
    settings: Settings
    device: Device = "cpu"

    @cached_property
    def defaults(self) -> dict[Kind, float]:
        """The models' own threshold for each class that any of them finds."""
        return {
            kind: score for member in self.members[::-1] for kind, score in member.defaults.items()
        }

    @property
    def thresholds(self) -> ClassThresholds:
        """By `Kind`, the score from which a candidate is redacted."""
        defaults = tuple(self.defaults.get(kind, kind.info.threshold) for kind in Kind)
        return self.settings.resolve_thresholds(defaults)

    @property
    def name(self) -> str:
        """The models' names."""
        return " + ".join(member.model.name for member in self.members)

    @property
    def checksum(self) -> str:
        """The checksum by which records name the models."""
        return _combine([member.model.checksum for member in self.members])

    @property
    def terms(self) -> str:
        """The terms of the models' use. If they differ, each model is named with its own."""
        models = [member.model for member in self.members]
        if len({model.terms for model in models}) == 1:
            return models[0].terms
        return " ".join(
            f"For {model.name}: {model.terms.rstrip('.') or 'Not stated'}." for model in models
        )

    @property
    def takes_windows(self) -> bool:
        """Whether every model can search parts of a picture. Others' scale it as a whole."""
        return all(isinstance(member, Detector) for member in self.members)

    @property
    def threads(self) -> int:
        """The number of cores that one file may use."""
        return self.members[0].threads

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that candidates depend on, apart from the picture."""
        return _combine([member.fingerprint for member in self.members])[:16]

    def search(
        self,
        rgb: NDArray[np.uint8],
        geometry: Geometry,
        view_counts: ViewCounts | None = None,
        scope: SearchScope = WHOLE_PHOTO,
    ) -> Candidates:
        """Find all candidates of an upright picture, highest score first."""
        if geometry.circles or (geometry.sphere and geometry.sphere.eyes == 2):
            # These are searched in parts, each with coordinates of its own.
            scope = SearchScope(scope.is_frame)
        scope = replace(scope, up=geometry.up)
        search = partial(self._search_with_all, view_counts or ViewCounts(), scope)
        if geometry.circles:
            return search_fisheyes(rgb, geometry.circles, search, self._confident)
        if geometry.sphere and geometry.sphere.eyes == 2:
            return search_stereo(rgb, geometry.sphere, search, self._confident)
        return search(rgb, geometry.sphere)

    @property
    def _confident(self) -> NDArray[np.float64]:
        return np.array([self.defaults.get(kind, 1.0) for kind in Kind])

    def _search_with_all(
        self,
        view_counts: ViewCounts,
        scope: SearchScope,
        rgb: NDArray[np.uint8],
        sphere: Sphere | None,
    ) -> Candidates:
        parts = [member.search(rgb, sphere, view_counts, scope) for member in self.members]
        if len(parts) == 1:
            return parts[0]
        found = join_candidates(map(self._rescale, parts, self.members))
        finders = Counter(kind for member in self.members for kind in member.defaults)
        is_shared = np.array([finders[kind] > 1 for kind in Kind])[found.kind]
        uncut, wrap_px = np.zeros(is_shared.sum(), np.bool_), wrap_width(rgb.shape[1::-1], sphere)
        merged = merge_duplicates(found[is_shared], uncut, self._confident, wrap_px, sphere)
        found = join_candidates([found[~is_shared], merged])
        return found[np.argsort(-found.score, kind="stable")]

    def _rescale(self, found: Candidates, member: Detector | ForeignDetector) -> Candidates:
        """Shift a member's scores, so that its own thresholds become the ensemble's."""
        shifts = np.zeros(len(Kind))
        for kind, threshold in member.defaults.items():
            shifts[kind] = logit(self.defaults[kind]) - logit(threshold)
        return replace(found, score=expit(logit(found.score) + shifts[found.kind]).round(4))

    def list_warnings(self) -> Iterator[str]:
        """Name the default classes that no model finds."""
        for kind in self.settings.kinds:
            if kind not in self.defaults:
                yield (
                    f"{self.name} finds no {kind.plural}, so they stay sharp. Add a --model that"
                    " does."
                )


def _combine(hashes: Sequence[str]) -> str:
    return hashes[0] if len(hashes) == 1 else hashlib.sha256(repr(hashes).encode()).hexdigest()


def list_choices(choice: ModelChoice) -> list[PathLike[str] | str]:
    """List the models that were named, each once."""
    paths = [choice] if isinstance(choice, str | PathLike) else choice or ()
    return [path for path in dict.fromkeys(paths) if path]


def load_ensemble(
    choice: ModelChoice, settings: Settings, device: Device = "cpu", threads: int = 1
) -> Ensemble:
    """Read the chosen models that find something to hide, and the defaults for what is left.

    Our own default is added only if no chosen model finds faces or plates, since its terms may be
    the very reason for the choice.

    Raises:
        UsageError: A class that was asked for by name is found by no model.
    """
    members = [
        _make_member(_read_model(path), settings, device, threads) for path in list_choices(choice)
    ]
    wanted, found = set(settings.kinds), {kind for member in members for kind in member.defaults}
    members = [member for member in members if wanted & set(member.defaults)]
    if wanted & set(MAIN_KINDS) and not found & set(MAIN_KINDS):
        members.insert(0, Detector(load_model(), settings, device, threads))
    if (wanted - found) & set(detr.BODY_KINDS):
        members.append(ForeignDetector(detr.read_detr_model(None), settings, device, threads))
    ensemble = Ensemble(tuple(members), settings, device)
    missing = sorted(wanted - set(ensemble.defaults))
    if missing and ("hide" in settings.model_fields_set or not members):
        raise UsageError(
            f"no model given finds {missing[0].plural}. Add a --model that does, or change --hide."
        )
    return ensemble


def _read_model(choice: PathLike[str] | str) -> Model | ForeignModel:
    path = model_path(choice)
    folder = path if path.is_dir() else path.parent
    is_own = (folder / CARD).is_file() and (
        path.is_dir() or path.name == CARD or path.stem.startswith("detector")
    )
    if not is_own and (path / detr.CONFIG).is_file():
        return detr.read_detr_model(path)
    if not is_own and path.suffix.lower() in (".onnx", ".json") and path.is_file():
        return read_onnx_model(path)
    return load_model(path)


def _make_member(
    model: Model | ForeignModel, settings: Settings, device: Device, threads: int
) -> Detector | ForeignDetector:
    if isinstance(model, Model):
        return Detector(model, settings, device, threads)
    return ForeignDetector(model, settings, device, threads)
