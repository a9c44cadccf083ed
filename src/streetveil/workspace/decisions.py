"""Which decisions apply to a file. Publishing, `verify` and exports all ask here.

A place that a person hid stays hidden until a person un-hides it. So a hide that was applied once
is carried from job to job, by the file's name and by its content, even if its source is gone. A
decision to leave something sharp is never carried.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from streetveil.decide.edits import Edit, Keyframe
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.errors import InputError
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import Hide, Record
from streetveil.workspace.store import (
    find_in_force,
    read_file_edits,
    read_hidden_places,
    read_run_revision,
    read_stale_names,
    read_unhidden,
)

#: The origin of reviewers' edits and of appeals, and that of a hide with no source to check.
STORE, OTHER = "store", "other"


@dataclass(frozen=True)
class Decisions:
    """What people decided about one file.

    Attributes:
        edits: What to apply.
        fields: The fields of its record that carry them to the next job.
    """

    edits: list[Edit]
    hides: tuple[Hide, ...]
    fields: dict[str, Any]


@dataclass(frozen=True)
class Renewal:
    """What a job has read anew, which takes the place of earlier hides.

    Attributes:
        origins: Earlier hides from these are dropped, unless they are `listed`.
        listed: Every edit of the job's edits file, whichever file it names.
        forgets: Drop the hides of any origin, but for those that are listed or in the store.
    """

    origins: frozenset[str] = frozenset()
    listed: frozenset[Edit] = frozenset()
    forgets: bool = False

    def drops(self, hide: Hide, work: WorkFolder) -> bool:
        """Whether an earlier hide is no longer carried."""
        if hide.edit in self.listed or not (self.forgets or hide.origin in self.origins):
            return False
        return hide.origin != STORE or not work.query(partial(find_in_force, edit=hide.edit))


NO_RENEWAL = Renewal()


def find_decisions(work: WorkFolder, record: Record, renewal: Renewal = NO_RENEWAL) -> Decisions:
    """Find the decisions that apply now to a stored record, or to a job's draft of a new one.

    Args:
        work: The work folder.
        record: Its `edits` and `hides` are those that did not come from the store.
        renewal: For a draft, what its job has read anew.
    """
    previous = work.record(record.name)
    stored = work.query(partial(read_file_edits, name=record.name, run=record.folder))
    if previous and (previous.sha256, previous.folder) == (record.sha256, record.folder):
        joined_in = previous.run_revision
    else:
        joined_in = sum(work.query(partial(read_run_revision, run=record.folder)))
    # A run's keep zone spares only the originals that were in the run when it was drawn.
    keeps = [
        edit for edit, added_in in stored if not edit.hides and (edit.file or added_in > joined_in)
    ]
    in_store = [edit for edit, _ in stored]
    supplied = tuple(edit for edit in record.edits if edit not in in_store)
    keeps += [edit for edit in supplied if not edit.hides]

    earlier = [
        *_read_hides(work, previous, in_store),
        *(work.content_hides(record.input) if record.input else ()),
    ]
    # A reviewer drew a file's new edits on the picture that was published last.
    drawn_wh = previous.size_wh if previous and previous.input else record.size_wh
    hides = {
        edit: Hide(edit=edit, origin=STORE, size_wh=drawn_wh) for edit in in_store if edit.hides
    }
    carried = [hide for hide in earlier if not renewal.drops(hide, work)]
    others = [hide for hide in (*(record.hides or ()), *carried) if hide.edit not in hides]
    can_be_unhidden = any(hide.origin.startswith((STORE, "place:")) for hide in others)
    unhidden = set(work.query(read_unhidden)) if can_be_unhidden else set()
    for hide in others:
        if (hide.edit.identity if hide.origin == STORE else hide.origin) not in unhidden:
            hides.setdefault(hide.edit, hide)
    first_wh = {hide.edit: hide.size_wh for hide in earlier}
    final = tuple(
        hide.model_copy(update={"size_wh": first_wh.get(edit, hide.size_wh)})
        for edit, hide in hides.items()
    )
    edits = [edit for edit in keeps if edit.sha256 in (None, record.sha256)]
    edits += [hide.scale_to(record.size_wh) for hide in final]
    fields = {"edits": supplied, "hides": final, "run_id": record.folder, "run_revision": joined_in}
    return Decisions(edits, final, fields)


def carry_hides(work: WorkFolder, record: Record) -> tuple[Hide, ...] | None:
    """Find the hides that a failed record must keep: also those that were never painted."""
    with suppress(InputError):
        return find_decisions(work, record).hides if record.input else record.hides
    return record.hides


def find_hidden_places(work: WorkFolder, supplied: Sequence[HiddenPlace] = ()) -> list[HiddenPlace]:
    """Find the standing requests in force: those confirmed, and those supplied but not rejected."""
    unhidden = set(work.query(read_unhidden)) if supplied else set()
    known = (place for place in supplied if place.origin not in unhidden)
    return list(dict.fromkeys((*work.query(read_hidden_places), *known)))


def remember_pending_hides(work: WorkFolder) -> None:
    """Tie stored hides that are not yet painted to their originals, which may have new names."""
    for record in map(work.record, work.query(read_stale_names)):
        if record and record.input:
            work.save_content_hides(record.input, find_decisions(work, record).hides)


def _read_hides(work: WorkFolder, record: Record | None, in_store: Sequence[Edit]) -> list[Hide]:
    """Read a record's hides. Those of release 0.1.0 are rebuilt from its edits and regions."""
    if record is None or record.hides is not None:
        return list(record.hides or ()) if record else []
    edits = [edit for edit in record.edits if edit.hides]
    if record.status == "published":
        known = {edit.identity for edit in (*edits, *in_store)} | set(work.query(read_unhidden))
        edits += _rebuild_edits(work, record, known)
    return [Hide(edit=edit, origin=OTHER, size_wh=record.size_wh) for edit in edits if record.input]


def _rebuild_edits(work: WorkFolder, record: Record, known: set[str]) -> Iterator[Edit]:
    """Make an edit for each manual region whose own edit is lost."""
    lost: dict[tuple[str, bool], list[Keyframe]] = defaultdict(list)
    for number, (_, frame) in enumerate(work.frames(record)):
        for region in frame.regions:
            # A second # marks an automatic region that was painted over, not an edit's.
            is_edit = region.reason == "manual" and region.identity.count("#") == 1
            if is_edit and region.identity not in known:
                x0, y0, x1, y1 = region.rect
                keyframe = Keyframe(frame=number, bbox=(x0, y0, x1 - x0, y1 - y0))
                lost[region.identity, bool(region.colour)].append(keyframe)
    for (_, is_appeal), keyframes in lost.items():
        place = {"keyframes": tuple(keyframes)} if record.frames else {"bbox": keyframes[0].bbox}
        yield Edit(action="appeal" if is_appeal else "hide", file=record.name, **place)
