"""A finished job, found from its work folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.errors import ConflictError, InputError, NotFoundError
from streetveil.files.storage import Location, StoragePath, find_root, parse_location
from streetveil.media.decoding import decode_upright
from streetveil.pipeline.inputs import Source, require_private
from streetveil.pipeline.recording import hash_file
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.records import Record
from streetveil.workspace.store import Store


@dataclass(frozen=True)
class Delivery:
    """A job's records, review store, published files and originals.

    Attributes:
        originals: The folder of the originals, if they are no longer where the records say.
    """

    work: WorkFolder
    store: Store
    out: StoragePath
    originals: StoragePath | None = None

    @classmethod
    def open(
        cls, work: Location, out: Location | None = None, originals: Location | None = None
    ) -> "Delivery":
        """Open a job from its local work folder, or from the output folder beside that."""
        folder = find_work_folder(work)
        published = folder.require_job_info().open_output(out)
        moved = parse_location(originals) if originals else None
        return cls(folder, folder.open_store(), published, moved)

    def record(self, name: str) -> Record:
        """Read the record of a published file. Reject other names, and paths out of the folder."""
        if not {"", ".", ".."} & set(name.replace(os.sep, "/").split("/")):
            with suppress(OSError, ValueError):
                record = self.work.record(name)
                if record and (record.name, record.status) == (name, "published"):
                    return record
        raise NotFoundError("No published picture has this name. Check it for typing slips.")

    def records(self) -> Iterator[Record]:
        """Read the records of all published files."""
        return (record for record in self.work.records() if record.status == "published")

    def frame(self, record: Record, number: int) -> tuple[Candidates, FrameRegions]:
        """Read the candidates and regions of one frame. A still has only frame 0."""
        if not 0 <= number < (record.frames or 1):
            raise NotFoundError(f"The picture has no frame {number}.")
        return next(self.work.frames(record, number))

    def decode(
        self, record: Record, path: StoragePath, number: int = 0, scale: float = 1.0
    ) -> NDArray[np.uint8]:
        """Decode a frame of a file's original or output, as `decode_upright` does.

        The frame of a smaller stream is padded to the record's size.
        """
        ends = accumulate(stream.frames for stream in record.all_streams)
        stream, time_s = sum(number >= end for end in ends), self.frame(record, number)[1].time_s
        rgb = decode_upright(path, number, time_s, scale, stream)
        if not record.streams:
            return rgb
        missing = np.subtract(record.size_wh[::-1], rgb.shape[:2]).clip(0).tolist()
        return np.pad(rgb, ((0, missing[0]), (0, missing[1]), (0, 0)))

    def output_folder(self, record: Record) -> StoragePath:
        """Find the output folder that holds a file as its record describes it, or else any copy."""
        earlier = (find_root(path, record.name) for path in record.locations)
        holders = [
            out for out in dict.fromkeys((self.out, *earlier)) if (out / record.name).stamp()
        ]
        if len(holders) > 1 and (latest := record.output):
            holders.sort(
                key=lambda out: hash_file(out / record.name, latest).sha256 != latest.sha256
            )
        return holders[0] if holders else self.out

    def source(self, record: Record) -> Source:
        """The input that a record was made from."""
        assert record.input is not None
        source = Source.at(record.input.location, record.name)
        return replace(source, root=self.originals or source.root)

    def original(self, record: Record) -> StoragePath:
        """Locate a file's original. Raise `InputError` if it is gone or has changed."""
        path = self.source(record).path
        assert record.input is not None
        if path.stamp() is None:
            raise InputError(f"{path}: the original is gone. Name its folder with --originals.")
        if hash_file(path, record.input).sha256 != record.input.sha256:
            raise InputError(f"{path}: it has changed since. Run `streetveil blur` on it again.")
        return path

    def require_original(self, record: Record, shown_sha256: str) -> None:
        """Refuse to leave anything sharp in an original other than the one that was shown."""
        path = self.source(record).path
        on_disk = hash_file(path, record.input).sha256 if path.stamp() else record.sha256
        if not shown_sha256 == record.sha256 == on_disk:
            remedy = "Look at it again" if on_disk == record.sha256 else "Run `streetveil blur`"
            raise ConflictError(
                f"{record.name}: its original has been replaced, so this decision is stale and was"
                f" not saved. {remedy}."
            )

    def private_folder(self, path: Path) -> StoragePath:
        """Make a folder for what must not be published."""
        require_private(path, str(self.out))
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return parse_location(path)


def find_work_folder(location: Location) -> WorkFolder:
    """Find a job's local work folder, given that or the output folder beside it."""
    folder = WorkFolder(parse_location(location))
    beside = WorkFolder(parse_location(f"{folder.path}.work"))
    folder = beside if not folder.job_info() and beside.job_info() else folder
    folder.require_job_info()
    return folder
