"""Comparing a published file with its original, from the two files themselves."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.files.storage import StoragePath
from streetveil.geometry.boxes import Rect
from streetveil.media.formats import open_still, read_still
from streetveil.media.raster import Raster
from streetveil.media.video.planes import Planes, as_planar, planar_format
from streetveil.media.video.reader import TIME_TOLERANCE_S, Clip, open_clip
from streetveil.pipeline.picture import find_exposed, predict_regions
from streetveil.redact.paint import Brush, plan_fills
from streetveil.redact.residue import brightness, is_exposed, predict_patches
from streetveil.regions import Region
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.records import Record

#: A kind of fault, and what exactly is wrong.
Fault = tuple[str, str]

_STRIP_ROWS = 512
# Compressing a picture again moves the mean of no such patch by as much as this.
_PATCH_PX, _PATCH_LEVELS = 16, 10


def compare_still(original: StoragePath, output: StoragePath, record: Record) -> Iterator[Fault]:
    """What is wrong with a published still."""
    before, after = open_still(read_still(original)), open_still(read_still(output))
    if after.removed:
        yield "hidden", f"it holds {', '.join(dict.fromkeys(after.removed))}"
    wanted = before.tags.for_display() if record.settings["strip_metadata"] else before.tags
    for name in ("exif", "xmp", "icc", "iptc"):
        if _plain(getattr(wanted, name)) != _plain(getattr(after.tags, name)):
            yield "tags", f"its {name.upper()} is not the original's"
    if (after.format, after.size_wh) != (before.format, before.size_wh):
        yield "changed", "its format or size is not the original's"
        return
    old, new = (
        one.decode().at_bits(record.bits).upright(one.tags.orientation) for one in (before, after)
    )
    fills = plan_fills(old, record.regions, record.brush, record.wraps)
    for left in find_exposed(
        predict_regions(old, record.regions, fills, record.wraps), new, after.coding.error_levels
    ):
        yield "exposed", f"the region at {list(left.rect)} is not destroyed"
    rects = [fill.rect for fill in fills]
    if new.has_alpha and any(
        np.ptp(new.crop(rect).samples[..., -1]) > _alpha_slack(new, before.coding.spread_px)
        for rect in _alone(record)
    ):
        yield "exposed", "a shape survives in a region's alpha"
    spread_px = before.coding.spread_px
    if spread_px is None:
        changed = _patch_changed(brightness(old.rgb()), brightness(new.rgb()), rects, _PATCH_LEVELS)
    else:
        changed = _pixel_changed(
            old,
            new,
            [
                (x0 - spread_px, y0 - spread_px, x1 + spread_px, y1 + spread_px)
                for x0, y0, x1, y1 in rects
            ],
        )
    if changed:
        yield (
            "changed",
            f"pixels outside its regions differ from the original's, at {list(changed)}",
        )


def _plain(part: Any) -> object:
    return part if isinstance(part, bytes) else part.to_bytes()


def _alpha_slack(raster: Raster, spread_px: int | None) -> float:
    return raster.white / 8 if spread_px is None else 0


def _alone(record: Record) -> list[Rect]:
    """The pieces of regions that no other overlaps, in which alpha must be one value."""
    rects = [part for one in record.regions for part in one.pieces(record.size_wh, record.wraps)]
    table = np.array(rects).reshape(-1, 4)
    return [
        rect
        for rect in rects
        if ((table[:, :2] < rect[2:]) & (table[:, 2:] > rect[:2])).all(1).sum() == 1
    ]


def _pixel_changed(old: Raster, new: Raster, allowed: Sequence[Rect]) -> tuple[int, int] | None:
    if old.samples.shape != new.samples.shape or old.samples.dtype != new.samples.dtype:
        # WebP drops an alpha channel that is opaque throughout.
        old, new = Raster.of(old.rgb()), Raster.of(new.rgb())
    for top in range(0, len(old.samples), _STRIP_ROWS):
        rows = np.s_[top : top + _STRIP_ROWS]
        differs = np.asarray(old.samples[rows] != new.samples[rows])
        for x0, y0, x1, y1 in allowed:
            differs[max(y0 - top, 0) : max(y1 - top, 0), max(x0, 0) : x1] = False
        if differs.any():
            y, x, _ = np.unravel_index(differs.argmax(), differs.shape)
            return int(x), int(y) + top
    return None


def _patch_changed(
    old: NDArray[np.uint8], new: NDArray[np.uint8], allowed: Sequence[Rect], levels: float
) -> tuple[int, int] | None:
    difference = new.astype(np.float32) - old
    for x0, y0, x1, y1 in allowed:
        difference[max(y0 - 4, 0) : y1 + 4, max(x0 - 4, 0) : x1 + 4] = 0
    # A patch that was blurred keeps its mean, but not its detail.
    drift, noise = (
        cv2.blur(one, (_PATCH_PX, _PATCH_PX)) for one in (difference, np.abs(difference))
    )
    worst = np.maximum(np.abs(drift), noise / 2)
    y, x = np.unravel_index(worst.argmax(), worst.shape)
    return (int(x), int(y)) if worst[y, x] > levels else None


def compare_video(
    original: StoragePath, output: StoragePath, record: Record, timeline: Iterable[FrameRegions]
) -> Iterator[Fault]:
    """What is wrong with a published video. Each kind of fault is told for its first frame."""
    stripped, video = record.settings["strip_metadata"], record.settings["video"]
    with open_clip(original) as before, open_clip(output) as after:
        if after.removed:
            yield "hidden", f"it holds {', '.join(dict.fromkeys(after.removed))}"
        if lost := [
            key
            for key in before.tags
            if not stripped and key.lower() not in map(str.lower, after.tags)
        ]:
            yield "tags", f"it lacks the tags {', '.join(lost)}"
        shown = [
            (one.look.stored_wh, one.look.orientation, one.look.spherical)
            for one in (before, after)
        ]
        if shown[0] != shown[1]:
            yield "changed", "its size, rotation or 360° tags are not the original's"
            return
        streams = (*before.audio * video["audio"], *before.telemetry * (not stripped))
        old_digests, new_digests = dict[int, Any](), dict[int, Any]()
        frames = zip_longest(
            _planes(before, streams, old_digests),
            _planes(after, (*after.audio, *after.telemetry), new_digests),
            timeline,
        )
        told, brush = set[str](), None
        for number, (old, new, planned) in enumerate(frames):
            if (
                old is None
                or new is None
                or planned is None
                or abs(old[0] - new[0]) > TIME_TOLERANCE_S
            ):
                yield "changed", f"its frames or times are not the original's, from frame {number}"
                return
            brush = Brush(record.style, planned.noise_seeds).keep_colours(
                old[1], planned.regions, record.wraps, brush
            )
            for kind, detail in _frame_faults(old[1], new[1], planned.regions, brush, record):
                yield from [] if kind in told else [(kind, f"on frame {number}, {detail}")]
                told.add(kind)
        if sorted(one.digest() for one in old_digests.values()) != sorted(
            one.digest() for one in new_digests.values()
        ):
            yield "changed", "its sound or telemetry is not the original's"


def _planes(
    clip: Clip, copied: tuple[Any, ...], digests: dict[int, Any]
) -> Iterator[tuple[float, Planes]]:
    for item in clip.items(copied):
        if isinstance(item, av.VideoFrame):
            frame = as_planar(item, planar_format(item.format.name))
            yield item.time, Planes(frame, clip.look.orientation)
        else:
            digests.setdefault(item.stream.index, hashlib.sha256()).update(bytes(item))


def _frame_faults(
    old: Planes, new: Planes, regions: Sequence[Region], brush: Brush, record: Record
) -> Iterator[Fault]:
    # An encoder's step doubles with every six points of its quality scale.
    error_levels = max(12 * 2 ** ((record.settings["video"]["quality"] - 17) / 12), 8)
    rects = [part for one in regions for part in one.pieces(record.size_wh, record.wraps)]
    fills = plan_fills(old, regions, brush, record.wraps)
    for expected in predict_patches(rects, [old.brightness(rect) for rect in rects], fills):
        if is_exposed(expected, new.brightness(expected.rect), error_levels):
            yield "exposed", f"the region at {list(expected.rect)} is not destroyed"
    whole = (0, 0, *record.size_wh)
    if changed := _patch_changed(old.brightness(whole), new.brightness(whole), rects, error_levels):
        yield (
            "changed",
            f"pixels outside its regions differ from the original's, at {list(changed)}",
        )
