"""Capture runs: knowing them again after a move, and ordering their files by their poses."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count, groupby
from pathlib import Path

from streetveil.errors import InputError
from streetveil.files.checksums import hash_file
from streetveil.files.storage import StoragePath, parse_location, size_from_stamp
from streetveil.media.formats import open_still, read_head_tags, read_still
from streetveil.media.identity import identify_file
from streetveil.media.tags.position import CaptureTags, read_capture_tags
from streetveil.pipeline.inputs import RunKey, Source
from streetveil.pipeline.publish import Destination, withdraw
from streetveil.pipeline.tasks import Task
from streetveil.poses.fixes import Photo, PoseSource
from streetveil.poses.sequences import PosedPhoto, build_sequences
from streetveil.poses.sources import open_poses
from streetveil.settings import Settings
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.job_info import JobInfo, RunInfo, pick_landmarks
from streetveil.workspace.records import PRUNED, Record
from streetveil.workspace.rows import FileRows

_HEAD_BYTES = 1 << 18
_MAX_NAMED, _MAX_LEFTOVERS, _FEW = 10, 20, 16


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


def identify_runs(
    work: WorkFolder, sources: Sequence[Source], known: Mapping[str, RunInfo]
) -> tuple[dict[RunKey, str], dict[str, RunInfo]]:
    """Give each folder of `sources` the id of its run, and return all runs as they are now."""
    groups = [list(group) for _, group in groupby(sources, lambda source: source.run_key)]
    folders = [files[0].folder.canonical() for files in groups]
    by_folder = {parse_location(run.folder).canonical(): run_id for run_id, run in known.items()}
    absent = {by_folder[folder] for folder in by_folder.keys() - set(folders)}

    @cache
    def read_landmarks() -> dict[object, list[Record]]:
        """The records of the absent runs' landmarks, by their file names and by their sizes."""
        landmarks = defaultdict[object, list[Record]](list)
        for other in sorted(absent):
            for name in known[other].landmarks:
                record = work.records.get(f"{known[other].prefix}/{name}".lstrip("/"))
                if record and record.input and record.run_id == other:
                    landmarks[name].append(record)
                    landmarks[record.input.bytes].append(record)
        return landmarks

    ids, runs = dict[RunKey, str](), dict(known)
    for files, folder in zip(groups, folders, strict=True):
        prefix, names = files[0].run_key[1], [file.file_name for file in files]
        run_id = by_folder.get(folder) or _find_moved_run(files, known, read_landmarks(), absent)
        if run_id and run_id in absent:
            absent.remove(run_id)
            _follow_move(runs, absent, known[run_id], folder, prefix)
        numbered = (files[0].run + f" ({number})" * (number > 1) for number in count(1))
        run_id = by_folder[folder] = run_id or next(name for name in numbered if name not in runs)
        earlier = runs.get(run_id) or RunInfo(folder=folder, prefix=prefix)
        # A job for a few files says little about the rest of their folder.
        landmarks = max(pick_landmarks(names), earlier.landmarks * (len(names) < _FEW), key=len)
        update = {"folder": folder, "prefix": prefix, "landmarks": landmarks}
        ids[files[0].run_key], runs[run_id] = run_id, earlier.model_copy(update=update)
    return ids, runs


def _find_moved_run(
    files: Sequence[Source],
    known: Mapping[str, RunInfo],
    landmarks: Mapping[object, Sequence[Record]],
    absent: Collection[str],
) -> str | None:
    """Find the run that a new folder was renamed from, or is a whole copy of."""
    matches, decoded = Counter[str](), Counter[str]()
    for file in files if landmarks else ():
        with suppress(InputError, OSError):
            alike = landmarks.get(size_from_stamp(file.path.stamp()), ())
            sha256 = hash_file(file.path).sha256 if alike else None
            runs = {record.run_id for record in alike if record.sha256 == sha256}
            # Retagged files must be decoded to be known, which is worth it only to keep a zone.
            for record in landmarks.get(file.file_name, ()):
                has_zone = any(edit.run for edit in record.edits)
                if has_zone and record.run_id not in runs and decoded[record.run_id] < _FEW:
                    decoded[record.run_id] += 1
                    runs.update(
                        [record.run_id] * (identify_file(file.path).pixels_sha256 == record.picture)
                    )
            matches.update(runs.intersection(absent))
    for run_id, number in matches.most_common():
        is_gone = not parse_location(known[run_id].folder).is_folder()
        if is_gone or number > max(len(known[run_id].landmarks) / 2, len(files) > 1):
            return run_id
    return None


def _follow_move(
    runs: dict[str, RunInfo], absent: Iterable[str], old: RunInfo, folder: str, prefix: str
) -> None:
    """If a run's whole input folder was renamed, its other runs have moved with it."""
    old_root, root = (path.removesuffix(prefix).rstrip("/") for path in (old.folder, folder))
    if old.prefix == prefix and not parse_location(old_root or "/").is_folder():
        for run_id in absent:
            if f"{runs[run_id].folder}/".startswith(f"{old_root}/"):
                moved = root + runs[run_id].folder.removeprefix(old_root)
                runs[run_id] = runs[run_id].model_copy(update={"folder": moved})


