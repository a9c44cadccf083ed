"""A trained network as an ONNX graph, in single precision, half precision or INT8.

Every graph takes B x height x width x 3 bytes, as pictures lie in memory, and gives its grids with
channels last.
"""

import copy
import logging
import math
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.onnx_model import ONNXModel
from onnxruntime.transformers.float16 import convert_float_to_float16
from torch import Tensor, nn

from streetveil.train.network import LEVEL_SCALE, LEVEL_ZERO

_OUTPUT_STEP = 0.05

#: For each output channel, its factor before INT8 and its divisor after.
Gains = tuple[tuple[float, float], ...]


class _Core(nn.Module):
    """The network on folded, standardised pixels, with outputs scaled to fill a byte's range."""

    def __init__(self, network: nn.Module, gains: Gains) -> None:
        super().__init__()
        core: Any = copy.deepcopy(network).cpu().eval()
        self.network = core
        stem = core.stages[0][0]
        # Three channels are too few for the fast INT8 kernels.
        stem[0] = _fold_stem(stem[0])
        self.channels: int = stem[0].in_channels
        for head in core.heads:
            head.weight.data *= torch.tensor(gains)[:, 0, None, None, None]
            head.bias.data *= torch.tensor(gains)[:, 0]

    def forward(self, folded: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network.from_standardised(folded))


def _fold_stem(stem: nn.Conv2d) -> nn.Conv2d:
    """Rewrite a strided convolution for input with each stride's columns folded into channels."""
    outputs, _, height, width = stem.weight.shape
    fold, (top, left) = stem.stride[1], (int(padding) for padding in stem.padding)
    reach = math.ceil(left / fold)
    before, columns = reach * fold - left, 2 * reach + 1
    wide = nn.functional.pad(stem.weight.data, (before, columns * fold - before - width))
    weight = wide.reshape(outputs, 3, height, columns, fold).permute(0, 4, 1, 2, 3).flatten(1, 2)
    folded = nn.Conv2d(3 * fold, outputs, (height, columns), (fold, 1), (top, reach), bias=False)
    folded.weight.data = weight.contiguous()
    return folded


def _folded_channels(core: onnx.ModelProto) -> int:
    return int(core.graph.input[0].type.tensor_type.shape.dim[1].dim_value)


def float_graph(core: onnx.ModelProto, gains: Gains) -> onnx.ModelProto:
    """Build the single-precision graph. Its weights are stored as float16, to halve the file."""
    model = copy.deepcopy(core)
    casts = []
    for weight in model.graph.initializer:
        if weight.data_type == TensorProto.FLOAT and len(weight.dims) == 4:
            name, half = weight.name, numpy_helper.to_array(weight).astype(np.float16)
            weight.CopyFrom(numpy_helper.from_array(half, f"{name}_half"))
            casts.append(helper.make_node("Cast", [weight.name], [name], to=TensorProto.FLOAT))
    return _add_io(model, [*casts, _standardise_bytes()], gains)


def half_graph(core: onnx.ModelProto, gains: Gains) -> onnx.ModelProto:
    """Build the graph for GPUs, which computes in half precision."""
    with _mute_warnings():
        model = convert_float_to_float16(copy.deepcopy(core), keep_io_types=True, op_block_list=[])
    ONNXModel(model).topological_sort()
    return _add_io(model, [_standardise_bytes()], gains)


def _standardise_bytes() -> onnx.NodeProto:
    inputs = ["folded_bytes", "level_scale", "level_zero"]
    return helper.make_node("DequantizeLinear", inputs, ["folded"])


