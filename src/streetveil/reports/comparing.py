"""Comparing two detectors, from COCO files or models."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from streetveil.detect.model import CARD, model_path
from streetveil.errors import InputError, UsageError, wrap_os_errors
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.comparison import (
    Comparison,
    changes_by_labels,
    changes_by_verdicts,
    draw_sample,
    find_disagreements,
    measure_side,
    read_verdicts,
)
from streetveil.evaluate.pairing import make_predictions, pair_files, pair_images, read_detections
from streetveil.files.coco import Coco, join_video_frames, read_coco
from streetveil.files.storage import Location, parse_location
from streetveil.kinds import Kind
from streetveil.pipeline.detection import detect_files
from streetveil.pipeline.engines.machines import Machines
from streetveil.reports.measuring import choose_thresholds, read_labels
from streetveil.settings import Settings
from streetveil.workspace.folder import WorkFolder


@wrap_os_errors
def compare_files(
    baseline: Location,
    candidate: Location,
    *,
    images: Location | None = None,
    labels: Location | None = None,
    verdicts: Location | None = None,
    sample_size: int = 200,
    settings: Settings | None = None,
    candidate_settings: Settings | None = None,
    slices: Sequence[str] | None = None,
    only: Kind | None = None,
    machines: Machines | None = None,
) -> Comparison:
    """Compare two detectors, as `streetveil compare` does. Nothing is published.

    Args:
        baseline: A COCO file; or a model's name or folder, to run on `images`.
        candidate: The detector to compare with it, in any of the same forms.
        images: The imagery, if either side is a model.
        labels: A COCO file from which to measure the change in misses.
        verdicts: Instead of labels, the sample with a person's verdicts, to estimate the change.
        sample_size: About how many disagreements to draw for checking.
        settings: For thresholds and dilation.
        candidate_settings: The candidate's, if they differ.
        slices: Attributes of the labels to cross with size.
        only: One class to compare.
        machines: Where models run.
    """
    if labels and verdicts:
        raise UsageError("give --labels or --verdicts, not both.")
    side_settings = (settings or Settings(), candidate_settings or settings or Settings())
    coco = read_labels(labels) if labels else None
    sources = zip((baseline, candidate), side_settings, strict=True)
    loaded = [_load_side(source, images, coco, own, machines) for source, own in sources]
    sides, seconds = zip(*loaded, strict=True)
    coco = coco and join_video_frames(coco, [image.name for image in sides[0].images])
    shared = [kind for kind in sorted(sides[0].kinds & sides[1].kinds) if only in (None, kind)]
    if not shared:
        raise InputError(
            f"{baseline} and {candidate} share no class to compare. Name their classes face and"
            " plate."
        )
    if coco is None:
        pair_images(sides[1], sides[0].images, baseline)
    layout, scenes = pair_files(coco or sides[0], sides, only, has_labels=coco is not None)
    kinds = [kind for kind in shared if kind in layout.kinds]
    predictions, outcomes, figures = [], [], []
    for side, scene, own, time_s in zip(sides, scenes, side_settings, seconds, strict=True):
        thresholds = choose_thresholds(side, own)
        found = make_predictions(side, scene, thresholds, own.dilation)
        found = found[np.isin(found.kind, kinds)]
        predictions.append(found)
        outcomes += [MatchResult.of(layout, found)] if coco else []
        by_label = {kind.label: thresholds[kind] for kind in kinds}
        measured = measure_side(layout, found, by_label, outcomes[-1] if coco else None, own.costs)
        figures.append(replace(measured, seconds_per_picture=time_s))
    listed, agreed = find_disagreements(layout, *predictions)
    listed, basis, changes = draw_sample(listed, sample_size), None, []
    if coco:
        basis, changes = "labels", changes_by_labels(outcomes[0], outcomes[1], slices)
    elif verdicts:
        checked = read_verdicts(Path(verdicts), listed)
        basis, changes = "verdicts", changes_by_verdicts(listed, agreed, checked)
    classes, pictures = [kind.label for kind in kinds], len(layout.scenes)
    return Comparison(
        str(baseline), str(candidate), classes, pictures, len(agreed), listed, basis, changes,
        tuple(figures),
    )  # fmt: skip


def _load_side(
    source: Location,
    images: Location | None,
    labels: Coco | None,
    settings: Settings,
    machines: Machines | None,
) -> tuple[Coco, float | None]:
    """Load a side's detections, and if it is a model, the seconds that it took for each file."""
    path = model_path(source)
    if not (path.is_dir() or path.name == CARD or path.suffix == ".onnx"):
        return read_detections(path, labels), None
    if WorkFolder(parse_location(path)).exists:
        raise UsageError(f"{source} is a work folder. Give a file from `streetveil detect`.")
    if images is None:
        raise UsageError(f"{source} is a model. Give the imagery to run it on with --images.")
    with tempfile.TemporaryDirectory(prefix="streetveil-") as folder:
        output, started_s = Path(folder) / "found.json", time.monotonic()
        summary = detect_files(images, output, settings=settings, model=path, machines=machines)
        for failure in summary.failures:
            raise InputError(f"{failure.location}: {failure.cause}")
        time_s = (time.monotonic() - started_s) / max(summary.files, 1)
        return replace(read_coco(output), source=str(source)), time_s
