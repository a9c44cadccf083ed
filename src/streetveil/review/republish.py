"""Bringing a published file up to date with the review store. The detector is not run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from streetveil.errors import InputError, NotFoundError, WithdrawnError, describe_error
from streetveil.media.formats import read_still
from streetveil.pipeline.overlay import find_missing_regions, plan_overlay
from streetveil.pipeline.picture import Picture
from streetveil.pipeline.publish import publish, withdraw, withdraw_copies
from streetveil.pipeline.recording import hash_file
from streetveil.pipeline.still import plan_still
from streetveil.pipeline.video import plan_video
from streetveil.review.delivery import Delivery
from streetveil.settings import Settings
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.decisions import find_decisions
from streetveil.workspace.edits import mark_files_stale, mark_fresh, read_stale
from streetveil.workspace.records import Record

_WITHDRAWN = "It is withdrawn until `streetveil blur` is run again."


def republish(delivery: Delivery, name: str) -> str | None:
    """Update a stale file and any others of the same content. Return the first one's warning."""
    twins = _find_twins(delivery, name) if read_stale(delivery.store, [name]) else []
    try:
        return _republish_file(delivery, name)
    finally:
        for twin in twins:
            mark_files_stale(delivery.store, [twin])
            with suppress(WithdrawnError):
                _republish_file(delivery, twin)


def paint_over(delivery: Delivery, name: str) -> None:
    """Hide what the store asks for in a published file, and in any others of the same content.

    No original is opened. A file that cannot be painted is withdrawn, which hides the place too.
    """
    twins = _find_twins(delivery, name)
    mark_files_stale(delivery.store, twins)
    for file in (name, *twins):
        with suppress(WithdrawnError, NotFoundError):
            _paint_over_file(delivery, file, must_exist=file == name)


def _find_twins(delivery: Delivery, name: str) -> list[str]:
    record = delivery.work.record(name)
    return delivery.work.find_twins(record) if record and record.input else []


def _republish_file(delivery: Delivery, name: str) -> str | None:
    """Redact a stale file again from its original.

    Without the original, what is to be hidden is painted over the published file, and the file
    stays stale. The reason for that is returned.

    Raises:
        WithdrawnError: It could not be written, and has been withdrawn.
    """
    with delivery.work.lock_output(name):
        mark = read_stale(delivery.store, [name]).get(name)
        if mark is None:
            return None
        try:
            record = delivery.record(name)
        except NotFoundError:
            if (delivery.out / name).stamp() is not None:
                with _withdraw_on_error(delivery, name):
                    raise InputError("its record cannot be read.") from None
            # Nothing is published, and the next job reads the store itself.
            mark_fresh(delivery.store, name, mark)
            return None
        if (delivery.output_folder(record) / name).stamp() is None:
            advice = "and stays out until the next job."
            return f"{name} was taken out of the published folder, {advice}"
        try:
            file_info = hash_file(delivery.original(record), record.input)
            key = delivery.work.key(delivery.work.require_job_info().key_file)
        except Exception as error:
            with _withdraw_on_error(delivery, name, record.run):
                _paint_over(delivery, record)
            return f"{describe_error(error)} Until then, edits can hide more, but restore nothing."
        with _withdraw_on_error(delivery, name, record.run):
            _redact_again(
                delivery,
                record.model_copy(update={"input": file_info, "run_id": record.folder}),
                key,
            )
        mark_fresh(delivery.store, name, mark)
    return None


def _paint_over_file(delivery: Delivery, name: str, must_exist: bool) -> None:
    with delivery.work.lock_output(name):
        record = delivery.record(name)
        if (delivery.output_folder(record) / name).stamp() is None:
            if not must_exist:
                return
            raise InputError(
                f"{name} is not in {delivery.out}. If that has moved, give --published."
            )
        with _withdraw_on_error(delivery, name, record.run):
            _paint_over(delivery, record)


@contextmanager
def _withdraw_on_error(delivery: Delivery, name: str, run: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        failed = Record(name=name, run=run, status="failed", cause=describe_error(error))
        failed = withdraw(delivery.out, delivery.work, failed)
        withdraw_copies(delivery.out, failed)
        raise WithdrawnError(f"{name}: {failed.cause} {_WITHDRAWN}") from error


def _redact_again(delivery: Delivery, record: Record, key: bytes) -> None:
    original, clock = delivery.source(record).path, Stopwatch()
    if record.frames:
        plan = partial(plan_video, original, delivery.work, key, clock)
    else:
        areas = delivery.work.areas(record)
        picture = Picture(partial(read_still, original), Settings(**record.settings), clock)
        plan = partial(plan_still, picture, delivery.frame(record, 0)[1].automatic, key, areas)
    publish(delivery.output_folder(record), delivery.work, record, plan)


def _paint_over(delivery: Delivery, record: Record) -> None:
    out, work = delivery.output_folder(record), delivery.work
    if any(find_missing_regions(work, record, find_decisions(work, record).edits)):
        publish(out, work, record, partial(plan_overlay, out / record.name, work))
