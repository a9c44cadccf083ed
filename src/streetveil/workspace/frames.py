"""A video's candidates and regions, stored one frame to a line and never held whole."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from pydantic import TypeAdapter

from streetveil.candidates import Candidates, Outline
from streetveil.decide.tracking import FrameCandidates
from streetveil.files.storage import StoragePath
from streetveil.regions import Region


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
        return [*(one for one in self.regions if one.reason != "manual"), *self.spared]


_FRAME_REGIONS = TypeAdapter(FrameRegions)
_OUTLINES = TypeAdapter(dict[int, Outline])


def write_lines(place: StoragePath, lines: Iterable[object]) -> int:
    """Replace a file with some values as JSON, one to a line, and count them."""
    count = 0
    with place.staged() as path, path.open("w") as file:
        for line in lines:
            file.write(json.dumps(line, separators=(",", ":")) + "\n")
            count += 1
    return count


def moment_line(moment: FrameCandidates) -> dict[str, object]:
    """One frame's candidates as plain values."""
    return vars(moment) | {"found": moment.found.rows(), "outlines": moment.found.outlines}


def read_frame_candidates(place: StoragePath, start: int = 0) -> Iterator[FrameCandidates]:
    """Each frame's candidates, from `start` on."""
    with place.open() as file:
        for line in map(json.loads, islice(file, start, None)):
            outlines = _OUTLINES.validate_python(line.get("outlines", {}))
            found, shift_xy = Candidates.from_rows(line["found"], outlines), tuple(line["shift_xy"])
            yield FrameCandidates(line["time_s"], found, shift_xy, line["cut"])


def regions_line(frame: FrameRegions) -> object:
    """One frame's regions as plain values."""
    return _FRAME_REGIONS.dump_python(frame)


def read_frame_regions(place: StoragePath, start: int = 0) -> Iterator[FrameRegions]:
    """Each frame's regions, from `start` on."""
    with place.open() as file:
        for line in islice(file, start, None):
            yield _FRAME_REGIONS.validate_python(json.loads(line))


def count_lines(place: StoragePath) -> int:
    """The whole lines of a file; 0 if it is gone."""
    with suppress(FileNotFoundError), place.open() as file:
        return sum(line.endswith(b"\n") for line in file)
    return 0
