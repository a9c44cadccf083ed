"""A video's candidates and regions, stored one frame to a line and never all in memory."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter

from streetveil.candidates import Candidates, Outline
from streetveil.decide.tracking import FrameCandidates
from streetveil.files.storage import StoragePath
from streetveil.regions import Region
from streetveil.watchdog import note_progress


@dataclass(frozen=True)
class FrameRegions:
    """What was hidden on one frame, and what edits spared there."""

    time_s: float
    regions: list[Region]
    spared: list[Region]
    noise_seeds: dict[str, str]

    @property
    def automatic(self) -> list[Region]:
        """Its regions as they were before any edit."""
        return [*(region for region in self.regions if region.reason != "manual"), *self.spared]


_FRAME_REGIONS = TypeAdapter(FrameRegions)
_OUTLINES = TypeAdapter(dict[int, Outline])


def read_frame_candidates(path: StoragePath, start: int = 0) -> Iterator[FrameCandidates]:
    """Read each frame's candidates, from `start` on."""
    with path.open() as file:
        for line in map(json.loads, islice(file, start, None)):
            outlines = _OUTLINES.validate_python(line.get("outlines", {}))
            found, shift_xy = Candidates.from_rows(line["found"], outlines), tuple(line["shift_xy"])
            yield FrameCandidates(line["time_s"], found, shift_xy, line["cut"])


def read_frame_regions(path: StoragePath, start: int = 0) -> Iterator[FrameRegions]:
    """Read each frame's regions, from `start` on."""
    with path.open() as file:
        for line in islice(file, start, None):
            yield _FRAME_REGIONS.validate_python(json.loads(line))


def count_lines(path: StoragePath) -> int:
    """Count the complete lines of a file; 0 if it does not exist."""
    with suppress(FileNotFoundError), path.open() as file:
        return sum(line.endswith(b"\n") for line in file)
    return 0


def write_frame_candidates(path: Path, frames: Iterable[FrameCandidates]) -> int:
    """Write each frame's candidates, and count the frames."""
    lines = (
        vars(frame) | {"found": frame.found.rows(), "outlines": frame.found.outlines}
        for frame in frames
    )
    return _write_lines(path, lines)


def write_frame_regions(path: Path, frames: Iterable[FrameRegions]) -> int:
    """Write each frame's regions, and count the frames."""
    return _write_lines(path, map(_FRAME_REGIONS.dump_python, frames))


def _write_lines(path: Path, lines: Iterable[object]) -> int:
    count = 0
    with path.open("w") as file:
        for line in lines:
            file.write(json.dumps(line, separators=(",", ":")) + "\n")
            note_progress()
            count += 1
    return count
