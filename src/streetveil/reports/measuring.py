"""Evaluating and calibrating, from COCO files or work folders."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streetveil.detect.model import load_model
from streetveil.detect.supplied import read_thresholds
from streetveil.errors import InputError, wrap_os_errors
from streetveil.evaluate.calibration import Calibration, Calibrator
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.evaluation import Criteria, Evaluation, evaluate_stages
from streetveil.evaluate.headline import Headline, is_sign, measure_headline
from streetveil.evaluate.pairing import (
    LabelledScenes,
    make_predictions,
    pair_files,
    read_detections,
    refuse_appeals,
)
from streetveil.evaluate.scenes import Predictions
from streetveil.evaluate.sequences import frame_lengths_s
from streetveil.files.coco import Coco, join_video_frames, parse_coco, read_coco
from streetveil.files.storage import Location, parse_location
from streetveil.kinds import ClassThresholds, Kind
from streetveil.reports.predictions import published_records, read_predictions, track_predictions
from streetveil.settings import Settings
from streetveil.workspace.folder import WorkFolder

DETECTOR, FINAL = "detector alone", "after association and tracking"
_ASSUMED_FPS = 30.0


def choose_thresholds(coco: Coco, settings: Settings) -> ClassThresholds:
    """Choose the user's thresholds, else those recorded in the file, else the shipped model's."""
    shipped = load_model().card.thresholds_by_kind
    return settings.resolve_thresholds(read_thresholds(coco).complete(shipped))


def _load_predictions(
    labels: Coco | None, detections: Location, settings: Settings, only: Kind | None = None
) -> tuple[LabelledScenes, dict[str, Predictions], ClassThresholds | None]:
    """Load the scenes, the predictions of each known stage, and the thresholds that all share."""
    path, judged = parse_location(detections), labels is not None
    if not path.is_folder():
        coco = read_detections(Path(detections), labels)
        labels = labels and join_video_frames(labels, [image.name for image in coco.images])
        labelled, (scene,) = pair_files(labels or coco, [coco], only, judged)
        thresholds = choose_thresholds(coco, settings)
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
    labels = labels and join_video_frames(labels, [record.name for record in records])
    layout = labels or parse_coco(unlabelled, str(path))
    labelled, before, after = read_predictions(work, records, layout, settings, only, judged)
    used = {settings.resolve_thresholds(record.thresholds) for record in records}
    # Association ran only at the job's thresholds. At any others, judge the detector alone.
    job_thresholds = {record.thresholds for record in records}
    as_run = all(settings.resolve_thresholds(own) == own for own in job_thresholds)
    stages = {DETECTOR: before} | ({FINAL: after} if as_run else {})
    return labelled, stages, used.pop() if len(used) == 1 else None


def read_labels(path: Location) -> Coco:
    """Read labels that are a fair sample to judge on."""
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
    settings, criteria, coco = settings or Settings(), criteria or Criteria(), read_labels(labels)
    labelled, stages, thresholds = _load_predictions(coco, detections, settings, only)
    unjudged = [name for name in coco.other_classes if not is_sign(name)]
    notes = [f"Labels of class {name!r} are not judged." for name in unjudged]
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
    source = str(detections)
    return evaluate_stages(outcomes, chosen, source, thresholds, criteria, objects, notes, only)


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
    settings, coco = settings or Settings(), read_labels(labels) if labels else None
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
    result = Calibrator(
        labelled.scenes, labelled.scene_weight, stages[DETECTOR], outcome, settings, defaults
    ).calibrate()
    if not outcome:
        return result
    chosen = settings.with_thresholds(result.chosen.thresholds).resolve_thresholds(defaults)
    return replace(
        result,
        headline=_measure_headline_at(outcome, chosen, only),
        headline_before=_measure_headline_at(outcome, defaults, only),
    )


def _measure_headline_at(
    outcome: MatchResult, thresholds: ClassThresholds, only: Kind | None
) -> Headline:
    found = outcome.predictions
    kept = found[found.score >= np.array(thresholds)[found.kind]]
    return measure_headline(outcome.labelled, kept, only)
