"""Exports trained networks to a model folder: graphs, weights, and a card with their hashes."""

import hashlib
import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from streetveil.detect import model as files
from streetveil.detect.grid import STRIDES_PX, TRAINED_KINDS
from streetveil.detect.model import Card, DataCredit, Model
from streetveil.detect.networks import GridDetector
from streetveil.detect.runtime import Graph
from streetveil.detect.search import Searcher
from streetveil.detect.verifier import Head
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.pairing import lay_out_scenes
from streetveil.evaluate.scenes import Predictions
from streetveil.files.storage import parse_location
from streetveil.geometry import boxes
from streetveil.train import onnx_graph
from streetveil.train.batches import CROPS_PER_CANVAS, Batches
from streetveil.train.corpus import TrainingSet
from streetveil.train.gate import choose_gate
from streetveil.train.network import OUTPUT_GAINS, Network
from streetveil.train.progress import Progress, Reporter
from streetveil.train.recipe import Recipe
from streetveil.train.rewrites import rewrite_for_speed
from streetveil.train.targets import Mark
from streetveil.train.terms import credit_set, describe_terms
from streetveil.train.weights import FORMAT_VERSION

FLOOR = 0.02
#: The thresholds of a model that is not calibrated and has inherited none.
DEFAULT_THRESHOLDS = {"face": 0.35, "plate": 0.25}
# Under higher thresholds, a verifier could drop a box of which the detector is sure.
_MAX_VERIFIED_THRESHOLDS = {"face": 0.11, "plate": 0.08}
MAX_INT8_LOSS = 0.005
_NORM_BATCHES, _RANGE_BATCHES = 30, 4
# Without held-out sets, the loss to INT8 is measured on so many training photos of all sets.
_MEASURED_TRAINING_PHOTOS = 300

#: Sets, each with the indices of the photos to search.
_Sample = Sequence[tuple[TrainingSet, NDArray[np.intp]]]


@dataclass(frozen=True)
class ParentModels:
    """The cards of a run's starting model and of its teacher, from which a new model inherits."""

    card: Card | None = None
    teacher: Card | None = None

    @property
    def data(self) -> list[DataCredit]:
        """The sets that they learned from, whose terms pass on to the new model."""
        return [credit for card in (self.teacher, self.card) if card for credit in card.data]

    @property
    def thresholds(self) -> dict[str, float]:
        """The starting model's thresholds, which are the best first guess."""
        return self.card.thresholds if self.card else DEFAULT_THRESHOLDS

    @property
    def size_penalty(self) -> float:
        """The starting model's, or 0: a new model is trained against large false boxes."""
        return self.card.size_penalty if self.card else 0.0


def _choose_sample(sets: Sequence[TrainingSet], validation: Sequence[TrainingSet]) -> _Sample:
    """Choose photos on which to measure. Quantisation harms training and held-out ones alike."""
    if validation:
        return [(dataset, np.arange(len(dataset.coco.images))) for dataset in validation]
    labelled = [dataset for dataset in sets if not dataset.has_no_targets]
    per_weight = _MEASURED_TRAINING_PHOTOS / (sum(one.choice.weight for one in labelled) or 1)
    sample = []
    for dataset in labelled:
        photos = len(dataset.coco.images)
        step = math.ceil(photos / (per_weight * dataset.choice.weight))
        sample.append((dataset, np.arange(0, photos, step)))
    return sample


