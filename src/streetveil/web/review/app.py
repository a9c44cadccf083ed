"""The reviewers' listener."""

from collections.abc import Callable, Collection
from pathlib import Path

from fastapi import FastAPI

from streetveil.pipeline.delivery import Delivery
from streetveil.review.editor import Editor
from streetveil.web.review import (
    appeal_routes,
    crop_routes,
    editor_routes,
    queue_routes,
    round_routes,
)
from streetveil.web.review.guard import Guard
from streetveil.web.serving import BodyLimit, add_pages, as_lifespan, new_app

_MAX_BYTES = 16 << 20


def review_app(
    delivery: Delivery, token: str, hosts: Collection[str], warn: Callable[[str], None]
) -> FastAPI:
    """Build the review pages and their API."""
    editor = Editor(delivery)
    lifespan = as_lifespan(editor.updater.in_background(warn))
    app = new_app("Streetveil review", lifespan=lifespan)
    app.state.editor = editor
    app.add_middleware(Guard, token=token, hosts=hosts)
    app.add_middleware(BodyLimit, max_bytes=_MAX_BYTES)
    add_pages(app, Path(__file__).with_name("pages"))
    for routes in (queue_routes, editor_routes, crop_routes, appeal_routes, round_routes):
        app.include_router(routes.router, prefix="/api")
    return app
