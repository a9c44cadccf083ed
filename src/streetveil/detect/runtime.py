"""ONNX Runtime, offline, on the device that was asked for and no other."""

import os
from typing import Any, Literal

from streetveil.watchdog import note_progress

# ONNX Runtime reads this once, on import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from streetveil.errors import StreetveilError, UsageError

Device = Literal["cpu", "cuda"]
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_NO_GPU = (
    "--device cuda: ONNX Runtime cannot use a GPU here. Replace the package onnxruntime with "
    "onnxruntime-gpu[cuda,cudnn] and check the NVIDIA driver, or use --device cpu."
)
_NOT_A_NUMBER = (
    "the model gave scores that are not numbers. Use another --model or, if this was on a GPU,"
    " --device cpu."
)


def require_device(device: Device) -> None:
    """Refuse a device that the installed ONNX Runtime does not support."""
    if _PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise UsageError(_NO_GPU)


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


class Graph:
    """A network that maps B x height x width x 3 bytes to grids with channels last."""

    def __init__(self, onnx: bytes, device: Device = "cpu", threads: int = 1) -> None:
        self._session = open_session(onnx, device, threads)

    def __call__(self, rgb: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """Run a batch."""
        note_progress()
        grids = list(self._session.run(None, {"rgb": rgb}))
        # A score that is not a number passes no threshold, and so would leave a face sharp.
        if any(np.isnan(grid).any() for grid in grids):
            raise StreetveilError(_NOT_A_NUMBER)
        return grids
