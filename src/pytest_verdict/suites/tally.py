"""Counting one metric's scores."""

from collections import Counter
from collections.abc import Iterable

from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.statistics import estimate_mean
from pytest_verdict.core.summary import Tally


def tally(metric: str, cases: Iterable[CaseResult]) -> Tally:
    scores = [case.scores[metric] for case in cases if metric in case.scores]
    statuses = Counter(score.status for score in scores)
    values = [score.value for score in scores if score.value is not None]
    mean = estimate_mean(values) if values else None
    return Tally(
        mean=mean.value if mean else None,
        interval=mean.interval if mean else None,
        scored=len(values),
        passed=statuses["passed"],
        errors=statuses["error"],
        not_applicable=statuses["not_applicable"],
    )
