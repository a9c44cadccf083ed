"""Rates with their intervals, and the arithmetic of risk."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from streetveil.evaluate.scenes import Floats, Ints, Mask


@dataclass(frozen=True)
class Rate:
    """A share of some objects.

    Attributes:
        events: The unweighted number of `objects` for which the event happened.
        rate: The share, weighted by sampling probability; None if there are no objects.
        effective: How many independent, equally weighted objects the sample is worth.
        low: With `high`, the exact 95% interval (Clopper and Pearson).
        upper: The one-sided 95% bound, which the launch criteria use.
        lower: The one-sided 95% bound from below.
    """

    objects: int
    events: int
    rate: float | None
    effective: float
    low: float
    high: float
    lower: float
    upper: float


def upper_bound(events: float, objects: float, confidence: float = 0.95) -> float:
    """The exact one-sided upper confidence bound on a rate."""
    return 1.0 if events >= objects else float(betaincinv(events + 1, objects - events, confidence))


def estimate_rate(
    happened: Mask, weights: Floats | None = None, clusters: Ints | None = None
) -> Rate:
    """Estimate the rate of an event, with its confidence bounds.

    Args:
        happened: For each object, whether the event happened.
        weights: One over each object's chance of being in the sample.
        clusters: If given, the interval allows for correlation within a cluster
            (Korn and Graubard).
    """
    if not len(happened):
        return Rate(0, 0, None, 0.0, 0.0, 1.0, 0.0, 1.0)
    shares = np.ones(len(happened)) if weights is None else weights
    shares = shares / shares.sum()
    rate = 1.0 if happened.all() else float(shares[happened].sum())
    effective = round(1 / float((shares**2).sum()), 6)
    # With unequal weights, events among heavily weighted objects lower the effective count.
    if clusters is not None or (weights is not None and np.ptp(weights) > 0):
        groups = np.arange(len(shares)) if clusters is None else clusters
        _, dense = np.unique(groups, return_inverse=True)
        sums = np.bincount(dense, shares * (happened - rate))
        variance = float((sums**2).sum()) * len(sums) / max(len(sums) - 1, 1)
        effective = min(effective, rate * (1 - rate) / variance) if variance > 1e-18 else effective
    hits, others = rate * effective, (1 - rate) * effective
    low, lower = (1 - upper_bound(others, effective, level) for level in (0.975, 0.95))
    high, upper = (upper_bound(hits, effective, level) for level in (0.975, 0.95))
    return Rate(len(happened), int(happened.sum()), rate, effective, low, high, lower, upper)


def count_rate(happened: Mask) -> Rate:
    """Give the rate of an event among all objects that there are, which needs no interval."""
    estimate = estimate_rate(happened)
    if (rate := estimate.rate) is None:
        return estimate
    return replace(estimate, low=rate, high=rate, lower=rate, upper=rate)


def labels_needed(rate: Rate, limit: float) -> int:
    """How many more objects, none of them missed, would bring the upper bound within `limit`."""
    events, enough = (rate.rate or 0) * rate.effective, 1
    while upper_bound(events, rate.effective + enough) > limit:
        enough *= 2
    few = 0
    while enough - few > 1:
        middle = (few + enough) // 2
        fits = upper_bound(events, rate.effective + middle) <= limit
        few, enough = (few, middle) if fits else (middle, enough)
    return enough


def picture_risk(miss_rate: float, objects: float) -> float:
    """The chance that a picture with so many objects has a miss, if misses are independent."""
    return float(1 - (1 - miss_rate) ** objects)


def miss_rate_for(risk: float, objects: float) -> float:
    """The inverse of `picture_risk`."""
    return float(1 - (1 - risk) ** (1 / objects))


def independent_views(single_miss_rate: float, joint_miss_rate: float) -> float | None:
    """The number of independent views that would all be missed at `joint_miss_rate`."""
    if not (0 < single_miss_rate < 1 and joint_miss_rate > 0):
        return None
    return math.log(joint_miss_rate) / math.log(single_miss_rate)


def compute_precision(true_boxes: float, false_boxes: float) -> float | None:
    """The share of boxes that are real; None if there are none."""
    return true_boxes / (true_boxes + false_boxes) if true_boxes + false_boxes else None
