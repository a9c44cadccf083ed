"""What an appellant is told. It follows the published files, which may lag behind a ruling."""

from collections.abc import Iterable

from streetveil.decide.hidden_places import HiddenPlace
from streetveil.pipeline.delivery import Delivery
from streetveil.review.rulings import find_appealed_file, find_marked_place
from streetveil.workspace.appeals import Appeal
from streetveil.workspace.decisions import decide_file
from streetveil.workspace.records import Record
from streetveil.workspace.rows import appeal_origin


def describe_outcome(delivery: Delivery, appeal: Appeal) -> str:
    """Say what has been decided about an appeal, and what the published pictures show now."""
    if appeal.status == "rejected":
        return "Your request was turned down."
    if appeal.status == "confirmed":
        return f"A reviewer has agreed. {_describe_effect(delivery, appeal)}"
    if appeal.request.kind == "hide":
        return f"{_describe_effect(delivery, appeal)} A reviewer will check your request."
    return "A reviewer will look at it. Nothing changes until then."


def _describe_effect(delivery: Delivery, appeal: Appeal) -> str:
    if isinstance(appeal.place, HiddenPlace):
        return _describe_place(delivery, appeal.place)
    record = find_appealed_file(delivery, appeal)
    if record is None or record.status != "published":
        return "The picture is no longer published."
    if appeal.request.kind == "blur":
        is_sharp = find_marked_place(delivery, record, appeal).is_restored
        return "The place can be seen." if is_sharp else "The place is hidden at present."
    is_hidden = _count_painted(delivery, [record], appeal_origin(appeal.ticket))
    return "The place is hidden." if is_hidden else "The picture has not been changed yet."


def _describe_place(delivery: Delivery, place: HiddenPlace) -> str:
    # Each picture that was painted has a row, so the other records need not be read.
    files, rows = delivery.work.records, delivery.ledger.read_origin(place.origin)
    names = {name for row in rows if row.edit for name in files.list_names(row.subject)}
    count = _count_painted(delivery, filter(None, map(files.get, names)), place.origin)
    if not count:
        return "No published picture has been changed yet."
    return f"So far, the place is hidden in {count:,} published picture{'s' * (count > 1)}."


def _count_painted(delivery: Delivery, records: Iterable[Record], origin: str) -> int:
    """Count the published files that have been painted with the hides of one origin."""
    count, published = 0, (record for record in records if record.status == "published")
    for record, rows in delivery.ledger.read_each(published):
        edits = {edit for row, edit in decide_file(record, rows).rows if row.origin == origin}
        count += bool(edits) and edits <= set(record.edits)
    return count
