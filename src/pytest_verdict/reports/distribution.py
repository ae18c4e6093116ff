"""How a metric's scores are spread, for the charts."""

from collections import Counter
from typing import NamedTuple

from pytest_verdict.core.run import SuiteResult

STEPS = 20


class Column(NamedTuple):
    """The cases whose score is nearest to `value`. Near the threshold, both kinds may be."""

    value: float
    passed: int
    failed: int

    @property
    def cases(self) -> int:
        return self.passed + self.failed


def distribution(suite: SuiteResult, metric: str, candidate: str | None = None) -> list[Column]:
    """Columns are centred on round values, since scores gather at 0, 0.5 and 1."""
    scores = (
        case.scores.get(metric) for case in suite.cases if candidate in (None, case.candidate)
    )
    counts = Counter(
        (round(score.value * STEPS), bool(score))
        for score in scores
        if score is not None and score.value is not None
    )
    steps = sorted({step for step, _ in counts})
    return [Column(step / STEPS, counts[step, True], counts[step, False]) for step in steps]
