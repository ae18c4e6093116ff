"""95% intervals for scores between 0 and 1."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from pytest_verdict.core.summary import Estimate

Z = NormalDist().inv_cdf(0.975)


def estimate_mean(values: Sequence[float], low: float = 0.0, high: float = 1.0) -> Estimate:
    """The mean, with Agresti and Coull's interval extended from passes and fails to any scores.

    About two imagined scores are added at each end of the scale. Twenty perfect scores then still
    leave room for a failure that has not been seen yet, where a t interval or a bootstrap would
    claim certainty. Scores that vary little get a narrower interval than passes and fails do.
    """
    mean, weight = fmean(values), Z * Z / 2 / (high - low)
    size = len(values) + 2 * weight
    centre = (math.fsum(values) + weight * (low + high)) / size
    squares = math.fsum((value - centre) ** 2 for value in values)
    squares += weight * ((low - centre) ** 2 + (high - centre) ** 2)
    half = Z * math.sqrt(squares / (size - 1) / size)
    interval = (max(low, min(mean, centre - half)), min(high, max(mean, centre + half)))
    return Estimate(value=mean, interval=interval)


def estimate_sum(first: Estimate, second: Estimate) -> Estimate:
    """The sum of two independent estimates, each side's margins added in quadrature (MOVER)."""
    total = first.value + second.value
    below = math.hypot(first.value - first.interval[0], second.value - second.interval[0])
    above = math.hypot(first.interval[1] - first.value, second.interval[1] - second.value)
    return Estimate(value=total, interval=(total - below, total + above))
