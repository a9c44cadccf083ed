"""Converting between scores and logits. SciPy's functions for this are slow to import."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streetveil.detect.model import LOWEST_SCORE


def logit(score: ArrayLike) -> NDArray[np.float64]:
    """The logarithm of a score's odds, which is infinite at 0 and 1."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.divide(score, np.subtract(1, score))), np.float64)


def expit(logits: ArrayLike) -> NDArray[np.float64]:
    """The score that has these logits."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(np.negative(logits))), np.float64)


def score_logit(score: NDArray[np.float64]) -> NDArray[np.float64]:
    """The logit of a network's score, within the range that the network can tell apart."""
    return np.asarray(logit(score.clip(LOWEST_SCORE, 1 - LOWEST_SCORE)))
