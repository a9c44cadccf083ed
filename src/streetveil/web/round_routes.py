"""Routes of audits and labelling rounds."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import Field

from streetveil.evaluate.evaluation import Criteria
from streetveil.files.documents import Strict
from streetveil.pipeline.reviewing import drawing
from streetveil.pipeline.reviewing.exchange import proposed_labels
from streetveil.pipeline.reviewing.viewing import Shape
from streetveil.review import rounds
from streetveil.review.audit import audit_of
from streetveil.review.report import audit_report
from streetveil.review.rounds import Purpose, Round
from streetveil.review.tiles import Label
from streetveil.web.reviewer import Reviewer, TheDesk
from streetveil.web.serving import Index, shown, url_key

router = APIRouter()


class _NewRound(Strict):
    purpose: Purpose
    tiles: Annotated[int, Field(ge=1, le=drawing.MAX_TILES)]


class _Labelling(Strict):
    blind: bool
    labels: Annotated[list[Label], Field(max_length=10_000)]


@router.get("/rounds")
def listed(desk: TheDesk) -> list[Round]:
    """Every round, with its progress."""
    return rounds.all_rounds(desk.delivery.store)


@router.post("/rounds", status_code=201)
def draw(desk: TheDesk, body: _NewRound) -> drawing.Drawn:
    """Draw an audit, or mine tiles to train on."""
    if body.purpose == "audit":
        return drawing.draw_audit(desk.delivery, body.tiles, 0, None)
    return drawing.mine(desk.delivery, body.tiles, None, None)


@router.get("/rounds/{number}/next")
def next_job(desk: TheDesk, number: Index) -> dict[str, Any]:
    """A tile to label, if any is left. Of a blind one, nothing that the detector saw is sent."""
    round_, job = rounds.round_of(desk.delivery.store, number), None
    if found := rounds.next_job(desk.delivery.store, number):
        (entry, blind), tile = found, found[0].tile
        job = asdict(Shape.of(desk.delivery.record(tile.name))) | {
            "id": entry.id,
            "blind": blind,
            "key": url_key(tile.name),
            "name": shown(tile.name),
            "frame": tile.frame or 0,
            "window": tile.window,
            "proposals": [] if blind else proposed_labels(tile),
            "hints": [] if blind else proposed_labels(tile, sure=False),
        }
    return {"round": round_, "job": job}


@router.put("/tiles/{number}", status_code=204)
def label(desk: TheDesk, number: Index, body: _Labelling, reviewer: Reviewer) -> None:
    """Store a tile's labels. A proposal that a person has kept counts as assisted."""
    labels = [
        one.model_copy(
            update={"source": "drawn" if body.blind or one.source == "drawn" else "assisted"}
        )
        for one in body.labels
    ]
    rounds.add_labels(desk.delivery.store, [(number, body.blind, labels)], reviewer)


@router.get("/rounds/{number}/report")
def report(desk: TheDesk, number: Index) -> HTMLResponse:
    """An audit's report."""
    store = desk.delivery.store
    round_ = rounds.round_of(store, number, "audit")
    audit = audit_of(round_, rounds.entries_of(store, number), Criteria())
    policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return HTMLResponse(
        audit_report(audit, rounds.provenance(store, round_)).html(), headers=policy
    )
