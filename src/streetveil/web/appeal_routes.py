"""Routes of the appeals queue."""

import time
from typing import Any

from fastapi import APIRouter

from streetveil.web.reviewer import CurrentEditor, Reviewer
from streetveil.web.serving import to_unicode, url_key
from streetveil.workspace.appeals import DEADLINE_S, Appeal, Ruling, read_appeals

router = APIRouter()
_MAX_DECIDED = 200


@router.get("/appeals")
def appeals(editor: CurrentEditor) -> list[dict[str, Any]]:
    """All open appeals, oldest first, and the latest that were decided."""
    stored = read_appeals(editor.delivery.store)
    open_count = sum(appeal.status == "open" for appeal in stored)
    return [_describe_appeal(appeal) for appeal in stored[: open_count + _MAX_DECIDED]]


def _describe_appeal(appeal: Appeal) -> dict[str, Any]:
    request, age_s = appeal.request, (appeal.decided_s or time.time()) - appeal.time_s
    return {
        "ticket": appeal.ticket,
        "kind": request.kind,
        "status": appeal.status,
        "name": to_unicode(request.name),
        "key": url_key(request.name),
        "place": request.place.model_dump(exclude_none=True, exclude={"file"}),
        "message": request.message,
        "contact": request.contact,
        "reviewer": appeal.reviewer,
        "age_s": age_s,
        "left_s": DEADLINE_S - age_s,
    }


@router.put("/appeals/{ticket}")
def rule(
    editor: CurrentEditor, ticket: str, ruling: Ruling, reviewer: Reviewer
) -> dict[str, str | None]:
    """Decide one. By the time this answers, the published file follows the decision."""
    warning = editor.rule(ticket, ruling, reviewer)
    return {"warning": warning and to_unicode(warning)}
