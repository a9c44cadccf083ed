"""A model: a folder of ONNX graphs and trainable weights, with a card of their checksums."""

import hashlib
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from streetveil.detect.architecture import ARCHITECTURES, Architecture, ModelName
from streetveil.detect.grid import STRIDES_PX, TRAINED_KINDS
from streetveil.errors import InputError
from streetveil.files.documents import read_json, read_limited, require_version, validate
from streetveil.kinds import AnyClassName, ClassThresholds, Kind
from streetveil.settings import MAX_THRESHOLD

CARD_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "models"
DEFAULT_MODEL: ModelName = "standard"
#: The shipped model that may be used commercially. It has the shape of `standard`.
OPEN_MODEL = "open"
SHIPPED_NAMES = (*ARCHITECTURES, OPEN_MODEL)
#: How the terms of a model begin that may not be used commercially. Records repeat them.
NON_COMMERCIAL_TERMS = "Trained on data that is licensed for non-commercial use only"
CARD, WEIGHTS = "card.json", "weights.pt"
DETECTOR, FLOAT_DETECTOR = "detector.onnx", "detector-float.onnx"
VERIFIER = "verifier.npz"
# A model of version 0.1 may list a separate network, to which its gate's threshold belongs.
_FILTER_NETWORK = "gate.onnx"
#: Scores are quantised to 8 bits, which cannot distinguish values below this.
LOWEST_SCORE = 0.002

MAX_FILE_BYTES = 1 << 30
_REMEDY = (
    f"Give {', '.join(SHIPPED_NAMES)}, a folder that `streetveil train` wrote, or an ONNX file."
)

Score = Annotated[float, Field(ge=LOWEST_SCORE, le=MAX_THRESHOLD)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class GateSetting(_Part):
    """How much smaller the first search is, and the logit in it that asks for the full size."""

    shrink: Literal[1, 2, 4]
    threshold: float


class DataCredit(_Part):
    """A data set that the model was trained on."""

    name: str
    images: int
    objects: int
    licence: str
    labelled_by: str


class Card(_Part):
    """What a model is, where it came from and how well it does.

    Attributes:
        sha256: The checksum of each file in the model's folder.
        architecture: A card that names none is for a network of the standard shape.
        classes: What it finds, in the order of its output channels.
        strides_px: The stride of each of its output grids.
        second_look: The shipped model that rescores this one's large and doubtful boxes.
        size_penalty: The logits that a large box loses for each doubling of its size.
        floor: Candidates are kept down to this score.
        commercial: Training made sure that all that it learned from allows commercial use.
        measured: Figures by name, each with the set that it was measured on.
    """

    format_version: int = CARD_VERSION
    name: str
    sha256: dict[str, str]
    architecture: Architecture = ARCHITECTURES["standard"]
    second_look: ModelName | None = None
    classes: tuple[AnyClassName, ...] = tuple(kind.label for kind in TRAINED_KINDS)
    strides_px: tuple[Annotated[int, Field(ge=1, le=64)], ...] = STRIDES_PX
    thresholds: dict[AnyClassName, Score]
    size_penalty: Annotated[float, Field(ge=0, le=5)] = 1.0
    floor: Score
    gate: GateSetting | None = None
    precision: str
    crops: int
    data: tuple[DataCredit, ...]
    terms: str
    commercial: bool = False
    measured: dict[str, Any] = {}

    @property
    def thresholds_by_kind(self) -> ClassThresholds:
        """The threshold of every class, also of those that this model does not find."""
        return tuple(self.thresholds.get(kind.label, kind.info.threshold) for kind in Kind)

    def to_bytes(self) -> bytes:
        """Serialise the card as the contents of `card.json`."""
        return json.dumps(self.model_dump(), indent=1).encode() + b"\n"


@dataclass(frozen=True, eq=False)
class Model:
    """A card, and by file name the graphs and the verifier's head whose checksums it holds."""

    folder: Path
    card: Card
    graphs: dict[str, bytes]
    second_look: "Model | None" = None  # The model that `card.second_look` names.

    @property
    def name(self) -> str:
        """The name on its card."""
        return self.card.name

    @property
    def terms(self) -> str:
        """The terms of its use."""
        return self.card.terms

    @property
    def gate(self) -> GateSetting | None:
        """Its gate. Without one, every picture is searched whole at full size."""
        return None if _FILTER_NETWORK in self.card.sha256 else self.card.gate

    @property
    def checksum(self) -> str:
        """The checksum of the detector and of any verifier, by which records name the model."""
        detector, verifier = self.card.sha256[DETECTOR], self.card.sha256.get(VERIFIER)
        return hashlib.sha256((detector + verifier).encode()).hexdigest() if verifier else detector


def model_path(model: PathLike[str] | str | None) -> Path:
    """The folder of a shipped model, given its name or None, or else the path that was given.

    A user's own model folder takes precedence over a shipped model of the same name.
    """
    if model is None:
        return SHIPPED / DEFAULT_MODEL
    name = str(model).lower()
    if name in (*SHIPPED_NAMES, "shipped") and not (Path(model) / CARD).is_file():
        return SHIPPED / (DEFAULT_MODEL if name == "shipped" else name)
    return Path(model)


def load_model(model: PathLike[str] | str | None = None) -> Model:
    """Read a model by its name, from its folder, or from any file in that folder.

    Raises:
        InputError: It is missing, damaged, or not one of ours.
    """
    path = model_path(model)
    folder = path if path.is_dir() else path.parent
    if not path.exists():
        raise InputError(f"{path}: there is no such model. {_REMEDY}")
    if not (folder / CARD).is_file():
        raise InputError(f"{path}: not a Streetveil model, since it has no {CARD}. {_REMEDY}")
    raw = read_json(folder / CARD)
    require_version(raw, CARD_VERSION, folder / CARD)
    card = validate(Card, raw, folder / CARD)
    if DETECTOR not in card.sha256 or not (path.is_dir() or path.name in (CARD, *card.sha256)):
        raise InputError(f"{path}: not the model that {folder / CARD} describes. {_REMEDY}")
    names = [name for name in (DETECTOR, FLOAT_DETECTOR, VERIFIER) if name in card.sha256]
    graphs = {name: read_model_file(folder, card, name) for name in names}
    return Model(folder, card, graphs, card.second_look and load_model(SHIPPED / card.second_look))


def read_model_file(folder: Path, card: Card, name: str) -> bytes:
    """Read one of a model's files, and check it against the checksum in its card."""
    data = read_limited(folder / name, MAX_FILE_BYTES)
    if hashlib.sha256(data).hexdigest() != card.sha256.get(name):
        raise InputError(
            f"{folder / name}: the model is damaged, since its checksum is not the one in {CARD}. "
            "Copy or install it again."
        )
    return data
