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
from streetveil.reports.predictions import published, read_predictions, track_predictions
from streetveil.settings import Settings, Thresholds
from streetveil.workspace.folder import WorkFolder

DETECTOR, FINAL = "detector alone", "after association and tracking"
_ASSUMED_FPS = 30.0


def _thresholds(coco: Coco, settings: Settings) -> ClassThresholds:
    """The user's thresholds; or those of the model that wrote the file; or the shipped ones."""
    own = validate(Thresholds, coco.info.get("thresholds") or {}, coco.source, "info", "thresholds")
    return settings.resolve_thresholds(
        Settings(thresholds=own).resolve_thresholds(load_model().card.thresholds_by_kind)
    )


def _load(
    labels: Coco | None, detections: Location, settings: Settings, only: Kind | None = None
) -> tuple[LabelledScenes, dict[str, Predictions], ClassThresholds | None]:
    """Scenes, the predictions of each known stage, and their thresholds if all share them."""
    place = parse_location(detections)
    if not place.is_folder():
        coco = read_detections(Path(detections), labels)
        labelled, (scene,) = pair_files(labels or coco, [coco], only, judged=labels is not None)
        thresholds = _thresholds(coco, settings)
        return (
            labelled,
            {DETECTOR: make_predictions(coco, scene, thresholds, settings.dilation)},
            thresholds,
        )
    work = WorkFolder(place)
    records = published(work)
    listed = [
        {"id": at, "file_name": one.name, "width": one.size_wh[0], "height": one.size_wh[1]}
        for at, one in enumerate(records)
    ]
    layout = labels or parse_coco(
        {"images": listed, "categories": [], "annotations": []}, str(place)
    )
    labelled, before, after = read_predictions(
        work, records, layout, settings, only, judged=labels is not None
    )
    used = {settings.resolve_thresholds(record.thresholds) for record in records}
    # Another threshold has not been through association, so only the detector can be judged at it.
    as_run = all(settings.resolve_thresholds(one.thresholds) == one.thresholds for one in records)
    stages = {DETECTOR: before} | ({FINAL: after} if as_run else {})
    return labelled, stages, used.pop() if len(used) == 1 else None


def _labels(path: Location) -> Coco:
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
    """Measure misses and apply the launch gate, as `streetveil evaluate` does.

    Args:
        labels: A COCO file.
        detections: A COCO file, or a work folder.
        settings: For thresholds and dilation. By default, those that made the detections.
        criteria: What the gate asks.
        only: One class to judge.
        before_association: Judge a work folder's detector alone, not what it published.
    """
    settings, criteria, coco = settings or Settings(), criteria or Criteria(), _labels(labels)
    labelled, stages, thresholds = _load(coco, detections, settings, only)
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
    judgements = {name: MatchResult.of(labelled, found) for name, found in stages.items()}
    notes += _doubts(judgements[chosen])
    return evaluate_stages(
        judgements,
        chosen,
        str(detections),
        thresholds,
        criteria,
        settings.costs.objects_per_picture,
        notes,
    )


def _doubts(judgement: MatchResult) -> Iterator[str]:
    """Signs that the detections are not written as we read them."""
    found, truth = judgement.predictions, judgement.labelled.truth
    if len(found) and (found.score == 1).all():
        yield "No box has a score below 1, so all count as certain. Write each one's `score`."
    for kind in judgement.labelled.kinds:
        if not found.kept[found.kind == kind].any():
            yield (
                f"No {kind.label} reaches the threshold. Check the classes, and if these scores are"
                " on another scale, give --threshold."
            )
        elif not judgement.found[truth.kind == kind].any():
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
    settings, coco = settings or Settings(), _labels(labels) if labels else None
    labelled, stages, thresholds = _load(coco, detections, settings, only)
    judgement = (
        MatchResult.of(
            labelled, replace(stages[DETECTOR], kept=np.ones(len(stages[DETECTOR]), np.bool_))
        )
        if coco
        else None
    )
    if len(stages[DETECTOR]) and (stages[DETECTOR].score == 1).all():
        raise InputError(
            f"{detections}: its boxes have no scores to set a threshold on. Give the labels first,"
            " and then candidates from `streetveil detect`."
        )
    if streets:
        labelled, stages, _ = _load(None, streets, settings)
    if not len(stages[DETECTOR]):
        raise InputError(
            f"{streets or detections}: it holds no face or plate candidates. Write them with"
            " `streetveil detect`."
        )
    defaults = thresholds or settings.resolve_thresholds(load_model().card.thresholds_by_kind)
    return Calibrator(
        labelled.scenes, labelled.scene_weight, stages[DETECTOR], judgement, settings, defaults
    ).calibration()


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
    """Set two detectors side by side, as `streetveil compare` does. Nothing is published.

    Args:
        baseline: A COCO file; or a model's folder, or `shipped`, to run on `images`.
        candidate: Likewise.
        images: The imagery, if either side is a model.
        labels: A COCO file from which to measure the change in misses.
        verdicts: Or the sample, with a person's verdicts, from which to estimate it.
        sample_size: About how many disagreements to draw for checking.
        settings: For thresholds and dilation.
        candidate_settings: The candidate's, if they differ.
        slices: Attributes of the labels to cross with size.
        only: One class to compare.
        machines: Where models run.
    """
    if labels and verdicts:
        raise UsageError("give --labels or --verdicts, not both.")
    each = (settings or Settings(), candidate_settings or settings or Settings())
    coco = _labels(labels) if labels else None
    sides = [
        _side(one, images, coco, own, machines)
        for one, own in zip((baseline, candidate), each, strict=True)
    ]
    shared = [kind for kind in sorted(sides[0].kinds & sides[1].kinds) if only in (None, kind)]
    if not shared:
        raise InputError(
            f"{baseline} and {candidate} share no class to compare. Name their classes face and"
            " plate."
        )
    if coco is None:
        pair_images(sides[1], sides[0].images, baseline)
    layout, scenes = pair_files(coco or sides[0], sides, only, judged=coco is not None)
    kinds = [kind for kind in shared if kind in layout.kinds]
    old, new = (
        (found := make_predictions(side, scene, _thresholds(side, own), own.dilation))[
            np.isin(found.kind, kinds)
        ]
        for side, scene, own in zip(sides, scenes, each, strict=True)
    )
    listed, agreed = find_disagreements(layout, old, new)
    listed, basis, changes = draw_sample(listed, sample_size), None, []
    if coco:
        basis, changes = (
            "labels",
            changes_by_labels(MatchResult.of(layout, old), MatchResult.of(layout, new), slices),
        )
    elif verdicts:
        basis, changes = (
            "verdicts",
            changes_by_verdicts(listed, agreed, read_verdicts(Path(verdicts), listed)),
        )
    return Comparison(
        str(baseline),
        str(candidate),
        [kind.label for kind in kinds],
        len(layout.scenes),
        len(agreed),
        listed,
        basis,
        changes,
    )


def _side(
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
        summary = detect_files(
            images, Path(folder) / "found.json", settings=settings, model=path, machines=machines
        )
        for failure in summary.failures:
            raise InputError(f"{failure.location}: {failure.cause}")
        return replace(read_coco(Path(folder) / "found.json"), source=str(source))
