"""A work folder's candidates and regions as predictions, to be judged against labels."""

from collections.abc import Iterable, Sequence

import numpy as np

from streetveil.candidates import Candidates
from streetveil.decide.threshold import Canvas, passes_threshold
from streetveil.decide.tracking import FrameCandidates, track_objects
from streetveil.evaluate.pairing import LabelledScenes, lay_out_scenes, pair_images, select_kinds
from streetveil.evaluate.scenes import Floats, Predictions
from streetveil.files.coco import Coco, CocoImage, normalise_file_name
from streetveil.geometry import boxes
from streetveil.kinds import ClassThresholds, Kind
from streetveil.regions import Region
from streetveil.settings import Settings
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.migrate import upgrade
from streetveil.workspace.records import Record

# Scene, kind, corners, score, whether it is kept, and its rectangle.
_COLUMNS = 12


def published_records(work: WorkFolder) -> list[Record]:
    """The records of a work folder's published files."""
    upgrade(work)
    work.job_info()
    return [record for record in work.records if record.status == "published"]


def images_of(records: Sequence[Record]) -> list[CocoImage]:
    """Records as the images of a COCO file."""
    return [CocoImage(normalise_file_name(record.name), record.size_wh) for record in records]


def read_predictions(
    work: WorkFolder,
    records: Sequence[Record],
    labels: Coco,
    settings: Settings,
    only: Kind | None,
    has_labels: bool = True,
) -> tuple[LabelledScenes, Predictions, Predictions]:
    """Lay out the labels, and read the detector's candidates and the automatic regions."""
    kinds = select_kinds(labels, frozenset(Kind), work, only) if has_labels else tuple(Kind)
    records = [records[at] for at in pair_images(labels, images_of(records), work)]
    times_s = {
        at: [frame.time_s for frame in work.records.regions(record)]
        for at, record in enumerate(records)
        if record.frames
    }
    sizes_wh = [record.size_wh for record in records]
    frames = [record.frames or 1 for record in records]
    labelled = lay_out_scenes(labels, kinds, sizes_wh, frames, times_s)
    before, after = [], []
    for record, first in zip(records, labelled.first_scene.tolist(), strict=False):
        labelled.scenes.wraps[first : first + (record.frames or 1)] = record.wraps
        thresholds = settings.resolve_thresholds(record.thresholds)
        overridden = "dilation" in settings.model_fields_set
        dilation = settings.dilation if overridden else record.settings["dilation"]
        for scene, (found, frame) in enumerate(work.frames(record), first):
            kept, rect = passes_threshold(found, thresholds), boxes.dilate(found.xyxy, dilation)
            columns = (np.full(len(found), scene), found.kind, found.xyxy, found.score, kept, rect)
            before.append(np.column_stack(columns))
            after.append(_region_rows(scene, frame.automatic))
    return labelled, _stack_predictions(before), _stack_predictions(after)


def _region_rows(scene: int, regions: Iterable[Region]) -> Floats:
    rows = [
        (scene, Kind[region.label.upper()], *region.box, region.score or 0, 1, *region.rect)
        for region in regions
    ]
    return np.array(rows, np.float64).reshape(-1, _COLUMNS)


def _stack_predictions(parts: Sequence[Floats]) -> Predictions:
    table = np.concatenate([np.zeros((0, _COLUMNS)), *parts])
    scene, kind = table[:, :2].T.astype(np.int64)
    return Predictions(scene, kind, table[:, 2:6], table[:, 6], table[:, 7] > 0, table[:, 8:])


def track_predictions(
    labelled: LabelledScenes,
    found: Predictions,
    lengths_s: Floats,
    thresholds: ClassThresholds,
    settings: Settings,
) -> Predictions:
    """Run the tracker on a detections file, which gives no cuts or camera motion."""
    scenes, order = labelled.scenes, np.argsort(found.scene, kind="stable")
    starts, parts = np.searchsorted(found.scene[order], np.arange(len(scenes) + 1)), []
    times_s = np.cumsum(lengths_s) - lengths_s
    every = Candidates(found.xyxy, found.score, found.kind)
    for first, end in zip(labelled.first_scene, labelled.first_scene[1:], strict=False):
        width, height = scenes.size_wh[first].tolist()
        candidates = (
            FrameCandidates(times_s[at], every[order[starts[at] : starts[at + 1]]])
            for at in range(first, end)
        )
        canvas = Canvas("", (width, height), bool(scenes.wraps[first]))
        frames = track_objects(canvas, candidates, thresholds, settings)
        parts += [_region_rows(scene, regions) for scene, regions in enumerate(frames, first)]
    return _stack_predictions(parts)
