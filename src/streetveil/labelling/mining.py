"""Sampling weights for the tiles that are most useful to label for training."""

from collections.abc import Mapping, Sequence

from streetveil.evaluate.slices import SIZE_BANDS
from streetveil.evaluate.weak_cells import WeakCell
from streetveil.kinds import MAIN_KINDS
from streetveil.labelling.tiling import CellKey, Stratum, Weights

DISAGREEMENT, WEAK_CELL, RANDOM = "disagreement", "weak cell", "random"
#: Random tiles find objects that have no candidate, and give every tile a known probability.
SHARES = {DISAGREEMENT: 0.5, WEAK_CELL: 0.3, RANDOM: 0.2}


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
