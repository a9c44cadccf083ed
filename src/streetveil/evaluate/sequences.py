"""Figures of tracks: how long an object is exposed, and how often all its views are missed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.pairing import LabelledScenes, get_attribute
from streetveil.evaluate.rates import independent_views
from streetveil.evaluate.scenes import Floats, Mask
from streetveil.evaluate.slices import UNKNOWN, attribute_axis


@dataclass(frozen=True)
class Exposure:
    """Tracks of one scenario. Seconds are None if the frame rate is not known."""

    scenario: str
    tracks: int
    frame_recall: float
    never_covered: int
    covered_throughout: float
    longest_run_frames: int
    longest_run_s: float | None
    exposed_s: float | None


@dataclass(frozen=True)
class Views:
    """Objects that several stills show, and how often the detector misses one in all of them."""

    objects: int
    views_per_object: float
    single_miss_rate: float
    joint_miss_rate: float
    independent_views: float | None


def frame_lengths_s(labelled: LabelledScenes, fps: float | None) -> Floats:
    """How long each scene is shown: by known times, or its image's `fps`, or `fps`; or NaN."""
    scenes = labelled.scenes
    rates = [get_attribute(image.attributes, "fps") for image in labelled.coco.images]
    steady_fps = [rate if isinstance(rate, int | float) and rate > 0 else fps for rate in rates]
    steady = np.array(steady_fps, np.float64)
    gaps_s = np.where(np.diff(scenes.image) == 0, np.diff(scenes.time_s), np.nan)
    lengths = np.append(gaps_s, np.nan)
    last = np.isnan(lengths) & (scenes.frame > 0)
    lengths[last] = lengths[np.flatnonzero(last) - 1]
    return np.asarray(np.where(np.isnan(lengths), 1 / steady[scenes.image], lengths))


def _tracks(
    labelled: LabelledScenes, wanted: Mask, within: NDArray[np.int64]
) -> Iterator[NDArray[np.intp]]:
    """The rows of each track, in order of time. Ids need only be unique `within` some group."""
    rows = np.flatnonzero(wanted & labelled.truth.counted & (labelled.coco.track >= 0))
    keys = np.column_stack([within, labelled.coco.track, labelled.truth.kind])[rows]
    order = np.lexsort((labelled.truth.scene[rows], *keys.T))
    starts = np.flatnonzero(np.diff(keys[order], axis=0).any(1)) + 1
    return iter(np.split(rows[order], starts) if len(rows) else ())


def measure_exposures(outcome: MatchResult, lengths_s: Floats) -> list[Exposure]:
    """Measure exposure for all video tracks, then for each value of the attribute `scenario`."""
    labelled, scene = outcome.labelled, outcome.labelled.truth.scene
    scenarios, track_rows = attribute_axis(labelled.coco, "scenario"), []
    for rows in _tracks(labelled, labelled.coco.frame >= 0, labelled.coco.image):
        shown = scene[rows[outcome.exposed[rows]]]
        runs = np.split(shown, np.flatnonzero(np.diff(shown) != 1) + 1)
        longest_s = np.max([lengths_s[run].sum() for run in runs])
        counts = (len(rows), len(shown), max(map(len, runs)))
        track_rows.append((scenarios.codes[rows[0]], *counts, longest_s, lengths_s[shown].sum()))
    if not track_rows:
        return []
    table = np.array(track_rows)
    timed = not np.isnan(lengths_s[scene[labelled.coco.frame >= 0]]).any()
    named = [(value, table[table[:, 0] == at]) for at, value in enumerate(scenarios.values)]
    return [
        Exposure(
            name,
            tracks=len(part),
            frame_recall=float(1 - part[:, 2].sum() / part[:, 1].sum()),
            never_covered=int((part[:, 2] == part[:, 1]).sum()),
            covered_throughout=float((part[:, 2] == 0).mean()),
            longest_run_frames=int(part[:, 3].max()),
            longest_run_s=float(part[:, 4].max()) if timed else None,
            exposed_s=float(part[:, 5].sum()) if timed else None,
        )
        for name, part in [("all", table), *(named if scenarios.values != (UNKNOWN,) else ())]
        if len(part)
    ]


def measure_repeat_misses(outcome: MatchResult) -> Views | None:
    """Measure misses of objects whose `track_id` is in several stills of a folder, if any."""
    labelled = outcome.labelled
    folders = [image.name.rpartition("/")[0] for image in labelled.coco.images]
    _, folder = np.unique(folders, return_inverse=True)
    tracks = _tracks(labelled, labelled.coco.frame < 0, folder[labelled.coco.image])
    missed = [~outcome.found[rows] for rows in tracks if len(rows) > 1]
    if not missed:
        return None
    single = float(np.concatenate(missed).mean())
    joint = float(np.mean([views.all() for views in missed]))
    views_per_object = float(np.mean([len(views) for views in missed]))
    return Views(len(missed), views_per_object, single, joint, independent_views(single, joint))