def int8_graph(
    core: onnx.ModelProto, gains: Gains, samples: Iterable[NDArray[np.uint8]]
) -> onnx.ModelProto:
    """Build the graph for CPUs, with ranges taken from B x height x width x 3 `samples`."""
    model = copy.deepcopy(core)
    fixed = {"folded": (LEVEL_SCALE, LEVEL_ZERO)}
    fixed |= {output.name: (_OUTPUT_STEP, 128) for output in model.graph.output}
    overrides = {
        name: [{"scale": np.array(scale, np.float32), "zero_point": np.array(zero, np.uint8)}]
        for name, (scale, zero) in fixed.items()
    }
    with tempfile.TemporaryDirectory() as folder, _mute_warnings():
        path = Path(folder) / "graph.onnx"
        onnx.save(model, path)
        quantization.quantize_static(
            path,
            path,
            _SampleReader(samples, _folded_channels(core)),
            per_channel=True,
            # Seven-bit weights cannot saturate the sums on processors without VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"TensorQuantOverrides": overrides, "CalibMovingAverage": True},
        )
        model = onnx.load(path)
    # The picture's bytes are already what the first node would compute.
    first = next(node for node in model.graph.node if "folded" in node.input)
    model.graph.node.remove(first)
    return _add_io(model, [helper.make_node("Identity", ["folded_bytes"], first.output)], gains)


class _SampleReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Iterable[NDArray[np.uint8]], channels: int) -> None:
        self._samples, self._channels = iter(samples), channels

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        rgb = next(self._samples, None)
        if rgb is None:
            return None
        folded = rgb.reshape(*rgb.shape[:2], -1, self._channels).transpose(0, 3, 1, 2)
        return {"folded": (folded.astype(np.float32) - LEVEL_ZERO) * np.float32(LEVEL_SCALE)}


@contextmanager
def _mute_warnings() -> Iterator[None]:
    """Silence the exporters' warnings, which are meant for developers and not for users."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def trace_network(network: nn.Module, gains: Gains) -> onnx.ModelProto:
    """Trace the core from which every kind of graph is made. This is the slow part of export."""
    core = _Core(network, gains).eval()
    example = torch.zeros(2, core.channels, 128, 192 * 3 // core.channels)
    with _mute_warnings():
        program = torch.onnx.export(
            core,
            (example,),
            input_names=["folded"],
            output_names=[f"stretched_{level}" for level in range(len(core.network.heads))],
            dynamic_shapes=({0: "batch", 2: "height", 3: "folds"},),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    return model


def _add_io(model: onnx.ModelProto, entry: list[onnx.NodeProto], gains: Gains) -> onnx.ModelProto:
    """Put the byte input before a core and the unstretched outputs after it.

    The graph is built afresh, which also drops the exporter's metadata and the local paths in it.
    """
    nodes = [
        helper.make_node("Reshape", ["rgb", "fold_shape"], ["folded_last"]),
        helper.make_node("Transpose", ["folded_last"], ["folded_bytes"], perm=[0, 3, 1, 2]),
        *entry,
        *model.graph.node,
    ]
    outputs = []
    for level, output in enumerate(model.graph.output):
        last, name = f"last_{level}", f"level_{level}"
        nodes.append(helper.make_node("Transpose", [output.name], [last], perm=[0, 2, 3, 1]))
        nodes.append(helper.make_node("Div", [last, "divisors"], [name]))
        shape: list[str | int] = ["batch", f"rows_{level}", f"columns_{level}", len(gains)]
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    constants = {
        "fold_shape": np.array([0, 0, -1, _folded_channels(model)]),
        "level_scale": np.array(LEVEL_SCALE, np.float32),
        "level_zero": np.array(LEVEL_ZERO, np.uint8),
        "divisors": np.array(gains, np.float32)[:, 1],
    }
    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    used = {name for node in nodes for name in node.input}
    weights = [weight for weight in (*weights, *model.graph.initializer) if weight.name in used]
    for part in (*nodes, *weights):
        part.ClearField("metadata_props")
    rgb = helper.make_tensor_value_info("rgb", TensorProto.UINT8, ["batch", "height", "width", 3])
    graph = helper.make_graph(nodes, "streetveil", [rgb], outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
