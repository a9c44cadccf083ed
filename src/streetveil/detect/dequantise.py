"""Turning an INT8 graph into a floating-point one, since CUDA has no kernels for the former."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


def dequantise(data: bytes) -> bytes:
    """Restore a graph's weights, and stop it rounding what passes between its layers."""
    model = onnx.load_from_string(data)
    graph = model.graph
    constants = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    # A result that any other node reads as bytes must stay as it is.
    as_bytes = {
        name for node in graph.node if node.op_type != "DequantizeLinear" for name in node.input
    } | {output.name for output in graph.output}
    nodes, clipped = [], set()
    for node in graph.node:
        source, result = [*node.input, ""][0], node.output[0]
        has_range = len(node.input) == 3 and all(name in constants for name in node.input[1:])
        if node.op_type == "DequantizeLinear" and has_range and source in constants:
            axis = next((one.i for one in node.attribute if one.name == "axis"), 1)
            levels, scale, zero = (constants[name] for name in node.input)
            constants[result] = _restore(levels, scale, zero, axis)
        elif node.op_type == "QuantizeLinear" and has_range and result not in as_bytes:
            # The range stands in for the ReLU before it, so it must still be applied.
            scale, zero = (constants[name] for name in node.input[1:])
            limits = {f"{result}_min": np.iinfo(zero.dtype).min}
            limits[f"{result}_max"] = np.iinfo(zero.dtype).max
            constants |= {name: _restore(np.array(at), scale, zero) for name, at in limits.items()}
            nodes.append(helper.make_node("Clip", [source, *limits], [result]))
            clipped.add(result)
        elif node.op_type == "DequantizeLinear" and source in clipped:
            nodes.append(helper.make_node("Identity", [source], [result]))
        elif node.op_type == "DynamicQuantizeMatMul":
            _, levels_name, scale_name, _, bias = node.input
            weight, product = f"{result}_weight", f"{result}_product"
            constants[weight] = constants[levels_name] * constants[scale_name]
            nodes.append(helper.make_node("MatMul", [source, weight], [product]))
            nodes.append(helper.make_node("Add", [product, bias], [result]))
        else:
            nodes.append(node)
    used = dict.fromkeys(name for node in nodes for name in node.input if name in constants)
    weights = [numpy_helper.from_array(constants[name], name) for name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, weights))
    return bytes(model.SerializeToString())


def _restore(
    levels: NDArray[Any], scale: NDArray[Any], zero: NDArray[Any], axis: int = 0
) -> NDArray[np.float32]:
    """Convert whole numbers to what they stand for. A list of scales runs along `axis`."""
    shape = [-1 if at == axis % levels.ndim else 1 for at in range(levels.ndim)]
    steps = levels.astype(np.float64) - zero.reshape(shape)
    return np.asarray(steps * scale.reshape(shape), np.float32)
