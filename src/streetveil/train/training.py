"""A whole training run, from labelled sets to a model that `--model` takes."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import torch

from streetveil.detect.detector import Detector
from streetveil.detect.model import CARD, WEIGHTS, Card, load_model
from streetveil.errors import InputError, UsageError
from streetveil.evaluate.pairing import refuse_appeals
from streetveil.evaluate.weak_cells import read_weak_cells
from streetveil.files.locks import job_lock
from streetveil.files.storage import parse_location
from streetveil.labelling.leaks import refuse_shared_runs
from streetveil.settings import Settings
from streetveil.train.batches import CROPS_PER_BATCH
from streetveil.train.content_filter import FilterNetwork
from streetveil.train.corpus import TrainingSet
from streetveil.train.export import ParentModels, export
from streetveil.train.loop import Trainer
from streetveil.train.misses import oversample_misses
from streetveil.train.recipe import Recipe, SetChoice
from streetveil.train.start import load_network, new_network
from streetveil.train.weights import read_state

CHECKPOINT = "checkpoint.pt"

#: Told the stage, the crops done and in all, and the running loss. With no loss, it counts photos.
Progress = Callable[[str, int, int, float | None], None]


def train(
    recipe: Recipe,
    folder: Path,
    validation: Sequence[SetChoice] = (),
    cores: int = 1,
    progress: Progress = lambda *_: None,
) -> Card:
    """Train into a folder, going on from any checkpoint in it, and write the model there."""
    weak = read_weak_cells(recipe.weak_cells) if recipe.weak_cells else []
    sets = [TrainingSet(choice, weak) for choice in recipe.sets]
    held_out = [TrainingSet(choice) for choice in validation]
    for one in held_out:
        refuse_appeals(one.coco)
        for trained in sets:
            refuse_shared_runs(trained.coco, one.coco)
    if all(one.is_background for one in sets):
        raise InputError(
            f"{recipe.sets[0].labels}: no set labels any face or plate. Name the classes so."
        )
    if recipe.fonts and not any(recipe.fonts.glob("*.ttf")):
        raise InputError(f"{recipe.fonts}: holds no .ttf font. Add some, or leave out `fonts`.")
    start = None if recipe.start == "scratch" else load_model(recipe.start)
    teacher = load_model(recipe.teacher) if recipe.teacher else None
    checkpoint = folder / CHECKPOINT
    if (folder / CARD).exists() and not checkpoint.exists():
        raise UsageError(
            f"{folder} holds a finished model, which would be overwritten. Choose another folder."
        )

    torch.manual_seed(recipe.seed)
    network = load_network(start) if start else new_network(recipe)
    trainer = Trainer(recipe, network, load_network(teacher) if teacher else None)
    gate = FilterNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if start and start.card.gate and start.card.gate.shrink == recipe.gate_shrink:
        gate.load_state_dict(read_state(start.folder / WEIGHTS)["gate"] or gate.state_dict())
    # A GPU waits for its batches; a CPU spends a fifth of its time on them.
    loaders = cores - 1 if trainer.device.type == "cuda" else cores // 4
    torch.set_num_threads(max(cores - loaders, 1))
    cv2.setNumThreads(0)
    folder.mkdir(parents=True, exist_ok=True)
    with job_lock(parse_location(folder)):
        for partial in parse_location(folder).partials():
            partial.remove()
        if start and recipe.hard_objects > 1:
            detector = Detector(start, Settings(gate=False), threads=cores)
            oversample_misses(
                sets,
                detector,
                recipe.hard_objects,
                folder / "misses",
                lambda done, total: progress("search", done, total, None),
            )
        if checkpoint.exists():
            trainer.resume(checkpoint)
        try:
            trainer.run(
                sets,
                checkpoint,
                loaders,
                lambda now: progress("detector", now.crops, recipe.crops, now.loss),
            )
        except KeyboardInterrupt:
            trainer.save(checkpoint)
            raise
        heritage = ParentModels(start.card if start else None, teacher.card if teacher else None)
        return export(
            folder,
            trainer.average,
            gate if recipe.gate_crops >= CROPS_PER_BATCH else None,
            recipe,
            sets,
            held_out,
            trainer.crops,
            heritage,
            lambda crops, loss: progress("gate", crops, recipe.gate_crops, loss),
        )