def handle_leftovers(
    to: Destination,
    inputs: Sequence[StoragePath],
    sources: Sequence[Source],
    info: JobInfo,
    failed: Collection[str],
    prune: bool,
) -> str | None:
    """Name the outputs of these input folders that have lost their originals, or `prune` them."""
    folders = [path for path in inputs if path.is_folder()]

    @cache
    def is_input(location: str) -> bool:
        return any(folder.contains(parse_location(location)) for folder in folders)

    # An input that failed may be one of these originals under a new name.
    sizes = {size_from_stamp(source.path.stamp()) for source in sources if source.name in failed}
    others, names = set(to.out.walk()) - {source.name for source in sources} if folders else (), []
    for record in filter(None, map(to.work.records.get, sorted(others))):
        run, original = info.runs.get(record.run_id), record.input
        if not (run and original and is_input(run.folder)) or original.bytes in sizes:
            continue
        if not (parse_location(original.location).stamp() and is_input(original.location)):
            names.append(record.name)
            if prune:
                prune_output(to, record)
    listed, more = ", ".join(names[:_MAX_LEFTOVERS]), len(names) - _MAX_LEFTOVERS
    listed += f" and {more:,} more, which `verify` lists" * (more > 0 and not prune)
    outcome = f"{len(names):,} removed" if prune else "Remove them with --prune"
    return f"{to.out} had files whose originals are gone: {listed}. {outcome}." if names else None


def prune_output(to: Destination, record: Record) -> None:
    """Withdraw a file, so that it no longer counts as part of the delivery."""
    with to.work.lock(record.name):
        if (
            cause := withdraw(to, to.work.records.get(record.name) or record, PRUNED).cause
        ) != PRUNED:
            raise InputError(f"{to.out / record.name}: {cause}")


@dataclass(frozen=True)
class Planner:
    """Turns sources into steps. `pose_file` is None if the poses are the photos' own tags."""

    settings: Settings
    poses: PoseSource
    pose_file: Path | None
    warn: Callable[[str], None]

    @classmethod
    def open(
        cls,
        settings: Settings,
        path: Path | None,
        sources: Sequence[Source],
        warn: Callable[[str], None],
        is_given: bool,
    ) -> "Planner":
        """Read the poses. A file that has none for any source is an error if it `is_given` now."""
        poses, causes = open_poses(path, settings.poses), list[str]()
        for _, run in groupby(sources if path else (), lambda source: source.run_key):
            if any((located := poses.locate(_list_photos(list(run)))).fixes):
                return cls(settings, poses, path, warn)
            causes += located.warnings
        if is_given:
            causes.append(
                "it names none of the inputs. Check its file names, which are relative to it"
            )
            raise InputError(f"{path}: no photo gets a pose from it: {causes[0]}.")
        return cls(settings, open_poses(None, settings.poses), None, warn)

    def plan_steps(
        self, sources: Sequence[Source], make_task: Callable[[Source], Task], requests: FileRows
    ) -> Iterator[Step]:
        """Make a step for each source: run by run, and within a run sequence by sequence."""
        for _, group in groupby(sources, lambda source: source.run_key):
            posed_photos = self._pose_run(run := list(group), requests)
            used = {posed.photo for posed in posed_photos}
            yield from (Step(make_task(source)) for at, source in enumerate(run) if at not in used)
            for posed in posed_photos:
                yield Step(replace(make_task(run[posed.photo]), awaits_neighbours=True), posed)

    def _pose_run(self, run: Sequence[Source], requests: FileRows) -> list[PosedPhoto]:
        # To locate a standing request, even a photo without neighbours needs its pose.
        if not (requests.rows or (self.settings.association.enabled and len(run) > 1)):
            return []
        located = self.poses.locate(_list_photos(run))
        posed_photos, warnings = build_sequences(located, self.settings, bool(requests.rows))
        unposed = (source for source, fix in zip(run, located.fixes, strict=True) if not fix)
        own = [
            row.place for row in requests.rows if row.place and row.delivery == requests.delivery
        ]
        names = [file.name for file in unposed if (self.pose_file or own) and _is_still(file)]
        on_earth = {posed.fix.lon_lat is not None for posed in posed_photos}
        if any(on_earth - {place.latitude is not None} for place in own):
            warnings.append(
                "a standing request is not applied, since only one of it and the poses has a"
                " longitude and latitude. Use the photos' GPS, or set poses.crs"
            )
        if names and self.pose_file:
            listed = ", ".join(names[:_MAX_NAMED]) + " and more" * (len(names) > _MAX_NAMED)
            warnings.append(
                f"{len(names)} of its photos have no pose in {self.pose_file}, and are redacted"
                f" alone: {listed}"
            )
        if names and own:
            warnings.append("standing requests are not applied to its photos without a pose")
        for warning in warnings:
            self.warn(f"{run[0].run}: {warning}.")
        return posed_photos


def _list_photos(run: Sequence[Source]) -> list[Photo]:
    return [Photo(file.name, file.path.canonical(), partial(_read_pose_tags, file)) for file in run]


def _is_still(source: Source) -> bool:
    try:
        return source.medium() == "still"
    except (InputError, OSError):
        return False


def _read_pose_tags(source: Source) -> CaptureTags:
    """Read a file's pose tags. An unreadable file gives empty tags, and fails later in the job."""
    try:
        tags = read_head_tags(source.path.read(_HEAD_BYTES))
        if tags is None and _is_still(source):
            tags = open_still(read_still(source.path)).tags
    except (InputError, OSError):
        return CaptureTags()
    return CaptureTags() if tags is None else read_capture_tags(tags)
