"""Routes of the queue and the editor."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import Field

from streetveil.decide.edits import Edit, Keyframe
from streetveil.errors import UsageError
from streetveil.files.documents import Strict, validated
from streetveil.review import exports
from streetveil.review.editor import Mark, Track
from streetveil.review.pyramids import Shape
from streetveil.review.queue import Concern, chosen
from streetveil.web.reviewer import Reviewer, TheDesk, TheRecord, download
from streetveil.web.serving import Index, Name, jpeg, shown, url_key
from streetveil.workspace.edits import EditSet, Scope, read_sign_offs, stale
from streetveil.workspace.records import Record

router = APIRouter()
_PAGE = 100


class _Edits(Strict):
    """Edits without their file or run, which the route supplies."""

    revision: int
    edits: Annotated[list[dict[str, Any]], Field(max_length=10_000)]


class _Save(Strict):
    sets: dict[Scope, _Edits]
    reviewed: bool = False


@router.get("/queue")
def queue(
    desk: TheDesk,
    state: Literal["open", "reviewed", "all"] = "open",
    concern: Concern = "any",
    text: str = "",
    start: Annotated[int, Query(ge=0)] = 0,
) -> dict[str, Any]:
    """A page of the queue, and the progress over all of it."""
    ranked, reviewers = desk.queue.ranked(), read_sign_offs(desk.delivery.store)
    listed = [
        one
        for one in chosen(ranked, concern, text)
        if state == "all" or ((one.name, one.sha256) in reviewers) == (state == "reviewed")
    ]
    rows = [
        asdict(one)
        | {"key": url_key(one.name), "name": shown(one.name), "run": shown(one.run)}
        | {"reviewer": reviewers.get((one.name, one.sha256))}
        for one in listed[start : start + _PAGE]
    ]
    return {
        "rows": rows,
        "page": _PAGE,
        "matching": len(listed),
        "files": len(ranked),
        "reviewed": sum((one.name, one.sha256) in reviewers for one in ranked),
        "stale": len(stale(desk.delivery.store)),
        "troubles": [shown(one) for one in list(desk.troubles.values())[:3]],
    }


@router.get("/files/{key}")
def sheet(desk: TheDesk, record: TheRecord) -> dict[str, Any]:
    """A file's shape, and the edits for it and for its run."""
    sets = {
        one.scope: {
            "revision": one.revision,
            "edits": [
                e.model_dump(exclude_defaults=True, exclude={"file", "run"}) for e in one.edits
            ],
        }
        for one in desk.edit_sets(record)
    }
    names = {"key": url_key(record.name), "name": shown(record.name), "run": shown(record.folder)}
    return asdict(Shape.of(record)) | names | {"sets": sets}


@router.put("/files/{key}")
def save(desk: TheDesk, record: TheRecord, body: _Save, reviewer: Reviewer) -> dict[str, Any]:
    """Store edits. By the time this answers, they are in the published file."""
    sets = [_edit_set(record, scope, one) for scope, one in body.sets.items()]
    warning = desk.save(record, sets, reviewer, body.reviewed)
    return sheet(desk, desk.delivery.record(record.name)) | {"warning": warning and shown(warning)}


def _edit_set(record: Record, scope: Scope, sent: _Edits) -> EditSet:
    name = record.name if scope == "file" else record.folder
    edits = validated(list[Edit], [one | {scope: name} for one in sent.edits], "the edits")
    if any(edit.action == "appeal" for edit in edits):
        raise UsageError("An appeal comes from the public page. Use the action hide.")
    return EditSet(scope, name, sent.revision, tuple(one.bound_to(record.sha256) for one in edits))


@router.get("/files/{key}/marks/{frame}")
def marks(desk: TheDesk, record: TheRecord, frame: Index) -> list[Mark]:
    """The regions, near misses and flags of a frame."""
    return desk.marks(record, frame)


@router.get("/files/{key}/tracks")
def tracks(desk: TheDesk, record: TheRecord) -> list[Track]:
    """A video's tracks."""
    return desk.tracks(record)


@router.get("/files/{key}/tracks/{track}")
def keyframes(desk: TheDesk, record: TheRecord, track: str) -> list[Keyframe]:
    """One track's boxes."""
    return desk.keyframes(record, track)


@router.get("/squares/{key}/{side}/{frame}/{level}/{column}/{row}")
def square(
    desk: TheDesk,
    name: Name,
    side: Literal["original", "published"],
    frame: Index,
    level: Index,
    column: Index,
    row: Index,
) -> Response:
    """A part of a picture."""
    cut = desk.pyramids.original if side == "original" else desk.pyramids.published
    return jpeg(cut(name, frame, level, column, row))


@router.get("/exports/{name}")
def export(desk: TheDesk, name: Literal["edits.json", "log.csv", "appeals.csv"]) -> Response:
    """The edits for `blur --edits`, the log, or the appeals."""
    return download(exports.EXPORTS[name](desk.delivery.store), name)
