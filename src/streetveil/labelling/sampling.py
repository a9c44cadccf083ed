"""Drawing a round of tiles from a delivery's stored candidates."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streetveil.candidates import Candidates
from streetveil.decide.threshold import keep_plausible, passes_threshold
from streetveil.errors import InputError, UsageError
from streetveil.evaluate.slices import SIZE_BANDS
from streetveil.evaluate.weak_cells import WeakCell, read_weak_cells
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Rect
from streetveil.kinds import MAIN_KINDS, Kind, parse_kind
from streetveil.labelling import tiling
from streetveil.labelling.audit import equal_cell_weights
from streetveil.labelling.tiling import CellKey, Stratum, Weights
from streetveil.pipeline.delivery import Delivery
from streetveil.regions import Region
from streetveil.workspace import rounds
from streetveil.workspace.records import Record
from streetveil.workspace.rounds import Purpose
from streetveil.workspace.tiles import Proposal, Tile

MAX_TILES = 1_000_000
DISAGREEMENT, WEAK_CELL, RANDOM = "disagreement", "weak cell", "random"
#: Random tiles find objects that have no candidate, and give every tile a known probability.
SHARES = {DISAGREEMENT: 0.5, WEAK_CELL: 0.3, RANDOM: 0.2}


@dataclass(frozen=True)
class DrawnRound:
    """A new round. `by_reason` counts its tiles by what they were drawn for."""

    round: int
    population: int
    by_reason: dict[str, int]


@dataclass(frozen=True)
class _TileSite:
    """A tile that may be drawn. `added` holds what other views added to its picture."""

    record: Record
    frame: int | None
    time_s: float
    found: Candidates
    added: list[Region]
    core: Rect
    stratum: Stratum


def draw_audit(
    delivery: Delivery, count: int | None, per_cell: int, seed: int | None
) -> DrawnRound:
    """Draw an audit of about `count` tiles, or else enough for `per_cell` objects in each cell."""

    def design(census: Mapping[Stratum, int]) -> tuple[Weights, float]:
        weights = equal_cell_weights(census)
        enough = sum(
            min(per_cell * sum(weights(stratum).values()), 1) * number
            for stratum, number in census.items()
        )
        return weights, count or enough

    return _draw_round(delivery, "audit", design, set(), seed)


def mine_tiles(
    delivery: Delivery, count: int, evaluation: Path | None, seed: int | None
) -> DrawnRound:
    """Draw about `count` tiles to train on, skipping those of earlier training rounds."""
    weak = read_weak_cells(evaluation) if evaluation else []
    taken = {
        (entry.tile.name, entry.tile.frame, entry.tile.core)
        for round_ in rounds.read_rounds(delivery.store)
        if round_.purpose == "training"
        for entry in rounds.read_entries(delivery.store, round_.id)
    }
    return _draw_round(
        delivery, "training", lambda census: (mining_weights(census, weak), count), taken, seed
    )


def mining_weights(census: Mapping[Stratum, int], weak: Sequence[WeakCell]) -> Weights:
    """Weights that divide a round by `SHARES`. A share with no eligible tile goes to the others.

    Before it is labelled, a tile is known only by its candidates' class and size. Without an
    evaluation, the weak cells are taken to be the smallest.
    """
    ratios: dict[CellKey, float] = (
        {} if weak else {(kind.label, SIZE_BANDS[0]): 1 for kind in MAIN_KINDS}
    )
    for key, ratio in weak:
        cell = (key.get("class", ""), key.get("size", ""))
        ratios[cell] = max(ratios.get(cell, 0), ratio)

    def score_reasons(stratum: Stratum) -> dict[str, float]:
        weakest = max((ratios.get(cell, 0) for cell in stratum.cells), default=0)
        return {DISAGREEMENT: stratum.disputes, WEAK_CELL: weakest, RANDOM: 1}

    totals = {
        reason: sum(score_reasons(stratum)[reason] * count for stratum, count in census.items())
        for reason in SHARES
    }
    return lambda stratum: {
        reason: SHARES[reason] * score / totals[reason]
        for reason, score in score_reasons(stratum).items()
        if score
    }


def _draw_round(
    delivery: Delivery,
    purpose: Purpose,
    design: Callable[[Mapping[Stratum, int]], tuple[Weights, float]],
    taken: set[tuple[str, int | None, Rect]],
    seed: int | None,
) -> DrawnRound:
    """Draw each tile independently, with its own probability, so the count varies a little."""

    def list_sites() -> Iterator[_TileSite]:
        for record in delivery.records():
            for site in _list_record_sites(delivery, record):
                if (record.name, site.frame, site.core) not in taken:
                    yield site

    digest = rounds.hash_delivery(delivery.records())
    census = Counter(site.stratum for site in list_sites())
    if not census:
        raise InputError(f"{delivery.work}: no tile is left to draw. Blur more pictures.")
    (weights, count), rng, drawn = design(census), np.random.default_rng(seed), []
    if count > MAX_TILES:
        raise UsageError(f"a round has at most {MAX_TILES:,} tiles. Ask for fewer.")
    probabilities = tiling.solve_probabilities(census, weights, count)
    models = set()
    for site in list_sites():
        if site.stratum not in probabilities:
            raise InputError(f"{delivery.work}: a job is changing it. Wait for that to end.")
        if rng.random() < probabilities[site.stratum]:
            reasons, shares = zip(*weights(site.stratum).items(), strict=True)
            why = reasons[rng.choice(len(shares), p=np.divide(shares, sum(shares)))]
            drawn.append(_make_tile(site, probabilities[site.stratum], why))
            models.add(site.record.detector_label)
    lowest = min(probabilities.values())
    number = rounds.add_round(delivery.store, purpose, drawn, lowest, sorted(models), digest, rng)
    by_reason = Counter(tile.why for tile in drawn)
    return DrawnRound(number, census.total(), dict(by_reason.most_common()))


def _list_record_sites(delivery: Delivery, record: Record) -> Iterator[_TileSite]:
    for number, (found, frame) in enumerate(delivery.work.frames(record)):
        likely = keep_plausible(found.of_kinds(MAIN_KINDS), record.thresholds)
        added = [region for region in frame.automatic if region.reason != "detected"]
        added = [region for region in added if parse_kind(region.label, MAIN_KINDS) is not None]
        at = number if record.frames else None
        for core, stratum in tiling.split_into_tiles(record.canvas, likely, added):
            yield _TileSite(record, at, frame.time_s, likely, added, core, stratum)


def _make_tile(site: _TileSite, probability: float, why: str) -> Tile:
    record, found = site.record, site.found
    window = tiling.add_margin(record.canvas, site.core)
    rects = boxes.dilate(found.xyxy, record.settings["dilation"]).tolist()
    kept = passes_threshold(found, record.thresholds)
    proposals = [
        Proposal(kind=kind, xyxy=(x0, y0, x1, y1), score=score, rect=rects[i] if kept[i] else None)
        for i, (x0, y0, x1, y1, score, kind) in enumerate(found.rows())
    ]
    added = [
        Proposal(kind=Kind[item.label.upper()], xyxy=item.box, score=item.score or 0, disputed=True)
        for item in site.added
    ]
    promoted = {tuple(np.round(box.xyxy)) for box in added}
    own = [box for box in proposals if tuple(np.round(box.xyxy)) not in promoted or box.rect]
    bounds, wrap_px = np.array(window, float), record.canvas.wrap_px
    near = [box for box in own + added if boxes.shared_areas(np.array(box.xyxy), bounds, wrap_px)]
    assert record.input is not None
    return Tile(
        name=record.name, run=record.run, sha256=record.input.sha256, size_wh=record.size_wh,
        wraps=record.wraps, frame=site.frame, time_s=site.time_s, core=site.core, window=window,
        probability=probability, why=why, proposals=tuple(near),
    )  # fmt: skip
