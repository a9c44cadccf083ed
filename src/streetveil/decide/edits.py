"""Manual edits, which override the detector's regions."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from streetveil.decide.threshold import Canvas
from streetveil.files.documents import Strict
from streetveil.fixed_areas import KEPT_SHARE, NO_AREAS, FixedAreas
from streetveil.geometry import boxes
from streetveil.media.orientation import stored_rect, upright_size
from streetveil.regions import Region

#: What an appeal is painted with. A colour from the picture would let many tiny appeals draw it.
APPEAL_COLOUR = (96, 96, 104)
#: A region is spared at this IoU with a removed box.
REMOVED_IOU, EXACT_IOU = 0.5, 0.97
_ACTION_NOUNS = {
    "hide": "a hidden area",
    "appeal": "a hidden area",
    "keep": "a zone to keep sharp",
    "remove": "the un-hiding of a region",
}

_Pixel = Annotated[float, Field(ge=-1e6, le=1e6)]
_Length = Annotated[float, Field(gt=0, le=1e6)]
Xywh = tuple[_Pixel, _Pixel, _Length, _Length]
Sha256 = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=64)]
_Side = Annotated[int, Field(gt=0, le=1e6)]


class Keyframe(Strict):
    """Where a box is on one frame of a video."""

    frame: Annotated[int, Field(ge=0, le=2**31)]
    bbox: Xywh


class Edit(Strict):
    """One manual decision about a box.

    Attributes:
        action: `hide` destroys the box, and `appeal` does so in a fixed colour. `keep` spares the
            automatic regions that lie inside the box, and `remove` the one that matches it.
        file: The picture or video that it is for, unless it is for a whole capture `run`.
        bbox: X, y, width and height. On a video, for every frame.
        keyframes: In place of `bbox`: a box that moves, from the first of them to the last.
        size: The size of the picture that it was drawn on, if it is to be scaled to others.
        sha256: The checksum of the original that it was made on, if it is to apply to no other.
        exact: For `remove`: spare only the region with this very box, and none that overlaps it.
    """

    action: Literal["hide", "keep", "remove", "appeal"]
    file: str | None = None
    run: str | None = None
    bbox: Xywh | None = None
    keyframes: tuple[Keyframe, ...] = ()
    size: tuple[_Side, _Side] | None = None
    label: Annotated[str, Field(min_length=1, max_length=40)] = "other"
    sha256: Sha256 | None = None
    exact: bool = False

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if (self.file is None) == (self.run is None):
            raise ValueError("an edit needs a file or a run, and not both")
        if (self.bbox is None) == (not self.keyframes):
            raise ValueError("an edit needs a bbox or keyframes, and not both")
        frames = [keyframe.frame for keyframe in self.keyframes]
        if frames != sorted(set(frames)):
            raise ValueError("keyframes must be in order, one for each frame at most")
        return self

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse what `to_text` wrote."""
        return cls.model_validate(json.loads(text))

    def to_text(self) -> str:
        """Serialise as ASCII JSON, whose escapes can represent any file name."""
        return json.dumps(self.model_dump(exclude_defaults=True))

    @property
    def hides(self) -> bool:
        """Whether it hides a place. Otherwise it leaves one sharp."""
        return self.action in ("hide", "appeal")

    @property
    def identity(self) -> str:
        """The identity of the regions that it adds."""
        return f"manual#{hashlib.sha256(self.to_text().encode()).hexdigest()[:16]}"

    def describe(self) -> str:
        """Say in words what it does, and where."""
        where = "{2:.0f} x {3:.0f} px at {0:.0f}, {1:.0f}".format(*self.first_bbox)
        if self.keyframes:
            where += f", on frames {self.keyframes[0].frame} to {self.keyframes[-1].frame}"
        return f"{_ACTION_NOUNS[self.action]} ({self.label}, {where})"

    @property
    def first_bbox(self) -> Xywh:
        """Its box, or that of its first keyframe."""
        return self.bbox or self.keyframes[0].bbox

    def explain_no_effect(self, canvas: Canvas, frames: int) -> str | None:
        """Say why it can have no effect on a picture with so many frames; None if it can."""
        numbers = [keyframe.frame for keyframe in self.keyframes] or [0]
        if numbers[0] >= frames:
            return f"starts after the last frame, {frames - 1}"
        corners = (self.box_on(canvas, min(number, frames - 1)) for number in numbers)
        if any(box is not None and canvas.region(box, None, "", "manual", "") for box in corners):
            return None
        return "lies off the picture, which is {} x {}".format(*canvas.size_wh)

    def bind_to(self, sha256: str) -> Self:
        """Tie a `keep` or `remove` to one original: it is right only for the picture reviewed."""
        spares = self.file is not None and not self.hides
        return self.model_copy(update={"sha256": sha256}) if spares and not self.sha256 else self

    def turn(self, size_wh: tuple[int, int], old: int, new: int) -> Self:
        """Move it from a picture of this size with one EXIF orientation, to that with another."""
        stored_wh = upright_size(size_wh, old)

        def turn_box(bbox: Xywh) -> Xywh:
            x, y, width, height = bbox
            stored = stored_rect((x, y, x + width, y + height), size_wh, old)
            # Only the two quarter turns are not their own inverses.
            return xywh_from_xyxy(stored_rect(stored, stored_wh, {6: 8, 8: 6}.get(new, new)))

        keyframes = tuple(Keyframe(frame=k.frame, bbox=turn_box(k.bbox)) for k in self.keyframes)
        moved = {"bbox": self.bbox and turn_box(self.bbox), "keyframes": keyframes}
        return self.model_copy(update=moved | {"size": upright_size(stored_wh, new)})

    def box_on(self, canvas: Canvas, frame: int) -> boxes.Boxes | None:
        """Its corners on a frame, which is 0 for a still; None if it does not reach that frame."""
        frames = [keyframe.frame for keyframe in self.keyframes] or [frame]
        if not frames[0] <= frame <= frames[-1]:
            return None
        bboxes = [self.bbox] if self.bbox else [keyframe.bbox for keyframe in self.keyframes]
        xywh = np.array(bboxes, np.float64)
        xywh *= np.tile(np.divide(canvas.size_wh, self.size or canvas.size_wh), 2)
        if canvas.wraps:
            xywh[:, 0] = np.unwrap(xywh[:, 0], period=canvas.size_wh[0])
        x, y, width, height = (np.interp(frame, frames, column) for column in xywh.T)
        return np.array([x, y, x + width, y + height])


