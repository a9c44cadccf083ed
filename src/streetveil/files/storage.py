"""Files and folders, on this machine or behind an fsspec URL, written whole or not at all."""

import os
import re
import secrets
import stat
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import fsspec

from streetveil.errors import UnreachableError, UsageError

Location: TypeAlias = str | os.PathLike[str]
_PARTIAL = re.compile(r"\.streetveil-[0-9a-f]+\.part")


class StoragePath(ABC):
    """A path or URL. Faults of one file are `OSError`s."""

    @abstractmethod
    def __truediv__(self, name: str) -> "StoragePath": ...

    @abstractmethod
    def real(self) -> str:
        """One spelling for the place, with links followed."""

    @abstractmethod
    def is_folder(self) -> bool:
        """Whether it holds other files."""

    @abstractmethod
    def stamp(self) -> str | None:
        """Something that changes whenever the file's content does; None if there is no file."""

    @abstractmethod
    def walk(self, with_loops: bool = False) -> Iterator[str]:
        """The relative names of the files below it, and of any folder that cannot be listed."""

    @abstractmethod
    def open(self) -> AbstractContextManager[BinaryIO]:
        """A seekable reader."""

    @abstractmethod
    def staged(self) -> AbstractContextManager[Path]:
        """A local path to write. It takes this file's place if the block ends without an error."""

    @abstractmethod
    def remove(self) -> None:
        """Delete the file, if there is one."""

    def read(self, limit: int = -1) -> bytes:
        """The file's bytes, or its first `limit`."""
        with self.open() as file:
            return file.read(limit)

    def write(self, data: bytes) -> None:
        """Replace the file in one step."""
        with self.staged() as path:
            path.write_bytes(data)

    def partials(self) -> list["StoragePath"]:
        """The temporary files below this folder: being written, or left by a killed job."""
        return [self / name for name in self.walk() if _PARTIAL.fullmatch(name.rpartition("/")[2])]

    def holds(self, other: "StoragePath") -> bool:
        """Whether `other` is this place or lies below it."""
        return f"{other.real()}/".startswith(f"{self.real().rstrip('/')}/")


