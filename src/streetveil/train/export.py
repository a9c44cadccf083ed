"""From trained networks to a model folder: graphs, weights, and the card that vouches for them."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from streetveil.detect import model as files
from streetveil.detect.content_filter import shrink_batch
from streetveil.detect.grid import TRAINED_KINDS
from streetveil.detect.model import Card, DataCredit
from streetveil.detect.networks import GridDetector
from streetveil.detect.runtime import Graph
from streetveil.detect.search import Searcher
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.pairing import lay_out_scenes
from streetveil.evaluate.scenes import Predictions
from streetveil.files.storage import parse_location
from streetveil.geometry import boxes
from streetveil.train import onnx_graph
from streetveil.train.batches import CROPS_PER_BATCH, Batches
from streetveil.train.content_filter import (
    FILTER_GAINS,
    FilterNetwork,
    choose_filter_threshold,
    train_filter,
)
from streetveil.train.corpus import TrainingSet
from streetveil.train.filter_labels import label_batches
from streetveil.train.network import OUTPUT_GAINS, Network
from streetveil.train.recipe import Recipe
from streetveil.train.weights import FORMAT_VERSION

FLOOR = 0.02
#: Until a model is calibrated, or inherits some.
USUAL_THRESHOLDS = {"face": 0.35, "plate": 0.25}
MAX_INT8_LOSS = 0.005
_NORM_BATCHES, _RANGE_BATCHES, _GATE_BATCHES = 30, 4, 150
_STAND_IN_PHOTOS = 60


@dataclass(frozen=True)
class ParentModels:
    """What a model owes to the one that it started from, and to its teacher."""

    card: Card | None = None
    teacher: Card | None = None

    @property
    def data(self) -> list[DataCredit]:
        """The sets that they learned from, whose terms pass on to the new model."""
        return [credit for card in (self.teacher, self.card) if card for credit in card.data]

    @property
    def thresholds(self) -> dict[str, float]:
        """Its thresholds, which are the best first guess."""
        return self.card.thresholds if self.card else USUAL_THRESHOLDS

    @property
    def size_penalty(self) -> float:
        """What that model needed. A new one learns against large false boxes, and needs none."""
        return self.card.size_penalty if self.card else 0.0


def measure_recalls(
    graph: bytes, sets: Sequence[TrainingSet], photos: int | None = None
) -> dict[str, dict[str, Any]]:
    """By set and class: the objects, and the recall at one false box a megapixel."""
    searcher, measured = (
        Searcher(GridDetector(Graph(graph)), FLOOR, (*USUAL_THRESHOLDS.values(),)),
        {},
    )
    for one in sets:
        coco = one.coco
        picked = np.arange(len(coco.images))[
            :: max(len(coco.images) // (photos or len(coco.images)), 1)
        ]
        found = [searcher.search(one.upright(at), None) for at in picked]
        scene = np.repeat(picked, [len(part) for part in found])
        kind, xyxy, score = (
            np.concatenate([getattr(part, name) for part in found])
            for name in ("kind", "xyxy", "score")
        )
        labelled = lay_out_scenes(
            coco,
            tuple(coco.kinds),
            [image.size_wh for image in coco.images],
            [1] * len(coco.images),
            {},
        )
        labelled.truth.counted[~np.isin(labelled.truth.scene, picked)] = False
        # A photo that was not searched has no area in which a box could be false.
        labelled.scenes.size_wh[np.setdiff1d(np.arange(len(coco.images)), picked)] = 1
        judgement = MatchResult.of(
            labelled, Predictions(scene, kind, xyxy, score, score > 0, boxes.dilate(xyxy))
        )
        for label in TRAINED_KINDS:
            if objects := int((labelled.truth.counted & (coco.kind == label)).sum()):
                measured[f"{one.name}, {label.label}"] = {
                    "objects": objects,
                    "recall": judgement.recall_at_false_rate(label)["all"],
                }
    return measured


def export(
    folder: Path,
    network: Network,
    gate: FilterNetwork | None,
    recipe: Recipe,
    sets: Sequence[TrainingSet],
    validation: Sequence[TrainingSet],
    crops: int,
    heritage: ParentModels,
    on_gate_step: Callable[[int, float], None],
) -> Card:
    """Write a model into a folder, after training any gate on what the exported detector finds.

    The card goes last, so that a half-written model is refused.
    """
    # Real pictures are gentler than the training stream, and the ranges are for real pictures.
    batches = iter(
        Batches(
            sets,
            recipe.model_copy(update={"hardship": recipe.hardship / 2}),
            (recipe.seed, 1, 2, 3),
        )
    )
    samples = [batch.rgb for batch in islice(batches, min(_NORM_BATCHES, crops // 64 + 2))]
    _refresh_norms(network, samples)
    ranges = [picture[None] for batch in samples[:_RANGE_BATCHES] for picture in batch]
    core = onnx_graph.trace_network(network, OUTPUT_GAINS)
    exact = onnx_graph.float_graph(core, OUTPUT_GAINS).SerializeToString()
    quick = onnx_graph.int8_graph(core, OUTPUT_GAINS, ranges).SerializeToString()
    # Rounding harms seen and unseen photos alike, so without validation, training photos can tell.
    judged = (
        (validation, None)
        if validation
        else ([one for one in sets if not one.is_background], _STAND_IN_PHOTOS)
    )
    before, after = measure_recalls(exact, *judged), measure_recalls(quick, *judged)
    objects = sum(one["objects"] for one in before.values())
    loss = sum(
        (one["recall"] - after[name]["recall"]) * one["objects"] for name, one in before.items()
    ) / max(objects, 1)
    quantised = loss < MAX_INT8_LOSS
    graphs = (
        {files.DETECTOR: quick, files.FLOAT_DETECTOR: exact}
        if quantised
        else {files.DETECTOR: exact}
    )

    threshold = None
    if gate is not None:
        detector, shrink = Graph(graphs[files.DETECTOR]), recipe.gate_shrink
        thresholds = tuple(heritage.thresholds[kind.label] for kind in TRAINED_KINDS)
        lessons = label_batches(batches, detector, thresholds, shrink)
        steps = recipe.gate_crops // CROPS_PER_BATCH
        for step, gate_loss in enumerate(train_filter(gate, lessons, steps), 1):
            on_gate_step(step * CROPS_PER_BATCH, gate_loss)
        core, seen = (
            onnx_graph.trace_network(gate, FILTER_GAINS),
            [shrink_batch(one, shrink) for one in ranges],
        )
        small = onnx_graph.int8_graph(core, FILTER_GAINS, seen).SerializeToString()
        threshold = choose_filter_threshold(
            Graph(small), islice(lessons, min(_GATE_BATCHES, steps + 1))
        )
        graphs |= {} if threshold is None else {files.GATE: small}
    graphs[files.WEIGHTS] = _weights(network, gate)
    credits_ = tuple({one.name: one for one in (*heritage.data, *map(_credit, sets))}.values())
    card = Card(
        name=recipe.name or folder.resolve().name,
        sha256={name: hashlib.sha256(data).hexdigest() for name, data in graphs.items()},
        architecture=network.architecture,
        # It gets no second look: the shipped `large` would overrule what it has newly learnt.
        thresholds=heritage.thresholds,
        size_penalty=heritage.size_penalty,
        floor=FLOOR,
        gate=None
        if threshold is None
        else files.GateSetting(shrink=recipe.gate_shrink, threshold=round(threshold, 3)),
        precision="int8" if quantised else "float32",
        crops=crops + (heritage.card.crops if heritage.card else 0),
        data=credits_,
        terms=_terms(credits_),
        measured={
            "recall_lost_to_int8": round(loss, 4),
            "recall_at_1_false_per_megapixel": (after if quantised else before)
            if validation
            else {},
        },
    )
    for name, data in (*graphs.items(), (files.CARD, card.to_bytes())):
        parse_location(folder / name).write(data)
    return card


def _refresh_norms(network: Network, samples: Sequence[NDArray[np.uint8]]) -> None:
    """Averaged weights have statistics of their own."""
    pictures = [torch.from_numpy(rgb).permute(0, 3, 1, 2).float() for rgb in samples]
    torch.optim.swa_utils.update_bn(pictures, network, next(network.parameters()).device)
    network.eval()


def _weights(network: Network, gate: FilterNetwork | None) -> bytes:
    def halved(module: torch.nn.Module) -> dict[str, torch.Tensor]:
        return {
            name: (one.half() if one.ndim == 4 else one).cpu()
            for name, one in module.state_dict().items()
        }

    out = io.BytesIO()
    torch.save(
        {
            "format_version": FORMAT_VERSION,
            "average": halved(network),
            "gate": gate and halved(gate),
        },
        out,
    )
    return out.getvalue()


def _credit(one: TrainingSet) -> DataCredit:
    coco = one.coco
    return DataCredit(
        name=one.name,
        images=len(coco.images),
        objects=int((~coco.ignored).sum()),
        licence=str(coco.info.get("licence") or coco.info.get("license") or "not stated"),
        labelled_by="a teacher network (model-labelled)"
        if one.choice.unlabelled
        else str(coco.info.get("labelled_by") or "not stated"),
    )


def _terms(credits_: Sequence[DataCredit]) -> str:
    restricted = [
        one.name
        for one in credits_
        if "-NC" in one.licence.upper() or "non-commercial" in one.licence
    ]
    if not restricted:
        return "The licences of the data, listed here, may apply to these weights."
    return f"Trained on data that is licensed for non-commercial use only: {', '.join(restricted)}."
