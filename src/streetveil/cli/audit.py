"""`streetveil audit`."""

from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import echo, plural, show_table
from streetveil.cli.reporting import show_report
from streetveil.evaluate.evaluation import Criteria
from streetveil.labelling.audit import judge_round, objects_needed, pictures_needed
from streetveil.labelling.sampling import DrawnRound, draw_audit
from streetveil.pipeline.delivery import Delivery
from streetveil.reports.audit import build_audit_report
from streetveil.workspace import rounds

app = typer.Typer(
    help="Measure misses on your own imagery, by labelling a sample.", no_args_is_help=True
)

Usual = Annotated[float, typer.Option(help="The misses per 1,000 that you expect.")]


@app.command()
def size(
    limit: options.Limit = Criteria.limit_per_1000,
    usual: Usual = 5.0,
    share: Annotated[
        float, typer.Option(help="The share of all objects in the rarest class and size.")
    ] = 0.04,
    per_picture: Annotated[float, typer.Option(help="Objects in a picture.")] = 3.2,
) -> None:
    """Say how large an audit must be to tell the limit from the usual rate."""
    objects = objects_needed(limit / 1000, usual / 1000)
    pictures = pictures_needed(objects, share, per_picture)
    rates = f"{limit:g} misses per 1,000 from {usual:g}"
    echo(f"Telling {rates} takes {objects:,} objects in each cell.")
    echo(f"A cell with {share * 100:g}% of all objects has that many in {pictures:,} pictures.")


@app.command()
def draw(
    work: options.WorkArgument,
    tiles: Annotated[
        int | None, typer.Option(min=1, help="About how many. By default, as `audit size` says.")
    ] = None,
    limit: options.Limit = Criteria.limit_per_1000,
    usual: Usual = 5.0,
    seed: options.Seed = None,
) -> None:
    """Draw parts of pictures to label, evenly over classes and sizes."""
    per_cell = objects_needed(limit / 1000, usual / 1000)
    show_drawn(draw_audit(Delivery.open(work), tiles, per_cell, seed), work)


def show_drawn(drawn: DrawnRound, work: str) -> None:
    """Print what a new round holds, and what to do with it."""
    rows = [[why, f"{count:,}"] for why, count in drawn.by_reason.items()]
    show_table(["Drawn for", "Tiles"], rows)
    count = plural(sum(drawn.by_reason.values()), "tile")
    echo(f"Round {drawn.round} has {count} of {drawn.population:,}.")
    echo(
        f"Label them under Audit and labelling in `streetveil review {work}`, or elsewhere with"
        " `streetveil dataset tiles`."
    )


@app.command()
def report(
    work: options.WorkArgument,
    number: options.RoundOption = None,
    limit: options.Limit = Criteria.limit_per_1000,
    slices: options.Slices = None,
    require_all_cells: options.AllCells = False,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Give the miss rate of each class and size, and check the worst against the limit."""
    delivery = Delivery.open(work)
    store = delivery.store
    round_ = rounds.find_round(store, number, "audit")
    criteria = Criteria(limit, options.split_names(slices), require_all_cells)
    audit = judge_round(delivery, round_, criteria)
    about = rounds.describe_round(store, round_)
    page = build_audit_report(audit, about)
    show_report(page, audit.report | {"about": about, "warnings": page.warnings}, json, html)
    raise typer.Exit(0 if audit.ok else 1)
