"""The training loop, which can stop at any moment and go on from its last checkpoint."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from streetveil.train.batches import CANVAS_PX, CROPS_PER_BATCH, Batch, Batches
from streetveil.train.corpus import TrainingSet
from streetveil.train.loss import flattened, summed_loss
from streetveil.train.network import Network
from streetveil.train.optimiser import Optimiser, fast_dtype
from streetveil.train.recipe import Recipe
from streetveil.train.targets import POSITIVE, cell_layout
from streetveil.train.weights import read_state, write_state

_WARM_UP_STEPS = 150
_AVERAGED_STEPS = 1000
_CHECKPOINT_EVERY_S = 120


@dataclass(frozen=True)
class Progress:
    """Where a run stands. The loss is a running mean."""

    crops: int
    loss: float


class Trainer:
    """A network, the running average of its weights that we ship, and their optimisers."""

    def __init__(self, recipe: Recipe) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe = recipe
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = Network().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average: Network = copy.deepcopy(self.network)
        self.crops = 0
        self._optimiser = Optimiser(self.network, decay=0.025)
        self._layout = torch.from_numpy(cell_layout(CANVAS_PX)).to(self.device)
        self._dtype = fast_dtype(self.device)
        self._positives = 0.0

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take the weights of a finished model, to go on training it."""
        self.network.load_state_dict(weights)
        self.average.load_state_dict(weights)

    def resume(self, checkpoint: Path) -> None:
        """Take up a run exactly where its checkpoint left it."""
        state = read_state(checkpoint)
        self.network.load_state_dict(state["network"])
        self.average.load_state_dict(state["average"])
        self._optimiser.adam.load_state_dict(state["adam"])
        for velocity, stored in zip(self._optimiser.muon.velocities, state["muon"], strict=True):
            velocity.copy_(stored)
        self.crops = state["crops"]

    def save(self, checkpoint: Path) -> None:
        """Write everything that `resume` needs."""
        state = {
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "adam": self._optimiser.adam.state_dict(),
            "muon": self._optimiser.muon.velocities,
            "crops": self.crops,
        }
        write_state(checkpoint, state)

    def run(
        self,
        sets: Sequence[TrainingSet],
        checkpoint: Path,
        loaders: int,
        on_progress: Callable[[Progress], None],
    ) -> None:
        """Train to the recipe's end, with `loaders` further processes that prepare batches."""
        stream = _Stream(sets, self.recipe, self.crops)
        batches = iter(DataLoader(stream, batch_size=None, num_workers=loaders))
        saved_at, mean_loss = time.monotonic(), 0.0
        while self.crops < self.recipe.crops:
            loss = self.step(next(batches))
            mean_loss = 0.99 * mean_loss + 0.01 * loss if mean_loss else loss
            on_progress(Progress(self.crops, mean_loss))
            if time.monotonic() - saved_at > _CHECKPOINT_EVERY_S:
                self.save(checkpoint)
                saved_at = time.monotonic()
        self.save(checkpoint)

    def step(self, batch: Batch) -> float:
        """Learn from one batch, and return its loss."""
        rgb, state, xyxy = (
            torch.from_numpy(one).to(self.device) for one in (batch.rgb, batch.state, batch.xyxy)
        )
        with torch.autocast(self.device.type, self._dtype, enabled=self._dtype != torch.float32):
            outputs = flattened(self.network(rgb.permute(0, 3, 1, 2).to(self._dtype)))
        # A running count, or an object in a sparse batch would outweigh one in a crowd.
        positives = max(float((state == POSITIVE).sum()), 1.0)
        self._positives = (
            0.95 * self._positives + 0.05 * positives if self._positives else positives
        )
        loss = summed_loss(outputs, self._layout, state, xyxy) / self._positives
        self._optimiser.step(loss, learning_rate(self.recipe, self.crops), self._dtype)

        steps = self.crops // CROPS_PER_BATCH + 1
        keep = 1 - 1 / min(_AVERAGED_STEPS, 1 + steps / 10)
        blend = get_ema_multi_avg_fn(keep)  # type: ignore[no-untyped-call]
        blend(list(self.average.parameters()), list(self.network.parameters()), None)
        self.crops += CROPS_PER_BATCH
        return float(loss.detach())


def learning_rate(recipe: Recipe, crops: int) -> float:
    """Warm up, hold, then cool linearly. While it holds, a run can be lengthened at no loss."""
    warmth = (crops / CROPS_PER_BATCH + 1) / _WARM_UP_STEPS
    return recipe.rate * min(warmth, 1.0, (1 - crops / recipe.crops) / recipe.cooling)


class _Stream(IterableDataset[Batch]):
    """Gives each loader process, and each resumption, batches of its own."""

    def __init__(self, sets: Sequence[TrainingSet], recipe: Recipe, crops: int) -> None:
        self._sets, self._recipe, self._crops = sets, recipe, crops

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        seed = (self._recipe.seed, self._crops, worker.id if worker else 0)
        return iter(Batches(self._sets, self._recipe, seed))
