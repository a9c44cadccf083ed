"""The flow of steps through workers: search, associate where there are poses, then publish."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, tee
from pathlib import Path

import numpy as np

from streetveil.decide.association import Associator
from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import project_hidden_place
from streetveil.decide.matching import PosedView
from streetveil.geometry.cameras import Camera, Lens
from streetveil.geometry.depth import ranges_from_points
from streetveil.geometry.poses import Pose
from streetveil.pipeline.engines.pool import Pool
from streetveil.pipeline.runs import Step
from streetveil.pipeline.tasks import Context, Outcome, SearchedStill, Task
from streetveil.pipeline.worker import fail_task, run_task
from streetveil.poses.geodesy import offset_m
from streetveil.poses.sequences import PosedPhoto
from streetveil.settings import Poses
from streetveil.workspace.records import Placement, SearchResult

Warn = Callable[[str], None]

# By EXIF orientation, the quarter turns clockwise that stand a picture upright.
_QUARTER_TURNS = {1: 0, 6: 1, 3: 2, 8: 3}


def run_steps(
    context: Context, pool: Pool[Context], steps: Iterable[Step], warn: Warn
) -> Iterator[Outcome]:
    """Each step's outcome, as it is published. Steps are drawn only as workers come free."""
    steps, sent = tee(steps)
    searched = zip(steps, pool.map(run_task, (step.task for step in sent), fail_task), strict=True)
    decided, resent = tee(_decided(context, searched, warn))
    tasks = (item if isinstance(item, Task) else None for item in resent)
    for item, result in zip(decided, pool.map(run_task, tasks, fail_task), strict=True):
        outcome = result or item
        assert isinstance(outcome, Outcome)
        yield outcome


def _decided(
    context: Context, searched: Iterable[tuple[Step, Outcome | SearchedStill | None]], warn: Warn
) -> Iterator[Task | Outcome]:
    for _, sequence in groupby(searched, lambda pair: pair[0].sequence):
        yield from _decided_sequence(context, sequence, warn)


def _decided_sequence(
    context: Context, searched: Iterable[tuple[Step, Outcome | SearchedStill | None]], warn: Warn
) -> Iterator[Task | Outcome]:
    associator, waiting = Associator(context.settings), deque[Task]()
    for step, result in searched:
        if isinstance(result, Outcome):
            yield result
            continue
        assert result is not None
        assert step.station is not None
        task = replace(step.task, searched=result, search_only=False)
        view = _view(task, result, step.station, context.settings.poses)
        if view is None:
            warn(
                f"{task.source.run}: its photos have poses but no focal length, so each is redacted"
                " alone, and without any standing request. Give focal_px, or set"
                " poses.field_of_view_deg."
            )
            yield task
            continue
        edits = (*task.edits, *_standing_edits(context, view, step, warn))
        waiting.append(replace(task, edits=edits, placement=_placement(task, step.station)))
        yield from (replace(waiting.popleft(), decision=one) for one in associator.add(view))
    yield from (replace(waiting.popleft(), decision=one) for one in associator.finish())


def _placement(task: Task, station: PosedPhoto) -> Placement:
    east, north, _ = station.pose.position_m
    sequence = f"{task.source.run}#{station.sequence}"
    heading = station.pose.heading_deg
    return Placement(
        sequence=sequence, time_s=station.time_s, east_m=east, north_m=north, heading_deg=heading
    )


def _view(
    task: Task, seen: SearchedStill, station: PosedPhoto, settings: Poses
) -> PosedView | None:
    sighting, depth = seen.result, station.fix.depth
    aimed = _camera(sighting, station, settings)
    if aimed is None:
        return None
    camera, pose = aimed
    ranges = np.load(depth, mmap_mode="r") if isinstance(depth, Path) else None
    if isinstance(depth, np.ndarray):
        ranges = ranges_from_points(depth, pose, camera, sighting.size_wh)
    canvas = sighting.canvas(task.source.name)
    return PosedView(
        canvas, station.time_s, pose, station.error, camera, sighting.found, seen.thresholds, ranges
    )


def _camera(
    sighting: SearchResult, station: PosedPhoto, settings: Poses
) -> tuple[Camera, Pose] | None:
    """The camera of the upright picture: calibrated, or else a panorama, or else by its tags."""
    fix, pose, size_wh, fisheye = (
        station.fix,
        station.pose,
        sighting.size_wh,
        settings.camera == "fisheye",
    )
    if fix.lens:
        lens, turns = fix.lens, _QUARTER_TURNS.get(sighting.orientation, 0)
        # A reconstruction that was made from upright copies has the upright shape already.
        if turns % 2 and (lens.size_wh[0] > lens.size_wh[1]) == (size_wh[0] > size_wh[1]):
            turns = 0
        for _ in range(turns):
            lens = lens.turned()
        return lens.resize(size_wh), replace(pose, roll_deg=pose.roll_deg - 90 * turns)
    if fix.pinhole_px:
        focal, x, y = fix.pinhole_px
        centre = (size_wh[0] / 2 if x is None else x, size_wh[1] / 2 if y is None else y)
        return Lens(size_wh, (focal, focal), centre, (), fisheye), pose
    if sighting.sphere:
        return sighting.sphere, pose
    if settings.field_of_view_deg:
        half = math.radians(settings.field_of_view_deg / 2)
        return (
            Lens.centred(
                size_wh, size_wh[0] / 2 / (half if fisheye else math.tan(min(half, 1.4))), fisheye
            ),
            pose,
        )
    return (Lens.centred(size_wh, sighting.focal_px, fisheye), pose) if sighting.focal_px else None


def _standing_edits(context: Context, view: PosedView, step: Step, warn: Warn) -> Iterator[Edit]:
    assert step.station is not None
    lon_lat, (east, north, _) = step.station.fix.lon_lat, step.station.pose.position_m
    for request in context.hidden_places:
        if lon_lat and request.longitude is not None and request.latitude is not None:
            offset = offset_m(lon_lat, (request.longitude, request.latitude))
        elif not lon_lat and request.east_m is not None and request.north_m is not None:
            offset = (request.east_m - east, request.north_m - north)
        else:
            warn(
                f"{step.task.source.run}: a standing request is not applied, since only one of it"
                " and the poses has a longitude and latitude. Use the photos' GPS, or set"
                " poses.crs."
            )
            continue
        if edit := project_hidden_place(
            request, offset, view.canvas, view.pose, view.error, view.camera
        ):
            yield edit
