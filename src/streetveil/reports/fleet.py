"""What a fleet of pictures will cost, and what limits its pace."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from streetveil.errors import InputError, UsageError
from streetveil.files.documents import read_json, require_version, validate
from streetveil.files.storage import LocalPath
from streetveil.pipeline import summary
from streetveil.workspace.folder import WorkFolder

FORMAT_VERSION = 1
# A few duplicates in a sample do no harm.
_MIN_SEARCHED_SHARE = 0.95
_Amount = Annotated[float, Field(ge=0, le=1e18)]


@dataclass(frozen=True)
class Workload:
    """The resources that one picture needs. With `tflop`, a GPU does the stage `detect`."""

    cpu_s_by_stage: Mapping[str, float] = field(default_factory=dict)
    read_bytes: float = 0.0
    written_bytes: float = 0.0
    tflop: float = 0.0


# One panorama of 88 MP with the default model, as measured in docs/speed.md.
PANORAMA = Workload(
    {"decode": 0.29, "detect": 7.7, "redact": 0.11, "write": 0.23, "check": 0.18}, 10.3e6, 10.3e6
)


@dataclass(frozen=True)
class Hardware:
    """One machine, and the hourly price of one of its cores and of one of its GPUs."""

    cores: float = 32
    gpus: float = 1
    link_gb_s: float = 1.25
    gpu_tflop_s: float = 300.0
    core_price: float = 0.035
    gpu_price: float = 2.5


@dataclass(frozen=True)
class StageCost:
    """The hours of one core, or of one GPU, that a stage takes for the whole fleet."""

    stage: str
    on: str
    hours: float
    cost: float


@dataclass(frozen=True)
class Plan:
    """`machines_for` holds how many machines each resource needs to meet the deadline."""

    stages: list[StageCost]
    cost: float
    read_gb_s: float
    written_gb_s: float
    machines_for: dict[str, float]
    bottleneck: str
    machines: int
    machine_hours: float

    @property
    def report(self) -> dict[str, Any]:
        """The fields as plain values, for JSON."""
        return {"format_version": FORMAT_VERSION, **asdict(self)}


class _Report(BaseModel):
    files: dict[str, _Amount]
    throughput: dict[str, _Amount]
    cpu_s_by_stage: dict[str, _Amount]
    bytes: dict[str, _Amount]


def read_workload(path: Path) -> Workload:
    """Read the mean workload per file from a job's report or work folder."""
    raw = WorkFolder(LocalPath(path)).report() if path.is_dir() else read_json(path)
    require_version(raw, summary.FORMAT_VERSION, path)
    report = validate(_Report, raw, path)
    count, searched = report.files.get("published"), report.throughput.get("searched_files", 0)
    if not count or searched < _MIN_SEARCHED_SHARE * count:
        raise InputError(
            f"{path}: that job reused earlier work or searched nothing, so it would make the plan "
            "too cheap. Blur a sample into a new folder."
        )
    return Workload(
        {stage: seconds / count for stage, seconds in report.cpu_s_by_stage.items()},
        report.bytes.get("read", 0) / count,
        report.bytes.get("written", 0) / count,
    )


def plan_fleet(workload: Workload, pictures: float, days: float, hardware: Hardware) -> Plan:
    """Scale one picture's work to a fleet and a deadline."""
    for name, value in {"pictures": pictures, "days": days, **asdict(hardware)}.items():
        if not 1e-9 <= value <= 1e15:
            raise UsageError(f"--{name.replace('_', '-')} is {value:g}. Give a number above 0.")
    amounts = (*workload.cpu_s_by_stage.values(), workload.read_bytes, workload.tflop)
    if not all(0 <= amount <= 1e18 for amount in amounts) or not any(amounts):
        raise UsageError("--decode-s, --tflop and --megabytes must be numbers above 0.")
    stages = [
        StageCost(stage, "CPU", hours := pictures * seconds / 3600, hours * hardware.core_price)
        for stage, seconds in workload.cpu_s_by_stage.items()
        if not (workload.tflop and stage == "detect")
    ]
    if workload.tflop:
        hours = pictures * workload.tflop / hardware.gpu_tflop_s / 3600
        stages.append(StageCost("detect", "GPU", hours, hours * hardware.gpu_price))
    read = pictures * workload.read_bytes / (days * 86_400) / 1e9
    written = pictures * workload.written_bytes / (days * 86_400) / 1e9
    machines_for = {
        on: sum(stage.hours for stage in stages if stage.on == on) / (24 * days) / count
        for on, count in (("CPU", hardware.cores), ("GPU", hardware.gpus))
    } | {"I/O": max(read, written) / hardware.link_gb_s}
    bottleneck = max(machines_for, key=machines_for.__getitem__)
    return Plan(
        stages=sorted(stages, key=lambda stage: -stage.cost),
        cost=sum(stage.cost for stage in stages),
        read_gb_s=read,
        written_gb_s=written,
        machines_for=machines_for,
        bottleneck=bottleneck,
        machines=math.ceil(machines_for[bottleneck]),
        machine_hours=machines_for[bottleneck] * 24 * days,
    )
