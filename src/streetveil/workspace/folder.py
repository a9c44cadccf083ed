"""The private work folder: the key, candidates, records, the review store and the log."""

import glob
import hashlib
import io
import json
import logging
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any, TypeVar

from streetveil.candidates import Candidates
from streetveil.decide.tracking import FrameCandidates
from streetveil.errors import InputError, StreetveilError, UsageError, describe_error
from streetveil.files.documents import read_json, read_limited
from streetveil.files.locks import job_lock, short_lock
from streetveil.files.storage import LocalPath, Location, StoragePath, parse_location
from streetveil.fixed_areas import NO_AREAS, FixedAreas
from streetveil.logs import log_to
from streetveil.redact.paint import Brush
from streetveil.workspace import frames as frame_io
from streetveil.workspace.backup import restore_store
from streetveil.workspace.frames import FrameRegions, count_lines
from streetveil.workspace.records import (
    ContentHides,
    D,
    FileInfo,
    Hide,
    History,
    JobInfo,
    Record,
    RunFolder,
    SearchResult,
    StoredAreas,
)
from streetveil.workspace.store import Store, query_store

T = TypeVar("T")

KEY_BYTES = 32
_MAX_KEY_BYTES = 16 << 20
_MAX_NAME_BYTES = 230
_MAX_LOG_BYTES = 10 << 20
_STORE, _REPORT, _REGIONS = "review.sqlite", "report.json", ".regions.jsonl"


