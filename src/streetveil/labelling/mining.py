"""Which tiles teach the most."""

from collections.abc import Mapping, Sequence

from streetveil.evaluate.slices import SIZE_BANDS
from streetveil.evaluate.weak_cells import WeakCell
from streetveil.kinds import Kind
from streetveil.labelling.tiling import CellKey, Stratum, Weights

DISAGREEMENT, WEAK_CELL, RANDOM = "disagreement", "weak cell", "random"
#: The random fifth finds what the detector has no idea of, and gives every tile a known chance.
SHARES = {DISAGREEMENT: 0.5, WEAK_CELL: 0.3, RANDOM: 0.2}


def mining_weights(census: Mapping[Stratum, int], weak: Sequence[WeakCell]) -> Weights:
    """Weights that spend `SHARES` of a round. A share that no tile can take goes to the others.

    Before it is labelled, a tile is known only by its candidates' class and size. Without an
    evaluation, the weak cells are taken to be the smallest.
    """
    ratios: dict[CellKey, float] = {} if weak else {(one.label, SIZE_BANDS[0]): 1 for one in Kind}
    for key, ratio in weak:
        cell = (key.get("class", ""), key.get("size", ""))
        ratios[cell] = max(ratios.get(cell, 0), ratio)

    def merits(traits: Stratum) -> dict[str, float]:
        weakest = max((ratios.get(cell, 0) for cell in traits.cells), default=0)
        return {DISAGREEMENT: traits.disputes, WEAK_CELL: weakest, RANDOM: 1}

    totals = {
        reason: sum(merits(traits)[reason] * count for traits, count in census.items())
        for reason in SHARES
    }
    return lambda traits: {
        reason: SHARES[reason] * merit / totals[reason]
        for reason, merit in merits(traits).items()
        if merit
    }
