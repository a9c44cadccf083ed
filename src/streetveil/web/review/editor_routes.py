"""Routes of the editor."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import Field

from streetveil.decide.edits import EXACT_IOU, REMOVED_IOU, Edit, Keyframe
from streetveil.errors import UsageError
from streetveil.files.documents import Strict, validate
from streetveil.fixed_areas import KEPT_SHARE
from streetveil.kinds import MAIN_KINDS
from streetveil.review.edit_sets import EditSet, Scope, StoredEdits
from streetveil.review.marks import Mark, Track, list_marks, list_tracks, make_removals
from streetveil.review.pyramids import Shape
from streetveil.web.review.reviewer import CurrentEditor, CurrentRecord, Reviewer, name_fields
from streetveil.web.serving import Index, Name, jpeg, to_unicode
from streetveil.workspace.records import Record
from streetveil.workspace.sign_offs import read_sign_off

router = APIRouter()
# The pages preview unsaved edits with these limits, so that they need no request for each change.
_SPARING = {"kept_share": KEPT_SHARE, "removed_iou": REMOVED_IOU, "exact_iou": EXACT_IOU}


class _Edits(Strict):
    """Edits without their file or run, which the route supplies."""

    revision: int
    edits: Annotated[list[dict[str, Any]], Field(max_length=10_000)]


class _Save(Strict):
    sets: dict[Scope, _Edits]
    reviewed: bool = False


@router.get("/classes")
def list_classes() -> dict[str, str]:
    """Each class of object, with what counts as one."""
    return {kind.label: kind.info.guideline for kind in MAIN_KINDS}


@router.get("/files/{key}")
def sheet(editor: CurrentEditor, record: CurrentRecord) -> dict[str, Any]:
    """A file's shape, its sign-off, its and its run's edits, and the limits by which they spare."""
    sets, implied = {}, {"file", "run"}
    for edit_set in editor.edit_sets(record):
        edits = [edit.model_dump(exclude_defaults=True, exclude=implied) for edit in edit_set.edits]
        sets[edit_set.scope] = {"revision": edit_set.revision, "edits": edits}
    sign_off = read_sign_off(editor.delivery.store, record)
    facts = {"sha256": record.sha256, "sets": sets, "sparing": _SPARING, "sign_off": sign_off}
    return asdict(Shape.of(record)) | name_fields(record.name, record.run_id) | facts


@router.get("/files/{key}/run")
def run(editor: CurrentEditor, record: CurrentRecord) -> dict[str, int]:
    """How many published files its run has. Just after a start, counting them takes a while."""
    return {"files": len(editor.queue.list_run(record.run_id))}


@router.put("/files/{key}")
def save(
    editor: CurrentEditor, record: CurrentRecord, body: _Save, reviewer: Reviewer
) -> dict[str, Any]:
    """Store edits. By the time this answers, they are in this file. `pending` ones follow."""
    sets = [_parse_edit_set(record, scope, sent) for scope, sent in body.sets.items()]
    warning = editor.save(record, sets, reviewer, body.reviewed)
    saved = sheet(editor, editor.record(record.name))
    pending = len(editor.updater.list_outdated())
    return saved | {"warning": warning and to_unicode(warning), "pending": pending}


def _parse_edit_set(record: Record, scope: Scope, sent: _Edits) -> EditSet:
    name = record.name if scope == "file" else record.run_id
    edits = validate(list[Edit], [fields | {scope: name} for fields in sent.edits], "the edits")
    if any(edit.action == "appeal" for edit in edits):
        raise UsageError("An appeal comes from the public page. Use the action hide.")
    return EditSet(scope, name, sent.revision, tuple(edit.bind_to(record.sha256) for edit in edits))


@router.get("/files/{key}/marks/{frame}")
def marks(editor: CurrentEditor, record: CurrentRecord, frame: Index) -> list[Mark]:
    """The regions, near misses and flags of a frame."""
    own = StoredEdits(editor.delivery, record).applied
    return list_marks(editor.delivery, record, frame, own)


@router.get("/files/{key}/tracks")
def tracks(editor: CurrentEditor, record: CurrentRecord) -> list[Track]:
    """A video's tracks."""
    return list_tracks(editor.delivery, record)


@router.get("/files/{key}/tracks/{track}")
def keyframes(editor: CurrentEditor, record: CurrentRecord, track: str) -> list[Keyframe]:
    """One track's boxes."""
    removals = make_removals(editor.delivery, record, {track}).values()
    return [keyframe for edit in removals for keyframe in edit.keyframes]


@router.get("/squares/{key}/{side}/{frame}/{level}/{column}/{row}")
def square(
    editor: CurrentEditor,
    name: Name,
    side: Literal["original", "published"],
    frame: Index,
    level: Index,
    column: Index,
    row: Index,
) -> Response:
    """A part of a picture."""
    cut = editor.pyramids.original if side == "original" else editor.pyramids.published
    return jpeg(cut(name, frame, level, column, row))