@dataclass(frozen=True)
class WorkFolder:
    """Its files reveal where faces and plates are, so none of it may be published."""

    root: StoragePath

    def __str__(self) -> str:
        return str(self.root)

    @classmethod
    def beside(cls, out: StoragePath, work: Location | None) -> "WorkFolder":
        """Choose the folder that the user named, or else `OUT.work`."""
        if work is not None:
            return cls(parse_location(work))
        if not isinstance(parse_location(str(out)), LocalPath):
            raise UsageError(f"{out} is remote, and its sibling may be public too. Give --work.")
        return cls(parse_location(f"{out}.work"))

    @property
    def path(self) -> Path:
        """The folder on this machine."""
        if not isinstance(self.root, LocalPath):
            raise UsageError(f"{self.root}: this needs a local work folder. Copy it here first.")
        return self.root.path

    @contextmanager
    def lock_for_job(self) -> Iterator[None]:
        """Make the folder, for its owner alone, and keep other jobs out of it."""
        if isinstance(self.root, LocalPath):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
        with job_lock(self.root):
            yield

    @contextmanager
    def lock_output(self, name: str) -> Iterator[None]:
        """Keep a job and the review pages from writing one output at the same time."""
        is_local = isinstance(self.root, LocalPath)
        with short_lock(self.path / "locks" / _hash_name(name)[:3]) if is_local else nullcontext():
            yield

    def remove_partials(self, *folders: StoragePath) -> None:
        """Delete the temporary files that a killed job left below some folders."""
        partials = [file for folder in folders for file in folder.list_partials()]
        if partials and isinstance(self.root, LocalPath):
            # Wait for reviewers' saves, which rename their temporary files before they unlock.
            for lock in self.path.glob("locks/*"):
                with short_lock(lock):
                    pass
        for file in partials:
            file.remove()

    def job_info(self) -> JobInfo | None:
        """Read what the latest job wrote about itself; None if there was none."""
        return self._load(JobInfo, self.root / "job.json")

    def require_job_info(self) -> JobInfo:
        """Read the job info, and raise if there is none: for commands that need a finished job."""
        if (info := self.job_info()) is None:
            raise UsageError(f"{self.root}: not a work folder. Give the one that `blur` made.")
        return info

    def save_job_info(self, info: JobInfo) -> None:
        """Replace what is stored about the latest job."""
        (self.root / "job.json").write(info.to_bytes())

    def key(self, key_file: Location | None = None) -> bytes:
        """Read the user's key, or else this folder's own, which is made on first use."""
        if key_file is not None:
            return read_key_file(Path(key_file))
        file = self.root / "key"
        if file.stamp() is None:
            with file.stage() as path:
                path.touch(mode=0o600)
                path.write_bytes(secrets.token_bytes(KEY_BYTES))
        if len(key := file.read()) < KEY_BYTES:
            raise InputError(f"{file}: the key is damaged. Delete it, and a new one is made.")
        return key

    def record(self, name: str) -> Record | None:
        """Read the record of an input, if it has one."""
        return self._load(Record, self._record_file(name, ".json"))

    def save_record(self, record: Record) -> None:
        """Replace an input's record."""
        self._record_file(record.name, ".json").write(record.to_bytes())

    def records(self) -> Iterator[Record]:
        """Read every record, in order of name."""
        return filter(None, (load() for _, load in self.list_records()))

    def list_records(self) -> Iterator[tuple[object, Callable[[], Record | None]]]:
        """List for each record a value that changes whenever it does, and a function to read it."""
        folder = self.root / "records"
        files = (folder / name for name in sorted(folder.walk()) if name.endswith(".json"))
        return (((file, file.stamp()), partial(self._load, Record, file)) for file in files)

    def has_record(self, name: str) -> bool:
        """Whether an input has a record, even a damaged one."""
        return self._record_file(name, ".json").stamp() is not None

    def query(self, query: Callable[[Any], list[T]]) -> list[T]:
        """Run one of the queries of `store.py`. Without a store, the result is empty."""
        return query_store(self.root / _STORE, query)

    def content_hides(self, original: FileInfo) -> tuple[Hide, ...]:
        """Read the hides that were applied to this content, under any name."""
        stored = self._load(ContentHides, self._hides_file(original))
        return stored.hides if stored else ()

    def save_content_hides(self, original: FileInfo, hides: tuple[Hide, ...]) -> None:
        """Store the hides of some content, if they have changed."""
        if hides != self.content_hides(original):
            self._hides_file(original).write(ContentHides(hides=hides).to_bytes())

    def areas(self, record: Record) -> FixedAreas:
        """Read the masks and nadir that a file was made with."""
        areas = _read_areas(self.root / f"areas/{record.areas}.json") if record.areas else NO_AREAS
        # A keep mask is for one camera's view, and may not spare the same place in another's.
        return areas.model_copy(update={"keep_mask": None}) if record.streams else areas

    def save_areas(self, areas: FixedAreas) -> None:
        """Store a job's masks and nadir, if it has any."""
        if areas.digest:
            (self.root / f"areas/{areas.digest}.json").write(StoredAreas(areas=areas).to_bytes())

    def brushes(self, record: Record) -> list[Brush]:
        """Make the brush that paints each of a file's streams again, which needs no key."""
        brush, areas = Brush(record.style, record.noise_seeds), self.areas(record)
        return [
            brush.with_areas(areas, stream.size_wh, stream.sphere) for stream in record.all_streams
        ]

    def index_by_content(self, record: Record) -> None:
        """Index a record by its content, for `find_twins`."""
        file = self._names_folder(record) / _hash_name(record.name)[:16]
        if file.stamp() is None:
            file.write(os.fsencode(record.name))

    def find_twins(self, record: Record) -> list[str]:
        """Find the other published files whose originals have the same content."""
        folder = self._names_folder(record)
        files = (folder / name for name in folder.walk() if not name.startswith("."))
        names = {os.fsdecode(file.read()) for file in files} - {record.name}
        twins = filter(None, map(self.record, sorted(names)))
        return [twin.name for twin in twins if twin.output and twin.sha256 == record.sha256]

    def list_hidden_sizes(self) -> set[int]:
        """List the sizes, in bytes, of the originals that have hides. Others need no hashing."""
        sizes = (name.partition("-")[0] for name in (self.root / "hides").walk())
        return {int(size) for size in sizes if size.isdecimal()}

    def history(self) -> History:
        """Read what earlier jobs met. A folder of release 0.1.0 has that only in its records."""
        if stored := self._load(History, self.root / "history.json"):
            return stored
        runs = {
            record.folder: RunFolder(
                location=record.input.location.replace(os.sep, "/").rpartition("/")[0],
                prefix=record.name.rpartition("/")[0],
            )
            for record in self.records()
            if record.input
        }
        return History(runs=runs)

    def save_history(self, history: History) -> None:
        """Replace what is stored about earlier jobs."""
        (self.root / "history.json").write(history.to_bytes())

    def list_siblings(self) -> list["WorkFolder"]:
        """List the other work folders in the same local folder that have a review store."""
        if not isinstance(self.root, LocalPath):
            return []
        # Unlike pathlib's, this glob passes over the folders of other users.
        stores = glob.glob(f"*/{_STORE}", root_dir=self.path.parent)  # noqa: PTH207
        folders = (
            WorkFolder(LocalPath((self.path.parent / name).parent)) for name in sorted(stores)
        )
        return [folder for folder in folders if folder.root.canonical() != self.root.canonical()]

    def restore_store(self, backup: Path, overwrite: bool) -> None:
        """Replace the review store with a backup."""
        restore_store(self.path / _STORE, backup, overwrite)

    def open_store(self) -> Store:
        """Open the review store for writing, which needs a local folder."""
        return Store.open(self.path / _STORE)

    def search_result(self, key: str) -> SearchResult | None:
        """Read a stored search, if complete. The key identifies the content, model and settings."""
        result = self._load(SearchResult, self._cache_file(key, ".json"))
        if result and result.frames and result.frames != count_lines(self._cache_file(key)):
            return None
        return result

    def save_search_result(self, key: str, result: SearchResult) -> None:
        """Store a search. For a video, call `save_frame_candidates` first."""
        self._cache_file(key, ".json").write(result.to_bytes())

    def frame_candidates(self, key: str, start: int = 0) -> Iterator[FrameCandidates]:
        """Read the candidates of each frame of a video, from `start` on."""
        return frame_io.read_frame_candidates(self._cache_file(key), start)

    def save_frame_candidates(self, key: str, frames: Iterable[FrameCandidates]) -> int:
        """Store the candidates of a video, and count its frames."""
        with self._cache_file(key).stage() as path:
            return frame_io.write_frame_candidates(path, frames)

    def frame_regions(self, name: str, start: int = 0) -> Iterator[FrameRegions]:
        """Read the regions of each frame of a published video, from `start` on."""
        return frame_io.read_frame_regions(self._record_file(name, _REGIONS), start)

    @contextmanager
    def stage_frame_regions(
        self, name: str, frames: Iterable[FrameRegions]
    ) -> Iterator[Callable[[], Iterator[FrameRegions]]]:
        """Write a video's new regions, and yield a function that reads them.

        They replace the old ones only when the block ends, so that a killed job never leaves
        regions on record that the published video lacks.
        """
        with self._record_file(name, _REGIONS).stage() as path:
            frame_io.write_frame_regions(path, frames)
            yield partial(frame_io.read_frame_regions, LocalPath(path))

    def frames(self, record: Record, start: int = 0) -> Iterator[tuple[Candidates, FrameRegions]]:
        """Read the candidates and regions of a still, or of each video frame from `start` on."""
        if record.candidates_key is None:
            still = FrameRegions(0.0, record.regions, record.spared, record.noise_seeds)
            return iter([(Candidates.from_rows(record.candidates), still)])
        searched = self.frame_candidates(record.candidates_key, start)
        found = (frame.found.of_kinds(record.kinds) for frame in searched)
        return zip(found, self.frame_regions(record.name, start), strict=True)

    def report(self) -> Any:
        """Read the totals of the latest job."""
        return read_json(self.path / _REPORT)

    def save_report(self, report: dict[str, Any]) -> None:
        """Replace the totals of the latest job."""
        (self.root / _REPORT).write(json.dumps(report, indent=1).encode())

    @contextmanager
    def keep_log(self) -> Iterator[None]:
        """Write the log into this folder during a block. A remote one gets it at the end."""
        file, text = self.root / "streetveil.log", io.StringIO()
        handler = (
            RotatingFileHandler(file.path, "a", _MAX_LOG_BYTES, 1, "utf-8", True, "replace")
            if isinstance(file, LocalPath)
            else logging.StreamHandler(text)
        )
        if not isinstance(file, LocalPath):
            handler.setLevel(logging.WARNING)
        with log_to(handler):
            try:
                yield
            except (StreetveilError, OSError, MemoryError):
                raise
            except Exception as error:
                raise StreetveilError(describe_error(error)) from error
            finally:
                if text.tell():
                    file.write(text.getvalue().encode(errors="replace"))

    def _names_folder(self, record: Record) -> StoragePath:
        return self.root / f"names/{record.sha256[:2]}/{record.sha256}"

    def _hides_file(self, original: FileInfo) -> StoragePath:
        return self.root / f"hides/{original.bytes}-{original.sha256}.json"

    def _cache_file(self, key: str, suffix: str = ".jsonl") -> StoragePath:
        return self.root / f"candidates/{key[:2]}/{key}{suffix}"

    def _record_file(self, name: str, suffix: str) -> StoragePath:
        folder, _, leaf = f"records/{name}".rpartition("/")
        # Otherwise the record of `a.jpg` would be in the way of those of a folder `a.jpg.json`.
        escaped = re.sub(r"(?i)[^/]*\.jsonl?(?=/|$)", lambda part: _hash_name(part[0]), folder)
        # Release 0.1.0 did not escape them.
        folder = folder if escaped == folder or (self.root / folder).is_folder() else escaped
        short = leaf if len(os.fsencode(leaf)) <= _MAX_NAME_BYTES else _hash_name(leaf)
        return self.root / f"{folder}/{short}{suffix}"

    @staticmethod
    def _load(kind: type[D], file: StoragePath) -> D | None:
        try:
            return kind.from_bytes(file.read(), file)
        except (FileNotFoundError, NotADirectoryError):
            return None


@lru_cache(maxsize=4)
def _read_areas(file: StoragePath) -> FixedAreas:
    if stored := file.stamp() and StoredAreas.from_bytes(file.read(), file):
        return stored.areas
    raise InputError(f"{file}: its masks are missing or damaged. Run `streetveil blur` again.")


def read_key_file(path: Path) -> bytes:
    """Read a key file. Raise `UsageError` if it is unreadable, or too short to be secret."""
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


def _hash_name(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()
