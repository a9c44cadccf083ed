"""Bringing a published file up to date with the review store. No network runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from streetveil.decide.edits import APPEAL_COLOUR, Edit, apply_edits
from streetveil.detect.detector import Detector
from streetveil.detect.model import load_model
from streetveil.errors import InputError, NotFoundError, describe_error
from streetveil.media.formats import read_still
from streetveil.pipeline.clip import write_redacted
from streetveil.pipeline.picture import Picture
from streetveil.pipeline.recording import edits_for, hash_file
from streetveil.pipeline.still import StillTask
from streetveil.pipeline.stopwatch import Stopwatch
from streetveil.pipeline.tasks import Context, Task
from streetveil.pipeline.video import VideoTask
from streetveil.redact.paint import Brush
from streetveil.regions import Region
from streetveil.review.delivery import Delivery
from streetveil.settings import Settings
from streetveil.workspace.edits import mark_fresh, read_stale
from streetveil.workspace.folder import frames_of
from streetveil.workspace.frames import FrameRegions, read_frame_regions, regions_line, write_lines
from streetveil.workspace.records import Record

_WITHDRAWN = "It is withdrawn until `streetveil blur` is run again."


def republish(delivery: Delivery, name: str) -> str | None:
    """Redact a stale file again from its original.

    Without the original, what is to be hidden is painted over the published file, and the file
    stays stale. The reason for that is returned.

    Raises:
        InputError: It could not be written, and has been withdrawn.
    """
    with delivery.work.publishing(name):
        mark = read_stale(delivery.store, [name]).get(name)
        if mark is None:
            return None
        try:
            record = delivery.record(name)
        except NotFoundError:
            if (delivery.out / name).stamp() is not None:
                (delivery.out / name).remove()
                raise InputError(f"{name}: its record cannot be read. {_WITHDRAWN}") from None
            # Nothing is published, and the next job reads the store itself.
            mark_fresh(delivery.store, name, mark)
            return None
        if (delivery.out / name).stamp() is None:
            return (
                f"{name} was taken out of the published folder, and stays out until the next job."
            )
        try:
            facts = hash_file(delivery.original(record), record.input)
            key = delivery.work.key(delivery.work.require_note().key_file)
        except Exception as error:
            with _withdrawn_on_error(delivery, record):
                _paint_over(delivery, record)
            return f"{describe_error(error)} Until then, edits can hide more, but restore nothing."
        with _withdrawn_on_error(delivery, record):
            _redact_again(delivery, record.model_copy(update={"input": facts}), key)
        mark_fresh(delivery.store, name, mark)
    return None


def paint_over(delivery: Delivery, name: str) -> None:
    """Hide what the store asks for in the published file itself. The original is never opened.

    Raises:
        InputError: It could not be written, and has been withdrawn.
    """
    with delivery.work.publishing(name):
        record = delivery.record(name)
        with _withdrawn_on_error(delivery, record):
            _paint_over(delivery, record)


@contextmanager
def _withdrawn_on_error(delivery: Delivery, record: Record) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = describe_error(error)
        (delivery.out / record.name).remove()
        with suppress(OSError):
            failed = Record(name=record.name, run=record.run, status="failed", cause=cause)
            delivery.work.save_record(failed)
        raise InputError(f"{record.name}: {cause} {_WITHDRAWN}") from error


def _redact_again(delivery: Delivery, record: Record, key: bytes) -> None:
    settings = Settings.model_validate(record.settings)
    context = Context(settings, Detector(load_model(), settings), delivery.out, delivery.work, key)
    task = Task(delivery.source(record))
    if record.frames:
        VideoTask(context, task, Stopwatch()).published(record)
    else:
        automatic = delivery.frame(record, 0)[1].automatic
        StillTask(context, task, Stopwatch()).published(record, automatic)


def _lacking(delivery: Delivery, record: Record, edits: Sequence[Edit]) -> Iterator[list[Region]]:
    """For each frame, the regions that it has not got yet, as manual ones in the fixed colour."""
    for number, (_, frame) in enumerate(frames_of(delivery.work, record)):
        present = {region.identity for region in frame.regions}
        # A region that is no longer spared gets a stand-in, which goes when the original is back.
        spared = [
            replace(one, reason="manual", identity=f"manual#{one.identity}") for one in frame.spared
        ]
        wanted, _ = apply_edits(record.canvas, spared, edits, number)
        yield [replace(one, colour=APPEAL_COLOUR) for one in wanted if one.identity not in present]


def _paint_over(delivery: Delivery, record: Record) -> None:
    work, target = delivery.work, delivery.out / record.name
    edits, _ = edits_for(work, record)
    if not any(_lacking(delivery, record, edits)):
        return
    settings, regions = Settings.model_validate(record.settings), record.regions
    if record.frames:
        timeline = work.regions_of(record.name)

        def frames(with_old: bool) -> Iterator[FrameRegions]:
            pairs = zip(
                read_frame_regions(timeline), _lacking(delivery, record, edits), strict=True
            )
            return (replace(old, regions=old.regions * with_old + new) for old, new in pairs)

        with target.staged() as path:
            write_redacted(target, path, lambda: frames(False), settings, record.wraps, Stopwatch())
        write_lines(timeline, map(regions_line, frames(True)))
    else:
        (added,) = _lacking(delivery, record, edits)
        picture = Picture(lambda: read_still(target), settings, Stopwatch())
        picture.stored = picture.stored.at_bits(record.bits)
        target.write(picture.redact(added, Brush(record.style, {}), record.wraps).data)
        regions = [*regions, *added]
    # With no rendering to its name, it is made again from the original when that is next at hand.
    update = {"regions": regions, "output": hash_file(target), "rendering": ""}
    work.save_record(record.model_copy(update=update))
