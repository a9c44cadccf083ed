"""Reviewers' edits as the pages see them: a set for each file and run, kept in the ledger."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from streetveil.decide.edits import Edit
from streetveil.errors import ConflictError
from streetveil.pipeline.delivery import Delivery
from streetveil.workspace.decisions import decide_file, describe_picture
from streetveil.workspace.log import LogEntry, add_log_entry
from streetveil.workspace.records import Record
from streetveil.workspace.rows import EDITOR, Row, in_force, run_subject

Scope = Literal["file", "run"]
# A file's revision also counts how often its picture was replaced.
_REVISIONS_PER_PICTURE = 1_000_000


@dataclass(frozen=True)
class EditSet:
    """All edits for one file, or for one run. `revision` counts how often they have changed."""

    scope: Scope
    name: str
    revision: int
    edits: tuple[Edit, ...]


class StoredEdits:
    """The edits that reviewers can change on a file. Hold the ledger's lock to change them."""

    def __init__(self, delivery: Delivery, record: Record) -> None:
        self._ledger, self._record = delivery.ledger, record
        self._run = run_subject(self._ledger.delivery, record.run_id)
        applied = decide_file(record, *self._ledger.read_for([record])).rows
        versions = dict.fromkeys([record.picture, record.sha256, *record.same_view])
        history = [row for row in self._ledger.read([*versions, self._run]) if row.origin == EDITOR]
        zones = [row for row in history if row.subject == self._run]
        zone_ids = {row.id for row in zones}
        own = [row for row in history if row.subject == record.picture and row.root not in zone_ids]
        # Deleting an edit ends it on the picture's earlier versions too, or they would pass it on.
        by_root = defaultdict[str, list[Row]](list)
        for row in in_force(history):
            by_root[row.root].append(row)
        self._rows: dict[Scope, dict[Edit, list[Row]]] = {
            s: defaultdict(list) for s in ("file", "run")
        }
        for row in in_force(zones):
            self._rows["run"][row.edit_on(None, None)].append(row)
        for row, edit in applied:
            if row.origin == EDITOR and row.root not in zone_ids:
                # It may have been drawn under another name, on other tags, or for another run.
                here = {"file": record.name, "run": None, "sha256": None}
                self._rows["file"][edit.model_copy(update=here).bind_to(record.sha256)] += by_root[
                    row.root
                ]
        #: The edits as they are applied, which the pages draw themselves.
        self.applied = [edit for row, edit in applied if row.origin == EDITOR]
        # The rows of one save have the same time.
        revision = len({row.time_s for row in own}) + record.replacements * _REVISIONS_PER_PICTURE
        self.file = EditSet("file", record.name, revision, tuple(self._rows["file"]))
        revision = len({row.time_s for row in zones})
        self.run = EditSet("run", record.run_id, revision, tuple(self._rows["run"]))

    def is_for_other_picture(self, sent: EditSet) -> bool:
        """Whether a set was made before the file's picture was replaced."""
        replacements = sent.revision // _REVISIONS_PER_PICTURE
        return sent.scope == "file" and replacements != self._record.replacements

    def plan_change(
        self, new: EditSet, reviewer: str, members: Sequence[Record] = (), ticket: str = ""
    ) -> tuple[list[Row], list[LogEntry]]:
        """Make the rows and log entries that put a set in the stored one's place.

        A run's new zones are repeated for its `members`, so a keep zone spares no later photo.

        Raises:
            ConflictError: `new.revision` is no longer the stored revision.
        """
        stored, delivery = self._rows[new.scope], self._ledger.delivery
        if new.revision != (self.file if new.scope == "file" else self.run).revision:
            raise ConflictError(
                f"{new.name}: someone else has saved edits since you opened it. "
                "Load theirs, and save again."
            )
        wanted = dict.fromkeys(new.edits)
        deleted = [edit for edit in stored if edit not in wanted]
        added = [edit for edit in wanted if edit not in stored]
        rows = [row.undo(delivery, reviewer) for edit in deleted for row in stored[edit]]
        about = describe_picture(self._record, delivery)
        about = about if new.scope == "file" else {"delivery": delivery, "subject": self._run}
        for edit in added:
            rows.append(first := Row(origin=EDITOR, author=reviewer, edit=edit, **about))
            rows += [first.repeat(**describe_picture(member, delivery)) for member in members]
        files, now_s = len(members) if new.scope == "run" else 1, time.time()
        entries = [
            LogEntry(reviewer, event, new.name, summary, detail, new.scope, files, ticket)
            for event, summary, detail in _describe_changes(deleted, added)
        ]
        return [row.model_copy(update={"time_s": now_s}) for row in rows], entries

    def save(self, changes: Iterable[tuple[list[Row], list[LogEntry]]]) -> None:
        """Store some planned changes: all, or none."""
        planned = list(changes)
        with self._ledger.transaction([row for rows, _ in planned for row in rows]) as database:
            for entry in (entry for _, entries in planned for entry in entries):
                add_log_entry(database, entry)


def change_file_edits(
    delivery: Delivery,
    record: Record,
    reviewer: str,
    added: Sequence[Edit] = (),
    deleted: Sequence[Edit] = (),
) -> None:
    """Add and delete some of a file's edits, whatever their revision."""
    with delivery.work.lock_ledger():
        stored = StoredEdits(delivery, record)
        edits = tuple(edit for edit in (*stored.file.edits, *added) if edit not in deleted)
        stored.save([stored.plan_change(replace(stored.file, edits=edits), reviewer)])


def _describe_changes(deleted: list[Edit], added: list[Edit]) -> Iterator[tuple[str, str, str]]:
    """Yield the event, summary and detail of each change. A new label alone exposes nothing."""
    by_place = {edit.model_copy(update={"label": ""}): edit for edit in added}
    relabelled = set()
    for edit in deleted:
        if new := by_place.get(edit.model_copy(update={"label": ""})):
            relabelled.add(new)
            summary = f"Relabelled {edit.describe()} as {new.label}."
            yield "relabel", summary, f"relabelled {new.to_text()}"
        else:
            event = "unhide" if edit.hides else "hide"
            yield event, f"Deleted {edit.describe()}.", f"deleted {edit.to_text()}"
    for edit in added:
        if edit not in relabelled:
            event = "hide" if edit.hides else "unhide"
            yield event, f"Added {edit.describe()}.", f"added {edit.to_text()}"
