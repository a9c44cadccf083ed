"""An audit as a report."""

from collections.abc import Iterator

from streetveil.labelling.audit import Audit
from streetveil.labelling.recall import LabellingRecall
from streetveil.reports.document import Report, Section, Table, per_1000
from streetveil.reports.evaluation import TONES

_GOOD_LABELLING_RECALL = 0.95


def build_audit_report(audit: Audit, provenance: dict[str, str]) -> Report:
    """Report the verdict, and each cell's miss rate beside the recall of the labelling."""
    recall, rows = _format_recall(audit.labelling), []
    for cell in audit.cells:
        counts = f"{cell.exposed.objects:,}", f"{cell.exposed.events:,}"
        status = "none there" if audit.is_census and not cell.exposed.objects else cell.status
        rows.append([cell.name, *counts, per_1000(cell.exposed), recall, status])
    rate = "Per 1,000" if audit.is_census else "Per 1,000, reweighted"
    headings = ["Cell", "Labels", "Exposed", rate, "Labelling recall", "Status"]
    table = Table(headings, rows, [TONES[cell.status] for cell in audit.cells])
    summary = [describe_misses(audit), _describe_labelling(audit.labelling)]
    by_cell = [Section("By cell", table=table, brief=True)] if rows else []
    return Report(
        f"Audit, round {audit.round}",
        describe_verdict(audit),
        "good" if audit.ok else "bad",
        {**provenance, "Tiles labelled": f"{audit.labelled_tiles:,} of {audit.tiles:,}"},
        [Section("Misses", summary, brief=True), *by_cell],
        list(list_warnings(audit)),
    )


def describe_misses(audit: Audit) -> str:
    """State the overall miss rate, and what it rests on."""
    exposed, limits = audit.exposed, "Association and tracking are not counted."
    if audit.is_outdated:
        return f"When it was drawn, {exposed.events:,} of {exposed.objects:,} labels were exposed."
    if audit.is_census:
        return (
            "This is a census: every tile of the delivery is labelled. The detector alone exposes"
            f" {exposed.events:,} of its {exposed.objects:,} objects. {limits}"
        )
    if not exposed.objects:
        return "No face or plate has been labelled, so there is no miss rate."
    return (
        f"The detector alone exposes {per_1000(exposed)} objects per 1,000, by"
        f" {exposed.objects:,} labels. {limits}"
    )


def _format_recall(labelling: LabellingRecall) -> str:
    if labelling.recall is None:
        return "unknown"
    return f"{labelling.recall:.3f} ({labelling.low:.2f} to {labelling.high:.2f})"


def _describe_labelling(labelling: LabellingRecall) -> str:
    if labelling.recall is None:
        return (
            "The recall of the labelling is unknown: nobody has found an object blind, and"
            f" {labelling.assisted:,} were given on the same tiles with proposals."
        )
    return (
        f"The recall of the labelling is {_format_recall(labelling)}: of {labelling.blind:,}"
        f" objects that were found blind, {labelling.matched:,} were also labelled with proposals."
        " What the labellers overlooked is in no rate here."
    )


def describe_verdict(audit: Audit) -> str:
    """Say whether the launch criteria are met, and if not, why."""
    limit, failed = f"{audit.limit_per_1000:g}", "The launch criteria are not met"
    if audit.is_outdated:
        return (
            "This audit is outdated: files, thresholds or the model have changed since it was"
            " drawn, so it does not describe the delivery. Draw a new one."
        )
    if audit.ok:
        basis = ", by a census" * audit.is_census
        return f"The launch criteria are met{basis}: every cell is within {limit} per 1,000."
    if not audit.failures:
        return f"{failed}: no face or plate has been labelled. Audit more pictures."
    worst = audit.failures[0]
    amount = "by a census, with" if audit.is_census else "with up to"
    remedy = " Label the rest of the round, or draw a larger one."
    return (
        f"{failed}: {worst.name}: {worst.status}, {amount} {1000 * worst.exposed.upper:.1f} per"
        f" 1,000 against {limit}.{'' if worst.status == 'too many misses' else remedy}"
    )


def list_warnings(audit: Audit) -> Iterator[str]:
    """Yield what a reader must know before relying on the verdict."""
    if audit.is_census:
        yield "A census holds for the files that were there when it was drawn, and for no others."
    elif unmeasured := sum(cell.status == "unmeasured" for cell in audit.cells):
        yield f"{unmeasured} of {len(audit.cells)} cells have no labels, and are not judged."
    if audit.dropped_tiles:
        yield (
            f"{audit.dropped_tiles:,} of {audit.tiles:,} tiles were dropped, because their files"
            " have been removed or replaced."
        )
    if left := audit.tiles - audit.labelled_tiles - audit.dropped_tiles:
        yield f"{left:,} of {audit.tiles:,} tiles are not labelled. Hard ones may be among them."
    if audit.labelling.recall is None:
        yield "How much the labellers overlook is unknown, so the true rate may be higher."
    elif audit.labelling.low < _GOOD_LABELLING_RECALL:
        yield (
            f"The recall of the labelling may be as low as {audit.labelling.low:.2f}, so the true"
            " rate may be higher."
        )
