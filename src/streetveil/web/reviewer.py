"""What every review route is given, and files as replies."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Header, Request
from fastapi.responses import Response

from streetveil.review.editor import Desk
from streetveil.web.serving import Name
from streetveil.workspace.records import Record


def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


TheDesk = Annotated[Desk, Depends(_desk)]


def _record(desk: TheDesk, name: Name) -> Record:
    return desk.delivery.record(name)


def _reviewer(x_reviewer: Annotated[str, Header(max_length=600)] = "") -> str:
    return unquote(x_reviewer).strip() or "unnamed"


TheRecord = Annotated[Record, Depends(_record)]
#: As they give it themselves: it is for the log, and grants nothing.
Reviewer = Annotated[str, Depends(_reviewer)]


def download(data: bytes, name: str) -> Response:
    """A file for the browser to save."""
    kind = "text/csv" if name.endswith(".csv") else "application/json"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(data, media_type=kind, headers=headers)
