"""Which finds are faces, which are ignored as doubtful, and which are background."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recipes.open.finds import FOLDER, read_finds
from recipes.open.sources import Photo, Source, gather
from recipes.open.yunet import COLUMNS, SCORE
from streetveil.geometry import boxes

CHECKED = FOLDER / "checked.csv"
_SURE_SCORE, _DOUBTFUL_SCORE = 0.65, 0.3
# A box that the publisher drew needs less from YuNet.
_SCORE_ON_A_HEAD, _SCORE_OF_A_GOOD_FIT = 0.35, 0.6
# A head that is this clear, and yet has no trace of a face, is seen from behind.
_CLEAR_HEAD_PX, _TRACE_SCORE = 24, 0.08
_DOUBT_DILATION = 0.3


@dataclass(frozen=True, eq=False)
class Labelled:
    """A photo with its faces, as finds, the regions that may hold more, and the backs of heads."""

    photo: Photo
    faces: np.ndarray
    doubts: np.ndarray
    backs: np.ndarray


def judge(photo: Photo, finds: np.ndarray, drawn_as: str, checked: Mapping[int, str]) -> Labelled:
    """Sort a photo's finds, of which the first belong to the publisher's boxes, one to each."""
    if len(finds) < len(photo.drawn):
        raise ValueError(f"{photo.path}: its finds are for other boxes. Label it again.")
    faces, doubts, backs = [], [], []
    for row, find in enumerate(finds):
        drawn = photo.drawn[row] if row < len(photo.drawn) else None
        verdict = checked.get(row) or _judge_find(find[SCORE], drawn, drawn_as)
        if verdict == "doubtful":
            doubts.append(boxes.dilate(find[:4], _DOUBT_DILATION) if drawn is None else drawn)
        elif verdict == "face":
            keeps_drawn = drawn_as == "faces" and drawn is not None
            keeps_drawn = keeps_drawn and find[SCORE] < _SCORE_OF_A_GOOD_FIT
            faces.append(np.concatenate([drawn, find[4:]]) if keeps_drawn else find)
        elif drawn is not None:
            backs.append(drawn)
    others = (np.reshape(xyxy, (-1, 4)) for xyxy in (doubts, backs))
    return Labelled(photo, np.reshape(faces, (-1, COLUMNS)), *others)


def _judge_find(score: float, drawn: np.ndarray | None, drawn_as: str) -> str:
    if drawn is None:
        return (
            "face" if score >= _SURE_SCORE else "doubtful" if score >= _DOUBTFUL_SCORE else "false"
        )
    if drawn_as == "faces" or score >= _SCORE_ON_A_HEAD:
        return "face"
    is_from_behind = score < _TRACE_SCORE and drawn[2] - drawn[0] >= _CLEAR_HEAD_PX
    return "false" if is_from_behind else "doubtful"


def match_checked(lines: Sequence[dict], finds: Mapping[str, np.ndarray]) -> dict[str, dict]:
    """Give each photo its checked verdicts by row. A line that fits no find is refused."""
    by_photo = {photo: {} for photo in finds}
    for line in lines:
        corners_xy = finds.get(line["photo"], np.zeros((0, COLUMNS)))[:, :2]
        rows = np.flatnonzero((corners_xy == (float(line["x0"]), float(line["y0"]))).all(1))
        if not len(rows) or line["verdict"] not in ("face", "doubtful", "false"):
            raise ValueError(f"{CHECKED}: correct or remove the line {','.join(line.values())}")
        by_photo[line["photo"]][int(rows[0])] = line["verdict"]
    return by_photo


def label_source(source: Source, corpus: Path, clones: Path) -> list[Labelled]:
    finds = read_finds(source.name)
    lines = csv.DictReader(CHECKED.read_text().splitlines())
    checked = match_checked([line for line in lines if line["source"] == source.name], finds)
    return [
        judge(photo, finds[name], source.boxes, checked[name])
        for photo in gather(source, corpus, clones)
        if (name := photo.path.name) in finds
    ]
