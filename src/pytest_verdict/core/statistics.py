"""95% intervals for scores from 0 to 1, and what paired differences do and do not show."""

import math
import sys
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean, pstdev
from typing import NamedTuple

from pytest_verdict.core.comparison import Conclusion
from pytest_verdict.core.summary import Estimate

Z = NormalDist().inv_cdf(0.975)
SIGNIFICANCE = 0.05
# More cases would settle a question if they would do so four times in five.
_POWER = NormalDist().inv_cdf(0.8)
# With less of a gap than this to go by, the number of cases is that for a gap worth finding.
_NO_GAP, _GAP_WORTH_FINDING = 0.01, 0.05

_MOST_EXACT = 60
# Differences are counted in this many steps of the largest. It divides by 1 to 6, 8 and 10.
_STEPS = 120


def estimate_mean(values: Sequence[float], low: float = 0.0, high: float = 1.0) -> Estimate:
    """The mean, with Agresti and Coull's interval extended from passes and fails to any scores.

    About two imagined scores are added at each end of the scale. Twenty perfect scores then still
    leave room for a failure that has not been seen yet, where a t interval or a bootstrap would
    claim certainty. Scores that vary little get a narrower interval than passes and fails do.
    """
    total, weight = math.fsum(values), Z * Z / 2 / (high - low)
    mean, size = total / len(values), len(values) + 2 * weight
    centre = (total + weight * (low + high)) / size
    squares = math.fsum([(value - centre) ** 2 for value in values])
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


class Gap(NamedTuple):
    """What one set of paired differences shows."""

    mean: Estimate
    conclusion: Conclusion
    p_value: float
    corrected_p_value: float
    cases_needed: int | None


class Margin(NamedTuple):
    """`holds` is `None` when the cases show neither that it does nor that it does not."""

    holds: bool | None
    at_worst: float
    cases_needed: int | None = None


def conclude(family: Sequence[Sequence[float]]) -> list[Gap]:
    """Among equal candidates, the chance that any one of these is not `cannot tell` is 5%."""
    p_values = [chance_of_gap(differences) for differences in family]
    gaps = []
    for differences, p, corrected in zip(family, p_values, holm(p_values), strict=True):
        mean = _estimate(differences, corrected)
        if corrected < SIGNIFICANCE:
            conclusion: Conclusion = "better" if mean.value > 0 else "worse"
            gaps.append(Gap(mean, conclusion, p, corrected, None))
        else:
            needed = _cases_to_tell(differences, SIGNIFICANCE / len(family))
            gaps.append(Gap(mean, "cannot tell", p, corrected, needed))
    return gaps


def within_margin(differences: Sequence[float], margin: float, corrected_p: float) -> Margin:
    """Whether the true mean is above `-margin`, by the interval that is shown beside it."""
    at_worst, at_best = _estimate(differences, corrected_p).interval
    if at_worst > -margin or at_best < -margin:
        return Margin(at_worst > -margin, at_worst)
    mean, spread = fmean(differences), pstdev(differences)
    room = max(abs(mean + margin), min(margin, _NO_GAP), 1e-9)

    def settles(size: int) -> bool:
        return _allowance(mean, spread, size) + _POWER * spread / math.sqrt(size) < room

    return Margin(None, at_worst, _first_size(len(differences), settles))


def _estimate(differences: Sequence[float], corrected_p: float) -> Estimate:
    """The mean with a 95% interval, which leaves out zero exactly when the test does."""
    mean, spread, size = fmean(differences), pstdev(differences), len(differences)
    gap = abs(mean)
    near, far = gap - _allowance(gap, spread, size), gap + _allowance(-gap, spread, size)
    if corrected_p >= SIGNIFICANCE:
        near = min(near, 0.0)
    elif near <= 0:
        # Miettinen's test-based limit: the p says how many standard errors the gap is from zero.
        near = gap * (1 + Z / NormalDist().inv_cdf(max(corrected_p / 2, sys.float_info.min)))
    far = min(far, 1.0)
    return Estimate(value=mean, interval=(near, far) if mean >= 0 else (-far, 0 - near))


def _allowance(mean: float, spread: float, size: int) -> float:
    """How far the true mean may be below the one seen, by Wilson's bound extended to any scores.

    The doubt that is hardest to dispel is a share of total losses that these cases happened to
    miss. This is the drop at which that share would put the mean seen `Z` standard errors high.
    """
    fall = 1 + mean
    if fall <= 0:
        return 0.0
    a, b, c = size + Z * Z, Z * Z * (spread**2 / fall - fall), -((Z * spread) ** 2)
    return (math.sqrt(b * b - 4 * a * c) - b) / (2 * a)


def _cases_to_tell(differences: Sequence[float], significance: float) -> int:
    gap = abs(fmean(differences))
    gap = gap if gap >= _NO_GAP else _GAP_WORTH_FINDING
    changed = sum(abs(difference) > 1e-9 for difference in differences) / len(differences)
    # Where no case differs, the gap would have to come from cases that are lost outright.
    size_of_change = math.sqrt(fmean([difference**2 for difference in differences]) or gap)
    reach = NormalDist().inv_cdf(1 - significance / 2) * size_of_change
    reach += _POWER * (pstdev(differences) if changed else size_of_change)
    # However large the changes, too few of them could all have gone one way by chance.
    fewest = (1 - math.log2(significance)) / (changed or gap)
    return _first_size(len(differences), lambda size: size >= max(fewest, (reach / gap) ** 2))


def _first_size(present: int, settles: Callable[[int], bool]) -> int:
    """The first round number of cases, above those at hand, that would do."""
    size = present
    while True:
        step: int = 10 ** max(0, len(str(size)) - 2)
        size += step - size % step
        if settles(size):
            return size
