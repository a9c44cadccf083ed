"""A job's totals."""

from bisect import insort
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from streetveil.detect.looks import ViewCounts
from streetveil.kinds import Kind
from streetveil.logs import LOG
from streetveil.pipeline.tasks import Cost, Outcome
from streetveil.regions import REASONS

FORMAT_VERSION = 1
#: With good poses, less than this share of the searches in neighbouring views find nothing.
FALLBACK_WARNING_RATE = 0.5
_MIN_SEARCHES_TO_WARN = 6
_MAX_NAMED = 1000


@dataclass(frozen=True)
class Failure:
    """An input that was not published, and why."""

    name: str
    location: str
    cause: str


@dataclass(frozen=True)
class Summary:
    """What a job did.

    Attributes:
        published: Files now in the output folder, of which `unchanged` were up to date already.
        skipped: Files that are neither pictures nor videos.
        faces: Regions on stills, and identities in videos. `plates` is counted the same way.
        blurred_share: The mean over the published files.
        over_budget: How many of them have more blurred than the area budget.
        warnings: What did not stop the job, but should be read.
        report: All totals as plain values: the same as `report.json` in the work folder.
    """

    published: int
    unchanged: int
    skipped: int
    failures: tuple[Failure, ...]
    faces: int
    plates: int
    blurred_share: float
    over_budget: int
    warnings: tuple[str, ...]
    report: dict[str, Any]

    @property
    def ok(self) -> bool:
        """Whether every picture and video was published."""
        return not self.failures


class Tally:
    """Adds up outcomes as they arrive, and keeps none of them."""

    def __init__(self) -> None:
        self._warnings: dict[str, None] = {}
        self._files: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()
        self._models: Counter[str] = Counter()
        self._shares: dict[str, float] = defaultdict(float)
        self._seconds: dict[str, float] = defaultdict(float)
        self._searches: dict[str, Counter[str]] = defaultdict(Counter)
        self._effort = ViewCounts()
        self._failures: list[Failure] = []
        self._over_budget: list[tuple[float, str]] = []
        self._skipped: list[str] = []

    def warn(self, warning: str) -> None:
        """Add a warning for the user, unless it was added before."""
        self._warnings[warning] = None

    def add_cost(self, cost: Cost) -> None:
        """Add the time, views and pixels of some work."""
        self._files["searched_px"] += cost.searched_px
        self._files["searched"] += cost.searched_px > 0
        self._effort.add(cost.effort)
        for stage, seconds in cost.seconds.items():
            self._seconds[stage] += seconds

    def add(self, outcome: Outcome) -> None:
        """Count one file."""
        record = outcome.record
        cause = f": {record.cause}" if record and record.cause else ""
        LOG.info("%r %s%s", outcome.source.name, outcome.status, cause)
        self._files[outcome.status] += 1
        self.add_cost(outcome.cost)
        if record is None:
            self._skipped += [outcome.source.name] * (len(self._skipped) < _MAX_NAMED)
            return
        if record.status == "failed":
            location = str(outcome.source.path)
            self._failures.append(Failure(record.name, location, record.cause or ""))
            return
        searches = {"searches": record.searches, "empty_searches": record.empty_searches}
        self._counts.update(record.counts | searches | {"flags": len(record.flags)})
        if outcome.status == "published" and record.input and record.output:
            self._counts.update(bytes_in=record.input.bytes, bytes_out=record.output.bytes)
        self._notes.update(record.notes)
        self._models[record.model_label] += 1
        for reason, share in {"all": record.blurred_share, **record.added_share}.items():
            self._shares[reason] += share
        if record.searches:
            self._searches[record.run].update(searches)
        if record.over_budget:
            self._files["over_budget"] += 1
            insort(self._over_budget, (-record.automatic_share, record.name))
            del self._over_budget[_MAX_NAMED:]

    def summary(self, wall_s: float, workers: int) -> Summary:
        """Return the totals so far."""
        files, counts, effort = self._files, self._counts, self._effort
        published = files["published"] + files["unchanged"]
        shares = {reason: total / published for reason, total in self._shares.items()}
        share = shares.pop("all", 0.0)
        warnings = (*self._warnings, *self._list_pose_warnings())
        skip_rate = effort.skipped / effort.views if effort.views else None
        report = {
            "format_version": FORMAT_VERSION,
            "files": {
                "published": published,
                "unchanged": files["unchanged"],
                "skipped": files["skipped"],
                "failed": files["failed"],
            },
            **{kind.plural: counts[kind.label] for kind in Kind},
            "regions": {reason: counts[reason] for reason in REASONS},
            "spared": counts["spared"],
            "blurred_share": share,
            "added_share": shares,
            "over_budget": {
                "count": files["over_budget"],
                "first": [name for _, name in self._over_budget],
                "worst_share": -self._over_budget[0][0] if self._over_budget else None,
            },
            "skipped": self._skipped,
            "fallback_rate": _fallback_rate(counts),
            "flagged_places": counts["flags"],
            "gate": {**asdict(effort), "skip_rate": skip_rate},
            "throughput": {
                "wall_s": wall_s,
                "workers": workers,
                "files_per_s": files["published"] / wall_s,
                "searched_files": files["searched"],
                "searched_megapixels": files["searched_px"] / 1e6,
            },
            "cpu_s_by_stage": dict(self._seconds),
            "bytes": {"read": counts["bytes_in"], "written": counts["bytes_out"]},
            "models": dict(self._models),
            "notes": dict(self._notes),
            "warnings": list(warnings),
            "failures": [asdict(failure) for failure in self._failures],
        }
        return Summary(
            published, files["unchanged"], files["skipped"], tuple(self._failures), counts["face"],
            counts["plate"], share, files["over_budget"], warnings, report,
        )  # fmt: skip

    def _list_pose_warnings(self) -> list[str]:
        return [
            f"{run}: high fallback rate: {rate:.0%} of the objects looked for in neighbouring views"
            " were not there. The poses may be wrong: check the heading offset, clock and camera."
            for run, counts in self._searches.items()
            if counts["searches"] >= _MIN_SEARCHES_TO_WARN
            and (rate := _fallback_rate(counts) or 0) > FALLBACK_WARNING_RATE
        ]


def _fallback_rate(counts: Counter[str]) -> float | None:
    return counts["empty_searches"] / counts["searches"] if counts["searches"] else None
