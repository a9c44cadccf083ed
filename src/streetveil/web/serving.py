"""What the listeners share: errors as replies, a limit on bodies, safe headers, and starting."""

import base64
import binascii
import os
import socket
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streetveil import errors
from streetveil.logs import LOG

STATIC = Path(__file__).with_name("static")
_STATUSES: dict[type[Exception], int] = {
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.RateLimitError: 429,
    errors.LimitError: 413,
    errors.UsageError: 422,
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

Index = Annotated[int, InPath(ge=0, lt=2**31)]


def error_response(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    """Build a JSON reply for an error."""
    return JSONResponse({"detail": to_unicode(detail)}, status, headers)


def to_unicode(name: str) -> str:
    """Replace with "?" whatever is not valid Unicode, as may occur in a file name."""
    return name.encode(errors="replace").decode()


def url_key(name: str) -> str:
    """Encode a file's name as one segment of a URL path."""
    return base64.urlsafe_b64encode(os.fsencode(name)).decode().rstrip("=")


def _decode_url_key(key: str) -> str:
    try:
        return os.fsdecode(base64.urlsafe_b64decode(key + "=="))
    except (binascii.Error, ValueError):
        return ""


#: The file name that is encoded in a route's `key`.
Name = Annotated[str, Depends(_decode_url_key)]


def new_app(title: str, show_causes: bool = True, **options: Any) -> FastAPI:
    """Build an app with JSON errors. Causes name private paths, so a public app must hide them."""
    release = version("streetveil")
    app = FastAPI(title=title, version=release, docs_url=None, redoc_url=None, **options)

    def explain(_: Request, error: Exception) -> Response:
        if status := _STATUSES.get(type(error)):
            headers = {"Retry-After": "3600"} if status == 429 else None
            return error_response(status, str(error), headers)
        cause = errors.describe_error(error)
        LOG.warning("A request failed: %s", cause)
        if show_causes:
            is_bug = not isinstance(error, errors.StreetveilError | OSError)
            return error_response(500 if is_bug else 422, cause)
        return error_response(503, "This cannot be done just now. Try again later.")

    def explain_invalid(_: Request, error: Exception) -> Response:
        assert isinstance(error, RequestValidationError)
        first = error.errors()[0]
        return error_response(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")

    for kind in (errors.StreetveilError, OSError, Exception):
        app.add_exception_handler(kind, explain)
    app.add_exception_handler(RequestValidationError, explain_invalid)
    return app


def add_pages(app: FastAPI, files: Mapping[str, str]) -> None:
    """Serve some static files, each at its route, and no others."""

    def sender(name: str) -> Callable[[], FileResponse]:
        return lambda: FileResponse(STATIC / name)

    for route, name in files.items():
        app.get(route, include_in_schema=False)(sender(name))


def jpeg(data: bytes) -> Response:
    """Build a reply from JPEG bytes."""
    return Response(data, media_type="image/jpeg")


class BodyLimit:
    """Refuses a body over a limit without reading the rest, and keeps replies out of caches."""

    def __init__(self, app: ASGIApp, max_bytes: int) -> None:
        self._app, self._max_bytes = app, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        detail, received = f"The request is over the limit of {self._max_bytes:,} bytes.", 0

        async def receive_limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_bytes:
                raise HTTPException(413, detail)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        announced = int(Headers(scope=scope).get("content-length", 0))
        app = error_response(413, detail) if announced > self._max_bytes else self._app
        return await app(scope, receive_limited, send_with_headers)


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Open a listening socket, and return it with its URL. Port 0 picks a free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise errors.UsageError(
            f"cannot listen on {host}, port {port}: {error.strerror}. Choose another --port."
        ) from error
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def run(app: FastAPI, listener: socket.socket) -> None:
    """Serve until stopped. There is no access log, since URLs hold tokens and tickets."""
    config = uvicorn.Config(app, log_level="warning", server_header=False, ws="none")
    uvicorn.Server(config).run([listener])
