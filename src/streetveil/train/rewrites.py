"""Rewrites of an INT8 graph that suit ONNX Runtime's kernels, and change no bit of its output."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

# The runtime computes this many output channels at once, and a quarter of them take as long.
_KERNEL_CHANNELS = 64
_MAX_COLUMNS = 8
# Deeper layers have too few pixels to matter.
_MAX_STRIDE_PX = 8


def rewrite_for_speed(model: onnx.ModelProto, align_px: int) -> onnx.ModelProto:
    """Rewrite a graph of `int8_graph` for pictures whose sides are multiples of `align_px`."""
    model = copy.deepcopy(model)
    graph = _Graph(model.graph)
    for node in graph.nodes:
        stride_px = graph.strides_px[node.output[0]]
        if node.op_type == "Resize":
            _double_by_copying(graph, node)
        elif node.op_type == "Conv" and stride_px <= _MAX_STRIDE_PX:
            _widen_convolution(graph, node, min(align_px // stride_px, _MAX_COLUMNS))
        elif node.op_type == "Div" and stride_px <= _MAX_STRIDE_PX:
            _divide_long_rows(graph, node, (align_px // stride_px) ** 2)
    nodes = [new for node in graph.nodes for new in graph.replacements.get(node.output[0], [node])]
    used = {name for node in nodes for name in node.input}
    weights = [
        numpy_helper.from_array(graph.weights[name], name)
        for name in sorted(used & graph.weights.keys())
    ]
    ends = model.graph.input, model.graph.output
    model.graph.CopyFrom(helper.make_graph(nodes, model.graph.name, *ends, weights))
    return model


class _Graph:
    """A graph's parts by name. `replacements` go by the output of the node that they replace."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes = list(graph.node)
        self.weights = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
        self.producers = {node.output[0]: node for node in self.nodes}
        self.consumers = {name: node for node in self.nodes for name in node.input}
        self.replacements: dict[str, list[NodeProto]] = {}
        self.strides_px = {"rgb": 1}
        for node in self.nodes:
            stride_px = self.strides_px.get(node.input[0], 1)
            stride_px *= _read_attribute(node, "strides")[0] if node.op_type == "Conv" else 1
            self.strides_px[node.output[0]] = stride_px // (2 if node.op_type == "Resize" else 1)

    def reshape(self, source: str, shape: Sequence[int], target: str) -> NodeProto:
        """Make a node that reshapes. A size of 0 stays as it is."""
        self.weights[f"{target}_shape"] = np.array(shape)
        return helper.make_node("Reshape", [source, f"{target}_shape"], [target])


def _read_attribute(node: NodeProto, name: str) -> Any:
    return next(one.ints for one in node.attribute if one.name == name)


def _with_channels_last(source: str, target: str, nodes: list[NodeProto]) -> list[NodeProto]:
    """The runtime keeps channels last in any case, so it drops both transpositions."""
    return [
        helper.make_node("Transpose", [source], [nodes[0].input[0]], perm=[0, 2, 3, 1]),
        *nodes,
        helper.make_node("Transpose", nodes[-1].output, [target], perm=[0, 3, 1, 2]),
    ]


def _widen_convolution(graph: _Graph, node: NodeProto, max_columns: int) -> None:
    """Let a convolution with few channels compute several columns at once, as more channels."""
    kernel_node, *others = (graph.producers[name] for name in node.input[1:])
    kernel = graph.weights[kernel_node.input[0]]
    channels, _, _, width = kernel.shape
    columns = min(2 ** math.floor(math.log2(_KERNEL_CHANNELS / channels)), max_columns)
    if columns < 4:
        return
    strides = _read_attribute(node, "strides")
    wide = np.concatenate(list(_shift_kernel(kernel, columns, strides[1])))
    for constant in (kernel_node, *others):
        for at, name in enumerate(constant.input):
            constant.input[at] = f"{constant.output[0]}_{at}"
            graph.weights[constant.input[at]] = np.tile(graph.weights[name], columns)
    graph.weights[kernel_node.input[0]] = wide
    strides[1] *= columns
    for attribute in (one for one in node.attribute if one.name == "kernel_shape"):
        attribute.ints[1] += wide.shape[3] - width
    rounding = graph.consumers[node.output[0]]
    name = rounding.output[0]
    split = graph.reshape(f"{name}_wide_last", (0, 0, -1, channels), f"{name}_last")
    rounded = copy.deepcopy(rounding)
    rounded.output[0] = f"{name}_wide"
    graph.replacements[name] = [rounded, *_with_channels_last(f"{name}_wide", name, [split])]


def _shift_kernel(kernel: NDArray[Any], columns: int, stride: int) -> Iterator[NDArray[Any]]:
    for column in range(columns):
        margins = stride * column, stride * (columns - 1 - column)
        yield np.pad(kernel, ((0, 0), (0, 0), (0, 0), margins))


def _double_by_copying(graph: _Graph, node: NodeProto) -> None:
    """Double each pixel and then each row. `Resize` would work out a place for every byte."""
    source, rounding = graph.producers[node.input[0]], graph.consumers[node.output[0]]
    name = rounding.output[0]
    small, wide, large, shape, doubled, result = (f"{name}_{step}" for step in range(6))
    graph.weights["doubling"] = np.array([1, 2, 2, 1])
    nodes = [
        helper.make_node("Concat", [small, small], [wide], axis=3),
        helper.make_node("Concat", [wide, wide], [large], axis=2),
        helper.make_node("Shape", [small], [shape]),
        helper.make_node("Mul", [shape, "doubling"], [doubled]),
        helper.make_node("Reshape", [large, doubled], [result]),
    ]
    graph.replacements |= {source.output[0]: [], node.output[0]: []}
    graph.replacements[name] = _with_channels_last(source.input[0], name, nodes)


def _divide_long_rows(graph: _Graph, node: NodeProto, cells: int) -> None:
    """Divide many cells at once. The runtime starts anew for each repeat of the divisors."""
    (source, divisors), name = node.input, node.output[0]
    graph.weights[f"{name}_divisors"] = row = np.tile(graph.weights[divisors], cells)
    graph.replacements[name] = [
        graph.reshape(source, (-1, len(row)), f"{name}_rows"),
        helper.make_node("Div", [f"{name}_rows", f"{name}_divisors"], [f"{name}_divided"]),
        helper.make_node("Shape", [source], [f"{name}_grid"]),
        helper.make_node("Reshape", [f"{name}_divided", f"{name}_grid"], [name]),
    ]
