"""Candidates that the user supplies in a COCO file, sorted by the input that they are for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.errors import InputError
from streetveil.files.coco import join_video_frames, normalise_file_name, read_coco
from streetveil.kinds import MAIN_KINDS, Kind


@dataclass(frozen=True, eq=False)
class SuppliedCandidates:
    """A file's candidates from `--detections`. `size_wh` is None if that file does not list it."""

    listed_in: str
    size_wh: tuple[int, int] | None
    found: Candidates
    frames: NDArray[np.int64]
    streams: int = 1


class Detections:
    """A COCO file's boxes as candidates. One without a score counts as certain."""

    def __init__(self, path: Path, kinds: Collection[Kind], names: Sequence[str]) -> None:
        names = [normalise_file_name(name) for name in names]
        self._coco = coco = join_video_frames(read_coco(path, {*MAIN_KINDS, *kinds}), names)
        if coco.other_classes and not len(coco.kind):
            raise InputError(
                f"{path}: its classes are {', '.join(coco.other_classes[:5])}, so it would hide "
                "nothing. Name them face and plate."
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
        self.warnings = [
            f"{path}: boxes of class {name!r} are not redacted" for name in coco.other_classes
        ]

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
        return SuppliedCandidates(coco.source, size_wh, found, coco.frame[rows], count)
