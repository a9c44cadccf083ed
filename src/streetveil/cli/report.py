"""`streetveil report`."""

import typer

from streetveil.cli import options
from streetveil.cli.console import echo, progress_bar
from streetveil.cli.reporting import show_report
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.engines.machines import Machines
from streetveil.reports.delivery import build_delivery_report, verify_delivery


def report(
    work: options.WorkArgument,
    out: options.HtmlOut,
    originals: options.Originals = None,
    published: options.Published = None,
    workers: options.Workers = None,
) -> None:
    """Check a delivery, and write one page to look at and to sign."""
    delivery = Delivery.open(work, published, originals)
    delivery.require_private(out)
    with progress_bar("Checking") as progress:
        verdict = verify_delivery(delivery, Machines(workers), progress)
    page = build_delivery_report(delivery, verdict)
    show_report(page, {}, None, out)
    echo(f"Wrote {out}.")
    raise typer.Exit(0 if page.tone == "good" else 1)
