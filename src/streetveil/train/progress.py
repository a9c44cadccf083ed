"""How a training run reports its progress."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    """How far one stage of a run has come. Only the stages that train have a loss."""

    stage: Literal["search", "mining", "detector", "export", "verifier"]
    done: int
    total: int
    unit: Literal["photos", "crops", "steps", "sets"]
    loss: float | None = None


Reporter = Callable[[Progress], None]
