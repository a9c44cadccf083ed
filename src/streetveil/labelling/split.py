"""Splitting labels by whole capture runs, so that no view of a face is in two sets."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from streetveil.errors import InputError, UsageError
from streetveil.evaluate.pairing import is_appeal
from streetveil.files.coco import Coco, parse_coco
from streetveil.files.documents import read_json, write_json
from streetveil.labelling.attributes import (
    assign_runs,
    get_name,
    get_time_s,
    normalise_name,
    normalise_text,
)

FROZEN_WEEKS = 6
_WEEK_S = 7 * 86_400
# Why a run is in the test set. The first two are also written as sets of their own.
_HELD_OUT = ("city", "period", "run")


@dataclass(frozen=True)
class Rules:
    """How to split.

    Attributes:
        cities: The cities to hold out. By default the smallest, if there are several.
        frozen_weeks: Runs with a picture in these last weeks are held out. Default `FROZEN_WEEKS`.
        share: About what share of the other pictures goes to `val`. As many go to `test` if
            neither a city nor a period is held out.
    """

    cities: Sequence[str] | None = None
    frozen_weeks: float | None = None
    share: float = 0.15

    def __post_init__(self) -> None:
        if not (0 <= (self.frozen_weeks or 0) < 1e6 and 0 < self.share < 0.5):
            raise UsageError("--frozen-weeks cannot be negative, and --share lies from 0 to 0.5.")


@dataclass(frozen=True)
class Split:
    """Runs, pictures and boxes per file. `left_out` counts held-out pictures with appeals."""

    sizes: dict[str, tuple[int, int, int]]
    cities: list[str]
    frozen_weeks: float
    left_out: int


@dataclass
class _Run:
    images: list[int] = field(default_factory=list)
    cities: set[str] = field(default_factory=set)
    latest_s: float | None = None
    appeals: int = 0

    @property
    def size(self) -> int:
        """How many of its pictures an evaluation set could take."""
        return len(self.images) - self.appeals


def split_labels(path: Path, folder: Path, rules: Rules) -> Split:
    """Write `train.json`, `val.json` and `test.json`, and each held-out part on its own."""
    raw = read_json(path)
    coco = parse_coco(raw, str(path))
    if coco.info.get("never_for_evaluation"):
        raise InputError(f"{path}: these are confirmed misses. Give them to `train` unsplit.")
    appeals = [box for box in raw["annotations"] if is_appeal(box.get("attributes"))]
    ids = {normalise_text(box["image_id"]) for box in appeals}
    appealed = {
        at
        for at, image in enumerate(raw["images"])
        if normalise_text(image["id"]) in ids or is_appeal(image.get("attributes"))
    }
    runs = _group_by_run(coco, appealed)
    parts, cities, weeks = _assign_parts(coco, runs, rules)

    wanted = {"train": ["train"], "val": ["val"], "test": [*_HELD_OUT]}
    wanted |= {f"test-{part}": [part] for part in _HELD_OUT[:2]}
    if path.resolve() in [(folder / f"{name}.json").resolve() for name in wanted]:
        raise UsageError(f"{path} would be overwritten. Choose another output folder.")
    sizes = {}
    for name, own in wanted.items():
        chosen = {run: part for run, part in parts.items() if part in own}
        images = {
            at: part
            for run, part in chosen.items()
            for at in runs[run].images
            if part == "train" or at not in appealed
        }
        if images or "-" not in name:
            subset = _make_subset(raw, images, name)
            write_json(folder / f"{name}.json", subset)
            sizes[f"{name}.json"] = (len(chosen), len(images), len(subset["annotations"]))
        else:
            (folder / f"{name}.json").unlink(missing_ok=True)
    kept = sum(sizes[f"{name}.json"][1] for name in ("train", "val", "test"))
    return Split(sizes, cities, weeks * ("period" in parts.values()), len(coco.images) - kept)


def _group_by_run(coco: Coco, appealed: set[int]) -> dict[str, _Run]:
    runs: dict[str, _Run] = {}
    videos = set(coco.image[coco.frame >= 0].tolist())
    for at, (image, name) in enumerate(zip(coco.images, assign_runs(coco), strict=True)):
        own = at in videos or (name is None and at in appealed)
        key = (get_name(image, "run") or image.name) if own else name
        if key is None:
            raise InputError(
                f"{coco.source}: {image.name} has no attribute `run`, and lies in no folder. "
                "Name each picture's capture run."
            )
        run = runs.setdefault(key, _Run())
        run.images.append(at)
        run.appeals += at in appealed
        run.cities.update(filter(None, [get_name(image, "city")]))
        if (time_s := get_time_s(coco, at)) is not None:
            run.latest_s = time_s if run.latest_s is None else max(time_s, run.latest_s)
    return runs


def _choose_cities(coco: Coco, runs: dict[str, _Run], named: Sequence[str] | None) -> list[str]:
    sizes: Counter[str] = Counter()
    for run in runs.values():
        sizes.update(dict.fromkeys(run.cities, run.size) if run.size else {})
    if named is None:
        return sorted(sizes, key=lambda city: (sizes[city], city))[: len(sizes) > 1]
    cities = [normalise_name(city) for city in named]
    for city in set(cities) - {*sizes, "none"}:
        raise UsageError(f"{coco.source}: no picture is from {city!r}. Check its spelling.")
    return [city for city in cities if city in sizes]


def _hold_out_runs(runs: dict[str, _Run], cities: list[str], weeks: float) -> dict[str, str]:
    times_s = (run.latest_s for run in runs.values() if run.size and run.latest_s is not None)
    end_s, parts = max(times_s, default=math.inf), {}
    for name, run in runs.items():
        if run.cities & set(cities):
            parts[name] = "city"
        elif weeks and run.latest_s is not None and end_s - run.latest_s < weeks * _WEEK_S:
            parts[name] = "period"
    return parts


def _assign_parts(
    coco: Coco, runs: dict[str, _Run], rules: Rules
) -> tuple[dict[str, str], list[str], float]:
    """Assign each run `train`, `val` or a `_HELD_OUT` reason. Also return the cities and weeks.

    If the defaults leave too few runs, the held-out period is dropped first, and then the city.
    """
    wanted_cities = _choose_cities(coco, runs, rules.cities)
    all_weeks = (FROZEN_WEEKS, 0) if rules.frozen_weeks is None else (rules.frozen_weeks,)
    for cities, weeks in product([wanted_cities, *[[]] * (rules.cities is None)], all_weeks):
        parts = _hold_out_runs(runs, cities, weeks)
        free = [name for name, run in runs.items() if run.size and name not in parts]
        needed = ["val"] if any(runs[name].size for name in parts) else ["run", "val"]
        if len(free) > len(needed):
            parts |= _allocate_runs({name: runs[name] for name in free}, needed, rules.share)
            return dict.fromkeys(runs, "train") | parts, cities, weeks
    raise InputError(
        f"{coco.source}: it has {len(runs)} capture runs, which are too few to split: train, val"
        " and test each need one. Label more, or give --frozen-weeks 0 and --hold-out-city none."
    )


def _allocate_runs(runs: dict[str, _Run], needed: list[str], share: float) -> dict[str, str]:
    """Give each `needed` part about its share and at least one run, leaving a run to train on."""
    # Hash order is independent of the file's order, and changes little as runs are added.
    free = sorted(runs, key=lambda name: (runs[name].appeals > 0, _hash_name(name)))
    wanted, parts = share * sum(run.size for run in runs.values()), dict[str, str]()
    for at, part in enumerate(needed):
        chosen, taken = list[str](), 0
        for name in free:
            fits = taken + runs[name].size / 2 <= wanted and not (chosen and runs[name].appeals)
            if fits and len(free) - len(chosen) > len(needed) - at:
                chosen.append(name)
                taken += runs[name].size
        parts |= dict.fromkeys(chosen or [min(free, key=lambda name: runs[name].size)], part)
        free = [name for name in free if name not in parts]
    return parts


def _hash_name(name: str) -> bytes:
    return hashlib.sha256(ascii(name).encode()).digest()


def _make_subset(raw: dict[str, Any], parts: dict[int, str], name: str) -> dict[str, Any]:
    images = []
    for at in sorted(parts):
        image = raw["images"][at]
        held_out = {"held_out": parts[at]} if parts[at] in _HELD_OUT else {}
        images.append(image | {"attributes": (image.get("attributes") or {}) | held_out})
    ids = {normalise_text(image["id"]) for image in images}
    info = raw["info"] if isinstance(raw.get("info"), dict) else {}
    annotations = [box for box in raw["annotations"] if normalise_text(box["image_id"]) in ids]
    use = name.partition("-")[0]
    return raw | {"info": info | {"use": use}, "images": images, "annotations": annotations}
