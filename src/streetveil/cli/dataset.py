"""`streetveil dataset`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from streetveil.cli import options
from streetveil.cli.audit import show_drawn
from streetveil.cli.console import echo, plural, print_error, show_table
from streetveil.errors import UsageError
from streetveil.files.storage import parse_location
from streetveil.labelling import exchange
from streetveil.labelling.cost import LabellingSpeed, measure_round, price_round
from streetveil.labelling.dropped import read_kept_entries
from streetveil.labelling.hard_positives import export_hard_positives
from streetveil.labelling.leaks import find_leaks
from streetveil.labelling.sampling import mine_tiles
from streetveil.labelling.split import Rules, split_labels
from streetveil.pipeline.delivery import Delivery
from streetveil.workspace import rounds

app = typer.Typer(help="Turn your own imagery into data to train on.", no_args_is_help=True)

Folder = Annotated[Path, typer.Option("--out", "-o", help="The folder to write to.")]
_PRIVATE = "They show originals: keep them private."


@app.command()
def split(
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="A COCO file.")],
    out: Folder,
    hold_out_city: Annotated[
        list[str] | None,
        typer.Option(help="A city for the test set, or `none`. By default, the smallest."),
    ] = None,
    frozen_weeks: Annotated[
        float | None, typer.Option(help="The latest period, for the test set. By default, 6.")
    ] = None,
    share: Annotated[float, typer.Option(help="Of the rest, for validation.")] = Rules.share,
) -> None:
    """Split labels by whole capture runs, holding out a city and the latest weeks."""
    done = split_labels(labels, out, Rules(hold_out_city, frozen_weeks, share))
    rows = [[name, *(f"{count:,}" for count in counts)] for name, counts in done.sizes.items()]
    show_table(["File", "Runs", "Pictures", "Boxes"], rows)
    cities = ", ".join(done.cities) or "none"
    echo(f"Cities held out: {cities}. Latest weeks: {done.frozen_weeks:g}.")
    if done.left_out:
        pictures = plural(done.left_out, "picture")
        echo(f"Left out, for holding an appeal in a held-out run: {pictures}.")


@app.command()
def check(
    train: Annotated[
        Path, typer.Argument(metavar="TRAIN", help="A COCO file, or a split's folder.")
    ],
    held_out: Annotated[
        list[Path] | None, typer.Argument(metavar="[HELD_OUT...]", help="The evaluation sets.")
    ] = None,
    images: Annotated[
        str | None, typer.Option(help="The pictures' folder, to look for near copies.")
    ] = None,
) -> None:
    """Refuse a split with a shared run, a near copy, or an appeal in an evaluation set."""
    if train.is_dir():
        train, held_out = train / "train.json", [train / "val.json", train / "test.json"]
    if not held_out:
        raise UsageError("name the training set, and then at least one evaluation set.")
    leaks = list(find_leaks(train, held_out, parse_location(images) if images else None))
    for leak in leaks:
        print_error(leak)
    hint = "" if images else " To seek near copies, give --images."
    echo(f"Found {plural(len(leaks), 'leak')}.{hint}")
    raise typer.Exit(1 if leaks else 0)


@app.command()
def mine(
    work: options.WorkArgument,
    tiles: Annotated[int, typer.Option(min=1, help="About how many.")] = 500,
    evaluation: Annotated[
        Path | None,
        typer.Option(
            help="The JSON of `evaluate` or `audit report`, for the groups with most misses."
        ),
    ] = None,
    seed: options.Seed = None,
) -> None:
    """Choose the next tiles to label: where views disagree or misses are common, and at random."""
    show_drawn(mine_tiles(Delivery.open(work), tiles, evaluation, seed), work)


@app.command()
def cost(
    work: Annotated[
        str | None, typer.Argument(metavar="[WORK]", help="A work folder, to price its round.")
    ] = None,
    number: options.RoundOption = None,
    tiles: Annotated[int, typer.Option(help="Without WORK: how many tiles.")] = 0,
    boxes: Annotated[int, typer.Option(help="The objects on them.")] = 0,
    proposed: Annotated[
        float, typer.Option(min=0, max=1, help="The share of those that is proposed.")
    ] = 0.9,
    panoramas: Annotated[int, typer.Option(help="The panoramas that they come from.")] = 0,
    hourly: Annotated[float, typer.Option(help="The wage, in dollars.")] = LabellingSpeed.hourly,
) -> None:
    """Price a round of labelling before it starts."""
    size: tuple[float, float, float, float] = (tiles, boxes, boxes * proposed, panoramas)
    if work:
        delivery = Delivery.open(work)
        entries = read_kept_entries(delivery, rounds.find_round(delivery.store, number).id)
        size = measure_round(entries, proposed)
    elif not any(size):
        raise UsageError("give a work folder with a round, or --tiles and --boxes.")
    quotes = price_round(*size, LabellingSpeed(hourly))
    rows = [[quote.way, f"{quote.hours:,.1f}", f"${quote.cost:,.2f}"] for quote in quotes]
    show_table([f"{size[0]:,} tiles, about {size[1]:,.0f} objects", "Hours", "Cost"], rows)


@app.command("tiles")
def tiles_out(
    work: options.WorkArgument,
    out: Folder,
    number: options.RoundOption = None,
    originals: options.Originals = None,
) -> None:
    """Write a round's unlabelled tiles, with proposals, for CVAT or Label Studio."""
    delivery = Delivery.open(work, originals=originals)
    count = exchange.export_tiles(delivery, rounds.find_round(delivery.store, number), out)
    echo(f"Wrote {plural(count, 'tile')} to {out}. {_PRIVATE}")


@app.command("import")
def labels_in(
    work: options.WorkArgument,
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="The tiles' labels, as COCO.")],
    source: Annotated[
        Literal["drawn", "assisted", "model-labelled"],
        typer.Option(help="How they were made: `assisted` is by correcting the proposals."),
    ],
) -> None:
    """Take back the labels of tiles that were labelled elsewhere."""
    reviewer = f"import of {labels.name}"
    count, effect = exchange.import_labels(Delivery.open(work), labels, source, reviewer)
    echo(" ".join([f"Stored the labels of {plural(count, 'tile')}.", *effect.notes]))
    for warning in effect.warnings:
        print_error(warning, "warning")


@app.command("export")
def labels_out(
    work: options.WorkArgument,
    out: Folder,
    number: Annotated[
        int | None, typer.Option("--round", help="By default, all that were mined.")
    ] = None,
    originals: options.Originals = None,
) -> None:
    """Write the labelled tiles as a set for `train`."""
    delivery = Delivery.open(work, originals=originals)
    round_ = None if number is None else rounds.find_round(delivery.store, number)
    count = exchange.export_labels(delivery, round_, out)
    echo(f"Wrote {plural(count, 'labelled tile')} to {out}. {_PRIVATE}")


@app.command()
def hard_positives(
    work: options.WorkArgument, out: Folder, originals: options.Originals = None
) -> None:
    """Write the misses that appeals, reviewers and audits confirmed, for training only."""
    count = export_hard_positives(Delivery.open(work, originals=originals), out)
    echo(f"Wrote {plural(count, 'hard positive')} to {out}. {_PRIVATE}")
