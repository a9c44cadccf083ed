"""Files of trainable weights: a run's checkpoint, and the compact copy that goes with a model."""

import pickle
from pathlib import Path
from typing import Any

import torch

from streetveil.errors import InputError
from streetveil.files.storage import LocalPath

FORMAT_VERSION = 1


def write_state(path: Path, state: dict[str, Any]) -> None:
    """Replace `path` in one step, so that an interrupted save loses nothing."""
    with LocalPath(path).stage() as partial:
        torch.save({"format_version": FORMAT_VERSION, **state}, partial)


def read_state(path: Path) -> dict[str, Any]:
    """Read tensors and plain values. A file from elsewhere cannot run code."""
    remedy = "Use a file that `streetveil train` of this release wrote."
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, KeyError, pickle.UnpicklingError) as error:
        raise InputError(f"{path}: missing, damaged or not our weights. {remedy}") from error
    if not isinstance(state, dict) or state.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path}: not weights of format {FORMAT_VERSION}. {remedy}")
    return state
