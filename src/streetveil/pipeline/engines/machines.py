"""Where a job's work is done, and how it reports its progress."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from streetveil.detect.ensemble import Ensemble, ModelChoice, load_ensemble
from streetveil.detect.runtime import Device, require_device
from streetveil.errors import UsageError
from streetveil.kinds import MAIN_KINDS
from streetveil.pipeline.engines.pool import available_cores
from streetveil.settings import Settings

#: Called after each file with the number of files done and the total.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Machines:
    """Where the work is done. None of this changes a byte of the result, except `device`.

    Attributes:
        workers: The cores to use; by default, all.
        address: A Ray cluster to join, in place of starting one.
    """

    workers: int | None = None
    device: Device = "cpu"
    engine: Literal["local", "ray"] = "local"
    address: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise UsageError("--workers must be 1 or more.")
        if self.address and self.engine != "ray":
            raise UsageError("--address is a Ray cluster's. Add --engine ray.")

    @property
    def cores(self) -> int:
        """The number of cores to use."""
        return self.workers or available_cores()

    def detector(self, model: ModelChoice, settings: Settings, files: int) -> Ensemble:
        """Load a job's models. With fewer files than cores, each file gets several threads."""
        threads, is_local = 1, self.engine == "local"
        if is_local:
            require_device(self.device)
            threads = max(self.cores // max(files, 1), 1)
        ensemble = load_ensemble(model, settings, self.device, threads)
        if model or settings.kinds != MAIN_KINDS or (self.device != "cpu" and is_local):
            # Load each network now, so that a bad model or device fails once, not for every file.
            for member in ensemble.members:
                replace(member, device=self.device if is_local else "cpu").load()
        return ensemble
