"""Edits files: turning their lines into rows of the ledger, and exporting rows as such a file."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

from streetveil.decide.edits import Edit, Sha256
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.errors import InputError
from streetveil.files.checksums import hash_values
from streetveil.files.coco import normalise_file_name
from streetveil.files.documents import Strict, read_json, require_version, validate
from streetveil.files.storage import parse_location
from streetveil.workspace.appeals import read_appeals
from streetveil.workspace.decisions import decide_file, describe_picture
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.job_info import relative_path
from streetveil.workspace.ledger import Ledger
from streetveil.workspace.records import Record
from streetveil.workspace.rows import Row, appeal_origin, in_force, place_subject, run_subject

EDITS_VERSION = 3


class _Line(Edit):
    #: The checksums of the originals that it follows, whatever their names.
    originals: tuple[Sha256, ...] | None = None

    @cached_property
    def edit(self) -> Edit:
        """The edit alone."""
        return Edit(**{name: getattr(self, name) for name in Edit.model_fields})


class EditsFile(Strict):
    """An edits file.

    Attributes:
        rows: By `Edit.identity` or `HiddenPlace.origin`, the ids of the rows that were exported.
        undone: The ids of the rows that had ended.
        pictures: By an original's checksum, its `Record.upright_picture`, to find a retagged copy.
    """

    format_version: int = EDITS_VERSION
    edits: list[_Line]
    standing_requests: list[HiddenPlace] = []  # noqa: RUF012 (pydantic copies it)
    rows: dict[str, list[str]] = {}  # noqa: RUF012
    undone: list[str] = []  # noqa: RUF012
    pictures: dict[str, str] = {}  # noqa: RUF012


def read_edits(path: Path) -> EditsFile:
    """Read an edits file of any format."""
    raw = read_json(path)
    require_version(raw, EDITS_VERSION, path)
    return validate(EditsFile, raw, path)


def export_edits(work: WorkFolder, ledger: Ledger) -> bytes:
    """Write the decisions about a delivery's files, tied to their originals' content."""
    originals, ids = defaultdict[Edit, list[str]](list), defaultdict[str, set[str]](set)
    pictures = dict[str, str]()
    for record, rows in ledger.read_each(record for record in work.records if record.input):
        decisions = decide_file(record, rows)
        pictures |= {record.sha256: record.upright_picture} if decisions.edits else {}
        for edit in decisions.edits:
            originals[edit].append(record.sha256)
        for row, edit in decisions.rows:
            # A zone or a standing request ends for all of its pictures at once.
            ids[edit.identity].add(row.root if edit.run or row.is_projected else row.id)
    places = {row.place: row for row in ledger.read_requests() if row.place}
    ids |= {place.origin: {row.root} for place, row in places.items()}
    document = {
        "format_version": EDITS_VERSION,
        "edits": [
            edit.model_dump(exclude_defaults=True) | {"originals": checksums}
            for edit, checksums in originals.items()
        ],
        "standing_requests": [place.model_dump(exclude_none=True) for place in places],
        "rows": {key: sorted(own) for key, own in ids.items()},
        "undone": ledger.read_ended(),
        "pictures": pictures,
    }
    return json.dumps(document, indent=1).encode()


def edits_origin(work: str, delivery: str, path: str) -> str:
    """The origin of an edits file's rows, which stays the same when the delivery is moved."""
    return f"edits:{hash_values(delivery, relative_path(path, work))[:16]}"


