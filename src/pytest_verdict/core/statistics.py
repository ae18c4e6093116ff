"""95% intervals for scores from 0 to 1, and significance tests for paired scores."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from pytest_verdict.core.summary import Estimate

Z = NormalDist().inv_cdf(0.975)

_MOST_EXACT = 60
# Differences are counted in this many steps of the largest. It divides by 1 to 6, 8 and 10.
_STEPS = 120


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


def chance_of_gain(differences: Sequence[float]) -> float:
    """One-sided p: how often a sum this high would arise if each sign were the toss of a coin.

    This sign-flip test assumes nothing about the scores' distribution, and on passes and fails it
    is McNemar's exact test.
    """
    changed = [difference for difference in differences if abs(difference) > 1e-9]
    if not changed:
        return 1.0
    if len(changed) > _MOST_EXACT:
        continuity = min(map(abs, changed))
        return NormalDist(0, math.hypot(*changed)).cdf(continuity - math.fsum(changed))
    step = max(map(abs, changed)) / _STEPS
    sizes = [max(1, round(abs(difference) / step)) for difference in changed]
    gained = sum(size for size, difference in zip(sizes, changed, strict=True) if difference > 0)
    # One big integer holds, in fields of `bits`, how many choices of signs give each total.
    bits, ways = len(sizes) + 1, 1
    for size in sizes:
        ways += ways << size * bits
    return ((ways >> gained * bits) % ((1 << bits) - 1)) / (1 << len(sizes))


def chance_of_gap(differences: Sequence[float]) -> float:
    """Two-sided p: how often a sum this far from zero, either way, would arise by chance."""
    sign = math.copysign(1, math.fsum(differences))
    return min(1.0, 2 * chance_of_gain([sign * difference for difference in differences]))


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p, raised so that a bar on it limits the chance of even one false finding among all."""
    corrected, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        corrected[index] = highest
    return corrected
