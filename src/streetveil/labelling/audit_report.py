"""An audit as a report."""

from streetveil.labelling.audit import Audit
from streetveil.reports.document import Report, Section, Table, format_number, per_1000
from streetveil.reports.evaluation import TONES
from streetveil.workspace.rounds import LabellingRecall

_HEADINGS = ("Cell", "Labels", "Exposed", "Per 1,000, reweighted", "Labelling recall", "Status")


def build_audit_report(audit: Audit, provenance: dict[str, str]) -> Report:
    """Report the verdict, and each cell's miss rate beside the recall of the labelling."""
    recall = format_number(audit.labelling.recall) if audit.labelling.blind else "unknown"
    rows = []
    for cell in audit.cells:
        counts = f"{cell.exposed.objects:,}", f"{cell.exposed.events:,}"
        rows.append([cell.name, *counts, per_1000(cell.exposed), recall, cell.status])
    summary = [
        f"The detector alone exposes {per_1000(audit.exposed)} objects per 1,000, by"
        f" {audit.exposed.objects:,} labels. Association and tracking are not counted.",
        _describe_labelling(audit.labelling),
    ]
    table = Table(list(_HEADINGS), rows, [TONES[cell.status] for cell in audit.cells])
    return Report(
        f"Audit, round {audit.round}",
        _describe_verdict(audit),
        "good" if audit.ok else "bad",
        {**provenance, "Tiles labelled": f"{audit.labelled_tiles:,} of {audit.tiles:,}"},
        [Section("Misses", summary, brief=True), Section("By cell", table=table, brief=True)],
    )


def _describe_labelling(labelling: LabellingRecall) -> str:
    if labelling.recall is None:
        return (
            "The recall of the labelling is unknown: nobody has found an object blind, and"
            f" {labelling.assisted:,} were given on the same tiles with proposals."
        )
    return (
        f"The recall of the labelling is {labelling.recall:.3f}: {labelling.assisted:,} objects"
        f" with proposals against {labelling.blind:,} blind, on the same tiles. What the"
        " labellers overlooked is in no rate here."
    )


def _describe_verdict(audit: Audit) -> str:
    limit, failed = f"{audit.limit_per_1000:g}", "The launch criteria are not met"
    if audit.ok:
        return f"The launch criteria are met: every cell is within {limit} per 1,000."
    if not audit.failures:
        return f"{failed}: no face or plate has been labelled. Audit more pictures."
    worst = audit.failures[0]
    remedy = " Audit more tiles, or more pictures if these are all."
    return (
        f"{failed}: {worst.name}: {worst.status}, with up to {1000 * worst.exposed.upper:.1f} per"
        f" 1,000 against {limit}.{'' if worst.status == 'too many misses' else remedy}"
    )
