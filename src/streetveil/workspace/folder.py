"""The private work folder: the key, candidates and records."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from streetveil.candidates import Candidates
from streetveil.errors import InputError, UsageError
from streetveil.files.documents import read_limited
from streetveil.files.locks import job_lock, short_lock
from streetveil.files.storage import LocalPath, Location, StoragePath, parse_location
from streetveil.workspace.frames import FrameRegions, read_frame_candidates, read_frame_regions
from streetveil.workspace.records import D, JobInfo, Record, SearchResult

KEY_BYTES = 32
_MAX_KEY_BYTES = 16 << 20
_MAX_NAME_BYTES = 230


@dataclass(frozen=True)
class WorkFolder:
    """Everything here points at what was hidden, so none of it may be published."""

    root: StoragePath

    @classmethod
    def beside(cls, out: StoragePath, work: Location | None) -> "WorkFolder":
        """The folder that the user named, or else `OUT.work`."""
        if work is not None:
            return cls(parse_location(work))
        if not isinstance(out, LocalPath):
            raise UsageError(f"{out} is remote, and its sibling may be public too. Give --work.")
        return cls(parse_location(f"{out}.work"))

    @property
    def path(self) -> Path:
        """The folder on this machine."""
        if not isinstance(self.root, LocalPath):
            raise UsageError(f"{self.root}: this needs a local work folder. Copy it here first.")
        return self.root.path

    def claimed(self) -> AbstractContextManager[None]:
        """Make the folder, for its owner alone, and keep other jobs out of it."""
        if isinstance(self.root, LocalPath):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
        return job_lock(self.root)

    def publishing(self, name: str) -> AbstractContextManager[object]:
        """Keep a job and the review pages from writing one output at the same moment."""
        if not isinstance(self.root, LocalPath):
            return nullcontext()
        return short_lock(self.path / "locks" / _digest(name)[:3])

    def sweep(self, *folders: StoragePath) -> None:
        """Delete the temporary files that a killed job left below some folders."""
        partials = [one for folder in folders for one in folder.partials()]
        if partials and isinstance(self.root, LocalPath):
            # One may be a reviewer's save, which takes its real name before its lock is free.
            for lock in self.path.glob("locks/*"):
                with short_lock(lock):
                    pass
        for partial in partials:
            partial.remove()

    def note(self) -> JobInfo | None:
        """What the latest job wrote about itself; None if there was none."""
        return self._load(JobInfo, self.root / "job.json")

    def require_note(self) -> JobInfo:
        """As `note`, for commands that only read a finished job."""
        if (note := self.note()) is None:
            raise UsageError(f"{self.root}: not a work folder. Give the one that `blur` made.")
        return note

    def save_note(self, note: JobInfo) -> None:
        """Replace the note."""
        (self.root / "job.json").write(note.to_bytes())

    def key(self, key_file: Location | None = None) -> bytes:
        """The user's key, or else this folder's own, which is made on first use."""
        if key_file is not None:
            return read_key(Path(key_file))
        place = self.root / "key"
        if place.stamp() is None:
            with place.staged() as path:
                path.touch(mode=0o600)
                path.write_bytes(secrets.token_bytes(KEY_BYTES))
        if len(key := place.read()) < KEY_BYTES:
            raise InputError(f"{place}: the key is damaged. Delete it, and a new one is made.")
        return key

    def record(self, name: str) -> Record | None:
        """The record of an input, if it has one."""
        return self._load(Record, self._about(name, ".json"))

    def save_record(self, record: Record) -> None:
        """Replace an input's record."""
        self._about(record.name, ".json").write(record.to_bytes())

    def records(self) -> Iterator[Record]:
        """Every record, in order of name."""
        return filter(None, map(self.record_at, self.record_places()))

    def record_places(self) -> Iterator[StoragePath]:
        """Where each record is, in order of name."""
        folder = self.root / "records"
        return (folder / name for name in sorted(folder.walk()) if name.endswith(".json"))

    def record_at(self, place: StoragePath) -> Record | None:
        """The record in a place, unless it is damaged or gone."""
        return self._load(Record, place)

    def regions_of(self, name: str) -> StoragePath:
        """The file with the regions of each frame of a video."""
        return self._about(name, ".regions.jsonl")

    def sighting(self, key: str) -> SearchResult | None:
        """Stored candidates. The key stands for the content, the model and its settings."""
        return self._load(SearchResult, self.candidates(key, ".json"))

    def save_sighting(self, key: str, sighting: SearchResult) -> None:
        """Store candidates."""
        self.candidates(key, ".json").write(sighting.to_bytes())

    def candidates(self, key: str, suffix: str = ".jsonl") -> StoragePath:
        """Where candidates are stored; by default, those of each frame of a video."""
        return self.root / f"candidates/{key[:2]}/{key}{suffix}"

    def _about(self, name: str, suffix: str) -> StoragePath:
        folder, _, leaf = f"records/{name}".rpartition("/")
        short = leaf if len(os.fsencode(leaf)) <= _MAX_NAME_BYTES else _digest(leaf)
        return self.root / f"{folder}/{short}{suffix}"

    @staticmethod
    def _load(kind: type[D], place: StoragePath) -> D | None:
        try:
            return kind.from_bytes(place.read(), place)
        except (FileNotFoundError, NotADirectoryError):
            return None


def read_key(path: Path) -> bytes:
    """A key file's bytes.

    Raises:
        UsageError: It cannot be read, or is too short to be secret.
    """
    try:
        key = read_limited(path, _MAX_KEY_BYTES)
    except InputError as error:
        raise UsageError(str(error)) from error
    if len(key) < KEY_BYTES:
        raise UsageError(
            f"{path}: a key needs {KEY_BYTES} bytes or more. "
            f"Make one with: head -c {KEY_BYTES} /dev/urandom > FILE"
        )
    return key


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()


def frames_of(
    work: WorkFolder, record: Record, start: int = 0
) -> Iterator[tuple[Candidates, FrameRegions]]:
    """The candidates and regions of a still, or of each frame of a video from `start` on."""
    if record.candidates_key is None:
        still = FrameRegions(0.0, record.regions, record.spared, record.noise_seeds)
        yield Candidates.from_rows(record.candidates), still
        return
    moments = read_frame_candidates(work.candidates(record.candidates_key), start)
    regions = read_frame_regions(work.regions_of(record.name), start)
    yield from zip((moment.found for moment in moments), regions, strict=True)
