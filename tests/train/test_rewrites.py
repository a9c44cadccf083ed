import numpy as np
import torch
from support import texture

from streetveil.detect.architecture import ARCHITECTURES
from streetveil.detect.runtime import Graph
from streetveil.train import onnx_graph
from streetveil.train.network import OUTPUT_GAINS, Network
from streetveil.train.rewrites import rewrite_for_speed


def test_a_rewritten_graph_gives_the_same_bits():
    torch.manual_seed(0)
    network = Network(ARCHITECTURES["fast"].model_copy(update={"stage_blocks": (0,) * 5}))
    for head in network.heads:
        torch.nn.init.normal_(head.weight, std=3)
    batch = np.stack([texture(192, 64, seed) for seed in (0, 1)])
    plain = onnx_graph.int8_graph(
        onnx_graph.trace_network(network, OUTPUT_GAINS), OUTPUT_GAINS, [batch]
    )
    rewritten = rewrite_for_speed(plain, 64)
    assert "Resize" not in {node.op_type for node in rewritten.graph.node}
    old, new = (Graph(model.SerializeToString())(batch) for model in (plain, rewritten))
    assert len(np.unique(old[0][..., 0])) > 3
    assert all(map(np.array_equal, old, new))
