"""Fitting a model's verifier: the head that classifies the fixed encoder's features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from streetveil.detect.grid import TRAINED_KINDS
from streetveil.detect.networks import GridDetector
from streetveil.detect.runtime import Graph
from streetveil.detect.search import Searcher
from streetveil.detect.verifier import FEATURES, Encoder, Head
from streetveil.kinds import Kind
from streetveil.train.corpus import TrainingSet
from streetveil.train.examples import draw_examples
from streetveil.train.progress import Progress, Reporter
from streetveil.train.recipe import Recipe

# The detector has learnt these very photos, so even its faintest mistakes are needed.
_MIN_SCORE = 0.006
# A new head needs so many real and so many false examples of each class.
_MIN_EXAMPLES = 200
_HIDDEN, _EPOCHS, _BATCH, _DROPOUT, _DECAY = 64, 10, 256, 0.3, 0.05
_RATE, _TUNING_RATE = 1e-3, 1e-4
# An unlabelled box that scores this logit is more likely a label that somebody forgot.
_SUSPECT_LOGIT = 1.0
_WEIGHED_SIZES_PX = (8, 96)


@dataclass(frozen=True, eq=False)
class Examples:
    """N examples' features, and the other fields of each `Example`."""

    features: NDArray[np.float16]
    kind: NDArray[np.int64]
    is_real: NDArray[np.bool_]
    is_assumed: NDArray[np.bool_]
    size_px: NDArray[np.float64]
    photo: NDArray[np.int64]

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Examples":
        return Examples(*(column[rows] for column in vars(self).values()))


def train_verifier(
    graph: bytes,
    start: Head | None,
    recipe: Recipe,
    sets: Sequence[TrainingSet],
    threads: int,
    report: Reporter,
) -> Head | None:
    """Fit a head to a detector's mistakes; None if none is wanted, or examples are too few."""
    if not recipe.verifier_examples:
        return None
    examples = collect_examples(graph, sets, recipe.verifier_examples, recipe.seed, threads, report)
    return fit_head(examples, start, recipe.seed)


def collect_examples(
    graph: bytes, sets: Sequence[TrainingSet], count: int, seed: int, threads: int, report: Reporter
) -> Examples:
    """Draw examples with a detector. Small sets count for more than their weight, for variety."""
    network, encoder = GridDetector(Graph(graph, threads=threads)), Encoder(threads=threads)
    searcher = Searcher(network, _MIN_SCORE, (_MIN_SCORE,) * len(Kind), crowds=False)
    labelled = [dataset for dataset in sets if not dataset.choice.unlabelled]
    shares = np.array([dataset.choice.weight for dataset in labelled]) ** 0.7
    rng, features, rows = np.random.default_rng(seed), [], []
    for done, (dataset, share) in enumerate(zip(labelled, shares / shares.sum(), strict=True)):
        for one in draw_examples(dataset, searcher, round(count * share), rng):
            features.append(encoder.describe(one.close_up).astype(np.float16))
            rows.append((one.kind, one.is_real, one.is_assumed, one.size_px, one.photo))
            report(Progress("verifier", done, len(labelled), "sets"))
    report(Progress("verifier", len(labelled), len(labelled), "sets"))
    kind, is_real, is_assumed, size_px, photo = np.reshape(rows, (-1, 5)).T
    return Examples(
        np.array(features, np.float16).reshape(-1, FEATURES),
        kind.astype(np.int64),
        is_real > 0,
        is_assumed > 0,
        size_px,
        photo.astype(np.int64),
    )


def fit_head(examples: Examples, start: Head | None, seed: int) -> Head | None:
    """Tune the starting model's head, or fit a new one; None if the examples are too few."""
    torch.manual_seed(seed)
    if start:
        trusted = examples[~_are_suspect(examples, start)]
        return _fit(trusted, start, _TUNING_RATE) if len(trusted.kind) else start
    counts = np.bincount(examples.kind * 2 + examples.is_real, minlength=2 * len(TRAINED_KINDS))
    if counts.min() < _MIN_EXAMPLES:
        return None
    # Each half of the photos is judged by a head that has seen only the other half.
    is_suspect, is_odd = np.zeros(len(examples.kind), np.bool_), examples.photo % 2 == 1
    for half in (is_odd, ~is_odd):
        judge = _fit(examples[~half], _new_head(examples), _RATE)
        is_suspect[half] = _are_suspect(examples[half], judge)
    return _fit(examples[~is_suspect], _new_head(examples), _RATE)


def _are_suspect(examples: Examples, head: Head) -> NDArray[np.bool_]:
    logits = head.classify(examples.features.astype(np.float32))
    own = logits[np.arange(len(logits)), examples.kind]
    return np.asarray(examples.is_assumed & (own > _SUSPECT_LOGIT))


def _new_head(examples: Examples) -> Head:
    features = examples.features.astype(np.float32)
    layers = torch.nn.Linear(FEATURES, _HIDDEN), torch.nn.Linear(_HIDDEN, len(TRAINED_KINDS))
    weights = (one.detach().numpy() for layer in layers for one in (layer.weight, layer.bias))
    return Head(features.mean(0), features.std(0).clip(0.01), *weights)


def _weigh(examples: Examples) -> NDArray[np.float64]:
    """Weigh examples so that the real and the false ones of each class count alike in all."""
    # A large box does more harm, whether it is false or missed. An assumed verdict is less sure.
    harm = np.sqrt(examples.size_px.clip(*_WEIGHED_SIZES_PX)) / (1 + examples.is_assumed / 2)
    group = examples.kind * 2 + examples.is_real
    return np.asarray(harm / np.bincount(group, harm)[group] * len(group))


def _fit(examples: Examples, start: Head, rate: float) -> Head:
    mean, deviation, *arrays = vars(start).values()
    weights = [torch.tensor(array, requires_grad=True) for array in arrays]
    features = torch.from_numpy((examples.features - mean) / deviation)
    kind, is_real = torch.from_numpy(examples.kind), torch.from_numpy(examples.is_real).float()
    harm = torch.from_numpy(_weigh(examples))
    orders = (torch.randperm(len(kind)) for _ in range(_EPOCHS))
    batches = [order[at : at + _BATCH] for order in orders for at in range(0, len(kind), _BATCH)]
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=_DECAY)
    for step, rows in enumerate(batches):
        optimiser.param_groups[0]["lr"] = rate * (1 - step / len(batches))
        hidden = functional.linear(functional.dropout(features[rows], _DROPOUT), *weights[:2])
        logits = functional.linear(functional.dropout(hidden.relu(), _DROPOUT), *weights[2:])
        loss = functional.binary_cross_entropy_with_logits(
            logits.gather(1, kind[rows, None])[:, 0], is_real[rows], harm[rows]
        )
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
    return Head(mean, deviation, *(weight.detach().numpy() for weight in weights))
