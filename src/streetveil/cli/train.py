"""`streetveil train`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import rich.progress
import typer
from rich.console import Console

from streetveil.cli import options
from streetveil.cli.console import echo, print_error
from streetveil.detect.architecture import ModelName
from streetveil.detect.model import VERIFIER
from streetveil.errors import needs_extra
from streetveil.pipeline.engines.pool import available_cores
from streetveil.train.progress import Progress, Reporter
from streetveil.train.recipe import SetChoice, read_recipe

_LOG_EVERY_S = 60


def train(
    out: Annotated[
        Path,
        typer.Option(
            "--out", "-o", help="The folder for the checkpoint and the model. Run again to resume."
        ),
    ],
    sets: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[LABELS...]", help="COCO files, each with its photos beside it or in `images`."
        ),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="Another folder that holds the photos of LABELS and --val.")
    ] = None,
    hard_positives: Annotated[
        list[Path] | None,
        typer.Option(help="A set of confirmed misses, in which nothing else is labelled."),
    ] = None,
    recipe: Annotated[
        Path | None, typer.Option(help="A TOML file of sets, their weights, and settings.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="The folder that holds the recipe's sets.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            help="fast, standard (the default), large, open, a model's folder, or scratch.",
        ),
    ] = None,
    network: Annotated[
        ModelName | None, typer.Option(help="The shape of a network that starts from scratch.")
    ] = None,
    backbone: Annotated[
        Path | None, typer.Option(help="A ResNet-18's safetensors file, for a new `large`.")
    ] = None,
    teacher: Annotated[
        str | None, typer.Option(help="A model to learn from as well: its name or its folder.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="End after this long, if the crops are not done sooner.")
    ] = None,
    crops: Annotated[
        int | None,
        typer.Option(help="How long to train, in 256 px crops. With 0, only the verifier learns."),
    ] = None,
    verifier_examples: Annotated[
        int | None, typer.Option(help="From how many close-ups the verifier learns; 0 for none.")
    ] = None,
    gate_crops: Annotated[
        int | None,
        typer.Option(help="On how many crops to choose what the search skips; 0 for nothing."),
    ] = None,
    weak_cells: Annotated[
        Path | None,
        typer.Option(help="The JSON of `evaluate`. Groups with many misses are oversampled."),
    ] = None,
    hard_objects: Annotated[
        float | None,
        typer.Option(help="Draw what the starting model misses up to this many times as often."),
    ] = None,
    mining_rounds: Annotated[
        int | None,
        typer.Option(help="Search the backgrounds for false boxes to train against, so often."),
    ] = None,
    checked_boxes: Annotated[
        Path | None, typer.Option(help="A CSV table of mined boxes whose verdicts you checked.")
    ] = None,
    val: Annotated[
        list[Path] | None,
        typer.Option(help="A held-out set on which to measure the model; repeatable."),
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Fine-tune a shipped model on your own labels, or train one from scratch."""
    extra = [SetChoice(labels=path, images=images) for path in sets or ()]
    extra += [SetChoice(labels=path, weight=0.25, complete=False) for path in hard_positives or ()]
    plan = read_recipe(
        recipe,
        data,
        extra,
        start=start,
        network=network,
        backbone=backbone,
        teacher=teacher,
        minutes=minutes,
        crops=crops,
        verifier_examples=verifier_examples,
        gate_crops=gate_crops,
        weak_cells=weak_cells,
        hard_objects=hard_objects,
        mining_rounds=mining_rounds,
        checked_boxes=checked_boxes,
    )
    with needs_extra("train", "training"):
        from streetveil.train import training  # noqa: PLC0415 (an extra)
    held_out = [SetChoice(labels=path, images=images) for path in val or ()]
    with _show_progress() as report:
        card = training.train(plan, out, held_out, workers or available_cores(), report)
    for name, figures in card.measured.get("recall_at_1_false_per_megapixel", {}).items():
        recall, objects = figures["recall"], figures["objects"]
        echo(f"{name}: recall {recall:.3f} at 1 false box a megapixel, on {objects:,} objects")
    if plan.verifier_examples and VERIFIER not in card.sha256:
        echo("The model has no verifier, since the sets gave too few examples for one.")
    echo(f"Wrote a model in {card.precision} to {out}. {card.terms}")
    echo(f"Next: streetveil detect --model {out}, then calibrate and evaluate.")


@contextmanager
def _show_progress() -> Iterator[Reporter]:
    """Show a bar for the current stage on a terminal, and write a line now and then for logs."""
    console, logged_s = Console(stderr=True), time.monotonic()
    with rich.progress.Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=None)

        def report(now: Progress) -> None:
            nonlocal logged_s
            if now.stage != bar.tasks[0].description:
                bar.reset(task, completed=now.done, description=now.stage)
            bar.update(task, completed=now.done, total=now.total)
            if time.monotonic() - logged_s > _LOG_EVERY_S or now.done >= now.total:
                logged_s = time.monotonic()
                loss = "" if now.loss is None else f", loss {now.loss:.3f}"
                print_error(f"{now.done:,} of {now.total:,} {now.unit}{loss}", now.stage)

        yield report
