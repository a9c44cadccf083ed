"""ONNX Runtime, offline, on the device that was asked for and no other."""

import os
from collections.abc import Iterable
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import Any, Literal

from streetveil.watchdog import note_progress

# ONNX Runtime reads this once, on import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from streetveil.detect.grid import GREY
from streetveil.errors import StreetveilError, UsageError

Device = Literal["cpu", "cuda"]
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_NO_GPU = (
    "--device cuda: ONNX Runtime cannot use a GPU here. Install Streetveil for a GPU, as"
    " docs/install.md describes, and check the NVIDIA driver. Or use --device cpu."
)
_OVERWRITTEN = (
    "--device cuda: the package onnxruntime has been installed over onnxruntime-gpu, as pip does"
    " at an upgrade. docs/install.md shows how to install for a GPU so that it stays."
)
# cuDNN plans each convolution again for a new input size, so on a GPU there are only these.
_GPU_SIDES_PX = (64, 128, 256, 512, 768, 1024, 1408)
_NOT_A_NUMBER = (
    "the model gave scores that are not numbers. Use another --model or, if this was on a GPU,"
    " --device cpu."
)


def require_device(device: Device) -> None:
    """Refuse a device that the installed ONNX Runtime does not support."""
    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise UsageError(_OVERWRITTEN if any(distributions(name="onnxruntime-gpu")) else _NO_GPU)


def require_numbers(outputs: Iterable[NDArray[Any]]) -> None:
    """Refuse a network's outputs if any is NaN or infinite. Such a box would leave a face sharp."""
    if not all(np.isfinite(output).all() for output in outputs):
        raise StreetveilError(_NOT_A_NUMBER)


def read_properties(onnx: bytes) -> dict[str, str]:
    """Read the metadata that a graph's exporter wrote into it."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(onnx, options, [_PROVIDERS["cpu"]])
    return dict(session.get_modelmeta().custom_metadata_map)


def open_session(onnx: bytes, device: Device, threads: int) -> Any:
    """Load an ONNX graph on a device."""
    require_device(device)
    onnxruntime.disable_telemetry_events()
    if device == "cuda":
        onnxruntime.preload_dlls()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # The runtime would keep a memory plan for every input size, and photos have many sizes.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # By default, cuDNN times every algorithm for each new input size.
    tuning = {"cudnn_conv_algo_search": "HEURISTIC"} if device == "cuda" else {}
    session = onnxruntime.InferenceSession(onnx, options, [(_PROVIDERS[device], tuning)])
    # By default, the runtime falls back to the CPU without reporting it.
    session.disable_fallback()
    if session.get_providers()[0] != _PROVIDERS[device]:
        raise UsageError(_NO_GPU)
    return session


def open_quantised(onnx: bytes, device: Device, threads: int) -> Any:
    """Load a graph that may be in INT8, which a GPU runs in floating point."""
    if device == "cuda" and find_spec("onnx"):
        from streetveil.detect.dequantise import dequantise  # noqa: PLC0415 (an extra)

        onnx = dequantise(onnx)
    return open_session(onnx, device, threads)


class Graph:
    """A network that maps B x height x width x 3 bytes to grids with channels last."""

    def __init__(self, onnx: bytes, device: Device = "cpu", threads: int = 1) -> None:
        self._is_on_gpu = device == "cuda"
        self._session = open_quantised(onnx, device, threads)

    def __call__(self, rgb: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """Run a batch."""
        note_progress()
        padded = _pad_to_fixed_size(rgb) if self._is_on_gpu else rgb
        (count, height, width, _), (_, full_height, full_width, _) = rgb.shape, padded.shape
        grids = []
        for grid in self._session.run(None, {"rgb": padded}):
            rows, columns = grid.shape[1:3]
            grids.append(
                grid[:count, : rows * height // full_height, : columns * width // full_width]
            )
        require_numbers(grids)
        return grids


def _pad_to_fixed_size(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Pad a batch with grey, to a power of two of views, each with sides of `_GPU_SIDES_PX`."""
    count, height, width, _ = rgb.shape
    sides = (next((px for px in _GPU_SIDES_PX if px >= side), side) for side in (height, width))
    padded = np.full((1 << (count - 1).bit_length(), *sides, 3), GREY, np.uint8)
    padded[:count, :height, :width] = rgb
    return padded
