from collections import Counter

import numpy as np
import pytest
from support import streetveil

from streetveil.evaluate.evaluation import Criteria
from streetveil.labelling.audit import (
    compute_audit,
    equal_cell_weights,
    objects_needed,
    pictures_needed,
)
from streetveil.labelling.recall import measure_labelling_recall
from streetveil.labelling.tiling import Stratum, solve_probabilities
from streetveil.reports.audit import build_audit_report
from streetveil.workspace.rounds import Entry, Round
from streetveil.workspace.tiles import Label, Proposal, Tile

SMALL, LARGE = 12, 40
CELLS = {SMALL: ("face", "8-16 px"), LARGE: ("face", "32-64 px")}


def test_the_worked_figures():
    assert objects_needed(0.015, 0.005) == 1584
    assert pictures_needed(1584, 0.04, 3.2) == 12_375
    printed = streetveil("audit", "size").stdout
    assert ("1,584" in printed, "12,375" in printed) == (True, True)


def simulated_tile(rng, miss_rate):
    """A tile, its true labels and its misses. Half of the misses leave no candidate at all."""
    labels, proposals, cells, misses = [], [], set(), 0
    for at in range(rng.poisson(2.5) * (rng.random() < 0.3)):
        width = SMALL if rng.random() < 0.2 else LARGE
        x0, y0, x1, y1 = xyxy = (20.0 + 60 * at, 50.0, 20.0 + 60 * at + width, 50.0 + width)
        missed = rng.random() < miss_rate * (3 if width == SMALL else 0.5)
        labels.append(Label(label="face", bbox=(x0, y0, width, width)))
        misses += missed
        if not missed or rng.random() < 0.5:
            rect = None if missed else (x0 - 3, y0 - 3, x1 + 3, y1 + 3)
            proposals.append(Proposal(kind=0, xyxy=xyxy, score=0.5, rect=rect))
            cells.add(CELLS[width])
    whole = (0, 0, 1000, 1000)
    tile = Tile(
        name="a", run="r", sha256="", size_wh=whole[2:], wraps=False, frame=None, time_s=0,
        core=whole, window=whole, probability=1, why="", proposals=tuple(proposals),
    )  # fmt: skip
    return tile, tuple(labels), Stratum(frozenset(cells), 0), misses


def audits(miss_rate, tiles, repeats):
    """The true rate of one fleet, and what independent audits of it say."""
    rng = np.random.default_rng(0)
    fleet = [simulated_tile(rng, miss_rate) for _ in range(8000)]
    census = Counter(traits for _, _, traits, _ in fleet)
    chances = solve_probabilities(census, equal_cell_weights(census), tiles)
    entries = [
        Entry(at, tile.model_copy(update={"probability": chances[traits]}), False, labels, None)
        for at, (tile, labels, traits, _) in enumerate(fleet)
    ]
    each = np.array([entry.tile.probability for entry in entries])
    assert each.max() > 5 * each.min() or tiles >= len(fleet)
    round_ = Round(1, "audit", 0, each.min(), 0, 0)
    samples = (np.flatnonzero(rng.random(len(each)) < each) for _ in range(repeats))
    results = [compute_audit(round_, [entries[at] for at in rows], Criteria()) for rows in samples]
    return sum(one[3] for one in fleet) / sum(len(one[1]) for one in fleet), results


@pytest.mark.slow
def test_over_simulated_audits_the_estimate_is_unbiased_and_its_interval_covers():
    truth, results = audits(0.06, 500, 200)
    rates = np.array([one.exposed.rate for one in results])
    assert abs(rates.mean() - truth) < 3 * rates.std() / np.sqrt(len(rates)) < 0.1 * truth
    assert np.mean([one.exposed.low <= truth <= one.exposed.high for one in results]) >= 0.95
    assert np.median([one.exposed.high - one.exposed.low for one in results]) < 2 * truth
    assert b"The launch criteria are not met: face, 8" in build_audit_report(results[0], {}).html()


def test_an_audit_without_misses_passes_only_once_it_is_large_enough():
    assert [audits(0, tiles, 1)[1][0].ok for tiles in (200, 8000)] == [False, True]


def test_the_recall_of_the_labelling_matches_boxes_and_has_an_interval():
    def measure(*pairs):
        tile = simulated_tile(np.random.default_rng(0), 0)[0]
        return measure_labelling_recall(Entry(0, tile, True, *pair) for pair in pairs)

    faces = [Label(label="face", bbox=(50 * at, 0, 30, 30)) for at in range(9)]
    plate, twice = Label(label="plate", bbox=faces[0].bbox), [faces[0]] * 2
    many = measure((faces[:8], faces[:1]))
    assert (many.recall, many.low, many.high) == pytest.approx((1, 0.025, 1))
    assert [
        measure(pair).recall
        for pair in ((faces[:8], faces[8:]), ([plate], faces[:1]), (faces, twice), (faces, []))
    ] == [0, 0, 0.5, None]
    worked = measure(*[(faces[:1], faces[:1])] * 1285, *[([], faces[:1])] * 127)
    assert (worked.recall, worked.low, worked.high) == pytest.approx(
        (0.910, 0.894, 0.924), abs=1e-3
    )


def test_a_small_delivery_that_is_labelled_in_full_is_a_census():
    def audit(miss_rate, unlabelled=0):
        rng = np.random.default_rng(0)
        tiles = [simulated_tile(rng, miss_rate)[:2] for _ in range(30)]
        entries = [
            Entry(at, tile, False, labels if at >= unlabelled else None, None)
            for at, (tile, labels) in enumerate(tiles)
        ]
        result = compute_audit(Round(1, "audit", 0, 1.0, 0, 0), entries, Criteria())
        return result, build_audit_report(result, {})

    clean, page = audit(0)
    assert (clean.ok, clean.is_census, clean.exposed.upper) == (True, True, 0)
    assert "met, by a census" in page.verdict
    assert b"and for no others" in page.html()
    assert "too many misses, by a census" in audit(0.3)[1].verdict
    partial, page = audit(0, unlabelled=1)
    assert (partial.ok, partial.is_census) == (False, False)
    assert "1 of 30 tiles are not labelled" in " ".join(page.warnings)


def test_a_miss_that_was_labelled_only_blind_fails_a_census():
    tile = simulated_tile(np.random.default_rng(0), 0)[0].model_copy(update={"proposals": ()})
    entry = Entry(0, tile, True, (), (Label(label="face", bbox=(9, 9, 30, 30)),))
    result = compute_audit(Round(1, "audit", 0, 1.0, 0, 0), [entry], Criteria())
    assert (result.is_census, result.ok, result.exposed.events) == (True, False, 1)
