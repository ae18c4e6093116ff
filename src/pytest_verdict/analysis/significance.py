"""What paired differences, each from -1 to 1, do and do not show."""

import math
import sys
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean, pstdev
from typing import NamedTuple

from pytest_verdict.core.comparison import Conclusion
from pytest_verdict.core.statistics import Z, chance_of_gap, holm
from pytest_verdict.core.summary import Estimate

SIGNIFICANCE = 0.05
# More cases would settle a question if they would do so four times in five.
_POWER = NormalDist().inv_cdf(0.8)
# With less of a gap than this to go by, the number of cases is that for a gap worth finding.
_NO_GAP, _GAP_WORTH_FINDING = 0.01, 0.05


class Outcome(NamedTuple):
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


def conclude(family: Sequence[Sequence[float]]) -> list[Outcome]:
    """Among equal candidates, the chance that any one of these is not `cannot tell` is 5%."""
    p_values = [chance_of_gap(differences) for differences in family]
    outcomes = []
    for differences, p, corrected in zip(family, p_values, holm(p_values), strict=True):
        mean = _estimate(differences, corrected)
        if corrected < SIGNIFICANCE:
            conclusion: Conclusion = "better" if mean.value > 0 else "worse"
            outcomes.append(Outcome(mean, conclusion, p, corrected, None))
        else:
            needed = _cases_to_tell(differences, SIGNIFICANCE / len(family))
            outcomes.append(Outcome(mean, "cannot tell", p, corrected, needed))
    return outcomes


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
