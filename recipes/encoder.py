"""Write the verifier's encoder: the first blocks of DINOv2, for close-ups, with rounded weights.

python recipes/encoder.py OUT.onnx

It downloads the weights from the Hugging Face hub. Nothing is trained.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from streetveil.detect.verifier import GRID_CELLS, INPUT_PX

REPOSITORY = "facebook/dinov2-small"
# The blocks whose outputs are kept. The last two of the twelve added nothing on the tuning sets.
OUTPUT_BLOCKS = (8, 10)
WIDTH, HEADS, PATCH_PX = 384, 6, 14
MEAN, SPREAD = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
# Coarse steps let the wheel compress the weights to under five bits each.
STEPS_PER_DEVIATION = 6
# Without VNNI, a processor's sums of two products overflow if the weights are any larger.
MAX_STEPS = 63


class GraphWriter:
    """Collects the nodes and the constants of an ONNX graph."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def add(self, operator, *inputs, outputs=1, **attributes):
        """Add a node, whose inputs are names or arrays, and return the name of its result."""
        names = [one if isinstance(one, str) else self._add_constant(one) for one in inputs]
        results = [f"t{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results if outputs > 1 else results[0]

    def linear(self, source, weight, bias):
        """Multiply by an outputs x inputs matrix in INT8."""
        step = np.maximum(weight.std(1) / STEPS_PER_DEVIATION, np.abs(weight).max(1) / MAX_STEPS)
        levels = np.round(weight.T / step.clip(1e-12)).astype(np.int8)
        inputs = (source, levels, step, "", bias)
        return self.add("DynamicQuantizeMatMul", *inputs, domain="com.microsoft")

    def _add_constant(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name


def embed_patches(graph, weights):
    """Turn the picture into a class token and one token for each patch."""
    pixels = graph.add("Sub", graph.add("Cast", "rgb", to=TensorProto.FLOAT), MEAN)
    cells = graph.add("Reshape", pixels, [GRID_CELLS, PATCH_PX, GRID_CELLS, PATCH_PX * 3])
    patches = graph.add("Transpose", cells, perm=[0, 2, 1, 3])
    patches = graph.add("Reshape", patches, [1, GRID_CELLS**2, -1])
    name = "embeddings.patch_embeddings.projection"
    filters = (weights[f"{name}.weight"].transpose(0, 2, 3, 1) / SPREAD).reshape(WIDTH, -1)
    # These filters are few, and rounding them as coarsely as the others would cost the most.
    stored = graph.add("Cast", filters.T.astype(np.float16), to=TensorProto.FLOAT)
    places = weights["embeddings.position_embeddings"]
    side = round((places.shape[1] - 1) ** 0.5)
    grid = torch.from_numpy(places[0, 1:].T.reshape(1, WIDTH, side, side))
    shrunk = torch.nn.functional.interpolate(grid, GRID_CELLS, mode="bicubic").numpy()
    offsets = shrunk.reshape(WIDTH, -1).T + weights[f"{name}.bias"]
    tokens = graph.add("Add", graph.add("MatMul", patches, stored), offsets)
    return graph.add("Concat", weights["embeddings.cls_token"] + places[:, :1], tokens, axis=1)


def add_block(graph, tokens, weights, number):
    def pair(name):
        return [weights[f"encoder.layer.{number}.{name}.{part}"] for part in ("weight", "bias")]

    def add_branch(tokens, branch, name, scale_name):
        (weight, bias), scale = pair(name), weights[f"encoder.layer.{number}.{scale_name}.lambda1"]
        return graph.add("Add", tokens, graph.linear(branch, weight * scale[:, None], bias * scale))

    normed = graph.add("LayerNormalization", tokens, *pair("norm1"), epsilon=1e-6)
    parts = [pair(f"attention.attention.{name}") for name in ("query", "key", "value")]
    joined = graph.linear(normed, *map(np.concatenate, zip(*parts, strict=True)))
    split = graph.add("Split", joined, outputs=3, axis=2, num_outputs=3)
    attended = graph.add("MultiHeadAttention", *split, num_heads=HEADS, domain="com.microsoft")
    tokens = add_branch(tokens, attended, "attention.output.dense", "layer_scale1")
    normed = graph.add("LayerNormalization", tokens, *pair("norm2"), epsilon=1e-6)
    hidden = graph.add("Gelu", graph.linear(normed, *pair("mlp.fc1")))
    return add_branch(tokens, hidden, "mlp.fc2", "layer_scale2")


def build_encoder(weights):
    graph, kept = GraphWriter(), []
    tokens = embed_patches(graph, weights)
    for number in range(max(OUTPUT_BLOCKS)):
        tokens = add_block(graph, tokens, weights, number)
        if number + 1 in OUTPUT_BLOCKS:
            kept.append(graph.add("LayerNormalization", tokens, np.ones(WIDTH)))
    result = graph.add("Concat", *kept, axis=0)
    rgb = helper.make_tensor_value_info("rgb", TensorProto.UINT8, (INPUT_PX, INPUT_PX, 3))
    shape = (len(kept), 1 + GRID_CELLS**2, WIDTH)
    output = helper.make_tensor_value_info(result, TensorProto.FLOAT, shape)
    return helper.make_model(
        helper.make_graph(graph.nodes, "encoder", [rgb], [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )


if __name__ == "__main__":
    published = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    Path(sys.argv[1]).write_bytes(build_encoder(published).SerializeToString())
