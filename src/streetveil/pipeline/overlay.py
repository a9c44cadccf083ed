"""Hiding more in a published file, without its original."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from streetveil.decide.edits import APPEAL_COLOUR, Edit, apply_edits
from streetveil.detect.clip_search import ClipSearch
from streetveil.errors import InputError
from streetveil.files.storage import StoragePath
from streetveil.media.formats import open_still, read_still
from streetveil.media.video.reader import open_streams
from streetveil.pipeline.clip import write_redacted
from streetveil.pipeline.picture import Picture
from streetveil.pipeline.publish import Redaction
from streetveil.pipeline.recording import hash_file
from streetveil.redact.paint import Brush
from streetveil.regions import Region
from streetveil.settings import Settings
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.records import Record


def find_missing_regions(
    work: WorkFolder, record: Record, edits: Sequence[Edit]
) -> Iterator[list[Region]]:
    """Yield, for each frame, the regions that the edits ask for and the published file lacks."""
    for number, (_, frame) in enumerate(work.frames(record)):
        present = {region.identity for region in frame.regions}
        # A region that is no longer spared counts as manual until the original is redacted again.
        spared = [
            replace(region, reason="manual", identity=f"manual#{region.identity}")
            for region in frame.spared
        ]
        wanted, _ = apply_edits(record.canvas, spared, edits, number, work.areas(record))
        missing = (region for region in wanted if region.identity not in present)
        yield [replace(region, colour=APPEAL_COLOUR, overlaid=True) for region in missing]


@contextmanager
def plan_overlay(
    published: StoragePath, work: WorkFolder, record: Record, edits: list[Edit]
) -> Iterator[Redaction]:
    """Plan to paint the missing regions over a published file, in the fixed colour."""
    settings, clock = Settings.model_validate(record.settings), Stopwatch()
    brush = Brush(record.style)

    def frames(with_old: bool) -> Iterator[FrameRegions]:
        pairs = zip(work.frames(record), find_missing_regions(work, record, edits), strict=True)
        return (replace(old, regions=old.regions * with_old + new) for (_, old), new in pairs)

    def write(path: Path) -> dict[str, Any]:
        # A job that was killed may have put a resized copy there, on which the boxes would miss.
        if _read_size(published, record) != record.size_wh or _is_older_copy(published, record):
            raise InputError("it is not the picture that its record describes.")
        if record.frames:
            write_redacted(
                published,
                path,
                partial(frames, False),
                record,
                [brush] * len(record.all_streams),
                clock,
            )
        else:
            picture = Picture(partial(read_still, published), settings, clock)
            (frame,) = frames(False)
            picture.stored = picture.stored.with_bits(record.bits)
            data, _ = picture.redact(frame.regions, brush, record.wraps)
            path.write_bytes(data)
        return {}

    if record.frames:
        with work.stage_frame_regions(record.name, frames(True)):
            yield Redaction("", {}, write)
    else:
        yield Redaction("", {"regions": next(frames(True)).regions}, write)


def _read_size(published: StoragePath, record: Record) -> tuple[int, int]:
    if not record.frames:
        return open_still(read_still(published)).size_wh
    with open_streams(published) as clips:
        return ClipSearch(clips, "auto").size_wh


def _is_older_copy(published: StoragePath, record: Record) -> bool:
    """Whether a file is from another output folder, where it may lack the record's regions."""
    latest = record.output
    return bool(
        latest
        and str(published) != latest.location
        and hash_file(published).sha256 != latest.sha256
    )
