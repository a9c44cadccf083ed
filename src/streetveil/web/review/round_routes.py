"""Routes of audits and labelling rounds."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import Field

from streetveil.evaluate.evaluation import Criteria
from streetveil.files.documents import Strict
from streetveil.labelling.audit import judge_round
from streetveil.labelling.dropped import find_dropped, pick_kept_tile
from streetveil.labelling.exchange import proposed_labels
from streetveil.labelling.misses import Effect, store_labels
from streetveil.labelling.sampling import MAX_TILES, DrawnRound, draw_audit, mine_tiles
from streetveil.reports.audit import build_audit_report
from streetveil.review.pyramids import Shape
from streetveil.web.review.reviewer import CurrentEditor, Reviewer
from streetveil.web.serving import Index, report_response, to_unicode, url_key
from streetveil.workspace import rounds
from streetveil.workspace.rounds import Purpose
from streetveil.workspace.tiles import Label

router = APIRouter()
_Skipped = Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]] | None, Query(max_length=500)]


class _NewRound(Strict):
    purpose: Purpose
    tiles: Annotated[int, Field(ge=1, le=MAX_TILES)]


class _Labelling(Strict):
    blind: bool
    labels: Annotated[list[Label], Field(max_length=10_000)]
    correct: bool = False


@router.get("/rounds")
def listed(editor: CurrentEditor) -> list[dict[str, Any]]:
    """Every round, with its progress. `dropped` counts the jobs that can no longer be done."""
    rows = []
    for round_ in rounds.read_rounds(editor.delivery.store):
        dropped = find_dropped(editor.delivery, round_.id) if round_.done < round_.jobs else []
        rows.append(asdict(round_) | {"dropped": sum(entry.jobs_left for entry in dropped)})
    return rows


@router.post("/rounds", status_code=201)
def draw(editor: CurrentEditor, body: _NewRound) -> DrawnRound:
    """Draw an audit, or mine tiles to train on."""
    if body.purpose == "audit":
        return draw_audit(editor.delivery, body.tiles, 0, None)
    return mine_tiles(editor.delivery, body.tiles, None, None)


@router.get("/rounds/{number}/next")
def next_job(editor: CurrentEditor, number: Index, skipped: _Skipped = None) -> dict[str, Any]:
    """A tile to label, if any is left. Of a blind one, nothing that the detector saw is sent."""
    found, job = pick_kept_tile(editor.delivery, number, skipped or ()), None
    round_ = rounds.find_round(editor.delivery.store, number)
    if found:
        entry, blind = found
        tile = entry.tile
        job = asdict(Shape.of(editor.delivery.record(tile.name))) | {
            "id": entry.id,
            "blind": blind,
            "key": url_key(tile.name),
            "name": to_unicode(tile.name),
            "frame": tile.frame or 0,
            "window": tile.window,
            "proposals": [] if blind else proposed_labels(tile),
            "hints": [] if blind else proposed_labels(tile, sure=False),
        }
    return {"round": round_, "job": job}


@router.put("/tiles/{number}")
def label(editor: CurrentEditor, number: Index, body: _Labelling, reviewer: Reviewer) -> Effect:
    """Store a tile's labels. A proposal that a person has kept counts as assisted."""
    labels = []
    for sent in body.labels:
        source = "drawn" if body.blind or sent.source == "drawn" else "assisted"
        labels.append(sent.model_copy(update={"source": source}))
    return store_labels(editor.delivery, [(number, body.blind, labels)], reviewer, body.correct)


@router.get("/rounds/{number}/report")
def report(editor: CurrentEditor, number: Index) -> Response:
    """An audit's report."""
    store = editor.delivery.store
    round_ = rounds.find_round(store, number, "audit")
    audit = judge_round(editor.delivery, round_, Criteria())
    return report_response(build_audit_report(audit, rounds.describe_round(store, round_)))
