"""Tiles and their labels, as the store keeps them."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from streetveil.decide.edits import Xywh
from streetveil.decide.threshold import Canvas
from streetveil.files.documents import Strict
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes, Rect
from streetveil.kinds import ClassName, Kind

LabelSource = Literal["drawn", "assisted", "model-labelled", "appeal"]
_Word = Annotated[str, Field(max_length=60)]
_Attributes = Annotated[dict[_Word, _Word | bool], Field(max_length=20)]


class Label(Strict):
    """A face or plate that someone marked, on the whole picture."""

    label: ClassName
    bbox: Xywh
    source: LabelSource = "drawn"
    ignored: bool = False
    attributes: _Attributes = Field(default_factory=dict)

    @property
    def kind(self) -> Kind:
        """Its class."""
        return Kind[self.label.upper()]


class Proposal(Strict):
    """A candidate as it was when its tile was drawn.

    Attributes:
        rect: The area that was redacted for it; None if it was under its threshold.
        disputed: Detections in other views imply an object here.
    """

    kind: int
    xyxy: tuple[float, float, float, float]
    score: float
    rect: tuple[float, float, float, float] | None = None
    disputed: bool = False

    @property
    def is_sure(self) -> bool:
        """Whether a labeller gets it as a ready label, rather than as a hint."""
        return self.disputed or self.rect is not None


class Tile(Strict):
    """A part of a picture. Objects in `window` are labelled; those centred in `core` count.

    Attributes:
        probability: The chance that it had of being drawn.
        why: The reason why it was drawn.
    """

    name: str
    run: str
    sha256: str
    size_wh: tuple[int, int]
    wraps: bool
    frame: int | None
    time_s: float
    core: Rect
    window: Rect
    probability: float
    why: str
    proposals: tuple[Proposal, ...]

    @property
    def canvas(self) -> Canvas:
        """The picture that it lies on."""
        return Canvas(self.name, self.size_wh, self.wraps)

    def counts(self, xyxy: Boxes) -> list[bool]:
        """Whether each box is centred in `core`, which is true of at most one tile for a box."""
        x, y = confine_centres(self.canvas, xyxy).T
        x0, y0, x1, y1 = self.core
        return list((x0 <= x) & (x < x1) & (y0 <= y) & (y < y1))


def label_corners(labels: Sequence[Label]) -> Boxes:
    """Convert N labels to N x 4 corners."""
    xywh = np.array([label.bbox for label in labels], np.float64).reshape(-1, 4)
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])


def confine_centres(canvas: Canvas, xyxy: Boxes) -> Boxes:
    """Compute the centres of boxes, wrapped or clipped to lie on the picture."""
    centres = boxes.centres(xyxy)
    if canvas.wraps:
        centres[:, 0] %= canvas.size_wh[0]
    return np.asarray(centres.clip(0, np.subtract(canvas.size_wh, 0.5)))