def _measure_recalls(
    graph: bytes, sample: _Sample, on_photo: Callable[[], None]
) -> dict[str, dict[str, Any]]:
    """Count the objects and measure recall at one false box a megapixel, by set and class."""
    searcher = Searcher(GridDetector(Graph(graph)), FLOOR, (*DEFAULT_THRESHOLDS.values(),))
    measured = {}
    for dataset, picked in sample:
        coco, photos, found = dataset.coco, len(dataset.coco.images), []
        for at in picked:
            found.append(searcher.search(dataset.upright(at), None))
            on_photo()
        scene = np.repeat(picked, [len(part) for part in found])
        kind, xyxy, score = (
            np.concatenate([getattr(part, name) for part in found])
            for name in ("kind", "xyxy", "score")
        )
        sizes_wh = [image.size_wh for image in coco.images]
        labelled = lay_out_scenes(coco, tuple(coco.kinds), sizes_wh, [1] * photos, {})
        labelled.truth.counted[~np.isin(labelled.truth.scene, picked)] = False
        # A photo that was not searched has no area in which a box could be false.
        labelled.scenes.size_wh[np.setdiff1d(np.arange(photos), picked)] = 1
        predictions = Predictions(scene, kind, xyxy, score, score > 0, boxes.dilate(xyxy))
        result = MatchResult.of(labelled, predictions)
        for label in TRAINED_KINDS:
            if objects := int((labelled.truth.counted & (coco.kind == label)).sum()):
                recall = result.recall_at_false_rate(label)["all"]
                measured[f"{dataset.name}, {label.label}"] = {"objects": objects, "recall": recall}
    return measured


def quantise(core: onnx.ModelProto, network: Network, ranges: Sequence[NDArray[np.uint8]]) -> bytes:
    """Make a traced network's INT8 graph, with ranges taken from some pictures."""
    int8 = onnx_graph.int8_graph(core, OUTPUT_GAINS, ranges)
    # The rewrites are exact only for the plain backbone.
    is_plain = network.architecture.backbone == "plain"
    graph = rewrite_for_speed(int8, STRIDES_PX[-1]) if is_plain else int8
    return bytes(graph.SerializeToString())


def snapshot(network: Network, recipe: Recipe, sets: Sequence[TrainingSet]) -> bytes:
    """Make a quick INT8 graph of a network that is still in training."""
    pictures = next(iter(Batches(sets, recipe, (recipe.seed,)))).rgb
    return quantise(onnx_graph.trace_network(network, OUTPUT_GAINS), network, [*pictures[:, None]])


