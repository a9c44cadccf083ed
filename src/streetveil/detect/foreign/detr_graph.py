"""An ONNX graph for DETR's published weights, so that running it needs no PyTorch."""

from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

_BACKBONE = "model.backbone.conv_encoder.model"
# The statistics of ImageNet, by which its input is normalised.
_MEAN, _SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_EPSILON = 1e-5


def build_graph(weights: Path, heads: int) -> bytes:
    """Build a graph from `rgb` and `positions` to each query's class logits, and its box."""
    graph = _Builder(load_file(weights), heads)
    levels = graph.add("Cast", "rgb", to=TensorProto.FLOAT)
    normalised = graph.add("Div", graph.add("Sub", levels, 255 * _MEAN), 255 * _SPREAD)
    features = graph.backbone(graph.add("Transpose", normalised, perm=[0, 3, 1, 2]))
    queries = graph.decoder(graph.encoder(features))
    box = queries
    for at, activation in enumerate(("Relu", "Relu", "Sigmoid")):
        box = graph.add(activation, graph.linear(box, f"bbox_predictor.layers.{at}"))
    outputs = [graph.linear(queries, "class_labels_classifier"), box]
    declare = helper.make_tensor_value_info
    rgb = declare("rgb", TensorProto.UINT8, [1, "height", "width", 3])
    positions = declare("positions", TensorProto.FLOAT, ["cells", "channels"])
    results = [declare(name, TensorProto.FLOAT, None) for name in outputs]
    model = helper.make_graph(graph.nodes, "detr", [rgb, positions], results, graph.constants)
    opsets = [helper.make_opsetid("", 18)]
    return bytes(helper.make_model(model, opset_imports=opsets, ir_version=9).SerializeToString())


class _Builder:
    """Each method adds nodes, and returns the name of their output."""

    def __init__(self, weights: dict[str, NDArray[Any]], heads: int) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights, self._heads = weights, heads
        self._queries = weights["model.query_position_embeddings.weight"]

    def add(self, operation: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = value.astype(np.int64 if value.dtype.kind == "i" else np.float32)
                self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(operation, names, [f"n{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def backbone(self, x: str) -> str:
        x = self.add("Relu", self._convolve(x, f"{_BACKBONE}.conv1", f"{_BACKBONE}.bn1", 2))
        x = self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            for at, block in enumerate(self._list_layers(f"{_BACKBONE}.layer{stage}", "conv1")):
                stride, y = 2 if stage > 1 and at == 0 else 1, x
                for step, own_stride in ((1, 1), (2, stride), (3, 1)):
                    y = self._convolve(y, f"{block}.conv{step}", f"{block}.bn{step}", own_stride)
                    y = self.add("Relu", y) if step < 3 else y
                if at == 0:
                    x = self._convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
                x = self.add("Relu", self.add("Add", x, y))
        x = self.add("Conv", x, *self._read("model.input_projection"))
        return self.add("Transpose", self.add("Reshape", x, np.array([self._queries.shape[1], -1])))

    def encoder(self, x: str) -> str:
        for layer in self._list_layers("model.encoder.layers", "fc1"):
            placed = self.add("Add", x, "positions")
            x = self._feed_forward(self._attend(x, placed, placed, x, f"{layer}.self_attn"), layer)
        return x

    def decoder(self, memory: str) -> str:
        x, keys = self.add("Identity", 0 * self._queries), self.add("Add", memory, "positions")
        for layer in self._list_layers("model.decoder.layers", "fc1"):
            placed = self.add("Add", x, self._queries)
            x = self._attend(x, placed, placed, x, f"{layer}.self_attn")
            placed = self.add("Add", x, self._queries)
            x = self._attend(x, placed, keys, memory, f"{layer}.encoder_attn")
            x = self._feed_forward(x, layer)
        return self._normalise(x, "model.decoder.layernorm")

    def linear(self, x: str, name: str) -> str:
        return self.add("Gemm", x, *self._read(name), transB=1)

    def _read(self, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _list_layers(self, prefix: str, part: str) -> Iterator[str]:
        names = (f"{prefix}.{at}" for at in count())
        return takewhile(lambda name: f"{name}.{part}.weight" in self._weights, names)

    def _convolve(self, x: str, name: str, norm: str, stride: int) -> str:
        """A convolution with its batch normalisation folded in."""
        kernel, (gain, bias) = self._weights[f"{name}.weight"], self._read(norm)
        gain = gain / np.sqrt(self._weights[f"{norm}.running_var"] + _EPSILON)
        kernel, pad = kernel * gain[:, None, None, None], kernel.shape[2] // 2
        bias = bias - gain * self._weights[f"{norm}.running_mean"]
        return self.add("Conv", x, kernel, bias, strides=[stride] * 2, pads=[pad] * 4)

    def _normalise(self, x: str, name: str) -> str:
        return self.add("LayerNormalization", x, *self._read(name), epsilon=_EPSILON)

    def _attend(self, x: str, query: str, key: str, value: str, name: str) -> str:
        width = self._queries.shape[1]

        def by_head(source: str, part: str, order: list[int]) -> str:
            projected = self.linear(source, f"{name}.{part}_proj")
            split = self.add("Reshape", projected, np.array([0, self._heads, -1]))
            return self.add("Transpose", split, perm=order)

        scale = np.array((width / self._heads) ** -0.5)
        scaled = self.add("Mul", by_head(query, "q", [1, 0, 2]), scale)
        logits = self.add("MatMul", scaled, by_head(key, "k", [1, 2, 0]))
        shares = self.add("Softmax", logits, axis=-1)
        mixed = self.add("MatMul", shares, by_head(value, "v", [1, 0, 2]))
        by_query = self.add("Transpose", mixed, perm=[1, 0, 2])
        joined = self.add("Reshape", by_query, np.array([0, -1]))
        added = self.add("Add", x, self.linear(joined, f"{name}.out_proj"))
        return self._normalise(added, f"{name}_layer_norm")

    def _feed_forward(self, x: str, layer: str) -> str:
        change = self.linear(self.add("Relu", self.linear(x, f"{layer}.fc1")), f"{layer}.fc2")
        return self._normalise(self.add("Add", x, change), f"{layer}.final_layer_norm")