@dataclass(frozen=True)
class LocalPath(StoragePath):
    """A path on this machine."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "LocalPath":
        return LocalPath(self.path / name)

    def real(self) -> str:
        """One spelling for the place, with links followed."""
        return Path(os.path.realpath(self.path)).as_posix()

    def is_folder(self) -> bool:
        """Whether it holds other files."""
        return self.path.is_dir()

    def stamp(self) -> str | None:
        """Programs can put a file's time of modification back, but not its time of change."""
        try:
            facts = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return f"{facts.st_size}-{facts.st_ino}-{facts.st_mtime_ns}-{facts.st_ctime_ns}"

    def walk(self, with_loops: bool = False) -> Iterator[str]:
        """Links are followed. One that leads back to a folder above it is named only on request."""
        pending: list[tuple[str, tuple[str, ...]]] = [("", (self.real(),))] * self.is_folder()
        while pending:
            prefix, above = pending.pop()
            try:
                entries = list(os.scandir(self.path / prefix))
            except OSError:
                yield prefix.rstrip("/")
                continue
            for entry in entries:
                if not os.path.isdir(entry):  # noqa: PTH112 (a looping link is no error here)
                    yield prefix + entry.name
                    continue
                folder = LocalPath(Path(entry.path))
                if not any(folder.holds(LocalPath(Path(one))) for one in above):
                    pending.append((f"{prefix}{entry.name}/", (*above, folder.real())))
                elif with_loops:
                    yield prefix + entry.name

    def open(self) -> BinaryIO:
        """A seekable reader. A pipe or device is refused, since opening it may never return."""
        mode = self.path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise OSError(
                0, "The folder cannot be listed" if stat.S_ISDIR(mode) else "Not a plain file"
            )
        return self.path.open("rb")

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """The path lies beside the file, and ends in `.part`."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_name(f".streetveil-{secrets.token_hex(8)}.part")
        try:
            yield partial
            # Without this, a power cut could leave the new name on half of its bytes.
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)

    def remove(self) -> None:
        """Delete the file, if there is one."""
        with suppress(FileNotFoundError, NotADirectoryError):
            self.path.unlink()


@dataclass(frozen=True)
class RemotePath(StoragePath):
    """A URL of an object store, where a file appears only once its upload is complete."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(f"{self.url}/{name}")

    @contextmanager
    def _store(self) -> Iterator[tuple[Any, str]]:
        protocol, _, path = self.url.partition("://")
        # Other machines write too, so no listing may be remembered.
        store = fsspec.filesystem(protocol, use_listings_cache=False)
        try:
            yield store, path
        except Exception as error:
            # Each store's client has errors of its own, which say that the server is not to be had.
            if type(error).__module__.partition(".")[0] not in (
                "botocore",
                "aiobotocore",
                "aiohttp",
            ):
                raise
            raise UnreachableError(
                f"{self.url}: {error}. Check the server and credentials, then run the command"
                " again."
            ) from error

    def real(self) -> str:
        """The URL itself."""
        return self.url

    def is_folder(self) -> bool:
        """Whether it holds other files."""
        with self._store() as (store, path):
            return bool(store.isdir(path))

    def stamp(self) -> str | None:
        """The store's own mark for the object's content."""
        with self._store() as (store, path):
            try:
                facts = store.info(path)
            except FileNotFoundError:
                return None
            return f"{facts['size']}-{facts.get('ETag') or store.ukey(path)}"

    def walk(self, with_loops: bool = False) -> Iterator[str]:
        """Keys that only mark a folder are left out."""
        with self._store() as (store, path):
            root = store._strip_protocol(path) + "/"
            keys = store.find(path)
        return (key[len(root) :] for key in keys if key.startswith(root) and not key.endswith("/"))

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """It reads by ranges, so that no original is ever copied to this machine's disk."""
        with self._store() as (store, path), store.open(path, "rb", block_size=8 << 20) as file:
            yield file

    def read(self, limit: int = -1) -> bytes:
        """The file's bytes, or its first `limit`, in one request."""
        with self._store() as (store, path):
            if limit < 0 or store.size(path) <= limit:
                return bytes(store.cat_file(path))
            return bytes(store.cat_file(path, start=0, end=limit))

    def write(self, data: bytes) -> None:
        """Replace the file in one step."""
        with self._store() as (store, path):
            store.pipe_file(path, data)

    def create(self, data: bytes) -> None:
        """Write the file, or raise `FileExistsError` if it is there."""
        with self._store() as (store, path):
            store.pipe_file(path, data, mode="create")

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """The path lies in a private temporary folder, and ends in `.part`."""
        with tempfile.TemporaryDirectory(prefix="streetveil-") as folder:
            yield Path(folder) / "upload.part"
            with self._store() as (store, path):
                store.put_file(str(Path(folder) / "upload.part"), path)

    def remove(self) -> None:
        """Delete the file, if there is one."""
        with self._store() as (store, path), suppress(FileNotFoundError):
            store.rm_file(path)

    def partials(self) -> list[StoragePath]:
        """An upload that was broken off leaves no file."""
        return []


def parse_location(location: str | os.PathLike[str]) -> StoragePath:
    """The place that a path or URL names. A path is made absolute."""
    text = os.fspath(location)
    protocol = re.match(r"([a-z][a-z0-9+]+)://", text)
    if not protocol or protocol[1] == "file":
        return LocalPath(Path(os.path.abspath(text.removeprefix("file://"))))  # noqa: PTH100
    try:
        fsspec.get_filesystem_class(protocol[1])
    except (ImportError, ValueError) as error:
        remedy = 'pip install "streetveil[s3]"' if protocol[1] == "s3" else error
        raise UsageError(f"{text}: this kind of URL cannot be opened yet: {remedy}") from error
    return RemotePath(text.rstrip("/"))
