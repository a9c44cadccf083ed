"""Candidates that the user supplies in a COCO file, sorted by the input that they are for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.errors import InputError
from streetveil.files.coco import (
    Coco,
    join_video_frames,
    normalise_file_name,
    parse_coco,
    strip_separators,
)
from streetveil.files.documents import read_json, validate
from streetveil.kinds import MAIN_KINDS, parse_kind
from streetveil.settings import Settings, Thresholds

_DROP = "drop"


@dataclass(frozen=True, eq=False)
class SuppliedCandidates:
    """A file's candidates from `--detections`.

    Attributes:
        size_wh: None if the detections do not list the file.
        thresholds: Those of the model that found them, as far as the detections record them.
    """

    listed_in: str
    size_wh: tuple[int, int] | None
    found: Candidates
    frames: NDArray[np.int64]
    streams: int
    thresholds: Thresholds

    def require_size(self, size_wh: tuple[int, int]) -> None:
        """Refuse a picture that is not listed at its size: the boxes would hide other places."""
        if self.size_wh is None:
            raise InputError(
                f"{self.listed_in} does not list it. Run `streetveil detect` on it too."
            )
        if self.size_wh != size_wh:
            message = "{} lists it at {} x {}, but upright it is {} x {}. Detect on this very file."
            raise InputError(message.format(self.listed_in, *self.size_wh, *size_wh))


class Detections:
    """A COCO file's boxes as candidates. One without a score counts as certain."""

    def __init__(self, path: Path, settings: Settings, names: Sequence[str]) -> None:
        kinds, raw = settings.kinds, _map_classes(read_json(path), settings.class_map)
        coco = parse_coco(raw, str(path), {*MAIN_KINDS, *kinds})
        self._coco = coco = join_video_frames(coco, [normalise_file_name(name) for name in names])
        others = [name for name in coco.other_classes if name != _DROP]
        unknown = [name for name in others if parse_kind(name) is None]
        if named := unknown or others * (not len(coco.kind)):
            raise InputError(
                f"{path}: the boxes of its classes {', '.join(named[:5])} would stay sharp. Say"
                f" what each is, as in --class-map {named[0]}=face, or leave it sharp with"
                f" --class-map {named[0]}={_DROP}."
            )
        # A centre and a width that are shares of the picture add up to 2 at most.
        if len(coco.xyxy) and coco.xyxy.max() <= 2:
            raise InputError(
                f"{path}: its boxes are shares of the picture, so it would hide nothing. Give each"
                " bbox as x, y, width and height in pixels."
            )
        for kind in kinds:
            if kind.info.optional and kind not in coco.kinds:
                raise InputError(
                    f"{path}: it has no class {kind.label}, so no {kind.plural} would be hidden."
                    f" Write it with `streetveil detect --hide {kind.plural}`."
                )
        self._thresholds = read_thresholds(coco)
        self.warnings = [f"{path}: boxes of class {name!r} are not redacted" for name in others]

    def look_up(self, name: str) -> SuppliedCandidates:
        """Return the candidates of one input."""
        coco = self._coco
        index = coco.index_by_name.get(normalise_file_name(name))
        rows = np.zeros(0, np.intp) if index is None else coco.rows_by_image[index]
        scores = np.nan_to_num(coco.score[rows], nan=1.0)
        found = Candidates(coco.xyxy[rows], scores, coco.kind[rows])
        size_wh = None if index is None else coco.images[index].size_wh
        streams = None if index is None else coco.images[index].attributes.get("streams")
        count = streams if isinstance(streams, int) else 1
        frames = coco.frame[rows]
        return SuppliedCandidates(coco.source, size_wh, found, frames, count, self._thresholds)


def read_thresholds(coco: Coco) -> Thresholds:
    """Read the thresholds that `streetveil detect` records with its boxes."""
    recorded = coco.info.get("thresholds") or {}
    return validate(Thresholds, recorded, coco.source, "info", "thresholds")


def _map_classes(raw: Any, class_map: Mapping[str, str]) -> Any:
    """Rename the categories of a COCO document. One that is malformed is refused later."""
    targets = {strip_separators(name): target for name, target in class_map.items()}
    with suppress(AttributeError, KeyError, TypeError):
        for category in raw["categories"]:
            category["name"] = targets.get(strip_separators(category["name"]), category["name"])
    return raw