class GivenEdits:
    """The lines of a job's edits file, which may have none, by what they are for."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.file = path, read_edits(path) if path else EditsFile(edits=[])
        self.by_name: dict[tuple[bool, str], list[Edit]] = defaultdict(list)
        self.by_content: dict[str, list[Edit]] = defaultdict(list)
        self.listed: set[Edit | HiddenPlace] = set(self.file.standing_requests)
        for line in self.file.edits:
            self.listed.add(edit := line.edit)
            for sha256 in line.originals or ():
                self.by_content[sha256].append(edit)
                self.by_content[self.file.pictures.get(sha256, sha256)].append(edit)
            if line.originals is None:
                name = normalise_file_name(edit.file or edit.run or "")
                self.by_name[edit.run is not None, name].append(edit)

    def look_up(self, files: Iterable[str], runs: Iterable[str]) -> tuple[Edit, ...]:
        """Return the edits that name any of some files or runs."""
        keys = [(False, name) for name in files] + [(True, name) for name in runs]
        found = (self.by_name.get((is_run, normalise_file_name(name)), ()) for is_run, name in keys)
        return tuple(dict.fromkeys(edit for edits in found for edit in edits))

    def require_known(self, used: Collection[Edit], is_known: Callable[[str], bool]) -> None:
        """Refuse an edit that has never named an input: the file that was meant would be sharp."""
        for (_, name), edits in self.by_name.items():
            if edits[0] not in used and not is_known(name):
                raise InputError(
                    f"{self.path}: the edit {edits[0].to_text()[:300]} is for no input. Give a"
                    " file's path below the input folder, or a run's folder."
                )

    def require_effect(self, edits: Iterable[Edit], record: Record) -> None:
        """Refuse a file on which an edit misses, since the place that was meant would be sharp."""
        for edit in edits:
            # A run's keyframes are meant for its clips.
            if edit.run is not None and edit.keyframes and not record.frames:
                continue
            cause = edit.explain_no_effect(record.canvas, record.frames or 1)
            if edit.hides and edit.file and edit.sha256 not in (None, record.sha256):
                cause = "was made on another original, by its sha256"
            if cause:
                text = edit.to_text()[:300]
                raise InputError(f"the edit {text} in {self.path} {cause}. Correct it.")


class EditsMerger:
    """Brings the ledger into line with a job's edits file.

    A new line becomes a row. A hide ends when its line is gone from the same file, or from any file
    if the job `forgets`. What a line left sharp is hidden again by any job that lacks the line.
    """

    def __init__(self, given: GivenEdits, work: WorkFolder, ledger: Ledger, forgets: bool) -> None:
        self.given, self._ledger, self._forgets = given, ledger, forgets
        path = parse_location(given.path).canonical() if given.path else ""
        self._origin = edits_origin(work.root.canonical(), ledger.delivery, path)
        self._ended = set(ledger.read_ended() if given.path else ())
        appeals = read_appeals(ledger.store) if forgets else ()
        self._appeals = {appeal_origin(appeal.ticket) for appeal in appeals}
        #: How many hides it has ended, and how many decisions to leave something sharp.
        self.unhidden = self.lapsed = 0

    def merge_shared(self, zones_by_run: dict[str, Sequence[Edit]], runs: Iterable[str]) -> None:
        """Merge what is about no one file: un-hidings, standing requests and the runs' zones.

        The delivery's `runs` that are not part of this job get new zones too, and lose none.
        """
        ledger, delivery = self._ledger, self._ledger.delivery
        about = {"delivery": delivery, "origin": self._origin}
        rows = [
            Row(id=hash_values("undo", key), subject="", undoes=key, **about)
            for key in set(self.given.file.undone) - self._ended
        ]
        self._ended.update(self.given.file.undone)
        own = [row for row in ledger.read_requests() if row.delivery == delivery]
        rows += self._end_unlisted(own if self._forgets else [])
        for place in set(self.given.file.standing_requests) - {row.place for row in own}:
            rows += self._make_rows(
                place.origin, place=place, subject=place_subject(delivery, place)
            )
        own_runs = {run_subject(delivery, run) for run in zones_by_run}
        others = {run: edits for run in runs if (edits := self.given.look_up((), [run]))}
        zones = {
            run_subject(delivery, run): edits for run, edits in (others | zones_by_run).items()
        }
        active = in_force(ledger.read(zones))
        present = {(row.subject, row.edit) for row in active if row.origin == self._origin}
        rows += self._end_unlisted(row for row in active if row.subject in own_runs)
        rows += [
            Row(subject=subject, edit=edit, **about)
            for subject, edits in zones.items()
            for edit in edits
            if edit.hides and (subject, edit) not in present
        ]
        ledger.add([*rows, *self._list_content_rows()])

    def _list_content_rows(self) -> Iterator[Row]:
        """Make rows for the hides of originals, which may only reach the delivery later."""
        lines = [(one, line.edit) for line in self.given.file.edits for one in line.originals or ()]
        stored = in_force(self._ledger.read({sha256 for sha256, _ in lines})) if lines else ()
        present = {(row.subject, row.edit) for row in stored if row.origin == self._origin}
        for sha256, edit in lines:
            if edit.hides and (sha256, edit) not in present:
                yield from self._make_rows(edit.identity, edit=edit, subject=sha256)

    def merge_files(self, files: Sequence[tuple[Record, Sequence[Edit]]], adds_only: bool) -> None:
        """Merge the edits that name each of some files, and those for its content.

        With `adds_only`, nothing that is hidden comes to show.
        """
        # A deleted line is undone for a picture's earlier versions too, or it would come back.
        records = [] if adds_only else [record for record, _ in files]
        checksums = {one for record in records for one in (record.sha256, *record.same_view)}
        by_checksum = [row for row in in_force(self._ledger.read(checksums)) if row.edit]
        ended = [row.undo(self._ledger.delivery) for row in by_checksum if self._ends(row)]
        rows, seen = ended, set[tuple[str, Edit | None]]()
        known = self._ledger.read_for([record for record, _ in files])
        for (record, named), file_rows in zip(files, known, strict=True):
            active = [row for row in file_rows.rows if row.edit]
            rows += self._end_unlisted([] if adds_only else active)
            # An equal row from another source is not enough, since that may be taken back.
            seen.update((record.picture, row.edit) for row in active if row.origin == self._origin)
            present = {key for row in active for key in (row.id, row.root)}
            by_content = (
                self.given.by_content.get(key, ())
                for key in (record.sha256, record.upright_picture)
            )
            for edit in chain(named, *by_content):
                spares = not adds_only and edit.sha256 in (None, record.sha256)
                if (edit.hides or spares) and (record.picture, edit) not in seen:
                    seen.add((record.picture, edit))
                    about = describe_picture(record, self._ledger.delivery)
                    made = self._make_rows(edit.identity, edit=edit, **about)
                    rows += [row for row in made if row.parent not in present]
        self._ledger.add(rows)

    def _make_rows(self, key: str, **fields: object) -> list[Row]:
        """Make a line's row. One that was exported repeats its first row, and ends with that."""
        fields |= {"delivery": self._ledger.delivery, "origin": self._origin}
        parents: Sequence[str | None] = self.given.file.rows.get(key) or [None]
        return [Row(parent=parent, **fields) for parent in parents if parent not in self._ended]

    def _end_unlisted(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if self._ends(row):
                self.unhidden += row.hides
                self.lapsed += not row.hides
                yield row.undo(self._ledger.delivery)

    def _ends(self, row: Row) -> bool:
        """Whether a row ends because this job's file does not list it."""
        if (row.edit or row.place) in self.given.listed:
            return False
        is_forgotten = self._forgets and row.delivery == self._ledger.delivery
        if row.origin.startswith("edits:"):
            return is_forgotten or row.origin == self._origin or not row.hides
        # An appeal that the store has lost can be rejected in no other way.
        return is_forgotten and row.origin.startswith("appeal:") and row.origin not in self._appeals
