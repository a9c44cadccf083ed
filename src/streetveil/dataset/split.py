"""Splitting labels by whole capture runs, so that no view of a face is on both sides."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streetveil.dataset.runs import run_of, time_of, word_of
from streetveil.errors import InputError, UsageError
from streetveil.evaluate.pairing import is_appeal
from streetveil.files.coco import Coco, parse_coco
from streetveil.files.documents import read_json, write_json

_WEEK_S = 7 * 86_400
# Why a run is in the test set. Each is also written as a set of its own.
_HELD_OUT = ("city", "period", "run")


@dataclass(frozen=True)
class Rules:
    """How to split.

    Attributes:
        cities: Those to hold out. By default the smallest, if there are several.
        frozen_weeks: A run that reaches into this latest period is held out. 0 holds out none.
        share: Of the other pictures, about how many go to `val`; and to `test`, if neither a city
            nor a period is held out.
    """

    cities: Sequence[str] | None = None
    frozen_weeks: float = 6
    share: float = 0.15

    def __post_init__(self) -> None:
        if not (0 <= self.frozen_weeks < 1e6 and 0 < self.share < 0.5):
            raise UsageError("--frozen-weeks cannot be negative, and --share lies from 0 to 0.5.")


@dataclass(frozen=True)
class Split:
    """By file, its runs, pictures and boxes. `left_out` counts held-out pictures with appeals."""

    sizes: dict[str, tuple[int, int, int]]
    cities: list[str]
    left_out: int


@dataclass
class _Run:
    images: list[int] = field(default_factory=list)
    cities: set[str] = field(default_factory=set)
    latest_s: float | None = None
    has_appeal: bool = False


def split_labels(path: Path, folder: Path, rules: Rules) -> Split:
    """Write `train.json`, `val.json` and `test.json`, and each held-out part on its own."""
    raw = read_json(path)
    coco = parse_coco(raw, str(path))
    if coco.info.get("never_for_evaluation"):
        raise InputError(f"{path}: these are confirmed misses. Give them to `train` unsplit.")
    ids = {str(one["image_id"]) for one in raw["annotations"] if is_appeal(one.get("attributes"))}
    appealed = {
        at
        for at, image in enumerate(raw["images"])
        if str(image["id"]) in ids or is_appeal(image.get("attributes"))
    }
    runs = _runs(coco, appealed)
    cities = _held_cities(coco, runs, rules.cities)
    fates = _fates(coco, runs, cities, rules)

    wanted = {"train": ["train"], "val": ["val"], "test": [*_HELD_OUT]}
    wanted |= {f"test-{fate}": [fate] for fate in _HELD_OUT[:2]}
    if path.resolve() in [(folder / f"{name}.json").resolve() for name in wanted]:
        raise UsageError(f"{path} would be overwritten. Choose another output folder.")
    sizes = {}
    for name, own in wanted.items():
        chosen = {run: fate for run, fate in fates.items() if fate in own}
        images = {
            at: fate
            for run, fate in chosen.items()
            for at in runs[run].images
            if fate == "train" or at not in appealed
        }
        if images or "-" not in name:
            part = _part(raw, images, name)
            write_json(folder / f"{name}.json", part)
            sizes[f"{name}.json"] = (len(chosen), len(images), len(part["annotations"]))
        else:
            (folder / f"{name}.json").unlink(missing_ok=True)
    kept = sum(sizes[f"{name}.json"][1] for name in ("train", "val", "test"))
    return Split(sizes, cities, len(coco.images) - kept)


def _runs(coco: Coco, appealed: set[int]) -> dict[str, _Run]:
    runs: dict[str, _Run] = {}
    videos = set(coco.image[coco.frame >= 0].tolist())
    for at, image in enumerate(coco.images):
        name = (word_of(image, "run") or image.name) if at in videos else run_of(coco, at)
        if name is None:
            raise InputError(
                f"{coco.source}: {image.name} has no attribute `run`, and lies in no folder. "
                "Name each picture's capture run."
            )
        run = runs.setdefault(name, _Run())
        run.images.append(at)
        run.cities.update(filter(None, [word_of(image, "city")]))
        run.has_appeal |= at in appealed
        if (time_s := time_of(coco, at)) is not None:
            run.latest_s = time_s if run.latest_s is None else max(time_s, run.latest_s)
    return runs


def _held_cities(coco: Coco, runs: dict[str, _Run], named: Sequence[str] | None) -> list[str]:
    sizes: Counter[str] = Counter()
    for run in runs.values():
        sizes.update(dict.fromkeys(run.cities, len(run.images)))
    if named is None:
        return sorted(sizes, key=lambda city: (sizes[city], city))[: len(sizes) > 1]
    cities = [" ".join(city.casefold().split()) for city in named]
    for city in set(cities) - {*sizes, "none"}:
        raise UsageError(f"{coco.source}: no picture is from {city!r}. Check its spelling.")
    return [city for city in cities if city in sizes]


def _fates(coco: Coco, runs: dict[str, _Run], cities: list[str], rules: Rules) -> dict[str, str]:
    """For each run: `train`, `val`, or why it is held out."""
    end_s = max((run.latest_s for run in runs.values() if run.latest_s is not None), default=0)
    fates = {}
    for name, run in runs.items():
        if run.cities & set(cities):
            fates[name] = "city"
        elif run.latest_s is not None and end_s - run.latest_s < rules.frozen_weeks * _WEEK_S:
            fates[name] = "period"
    # In an order that owes nothing to the file's, and changes little as runs are added.
    free = sorted(set(runs) - set(fates), key=lambda name: (runs[name].has_appeal, _hash(name)))
    needed = ["val"] if fates else ["run", "val"]
    if len(free) <= len(needed):
        held = Counter(fates.values())
        raise InputError(
            f"{coco.source}: of its {len(runs)} capture runs, {held['city']} are in a held-out "
            f"city and {held['period']} in the frozen period, which leaves too few to split. "
            "Label more runs, or use --frozen-weeks and --hold-out-city."
        )
    wanted = rules.share * _pictures(runs[name] for name in free)
    for at, fate in enumerate(needed):
        taken = 0
        while len(free) > len(needed) - at and taken < wanted:
            if taken and (
                runs[free[0]].has_appeal or taken + len(runs[free[0]].images) / 2 > wanted
            ):
                break
            taken += len(runs[free[0]].images)
            fates[free.pop(0)] = fate
    return fates | dict.fromkeys(free, "train")


def _hash(name: str) -> bytes:
    return hashlib.sha256(ascii(name).encode()).digest()


def _pictures(runs: Iterable[_Run]) -> int:
    return sum(len(run.images) for run in runs)


def _part(raw: dict[str, Any], fates: dict[int, str], name: str) -> dict[str, Any]:
    images = []
    for at in sorted(fates):
        image = raw["images"][at]
        held_out = {"held_out": fates[at]} if fates[at] in _HELD_OUT else {}
        images.append(image | {"attributes": (image.get("attributes") or {}) | held_out})
    ids = {str(image["id"]) for image in images}
    info = raw["info"] if isinstance(raw.get("info"), dict) else {}
    return raw | {
        "info": info | {"use": name.partition("-")[0]},
        "images": images,
        "annotations": [one for one in raw["annotations"] if str(one["image_id"]) in ids],
    }
