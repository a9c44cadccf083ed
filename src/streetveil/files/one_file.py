"""An output that is one file, seen as a folder that holds nothing else."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from streetveil.files.storage import StoragePath, parse_location


@dataclass(frozen=True)
class OneFileFolder(StoragePath):
    """Its folder may hold originals and anything else, so only the file is listed or guarded."""

    folder: StoragePath
    name: str

    @classmethod
    def around(cls, file: StoragePath) -> "OneFileFolder":
        """Make the folder that holds just this file."""
        folder, _, name = str(file).replace(os.sep, "/").rpartition("/")
        return cls(parse_location(folder or "/"), name)

    def __str__(self) -> str:
        return str(self.folder / self.name)

    def __truediv__(self, name: str) -> StoragePath:
        return self.folder / name

    def canonical(self) -> str:
        """The file's canonical path or URL."""
        return (self / self.name).canonical()

    def is_folder(self) -> bool:
        """It counts as one."""
        return True

    def stamp(self) -> str | None:
        """The file's stamp."""
        return (self / self.name).stamp()

    def walk(self, with_loops: bool = False) -> Iterator[str]:
        """Yield the file's name, if it is there."""
        return iter([self.name] if self.stamp() else [])

    def open(self) -> AbstractContextManager[BinaryIO]:
        """Open the file."""
        return (self / self.name).open()

    def stage(self) -> AbstractContextManager[Path]:
        """Yield a local path that will replace the file."""
        return (self / self.name).stage()

    def remove(self) -> None:
        """Delete the file."""
        (self / self.name).remove()

    def create(self, data: bytes) -> None:
        """Write the file, or raise `FileExistsError` if it is there."""
        (self / self.name).create(data)
