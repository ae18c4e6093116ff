"""Counts that only the pages need."""

from collections import Counter
from typing import NamedTuple

from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.summary import MetricSummary, Tally
from pytest_verdict.reports.distribution import distribution
from pytest_verdict.reports.html.words import OUTCOMES

__all__ = ["bars", "causes", "distribution", "lowest_tag", "lowest_tags", "outcomes"]


class Share(NamedTuple):
    """A stretch of the bar that stands for all the cases."""

    outcome: str
    cases: int
    start: float
    width: float


def outcomes(run: Run) -> list[Share]:
    counts = Counter[str](case.outcome for suite in run.suites for case in suite.cases)
    counts["missing"] = sum(len(suite.missing) for suite in run.suites)
    shares, start = [], 0.0
    for outcome in filter(counts.get, OUTCOMES):
        shares.append(Share(outcome, counts[outcome], start, counts[outcome] / counts.total()))
        start += shares[-1].width
    return shares


def causes(suite: SuiteResult) -> list[tuple[str, int]]:
    return Counter[str](case.blame for case in suite.cases if case.blame).most_common()


def lowest_tags(metric: MetricSummary) -> list[tuple[str, Tally]]:
    """Those without a score come last."""
    return sorted(metric.by_tag.items(), key=lambda tag: (tag[1].mean is None, tag[1].mean))


def lowest_tag(metric: MetricSummary) -> str | None:
    """The tag that does worse than every other, if one does."""
    tags = [(tag, part.mean) for tag, part in lowest_tags(metric) if part.mean is not None]
    return tags[0][0] if tags[1:] and not reaches(tags[0][1], tags[1][1]) else None


def bars(suite: SuiteResult, metric: str, candidate: str | None) -> list[float]:
    """What gates ask of this metric's mean over the whole suite, or all of a candidate's cases."""
    whole = (rule for rule in suite.plan.rules if not rule.tag and rule.candidate == candidate)
    return [rule.value for rule in whole if (rule.metric, rule.kind) == (metric, "mean")]