def export(
    folder: Path,
    network: Network,
    recipe: Recipe,
    sets: Sequence[TrainingSet],
    validation: Sequence[TrainingSet],
    crops: int,
    parents: ParentModels,
    fit_verifier: Callable[[bytes], Head | None],
    report: Reporter,
) -> Card:
    """Write a model into a folder, in INT8 unless that loses recall."""
    # The INT8 ranges must suit real pictures, which are less damaged than training pictures.
    milder = recipe.model_copy(update={"hardship": recipe.hardship / 2})
    batches = iter(Batches(sets, milder, (recipe.seed, 1, 2, 3)))
    sample, norm_batches = _choose_sample(sets, validation), min(_NORM_BATCHES, crops // 64 + 1)
    gate_pictures = recipe.gate_crops // CROPS_PER_CANVAS * (recipe.gate_shrink > 1)
    done, total = (
        count(1),
        norm_batches + gate_pictures + 2 * sum(len(picked) for _, picked in sample),
    )

    def advance() -> None:
        report(Progress("export", next(done), total, "steps"))

    samples = []
    for batch in islice(batches, norm_batches):
        samples.append(batch.rgb)
        advance()
    _refresh_norms(network, samples)
    ranges = [picture[None] for batch in samples[:_RANGE_BATCHES] for picture in batch]
    core = onnx_graph.trace_network(network, OUTPUT_GAINS)
    exact = onnx_graph.float_graph(core, OUTPUT_GAINS).SerializeToString()
    quick = quantise(core, network, ranges)
    before, after = (_measure_recalls(graph, sample, advance) for graph in (exact, quick))
    lost = sum((old["recall"] - after[at]["recall"]) * old["objects"] for at, old in before.items())
    loss = lost / max(sum(old["objects"] for old in before.values()), 1)
    quantised = loss < MAX_INT8_LOSS
    graphs, recalls = {files.DETECTOR: exact}, before
    if quantised:
        # Half precision rounds far less than INT8, so its recall is not measured again.
        half = onnx_graph.half_graph(core, OUTPUT_GAINS).SerializeToString()
        graphs, recalls = {files.DETECTOR: quick, files.FLOAT_DETECTOR: half}, after

    def compose_pictures() -> Iterator[tuple[NDArray[np.uint8], list[Mark]]]:
        composer = Batches(sets, milder.model_copy(update={"close_ups": 0.0}), (recipe.seed, 4))
        for _ in range(gate_pictures):
            yield composer.compose_canvas()
            advance()

    thresholds = tuple(parents.thresholds[kind.label] for kind in TRAINED_KINDS)
    detector = GridDetector(Graph(graphs[files.DETECTOR]))
    gate = choose_gate(detector, compose_pictures(), thresholds, recipe.gate_shrink)
    graphs[files.WEIGHTS] = _pack_weights(network)
    if head := fit_verifier(graphs[files.DETECTOR]):
        graphs[files.VERIFIER] = head.to_bytes()
    credits_ = _list_credits(parents.data, sets)
    card = Card(
        name=recipe.name or folder.resolve().name,
        sha256=_list_checksums(graphs),
        architecture=network.architecture,
        second_look=parents.card and parents.card.second_look,
        thresholds=_choose_thresholds(parents, head),
        size_penalty=parents.size_penalty,
        floor=FLOOR,
        gate=gate,
        precision="int8" if quantised else "float32",
        crops=crops + (parents.card.crops if parents.card else 0),
        data=credits_,
        terms=describe_terms(credits_, recipe.commercial),
        commercial=recipe.commercial,
        measured={
            "recall_lost_to_int8": round(loss, 4),
            "recall_at_1_false_per_megapixel": recalls if validation else {},
        },
    )
    return _write_model(folder, card, graphs)


def export_with_head(
    folder: Path, start: Model, head: Head, recipe: Recipe, sets: Sequence[TrainingSet]
) -> Card:
    """Write a copy of a model that differs only in its verifier."""
    names = start.card.sha256
    graphs = {name: files.read_model_file(start.folder, start.card, name) for name in names}
    graphs[files.VERIFIER] = head.to_bytes()
    credits_ = _list_credits(start.card.data, sets)
    changes = {
        "name": recipe.name or folder.resolve().name,
        "sha256": _list_checksums(graphs),
        "data": credits_,
        "terms": describe_terms(credits_, recipe.commercial),
        "commercial": recipe.commercial,
        "thresholds": _choose_thresholds(ParentModels(start.card), head),
        "measured": {},
    }
    return _write_model(folder, start.card.model_copy(update=changes), graphs)


def _choose_thresholds(parents: ParentModels, head: Head | None) -> dict[str, float]:
    """Inherit the thresholds, and lower those that were not chosen with a verifier."""
    if head is None or (parents.card and files.VERIFIER in parents.card.sha256):
        return parents.thresholds
    limits = _MAX_VERIFIED_THRESHOLDS
    return {name: min(own, limits.get(name, own)) for name, own in parents.thresholds.items()}


def _list_credits(
    inherited: Sequence[DataCredit], sets: Sequence[TrainingSet]
) -> tuple[DataCredit, ...]:
    # Two sets may share a name and not a licence, so only exact repeats are dropped.
    return tuple(dict.fromkeys((*inherited, *map(credit_set, sets))))


def _list_checksums(contents: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}


def _write_model(folder: Path, card: Card, contents: dict[str, bytes]) -> Card:
    """Write a model's files. The card comes last, so that a half-written model is refused."""
    for name, data in (*contents.items(), (files.CARD, card.to_bytes())):
        parse_location(folder / name).write(data)
    return card


def _refresh_norms(network: Network, samples: Sequence[NDArray[np.uint8]]) -> None:
    """Recompute the batch norm statistics, which differ for the averaged weights."""
    pictures = [torch.from_numpy(rgb).permute(0, 3, 1, 2).float() for rgb in samples]
    torch.optim.swa_utils.update_bn(pictures, network, next(network.parameters()).device)
    network.eval()


def _pack_weights(network: Network) -> bytes:
    state, out = network.state_dict().items(), io.BytesIO()
    halved = {name: (value.half() if value.ndim == 4 else value).cpu() for name, value in state}
    torch.save({"format_version": FORMAT_VERSION, "average": halved}, out)
    return out.getvalue()
