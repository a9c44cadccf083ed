"""Drawing a round of tiles from a delivery's stored candidates."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streetveil.candidates import Candidates
from streetveil.decide.threshold import keep_plausible, passes_threshold
from streetveil.errors import InputError, UsageError
from streetveil.evaluate.weak_cells import read_weak_cells
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Rect
from streetveil.kinds import Kind
from streetveil.labelling.audit import even_weights
from streetveil.labelling.mining import mining_weights
from streetveil.labelling.tiling import (
    Stratum,
    Weights,
    add_margin,
    solve_probabilities,
    split_into_tiles,
)
from streetveil.regions import Region
from streetveil.review.delivery import Delivery
from streetveil.workspace import rounds
from streetveil.workspace.records import Record
from streetveil.workspace.rounds import Purpose
from streetveil.workspace.tiles import Proposal, Tile

MAX_TILES = 1_000_000


@dataclass(frozen=True)
class DrawnRound:
    """A new round. `by_reason` counts its tiles by what they were drawn for."""

    round: int
    population: int
    by_reason: dict[str, int]


@dataclass(frozen=True)
class _Spot:
    """A tile that may be drawn. `added` holds what other views added to its picture."""

    record: Record
    frame: int | None
    time_s: float
    found: Candidates
    added: list[Region]
    core: Rect
    traits: Stratum


def draw_audit(
    delivery: Delivery, count: int | None, per_cell: int, seed: int | None
) -> DrawnRound:
    """An audit of about `count` tiles, or else of enough for `per_cell` objects in each cell."""

    def design(census: Mapping[Stratum, int]) -> tuple[Weights, float]:
        weights = even_weights(census)
        enough = sum(
            min(per_cell * sum(weights(traits).values()), 1) * number
            for traits, number in census.items()
        )
        return weights, count or enough

    return _draw(delivery, "audit", design, set(), seed)


def mine_tiles(
    delivery: Delivery, count: int, evaluation: Path | None, seed: int | None
) -> DrawnRound:
    """A round of about `count` tiles to train on, none of which an earlier one has."""
    weak = read_weak_cells(evaluation) if evaluation else []
    taken = {
        (entry.tile.name, entry.tile.frame, entry.tile.core)
        for one in rounds.read_rounds(delivery.store)
        if one.purpose == "training"
        for entry in rounds.read_entries(delivery.store, one.id)
    }
    return _draw(
        delivery, "training", lambda all_: (mining_weights(all_, weak), count), taken, seed
    )


def _draw(
    delivery: Delivery,
    purpose: Purpose,
    design: Callable[[Mapping[Stratum, int]], tuple[Weights, float]],
    taken: set[tuple[str, int | None, Rect]],
    seed: int | None,
) -> DrawnRound:
    """Each tile is drawn on its own, by its own chance, so the count varies a little."""

    def spots() -> Iterator[_Spot]:
        every = (spot for record in delivery.records() for spot in _spots(delivery, record))
        return (one for one in every if (one.record.name, one.frame, one.core) not in taken)

    census = Counter(spot.traits for spot in spots())
    if not census:
        raise InputError(f"{delivery.work}: no tile is left to draw. Blur more pictures.")
    (weights, count), rng, drawn = design(census), np.random.default_rng(seed), []
    if count > MAX_TILES:
        raise UsageError(f"a round has at most {MAX_TILES:,} tiles. Ask for fewer.")
    chances = solve_probabilities(census, weights, count)
    models = set()
    for spot in spots():
        if spot.traits not in chances:
            raise InputError(f"{delivery.work}: a job is changing it. Wait for that to end.")
        if rng.random() < chances[spot.traits]:
            reasons, shares = zip(*weights(spot.traits).items(), strict=True)
            why = reasons[rng.choice(len(shares), p=np.divide(shares, sum(shares)))]
            drawn.append(_tile(spot, chances[spot.traits], why))
            models.add(_maker(spot.record))
    number = rounds.add_round(
        delivery.store, purpose, drawn, min(chances.values()), sorted(models), rng
    )
    return DrawnRound(number, census.total(), dict(Counter(one.why for one in drawn).most_common()))


def _maker(record: Record) -> str:
    pairs = zip(record.thresholds, Kind, strict=False)
    limits = " and ".join(f"{threshold:g} for {kind.label}s" for threshold, kind in pairs)
    return f"{record.model_label}, from {limits}"


def _spots(delivery: Delivery, record: Record) -> Iterator[_Spot]:
    for number, (found, frame) in enumerate(delivery.work.frames(record)):
        likely = keep_plausible(found, record.thresholds)
        added = [region for region in frame.automatic if region.reason != "detected"]
        at = number if record.frames else None
        for core, traits in split_into_tiles(record.canvas, likely, added):
            yield _Spot(record, at, frame.time_s, likely, added, core, traits)


def _tile(spot: _Spot, probability: float, why: str) -> Tile:
    record, found, window = spot.record, spot.found, add_margin(spot.record.canvas, spot.core)
    rects = boxes.dilate(found.xyxy, record.settings["dilation"]).tolist()
    kept = passes_threshold(found, record.thresholds)
    proposals = [
        Proposal(
            kind=kind, xyxy=(x0, y0, x1, y1), score=score, rect=rects[at] if kept[at] else None
        )
        for at, (x0, y0, x1, y1, score, kind) in enumerate(found.rows())
    ]
    others = [
        Proposal(kind=Kind[one.label.upper()], xyxy=one.box, score=one.score or 0, disputed=True)
        for one in spot.added
    ]
    promoted = {tuple(np.round(one.xyxy)) for one in others}
    near = [
        one
        for one in (
            *(p for p in proposals if tuple(np.round(p.xyxy)) not in promoted or p.rect),
            *others,
        )
        if boxes.shared_areas(np.array(one.xyxy), np.array(window, float), record.canvas.wrap_px)
    ]
    assert record.input is not None
    return Tile(
        name=record.name, run=record.run, sha256=record.input.sha256, size_wh=record.size_wh,
        wraps=record.wraps, frame=spot.frame, time_s=spot.time_s, core=spot.core, window=window,
        probability=probability, why=why, proposals=tuple(near),
    )  # fmt: skip