def apply_edits(
    canvas: Canvas,
    automatic: Sequence[Region],
    edits: Sequence[Edit],
    frame: int = 0,
    areas: FixedAreas = NO_AREAS,
) -> tuple[list[Region], list[Region]]:
    """Return the regions to redact, and the automatic ones that edits or a keep mask spared.

    Nothing spares a manual region or an appeal, so hiding always wins over keeping.
    """
    automatic, masked = areas.split_spared(canvas.size_wh, canvas.wraps, automatic)
    xyxy = np.array([region.box for region in automatic]).reshape(-1, 4)
    spared, manual = np.zeros(len(xyxy), np.bool_), []
    for edit in edits:
        if (box := edit.box_on(canvas, frame)) is None:
            continue
        if edit.action == "keep":
            inside = boxes.shared_areas(xyxy, box, canvas.wrap_px)
            spared |= inside > KEPT_SHARE * boxes.areas(xyxy)
        elif edit.action == "remove":
            spared |= boxes.iou(xyxy, box, canvas.wrap_px) >= (
                EXACT_IOU if edit.exact else REMOVED_IOU
            )
        elif region := canvas.region(box, None, edit.label, "manual", edit.identity):
            is_appeal = edit.action == "appeal"
            manual.append(replace(region, colour=APPEAL_COLOUR) if is_appeal else region)
    hidden = [*compress(automatic, ~spared), *dict.fromkeys(manual)]
    return hidden, [*compress(automatic, spared), *masked]


def xywh_from_xyxy(xyxy: Sequence[float]) -> Xywh:
    """Convert corners to x, y, width and height. Both sizes are at least 0.01."""
    x0, y0, x1, y1 = map(float, xyxy)
    return x0, y0, max(x1 - x0, 0.01), max(y1 - y0, 0.01)
