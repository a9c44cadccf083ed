"""A whole training run, from labelled sets to a model that `--model` takes."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import torch

from streetveil.detect.detector import Detector
from streetveil.detect.model import CARD, DETECTOR, Card, Model, load_model
from streetveil.detect.verifier import Head, read_head
from streetveil.errors import InputError, UsageError
from streetveil.evaluate.pairing import refuse_appeals
from streetveil.evaluate.weak_cells import read_weak_cells
from streetveil.files.locks import job_lock
from streetveil.files.storage import parse_location
from streetveil.labelling.leaks import refuse_shared_runs
from streetveil.settings import Settings
from streetveil.train.corpus import TrainingSet
from streetveil.train.export import ParentModels, export, export_with_head, snapshot
from streetveil.train.loop import Trainer
from streetveil.train.mined_boxes import read_boxes
from streetveil.train.mining import Miner
from streetveil.train.misses import oversample_misses
from streetveil.train.progress import Reporter
from streetveil.train.recipe import Recipe, SetChoice
from streetveil.train.start import load_network, mix_into, new_network
from streetveil.train.terms import check_commercial, choose_checker
from streetveil.train.verifier import train_verifier

CHECKPOINT = "checkpoint.pt"


def train(
    recipe: Recipe,
    folder: Path,
    validation: Sequence[SetChoice] = (),
    cores: int = 1,
    report: Reporter = lambda _: None,
) -> Card:
    """Train into a folder, resuming from any checkpoint in it, and write the model there."""
    weak = read_weak_cells(recipe.weak_cells) if recipe.weak_cells else []
    sets = [TrainingSet(choice, weak) for choice in recipe.sets]
    held_out = [TrainingSet(choice) for choice in validation]
    _check_inputs(recipe, sets, held_out)
    start = None if recipe.start == "scratch" else load_model(recipe.start)
    teacher = load_model(recipe.teacher) if recipe.teacher else None
    check_commercial(recipe, sets, start, teacher)
    if recipe.checked_boxes:
        add_checked_boxes(recipe.checked_boxes, sets, recipe.commercial)
    if start and not recipe.crops:
        return _train_verifier_alone(recipe, folder, start, sets, cores, report)
    checkpoint = folder / CHECKPOINT
    if (folder / CARD).exists() and not checkpoint.exists():
        raise UsageError(
            f"{folder} holds a finished model, which would be overwritten. Choose another folder."
        )

    def fit_verifier(graph: bytes) -> Head | None:
        head = read_head(start) if start else None
        return train_verifier(graph, head, recipe, sets, cores, report)

    torch.manual_seed(recipe.seed)
    network = load_network(start) if start else new_network(recipe)
    # Preparing batches is the bottleneck on a GPU, but only a fifth of the work on a CPU.
    loaders = cores - 1 if torch.cuda.is_available() else cores // 4
    torch.set_num_threads(max(cores - loaders, 1))
    cv2.setNumThreads(0)
    trainer = Trainer(recipe, network, teacher)
    folder.mkdir(parents=True, exist_ok=True)
    with job_lock(parse_location(folder)):
        for partial in parse_location(folder).list_partials():
            partial.remove()
        if start and recipe.hard_objects > 1:
            detector = Detector(start, Settings(gate=False), threads=cores)
            oversample_misses(sets, detector, recipe.hard_objects, folder / "misses", report)
        if checkpoint.exists():
            trainer.resume(checkpoint)

        def make_graph() -> bytes:
            if start and not trainer.crops:
                return start.graphs[DETECTOR]
            return snapshot(trainer.network, recipe, sets)

        checker = choose_checker(sets, start, teacher)
        miner = Miner(recipe, sets, checker, folder / "mining", cores, report)
        rounds = max(recipe.mining_rounds, 1)
        try:
            for number in range(1, rounds + 1):
                # A network from scratch has nothing to say before its first round.
                if recipe.mining_rounds and (start or number > 1):
                    miner.mine(number, make_graph)
                trainer.run(sets, checkpoint, loaders, report, until=number / rounds)
        except KeyboardInterrupt:
            trainer.save(checkpoint)
            raise
        if start:
            mix_into(trainer.average, load_network(start), recipe.keep_start)
        parents = ParentModels(start.card if start else None, teacher.card if teacher else None)
        return export(
            folder,
            trainer.average,
            recipe,
            sets,
            held_out,
            trainer.crops,
            parents,
            fit_verifier,
            report,
        )


def _train_verifier_alone(
    recipe: Recipe,
    folder: Path,
    start: Model,
    sets: Sequence[TrainingSet],
    cores: int,
    report: Reporter,
) -> Card:
    folder.mkdir(parents=True, exist_ok=True)
    with job_lock(parse_location(folder)):
        if (folder / CARD).exists() or (folder / CHECKPOINT).exists():
            raise UsageError(
                f"{folder} holds a model or a run, which would be overwritten. Choose another"
                " folder. To teach that model's verifier, name it with --from."
            )
        old = read_head(start)
        head = train_verifier(start.graphs[DETECTOR], old, recipe, sets, cores, report)
        if head is None or head is old:
            raise InputError(
                f"{recipe.sets[0].labels}: the sets gave too few examples for a verifier. Add"
                " photos of faces, plates and backgrounds, with boxes of 8 px or more."
            )
        return export_with_head(folder, start, head, recipe, sets)


def add_checked_boxes(table: Path, sets: Sequence[TrainingSet], is_commercial: bool) -> None:
    """Give the sets their checked boxes. A line that fits no photo is refused."""
    checked = read_boxes(table, is_commercial)
    photos = {(dataset.name, image.name) for dataset in sets for image in dataset.coco.images}
    for box in checked:
        if (box.set, box.photo) not in photos:
            raise InputError(
                f"{table}: this run has no set {box.set} with a photo {box.photo}. "
                "Correct the names, or remove that line."
            )
    for dataset in sets:
        dataset.add_mined(checked)
        dataset.checked = frozenset(checked)


def _check_inputs(
    recipe: Recipe, sets: Sequence[TrainingSet], held_out: Sequence[TrainingSet]
) -> None:
    """Refuse what would spoil a run, before any time is spent on it."""
    if held_out and not recipe.crops:
        raise UsageError(
            "--val measures the detector, which --crops 0 leaves as it is. Leave it out, and"
            " measure the new model with `streetveil detect` and `streetveil compare`."
        )
    for dataset in held_out:
        refuse_appeals(dataset.coco)
        for trained in sets:
            refuse_shared_runs(trained.coco, dataset.coco)
    if all(dataset.is_background for dataset in sets):
        raise InputError(
            f"{recipe.sets[0].labels}: no set labels any face or plate. Name the classes so."
        )
    if recipe.mining_rounds and not any(dataset.has_no_targets for dataset in sets):
        raise UsageError(
            "mining needs a background set, whose labels list photos and no face or plate. Add one."
        )
    if recipe.fonts and not any(recipe.fonts.glob("*.ttf")):
        raise InputError(f"{recipe.fonts}: holds no .ttf font. Add some, or leave out `fonts`.")
