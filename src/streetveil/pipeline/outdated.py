"""Finding the published files that lag behind the ledger, and bringing them up to date.

A file is outdated when the edits that now apply to it are not those in its record: a person has
hidden something, or taken that back. Jobs and both servers use this. It never runs the detector.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial

from streetveil.errors import (
    StreetveilError,
    UnplacedError,
    UnreachableError,
    WithdrawnError,
    describe_error,
)
from streetveil.files.checksums import hash_file
from streetveil.media.identity import identify_file
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.publish import (
    Destination,
    find_missing_regions,
    keep_if_current,
    lacks_regions,
    paint_copies,
    paint_over,
    publish,
    withdraw,
)
from streetveil.pipeline.still import rewrite_still
from streetveil.workspace.decisions import Decisions, decide_file, hash_edits
from streetveil.workspace.ledger import Position
from streetveil.workspace.records import Record
from streetveil.workspace.rows import EARTH

_IDLE_S = 2.0
# With more changed pictures than this, reading every record is quicker than looking each up.
_MAX_LOOKED_UP = 1000


def find_outdated(
    delivery: Delivery, since: Position = (), skipped: Collection[str] = ()
) -> list[str]:
    """Name the files that the rows since some position have made outdated. By default, all rows."""
    files, changed = delivery.work.records, delivery.ledger.list_changed(since)
    if changed is None or len(changed) > _MAX_LOOKED_UP or any(map(_is_shared, changed)):
        left_out, index = {files.file(name) for name in skipped}, cache(delivery.ledger.index)
        every = (Record.load(file) for file in files.list_files() if file not in left_out)
        records = (one for one in every if one and (index().requests.rows or index().concerns(one)))
        return list(_filter_outdated(delivery, records))
    names = {name for subject in changed if subject for name in files.list_names(subject)}
    known = {name: files.get(name) for name in sorted(names.difference(skipped))}
    damaged = [name for name, record in known.items() if not record and files.file(name).stamp()]
    return [*damaged, *_filter_outdated(delivery, filter(None, known.values()))]


def _is_shared(subject: str) -> bool:
    """Whether a subject is a run or the standing requests, and so may concern any file."""
    return subject == EARTH or subject.startswith(("run:", "metres:"))


def _filter_outdated(delivery: Delivery, records: Iterable[Record]) -> Iterator[str]:
    published = (record for record in records if record.status == "published")
    for record, rows in delivery.ledger.read_each(published):
        if decide_file(record, rows).outdates(record):
            yield record.name


def update_file(delivery: Delivery, name: str, from_original: bool = True) -> str | None:
    """Bring a published file up to date. If it stays outdated, return the reason.

    It is redacted again from its original. Failing that, whatever it lacks is painted over it.

    Raises:
        WithdrawnError: It lacks a hide and could not be mended, so it has been withdrawn.
    """
    with delivery.work.lock(name):
        if (record := delivery.work.records.get(name)) is None:
            if (file := delivery.out / name).stamp() and delivery.work.records.file(name).stamp():
                file.remove()
                raise WithdrawnError(f"{name}: its record cannot be read. {WithdrawnError.REMEDY}")
            return None
        decisions = decide_file(record, *delivery.ledger.read_for([record]))
        if record.status != "published" or not decisions.outdates(record):
            return None
        to, trouble = delivery.destination(record), None
        if (sha256 := to.list_copies(record).get(to.out / name)) is None:
            return explain_absence(to, name)
        try:
            # A file with other settings than its record's would lose them if it were rewritten.
            if from_original and record.written[sha256].settings == record.version.settings:
                rewritten = _rewrite(delivery, to, record)
                delivery.ledger.add(rewritten.projected_rows)
                return " ".join(rewritten.copy_faults) or None
            if from_original:
                trouble = f"{name} has other settings than the latest job. Run `streetveil blur`."
        except UnreachableError:
            raise
        except UnplacedError as error:
            trouble = f"{name}: {error}"
        except Exception as error:
            cause = describe_error(error)
            trouble = f"{cause} Until then, edits can hide more, but restore nothing."
        # The attempt may have changed the record.
        record = delivery.work.records.get(name) or record
        try:
            faults = _paint_missing(to, record, decisions)
        except UnreachableError:
            raise
        except Exception as error:
            cause = withdraw(to, record, describe_error(error)).cause or ""
            raise WithdrawnError(f"{name}: {cause} {WithdrawnError.REMEDY}") from error
        return " ".join(faults) or trouble


def explain_absence(to: Destination, name: str) -> str:
    """Say why the output folder lacks a file that its record calls published."""
    if (to.out / name).stamp() is None:
        return (
            f"{name} is not in {to.out}, and stays out until the next job. If that folder has"
            " moved, give --published."
        )
    return f"{to.out / name} was replaced by another job or program, and is left alone."


def _rewrite(delivery: Delivery, to: Destination, record: Record) -> Record:
    original = delivery.original(record)
    identity = record.identity or identify_file(original)
    draft = record.model_copy(
        update={"input": hash_file(original, record.input), "identity": identity}
    )
    (rows,), key = delivery.ledger.read_for([draft]), delivery.work.key(delivery.info.key_file)
    if record.frames:
        from streetveil.pipeline.clip import rewrite_clip  # noqa: PLC0415 (slow to load)

        return rewrite_clip(to, record, draft, rows, key)
    return rewrite_still(to, record, draft, decide_file(draft, rows).require_placed(), key)


def _paint_missing(to: Destination, record: Record, decisions: Decisions) -> list[str]:
    """Paint over a published file the hides that it lacks, and return any faults of its copies."""
    work, wanted, published = to.work, decisions.edits, to.out / record.name
    if not record.output or hash_file(published, record.output).sha256 != record.output.sha256:
        return paint_copies(to, record, wanted)
    # What was painted stays, and so does what was left sharp and still may be.
    kept = [edit for edit in record.edits if edit.hides or edit in wanted]
    edits = tuple(dict.fromkeys([*kept, *(edit for edit in wanted if edit.hides)]))
    changes = {"edits": edits, "edits_digest": hash_edits(edits), "standing": record.standing}
    new = decisions.enter(record).model_copy(update=changes)
    missing = partial(find_missing_regions, work, record, edits)
    if not lacks_regions(work, record, edits):
        with suppress(OSError):
            work.records.save(keep_if_current(to, record, new) or new)
        return []
    pairs = zip(work.records.regions(record), missing(), strict=True)
    frames = (replace(old, regions=old.regions + more.regions) for old, more in pairs)
    with ExitStack() as staged:
        if record.frames:
            staged.enter_context(work.records.stage_regions(record.name, frames))
        regions = [] if record.frames else next(frames).regions
        new = new.model_copy(update={"regions": regions, "rendering": ""})
        write = partial(paint_over, published, record, missing)
        return publish(to, record, new, write, staged.close).copy_faults


class Updater:
    """Keeps a delivery's files up to date while a server runs.

    Attributes:
        troubles: By name, why an outdated file could not be brought up to date.
    """

    def __init__(self, delivery: Delivery, from_original: bool) -> None:
        self._delivery, self._from_original = delivery, from_original
        self._lock, self._position = threading.Lock(), delivery.info.checked
        self._outdated: dict[str, None] = {}
        #: The files that have had their turn, and wait for another row or for a job.
        self._tried: set[str] = set()
        self.troubles: dict[str, str] = {}

    def list_outdated(self) -> list[str]:
        """Name the files that lag behind the ledger now."""
        with self._lock:
            position = self._delivery.ledger.position()
            for name in find_outdated(self._delivery, self._position):
                self._outdated[name] = None
                self._tried.discard(name)
            self._position = position
            return list(self._outdated)

    def update(self, name: str) -> str | None:
        """Update a file and the others that show its picture. Return the first one's trouble."""
        record = self._delivery.work.records.get(name)
        twins = self._delivery.work.records.list_names(record.picture) if record else []
        try:
            return self._update_one(name)
        finally:
            for twin in set(twins) - {name}:
                with suppress(WithdrawnError):
                    self._update_one(twin)

    @contextmanager
    def in_background(self, warn: Callable[[str], None]) -> Iterator[None]:
        """Update outdated files during a block, including those that a crash left."""
        stop = threading.Event()
        thread = threading.Thread(target=self._run, args=(stop, warn), daemon=True)
        thread.start()
        yield
        stop.set()
        thread.join()

    def _run(self, stop: threading.Event, warn: Callable[[str], None]) -> None:
        while not stop.is_set():
            try:
                for name in self.list_outdated():
                    if name in self._tried:
                        self._look_again(name)
                    elif not stop.is_set() and (trouble := self._update_one(name)):
                        warn(trouble)
            except (StreetveilError, OSError) as error:
                warn(describe_error(error))
            stop.wait(_IDLE_S)

    def _update_one(self, name: str) -> str | None:
        self._tried.add(name)
        self.troubles.pop(name, None)
        try:
            if trouble := update_file(self._delivery, name, self._from_original):
                self.troubles[name] = trouble
            return trouble
        finally:
            self._look_again(name)

    def _look_again(self, name: str) -> None:
        """Take a file off the list, if it is no longer outdated."""
        with self._lock:
            record = self._delivery.work.records.get(name)
            if not any(_filter_outdated(self._delivery, [record] if record else [])):
                self._outdated.pop(name, None)
                self.troubles.pop(name, None)
