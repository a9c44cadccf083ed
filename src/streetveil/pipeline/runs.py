"""Capture runs: putting a folder's files in the order of their poses, where they have any."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from streetveil.errors import InputError
from streetveil.files.storage import StoragePath
from streetveil.media.formats import open_still, read_head_tags, read_still
from streetveil.media.tags.position import CaptureTags, read_capture_tags
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.tasks import Task
from streetveil.poses.fixes import Photo, PoseSource
from streetveil.poses.sequences import PosedPhoto, build_sequences
from streetveil.settings import Settings

_HEAD_BYTES = 1 << 18
_MAX_NAMED = 10


@dataclass(frozen=True)
class Step:
    """A task, and its picture's pose if it is part of a sequence."""

    task: Task
    posed: PosedPhoto | None = None

    @property
    def sequence(self) -> tuple[StoragePath, str, int] | None:
        """A key that is equal for all steps of one sequence, or None without a pose."""
        source = self.task.source
        return (source.root, source.run, self.posed.sequence) if self.posed else None


@dataclass(frozen=True)
class Planner:
    """Turns sources into steps. `poses` is None if none are wanted.

    Attributes:
        pose_file: Named in errors, if the user gave one.
        with_singles: Whether a posed picture without neighbours still needs its pose.
    """

    settings: Settings
    make_task: Callable[[Source], Task]
    warn: Callable[[str], None]
    poses: PoseSource | None
    pose_file: object = None
    with_singles: bool = False

    def plan_steps(self, sources: Sequence[Source]) -> Iterator[Step]:
        """Make a step for each source: run by run, and within a run sequence by sequence.

        Raises:
            InputError: Before any step is made, if a pose file has a pose for none of them.
        """
        folders = groupby(sources, lambda source: source.run_key)
        runs = [list(run) for _, run in folders]
        if self.poses and self.pose_file:
            self._require_any_pose(self.poses, runs)
        return (step for run in runs for step in self._plan_run(run))

    def _require_any_pose(self, poses: PoseSource, runs: Sequence[Sequence[Source]]) -> None:
        causes: list[str] = []
        for run in runs:
            located = poses.locate(_list_photos(run))
            if any(located.fixes):
                return
            causes += located.warnings
        no_match = "it names none of the inputs. Check its file names, which are relative to it"
        cause = causes[0] if causes else no_match
        raise InputError(f"{self.pose_file}: no photo gets a pose from it: {cause}.")

    def _plan_run(self, run: Sequence[Source]) -> Iterator[Step]:
        posed_photos: list[PosedPhoto] = []
        if self.poses and (len(run) > 1 or self.with_singles):
            located = self.poses.locate(_list_photos(run))
            posed_photos, warnings = build_sequences(located, self.settings, self.with_singles)
            unposed = [source for source, fix in zip(run, located.fixes, strict=True) if not fix]
            if self.pose_file and (names := [file.name for file in unposed if _is_still(file)]):
                listed = ", ".join(names[:_MAX_NAMED]) + " and more" * (len(names) > _MAX_NAMED)
                warnings.append(
                    f"{len(names)} of its photos have no pose in {self.pose_file}, and are redacted"
                    f" alone: {listed}"
                )
            if self.with_singles and any(map(_is_still, unposed)):
                warnings.append("standing requests are not applied to its photos without a pose")
            for warning in warnings:
                self.warn(f"{run[0].run}: {warning}.")
        used = {posed.photo for posed in posed_photos}
        yield from (Step(self.make_task(source)) for at, source in enumerate(run) if at not in used)
        for posed in posed_photos:
            yield Step(replace(self.make_task(run[posed.photo]), search_only=True), posed)


def _list_photos(run: Sequence[Source]) -> list[Photo]:
    return [Photo(file.name, file.path.canonical(), partial(read_pose_tags, file)) for file in run]


def _is_still(source: Source) -> bool:
    try:
        return source.medium() == "still"
    except (InputError, OSError):
        return False


def read_pose_tags(source: Source) -> CaptureTags:
    """Read a file's pose tags. An unreadable file gives empty tags, and fails later in the job."""
    try:
        tags = read_head_tags(source.path.read(_HEAD_BYTES))
        if tags is None and _is_still(source):
            tags = open_still(read_still(source.path)).tags
    except (InputError, OSError):
        return CaptureTags()
    return CaptureTags() if tags is None else read_capture_tags(tags)
