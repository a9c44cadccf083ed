"""The server side of the review pages: saving edits and rulings, and publishing them."""

import threading
from collections.abc import Callable
from dataclasses import replace

from streetveil.decide.edits import Edit
from streetveil.errors import StreetveilError, UsageError, WithdrawnError, describe_error
from streetveil.review.delivery import Delivery
from streetveil.review.previews import Previews
from streetveil.review.pyramids import Pyramids
from streetveil.review.queue import Filter, Queue, Risk
from streetveil.review.republish import republish
from streetveil.review.rulings import grant_complaint
from streetveil.workspace import appeals, edits
from streetveil.workspace.edits import EditSet
from streetveil.workspace.records import Record
from streetveil.workspace.sign_offs import SignOff, add_sign_off, claim_first, read_sign_offs

_IDLE_S = 2.0
# A file's revision, as the pages see it, also counts how often its original was replaced.
_REVISIONS_PER_ORIGINAL = 1_000_000


class Editor:
    """The state and actions of the review pages, shared by all reviewers of one delivery."""

    def __init__(self, delivery: Delivery) -> None:
        self.delivery, self.queue, self.pyramids = delivery, Queue(delivery), Pyramids(delivery)
        self.previews = Previews(delivery)
        #: By name, why a stale file could not be made again.
        self.troubles: dict[str, str] = {}

    def edit_sets(self, record: Record) -> list[EditSet]:
        """Read the edits for a file, and those for its run."""
        own, of_run = edits.read_edit_sets(self.delivery.store, record.name, record.folder)
        scaled = {hide.edit: hide.scale_to(record.size_wh) for hide in record.hides or ()}
        current = tuple(
            scaled.get(edit, edit) for edit in own.edits if not _has_lapsed(edit, record)
        )
        offset = record.replacements * _REVISIONS_PER_ORIGINAL
        return [replace(own, edits=current, revision=own.revision + offset), of_run]

    def save(self, record: Record, sets: list[EditSet], reviewer: str, done: bool) -> str | None:
        """Store edits, redact the file again, and return any warning. If `done`, sign it off.

        The rest of its run is redacted in the background. If someone else saved first, or the
        original has been replaced, nothing is stored and `ConflictError` is raised.
        """
        stored = {edit for edit_set in self.edit_sets(record) for edit in edit_set.edits}
        added = [edit for sent in sets for edit in sent.edits if edit not in stored]
        sets = [self._to_stored(record, sent) for sent in sets]
        for edit in added:
            if cause := edit.explain_no_effect(record.canvas, record.frames or 1):
                raise UsageError(f"The edit {edit.to_text()[:300]} {cause}. Draw it again.")
        for sha256 in {edit.sha256 or record.sha256 for edit in added if not edit.hides}:
            self.delivery.require_original(record, sha256)
        has_run = any(sent.scope == "run" for sent in sets)
        run_files = self.queue.list_run(record.folder, fresh=True) if has_run else set()
        edits.save_edit_sets(self.delivery.store, sets, sorted(run_files), reviewer)
        if has_run:
            # A job may have published more of the run in the meantime.
            later = self.queue.list_run(record.folder, fresh=True) - run_files
            edits.mark_files_stale(self.delivery.store, later)
        warning = self._republish(record.name)
        if done:
            add_sign_off(self.delivery.store, record.name, record.sha256, SignOff(reviewer))
        return warning

    def _to_stored(self, record: Record, sent: EditSet) -> EditSet:
        """Undo what `edit_sets` did to a set. Refuse one that was made on an earlier original."""
        if sent.scope == "run":
            return sent
        replacements, revision = divmod(sent.revision, _REVISIONS_PER_ORIGINAL)
        if replacements != record.replacements:
            self.delivery.require_original(record, shown_sha256="")
        stored = edits.read_edit_sets(self.delivery.store, record.name, record.folder)[0].edits
        hides = (hide for hide in record.hides or () if hide.edit in stored)
        unscaled = {hide.scale_to(record.size_wh): hide.edit for hide in hides}
        lapsed = (edit for edit in stored if _has_lapsed(edit, record))
        own = (unscaled.get(edit, edit) for edit in sent.edits)
        return replace(sent, revision=revision, edits=(*lapsed, *own))

    def claim_next(self, wanted: Filter, session: str, reviewer: str) -> Risk | None:
        """Claim the riskiest file that needs review, and that nobody else is working on."""
        sign_offs = read_sign_offs(self.delivery.store)
        listed = replace(wanted, state="open").apply(self.queue.ranked(), sign_offs)
        by_name = {risk.name: risk for risk in listed if not risk.withdrawn}
        name = claim_first(self.delivery.store, by_name, session, reviewer)
        return by_name[name] if name else None

    def rule(self, ticket: str, ruling: appeals.Ruling, reviewer: str) -> str | None:
        """Decide an appeal, update the published file, and return any warning."""
        appeal, restoring = appeals.find_appeal(self.delivery.store, ticket), []
        appeals.require_status(appeal, ruling.was)
        if ruling.place and appeal.request.kind != "standing":
            raise UsageError("Only a standing request has a place to adjust. Leave out `place`.")
        if (appeal.request.kind, ruling.status) == ("blur", "confirmed"):
            restoring = grant_complaint(self.delivery, appeal, ruling)
        appeals.rule_on_appeal(self.delivery.store, ticket, ruling, reviewer, restoring)
        return self._republish(appeal.request.name) if appeal.request.name else None

    def _republish(self, name: str) -> str | None:
        self.troubles.pop(name, None)
        try:
            warning = republish(self.delivery, name)
        except WithdrawnError:
            self.queue.expire()
            raise
        if warning:
            self.troubles[name] = warning
        return warning

    def republish_stale(self, stop: threading.Event, warn: Callable[[str], None]) -> None:
        """Republish stale files, including those left by a crash, until `stop` is set."""
        tried: dict[str, int] = {}
        while not stop.is_set():
            try:
                waiting = edits.read_stale(self.delivery.store)
                tried = {name: mark for name, mark in tried.items() if name in waiting}
                for name, mark in waiting.items():
                    if tried.get(name) != mark and not stop.is_set():
                        tried[name] = mark
                        if warning := self._republish(name):
                            warn(warning)
                        else:
                            # Its count starts again when it is next marked.
                            del tried[name]
            except (StreetveilError, OSError) as error:
                warn(describe_error(error))
            stop.wait(_IDLE_S)


def _has_lapsed(edit: Edit, record: Record) -> bool:
    return not edit.hides and edit.sha256 not in (None, record.sha256)
