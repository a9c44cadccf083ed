"""Storing a tile's labels, and making the published file follow them at once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streetveil.decide.edits import Edit, Keyframe, xywh_from_xyxy
from streetveil.evaluate.coverage import covers
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes
from streetveil.labelling.dropped import is_dropped
from streetveil.logs import LOG
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.outdated import Updater
from streetveil.regions import Region
from streetveil.review.edit_sets import StoredEdits, change_file_edits
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.rounds import Entry, add_labels, find_entry, read_entries_on
from streetveil.workspace.tiles import Label, Tile, label_corners

# With the name of a class, the miss would be exported for training again, as a reviewer's edit.
_EDIT_LABEL = "labelled miss"


@dataclass(frozen=True)
class Effect:
    """What some labels did to the published files, for the labeller to read.

    Attributes:
        notes: What is now hidden, and what no longer is.
        warnings: What the labeller may not have meant, and files that could not be updated.
    """

    notes: list[str]
    warnings: list[str]


def store_labels(
    delivery: Delivery,
    labelled: Sequence[tuple[int, bool, Sequence[Label]]],
    reviewer: str,
    correct: bool = False,
) -> Effect:
    """Store labels as `add_labels` does, and hide the misses among them.

    A correction also ends the hides of the labels that it replaces. An audit's figures come from
    each tile's stored proposals, so they still judge the detector.
    """
    added, ended = defaultdict[str, list[Edit]](list), defaultdict[str, list[Edit]](list)
    counts = Counter[str]()
    for number, blind, labels in labelled:
        entry = find_entry(delivery.store, number)
        tile, frame = entry.tile, _read_frame(delivery, entry.tile)
        own, shared = _find_earlier_hides(delivery, entry, blind) if correct else ([], [])
        # A corrected box must not rely on a hide that is about to end.
        lasting = [one for one in frame.regions if not (own and one.label == _EDIT_LABEL)]
        misses = [box for box in _list_boxes(labels) if not _is_covered(tile, box, lasting)]
        hides = {_make_hide(tile, box): box for box in misses}
        added[tile.name] += [hide for hide in hides if hide not in own]
        ended[tile.name] += [hide for hide in own if hide not in hides]
        new = [box for hide, box in hides.items() if hide not in own + shared]
        counts["hidden"] += len(new)
        counts["spared"] += sum(_is_covered(tile, box, frame.spared) for box in new)
        counts["shared"] += len(set(shared) - {_make_hide(tile, b) for b in _list_boxes(labels)})
    # Hides are added first and ended last, so that no crash leaves a known miss without one.
    for name, edits in added.items():
        if edits and (record := delivery.work.records.get(name)):
            change_file_edits(delivery, record, reviewer, edits)
    add_labels(delivery.store, labelled, reviewer, correct)
    for name, edits in ended.items():
        if edits and (record := delivery.work.records.get(name)):
            change_file_edits(delivery, record, reviewer, deleted=edits)
            counts["ended"] += len(edits)
    troubles = list(filter(None, map(Updater(delivery, from_original=True).update, added)))
    for trouble in troubles:
        LOG.warning("%s", trouble)
    return _describe_effect(counts, troubles)


def _describe_effect(counts: Counter[str], troubles: list[str]) -> Effect:
    def describe(texts: dict[str, str]) -> list[str]:
        return [f"{text}: {counts[key]:,}." for key, text in texts.items() if counts[key]]

    notes = {
        "hidden": "Blurs added for labels that were not hidden",
        "ended": "Blurs removed with your earlier labels",
    }
    warnings = {
        "spared": "Places that a reviewer or a keep mask had left sharp, and that are hidden again",
        "shared": "Blurs of your earlier labels that stay, because other labels need them",
    }
    return Effect(describe(notes), describe(warnings) + troubles)


def _read_frame(delivery: Delivery, tile: Tile) -> FrameRegions:
    if is_dropped(delivery, tile):
        return FrameRegions(tile.time_s, [], [], {})
    return delivery.frame(delivery.record(tile.name), tile.frame or 0)[1]


def _find_earlier_hides(
    delivery: Delivery, entry: Entry, blind: bool
) -> tuple[list[Edit], list[Edit]]:
    """Find the hides of a tile's stored labels: those that may end, and those that others need."""
    tile, records = entry.tile, delivery.work.records
    if is_dropped(delivery, tile):
        return [], []
    record = delivery.record(tile.name)
    stored = StoredEdits(delivery, record).file.edits
    # Files with the same pixels share their hides.
    twins = filter(None, map(records.get, records.list_names(record.picture)))
    others = [
        box
        for sha256 in {tile.sha256, *(twin.sha256 for twin in twins)}
        for other in read_entries_on(delivery.store, sha256)
        for was_blind, labels in ((True, other.blind), (False, other.assisted))
        if other.tile.frame == tile.frame and (other.id, was_blind) != (entry.id, blind)
        for box in _list_boxes(labels or ())
    ]
    own, shared = list[Edit](), list[Edit]()
    for box in _list_boxes((entry.blind if blind else entry.assisted) or ()):
        if (hide := _make_hide(tile, box)) in stored:
            region = tile.canvas.region(boxes.dilate(box), None, "", "manual", "")
            is_needed = region and any(_is_covered(tile, other, [region]) for other in others)
            (shared if is_needed else own).append(hide)
    return own, shared


def _list_boxes(labels: Iterable[Label]) -> Iterator[Boxes]:
    return iter(label_corners([label for label in labels if not label.ignored]))


def _is_covered(tile: Tile, xyxy: Boxes, regions: Sequence[Region]) -> bool:
    rects = np.array([rect for one in regions for rect in one.rects], np.float64).reshape(-1, 4)
    on_picture = boxes.confine(xyxy, tile.size_wh, tile.wraps)
    near = boxes.wrap_near(rects, on_picture, tile.canvas.wrap_px)
    return bool(covers(near, on_picture[None]).any())


def _make_hide(tile: Tile, xyxy: Boxes) -> Edit:
    bbox = xywh_from_xyxy(boxes.dilate(xyxy).tolist())
    keyframes = () if tile.frame is None else (Keyframe(frame=tile.frame, bbox=bbox),)
    return Edit(
        action="hide", file=tile.name, bbox=None if keyframes else bbox, keyframes=keyframes,
        size=tile.size_wh, label=_EDIT_LABEL,
    )  # fmt: skip
