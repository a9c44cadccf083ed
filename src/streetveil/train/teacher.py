"""A teacher: a finished model whose outputs a network learns along with the labels."""

from collections.abc import Callable

import torch
from torch import Tensor

from streetveil.detect.grid import TRAINED_KINDS
from streetveil.detect.model import DETECTOR, LOWEST_SCORE, Model
from streetveil.detect.odds import logit
from streetveil.detect.runtime import Graph
from streetveil.train.network import SCORE_GAIN, flatten_levels
from streetveil.train.optimiser import fast_dtype
from streetveil.train.start import load_network

#: From B x side x side x 3 bytes to flattened outputs, as `flatten_levels` lays them out.
Teacher = Callable[[Tensor], Tensor]

_NOTHING_LOGIT = -20.0


def load_teacher(model: Model, device: torch.device) -> Teacher:
    """Load a teacher. A CPU runs its exported graph, which in INT8 is several times as fast."""
    network = load_network(model)
    if device.type == "cpu":
        graph = Graph(model.graphs[DETECTOR], threads=torch.get_num_threads())
        return lambda rgb: _run_graph(graph, rgb)
    network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    return lambda rgb: network.run(rgb, fast_dtype(device))


def _run_graph(graph: Graph, rgb: Tensor) -> Tensor:
    grids = graph(rgb.numpy())
    outputs = flatten_levels([torch.from_numpy(grid).permute(0, 3, 1, 2) for grid in grids])
    logits = outputs[..., : len(TRAINED_KINDS)]
    # An INT8 graph clips its logits. Learnt as it is, that floor would raise every empty cell.
    logits[logits < float(logit(LOWEST_SCORE))] = _NOTHING_LOGIT
    logits /= SCORE_GAIN
    return outputs
