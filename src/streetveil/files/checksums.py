"""Checksums of files and of plain values."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass, replace

from streetveil.files.storage import StoragePath, size_from_stamp
from streetveil.watchdog import note_progress


@dataclass(frozen=True)
class FileInfo:
    """A file's checksum, and the `StoragePath.stamp` that it had when that was taken."""

    location: str
    sha256: str
    bytes: int
    stamp: str


def hash_file(
    file: StoragePath, known: FileInfo | None = None, read: Callable[[], bytes] | None = None
) -> FileInfo:
    """Checksum a file, unless its stamp shows it to be the `known` one.

    A caller that needs the bytes anyway passes its own `read`, so that the file is read once.
    """
    stamp = file.stamp() or ""
    if known and stamp and known.stamp == stamp:
        return replace(known, location=str(file))
    note_progress(size_from_stamp(stamp))
    with io.BytesIO(read()) if read else file.open() as reader:
        sha256 = hashlib.file_digest(reader, "sha256").hexdigest()  # type: ignore[call-overload]
        return FileInfo(str(file), sha256, reader.seek(0, 2), stamp)


def hash_values(*values: object) -> str:
    """Hash some plain values to 32 hexadecimal digits."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]
