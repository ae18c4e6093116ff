"""Intervals for scores between 0 and 1."""

import math
from collections.abc import Sequence
from statistics import fmean

from pytest_verdict.core.summary import Estimate, Interval

_Z = 1.959963984540054


def wilson_interval(share: float, size: float) -> Interval:
    spread = _Z * _Z / size
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread * spread / 4) / (1 + spread)
    return max(0.0, centre - half), min(1.0, centre + half)


def estimate_mean(values: Sequence[float]) -> Estimate:
    mean = fmean(values)
    return Estimate(value=mean, interval=wilson_interval(mean, len(values)))
