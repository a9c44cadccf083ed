"""From the many boxes that cells and views report to one box for each object."""

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates, Outline
from streetveil.geometry import boxes
from streetveil.geometry.neighbours import find_overlaps
from streetveil.geometry.outlines import convex_hull
from streetveil.geometry.sphere import Sphere, sample_outlines

#: Row numbers in a `Candidates`.
Rows = NDArray[np.intp]
# Cells of one view whose boxes agree this well are one detection, and vote on its box.
_VOTE_IOU = 0.5
_DUPLICATE_IOU = 0.35
# A box this far inside a higher-scoring one is a part of it, such as the eye of a large face.
_INSIDE_SHARE = 0.8
# A box cut by a view's edge is a part of any box that holds this share of it.
_CUT_SHARE = 0.4
# A duplicate that would grow a box's area by a larger factor is kept as a separate box.
_MAX_GROWTH = 1.5
# A box's top and bottom are curves on the sphere, so a hull samples this many points on each.
_POINTS_PER_SIDE = 12


def group_alike(found: Candidates, wrap_px: int | None = None) -> Rows:
    """Group boxes, sorted by falling score, by overlap. Return the row of each one's leader."""
    first, second = find_overlaps(found.xyxy, wrap_px)
    alike = found.kind[first] == found.kind[second]
    alike &= boxes.iou(found.xyxy[first], found.xyxy[second], wrap_px) >= _VOTE_IOU
    return _find_leaders(len(found), first[alike], second[alike])


def vote_boxes(cells: Candidates) -> Candidates:
    """Merge one view's cells into detections: each group's top score and weighted mean box."""
    cells = cells[np.argsort(-cells.score, kind="stable")]
    leader = group_alike(cells)
    weight = cells.score**2
    sums = np.zeros((len(cells), 5))
    np.add.at(sums, leader, np.column_stack([cells.xyxy * weight[:, None], weight]))
    peaks = np.unique(leader)
    return Candidates(sums[peaks, :4] / sums[peaks, 4:], cells.score[peaks], cells.kind[peaks])


def merge_duplicates(
    found: Candidates,
    cut: NDArray[np.bool_],
    confident: NDArray[np.float64],
    wrap_px: int | None,
    sphere: Sphere | None = None,
) -> Candidates:
    """Remove duplicates within each class, and join the parts of objects that a view's edge cut.

    A kept box grows to hold each duplicate that scores at least `confident` for its class, so
    removing one never uncovers a pixel that it would have had redacted. On a `sphere`, so does its
    outline. A weaker duplicate that sticks out of it stays a box of its own, for lower thresholds.
    """
    order = np.argsort(-found.score, kind="stable")
    found, cut = found[order], cut[order]
    first, second = find_overlaps(found.xyxy, wrap_px)
    stronger, weaker = found.xyxy[first], found.xyxy[second]
    shared = boxes.shared_areas(stronger, weaker, wrap_px)
    of_stronger, of_weaker = shared / boxes.areas(stronger), shared / boxes.areas(weaker)
    is_part = cut[first] & (of_stronger >= _CUT_SHARE) | cut[second] & (of_weaker >= _CUT_SHARE)
    is_part |= cut[first] & cut[second] & (np.maximum(of_stronger, of_weaker) >= _CUT_SHARE / 2)
    alike = (of_weaker >= _INSIDE_SHARE) | (boxes.iou(stronger, weaker, wrap_px) >= _DUPLICATE_IOU)
    beside = boxes.wrap_near(weaker, stronger, wrap_px)
    span = np.maximum(stronger[:, 2:], beside[:, 2:]) - np.minimum(stronger[:, :2], beside[:, :2])
    is_confident = found.score >= confident[found.kind]
    swells = is_confident[second] & (span.prod(1) > _MAX_GROWTH * boxes.areas(stronger))
    same = (is_part | alike & ~swells) & (found.kind[first] == found.kind[second])
    leader = _find_leaders(len(found), first[same], second[same])

    # A weak part counts too, if it is all that we know of the rest of a cut object.
    completes = cut[leader] & (found.score >= found.score[leader] / 2)
    joins = is_confident | completes
    parts, xyxy = boxes.wrap_near(found.xyxy, found.xyxy[leader], wrap_px)[joins], found.xyxy.copy()
    np.minimum.at(xyxy[:, :2], leader[joins], parts[:, :2])
    np.maximum.at(xyxy[:, 2:], leader[joins], parts[:, 2:])
    outlines = _merge_outlines(found, leader, joins, sphere) if sphere else {}
    inside = boxes.shared_areas(xyxy[leader], found.xyxy, wrap_px) >= boxes.areas(found.xyxy) - 1e-6
    kept = np.union1d(leader, np.flatnonzero(~joins & ~inside))
    outlines = {
        row: found.outlines[row]
        for row in np.setdiff1d(kept, leader).tolist()
        if row in found.outlines
    } | outlines
    return Candidates(xyxy, found.score, found.kind, outlines)[kept]


def _merge_outlines(
    found: Candidates, leader: Rows, joins: NDArray[np.bool_], sphere: Sphere
) -> dict[int, Outline]:
    """Return the hull of all parts of each kept box that has an outline among its parts."""
    is_part = joins | (leader == np.arange(len(found)))
    outlines = {}
    for kept in {int(leader[row]) for row in found.outlines if is_part[row]}:
        points = [
            found.outlines.get(row) or sample_outlines(found.xyxy[row, None], _POINTS_PER_SIDE)[0]
            for row in np.flatnonzero(is_part & (leader == kept)).tolist()
        ]
        if (hull := convex_hull(sphere, np.vstack(points))) is not None:
            outlines[kept] = tuple((x, y) for x, y in hull.round(1).tolist())
    return outlines


def _find_leaders(count: int, first: Rows, second: Rows) -> Rows:
    """Run greedy suppression on sorted boxes. Return the row that absorbs each, or its own."""
    leader = list(range(count))
    order = np.argsort(first, kind="stable")
    for stronger, weaker in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if leader[stronger] == stronger and leader[weaker] == weaker:
            leader[weaker] = stronger
    return np.array(leader, np.intp)
