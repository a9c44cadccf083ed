"""The public's listener. It has no route to an original, a candidate or a record."""

import ipaddress
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request
from fastapi import Path as InPath
from fastapi.responses import Response
from pydantic import Field

from streetveil.decide.edits import Xywh
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.files.documents import Strict
from streetveil.logs import LOG
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.outdated import Updater
from streetveil.review.intake import make_appeal, receive_appeal
from streetveil.review.outcomes import describe_outcome
from streetveil.review.pyramids import Pyramids, Shape
from streetveil.web.serving import (
    BodyLimit,
    Index,
    Name,
    add_pages,
    as_lifespan,
    jpeg,
    new_app,
    url_key,
)
from streetveil.workspace import appeals
from streetveil.workspace.appeals import AppealLimits

_MAX_BYTES = 1 << 16
_Frame = Annotated[int, Field(ge=0, lt=2**31)]


class _AppealText(Strict):
    message: Annotated[str, Field(max_length=2000)] = ""
    contact: Annotated[str, Field(max_length=200)] = ""
    request_id: Annotated[
        str | None,
        Field(
            min_length=16,
            max_length=100,
            description="A random secret. The same request with the same id is stored only once.",
        ),
    ] = None


class PlaceAppeal(_AppealText):
    """A place to `hide`, or one with too much `blur`.

    On video, it is for some `frames` or else all, and `frame` is where it was marked.
    """

    picture: Annotated[str, Field(max_length=4096)]
    kind: Literal["hide", "blur"] = "hide"
    bbox: Xywh
    frames: tuple[_Frame, _Frame] | None = None
    frame: _Frame | None = None


class StandingRequest(_AppealText):
    """A house or vehicle to hide in all later runs, once a reviewer has confirmed it."""

    place: HiddenPlace


def _identify_client(request: Request) -> str:
    """Return the client's address, or its /64 network for IPv6, since one household has a /64."""
    host = request.client.host if request.client else ""
    with suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or ipaddress.IPv6Network((address, 64), strict=False))
    return host


def public_app(delivery: Delivery, limits: AppealLimits) -> FastAPI:
    """Build the public page and its API."""
    lifespan = as_lifespan(Updater(delivery, from_original=False).in_background(LOG.warning))
    app = new_app("Streetveil appeals", show_causes=False, lifespan=lifespan)
    pyramids = Pyramids(delivery)
    app.add_middleware(BodyLimit, max_bytes=_MAX_BYTES)
    add_pages(app, Path(__file__).with_name("pages"))

    def report(ticket: str) -> dict[str, str]:
        found = appeals.find_appeal(delivery.store, ticket)
        outcome = describe_outcome(delivery, found)
        return {"kind": found.request.kind, "status": found.status, "outcome": outcome}

    def receive(
        asked: appeals.AppealRequest, body: _AppealText, request: Request
    ) -> dict[str, str]:
        # A request that was changed before it was sent again is a new one, or the change is lost.
        secret = ascii(body) if body.request_id else ""
        ticket = receive_appeal(delivery, asked, _identify_client(request), limits, secret)
        return {"ticket": ticket} | report(ticket)

    @app.get("/api/picture")
    def picture(name: Annotated[str, Query(max_length=4096)]) -> dict[str, Any]:
        """The shape of a published picture, and the key to its squares."""
        return asdict(Shape.of(delivery.record(name))) | {"key": url_key(name)}

    @app.get("/api/squares/{key}/published/{frame}/{level}/{column}/{row}")
    def square(name: Name, frame: Index, level: Index, column: Index, row: Index) -> Response:
        """A part of a published picture."""
        return jpeg(pyramids.published(name, frame, level, column, row))

    @app.post("/api/appeals", status_code=201)
    def appeal(body: PlaceAppeal, request: Request) -> dict[str, str]:
        """A place to hide is hidden by the time this answers."""
        record = delivery.record(body.picture)
        asked = make_appeal(record, body.kind, body.bbox, body.frames, body.frame)
        asked = replace(asked, message=body.message, contact=body.contact)
        return receive(asked, body, request)

    @app.post("/api/standing-requests", status_code=201)
    def request_hidden_place(body: StandingRequest, request: Request) -> dict[str, str]:
        """Ask for a place in the world to be hidden from now on."""
        asked = appeals.AppealRequest("standing", body.place, 0, body.message, body.contact)
        return receive(asked, body, request)

    @app.get("/api/tickets/{ticket}")
    def status(ticket: Annotated[str, InPath(max_length=64)]) -> dict[str, str]:
        """What has become of a request. Its `outcome` says in words what is published now."""
        return report(ticket.strip().lower())

    return app
