"""Evaluating, calibrating and comparing, from COCO files, work folders or models."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from streetveil.detect.model import CARD, load_model, model_path
from streetveil.errors import InputError, UsageError, wrap_os_errors
from streetveil.evaluate.calibration import Calibration, Calibrator
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.comparison import (
    Comparison,
    changes_by_labels,
    changes_by_verdicts,
    draw_sample,
    find_disagreements,
    read_verdicts,
)
from streetveil.evaluate.evaluation import Criteria, Evaluation, evaluate_stages
from streetveil.evaluate.pairing import (
    LabelledScenes,
    make_predictions,
    pair_files,
    pair_images,
    read_detections,
    refuse_appeals,
)
from streetveil.evaluate.scenes import Predictions
from streetveil.evaluate.sequences import frame_lengths_s
from streetveil.files.coco import Coco, parse_coco, read_coco
from streetveil.files.documents import validate
from streetveil.files.storage import Location, parse_location
from streetveil.kinds import ClassThresholds, Kind
from streetveil.pipeline.detection import detect_files
from streetveil.pipeline.machines import Machines
from streetveil.reports.predictions import published_records, read_predictions, track_predictions
from streetveil.settings import Settings, Thresholds
from streetveil.workspace.folder import WorkFolder

DETECTOR, FINAL = "detector alone", "after association and tracking"
_ASSUMED_FPS = 30.0


def _choose_thresholds(coco: Coco, settings: Settings) -> ClassThresholds:
    """Choose the user's thresholds, else those recorded in the file, else the shipped model's."""
    own = validate(Thresholds, coco.info.get("thresholds") or {}, coco.source, "info", "thresholds")
    return settings.resolve_thresholds(
        Settings(thresholds=own).resolve_thresholds(load_model().card.thresholds_by_kind)
    )


def _load_predictions(
    labels: Coco | None, detections: Location, settings: Settings, only: Kind | None = None
) -> tuple[LabelledScenes, dict[str, Predictions], ClassThresholds | None]:
    """Load the scenes, the predictions of each known stage, and the thresholds that all share."""
    path, judged = parse_location(detections), labels is not None
    if not path.is_folder():
        coco = read_detections(Path(detections), labels)
        labelled, (scene,) = pair_files(labels or coco, [coco], only, judged)
        thresholds = _choose_thresholds(coco, settings)
        found = make_predictions(coco, scene, thresholds, settings.dilation)
        return labelled, {DETECTOR: found}, thresholds
    work = WorkFolder(path)
    records = published_records(work)
    listed = [
        {
            "id": at,
            "file_name": record.name,
            "width": record.size_wh[0],
            "height": record.size_wh[1],
        }
        for at, record in enumerate(records)
    ]
    unlabelled = {"images": listed, "categories": [], "annotations": []}
    layout = labels or parse_coco(unlabelled, str(path))
    labelled, before, after = read_predictions(work, records, layout, settings, only, judged)
    used = {settings.resolve_thresholds(record.thresholds) for record in records}
    # Association ran only at the job's thresholds. At any others, judge the detector alone.
    job_thresholds = {record.thresholds for record in records}
    as_run = all(settings.resolve_thresholds(own) == own for own in job_thresholds)
    stages = {DETECTOR: before} | ({FINAL: after} if as_run else {})
    return labelled, stages, used.pop() if len(used) == 1 else None


def _read_labels(path: Location) -> Coco:
    labels = read_coco(Path(path))
    refuse_appeals(labels)
    return labels


@wrap_os_errors
def evaluate_files(
    labels: Location,
    detections: Location,
    *,
    settings: Settings | None = None,
    criteria: Criteria | None = None,
    only: Kind | None = None,
    before_association: bool = False,
) -> Evaluation:
    """Measure misses and apply the launch criteria, as `streetveil evaluate` does.

    Args:
        labels: A COCO file.
        detections: A COCO file, or a work folder.
        settings: For thresholds and dilation. By default, those that made the detections.
        criteria: The launch criteria.
        only: One class to judge.
        before_association: Judge a work folder's detector alone, not what it published.
    """
    settings, criteria, coco = settings or Settings(), criteria or Criteria(), _read_labels(labels)
    labelled, stages, thresholds = _load_predictions(coco, detections, settings, only)
    notes = [f"Labels of class {name!r} are not judged." for name in coco.other_classes]
    if isinstance(recall := coco.info.get("labelling_recall"), int | float):
        notes.append(f"Every rate here rests on labelling whose own recall is {recall:.3f}.")
    chosen = FINAL if FINAL in stages and not before_association else DETECTOR
    if FINAL not in stages and parse_location(detections).is_folder():
        notes.append("The job ran at other thresholds, so its detector is judged alone.")
    if FINAL not in stages and thresholds and (coco.frame >= 0).any():
        lengths_s = frame_lengths_s(labelled, criteria.fps)
        if np.isnan(lengths_s).any():
            notes.append(
                f"The frame rate is not known, so tracking assumes {_ASSUMED_FPS:g} a second. See"
                " --fps."
            )
        lengths_s = np.nan_to_num(lengths_s, nan=1 / _ASSUMED_FPS)
        stages["after tracking"] = track_predictions(
            labelled, stages[DETECTOR], lengths_s, thresholds, settings
        )
    outcomes = {name: MatchResult.of(labelled, found) for name, found in stages.items()}
    notes += _warn_of_format(outcomes[chosen])
    objects = settings.costs.objects_per_picture
    return evaluate_stages(outcomes, chosen, str(detections), thresholds, criteria, objects, notes)


def _warn_of_format(outcome: MatchResult) -> Iterator[str]:
    """Yield a warning for each sign that the detections use another format or score scale."""
    found, truth = outcome.predictions, outcome.labelled.truth
    if len(found) and (found.score == 1).all():
        yield "No box has a score below 1, so all count as certain. Write each one's `score`."
    for kind in outcome.labelled.kinds:
        if not found.kept[found.kind == kind].any():
            yield (
                f"No {kind.label} reaches the threshold. Check the classes, and if these scores are"
                " on another scale, give --threshold."
            )
        elif not outcome.found[truth.kind == kind].any():
            yield (
                f"No box finds any {kind.label}. Check that each bbox is x, y, width and height,"
                " in pixels."
            )


@wrap_os_errors
def calibrate_files(
    labels: Location | None,
    detections: Location,
    *,
    settings: Settings | None = None,
    streets: Location | None = None,
    only: Kind | None = None,
) -> Calibration:
    """Derive thresholds from costs and the area budget, as `streetveil calibrate` does.

    Args:
        labels: A COCO file, or None if there are no labels.
        detections: Candidates, as a COCO file or a work folder.
        settings: For the costs, the budget and the dilation.
        streets: Candidates of other, typical imagery, on which to measure area.
        only: One class to calibrate.
    """
    settings, coco = settings or Settings(), _read_labels(labels) if labels else None
    labelled, stages, thresholds = _load_predictions(coco, detections, settings, only)
    found, outcome = stages[DETECTOR], None
    if coco:
        outcome = MatchResult.of(labelled, replace(found, kept=np.ones(len(found), np.bool_)))
    if len(found) and (found.score == 1).all():
        raise InputError(
            f"{detections}: its boxes have no scores to set a threshold on. Give the labels first,"
            " and then candidates from `streetveil detect`."
        )
    if streets:
        labelled, stages, _ = _load_predictions(None, streets, settings)
    if not len(stages[DETECTOR]):
        raise InputError(
            f"{streets or detections}: it holds no face or plate candidates. Write them with"
            " `streetveil detect`."
        )
    defaults = thresholds or settings.resolve_thresholds(load_model().card.thresholds_by_kind)
    return Calibrator(
        labelled.scenes, labelled.scene_weight, stages[DETECTOR], outcome, settings, defaults
    ).calibrate()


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
    coco = _read_labels(labels) if labels else None
    sides = [
        _load_side(source, images, coco, own, machines)
        for source, own in zip((baseline, candidate), side_settings, strict=True)
    ]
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
    predictions = (
        make_predictions(side, scene, _choose_thresholds(side, own), own.dilation)
        for side, scene, own in zip(sides, scenes, side_settings, strict=True)
    )
    old, new = (found[np.isin(found.kind, kinds)] for found in predictions)
    listed, agreed = find_disagreements(layout, old, new)
    listed, basis, changes = draw_sample(listed, sample_size), None, []
    if coco:
        outcomes = MatchResult.of(layout, old), MatchResult.of(layout, new)
        basis, changes = "labels", changes_by_labels(*outcomes, slices)
    elif verdicts:
        checked = read_verdicts(Path(verdicts), listed)
        basis, changes = "verdicts", changes_by_verdicts(listed, agreed, checked)
    classes, pictures = [kind.label for kind in kinds], len(layout.scenes)
    return Comparison(
        str(baseline), str(candidate), classes, pictures, len(agreed), listed, basis, changes
    )


def _load_side(
    source: Location,
    images: Location | None,
    labels: Coco | None,
    settings: Settings,
    machines: Machines | None,
) -> Coco:
    path = model_path(source)
    if not (path.is_dir() or path.name == CARD or path.suffix == ".onnx"):
        return read_detections(path, labels)
    if WorkFolder(parse_location(path)).job_info():
        raise UsageError(f"{source} is a work folder. Give a file from `streetveil detect`.")
    if images is None:
        raise UsageError(f"{source} is a model. Give the imagery to run it on with --images.")
    with tempfile.TemporaryDirectory(prefix="streetveil-") as folder:
        output = Path(folder) / "found.json"
        summary = detect_files(images, output, settings=settings, model=path, machines=machines)
        for failure in summary.failures:
            raise InputError(f"{failure.location}: {failure.cause}")
        return replace(read_coco(output), source=str(source))
