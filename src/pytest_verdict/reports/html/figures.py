"""Counts that only the pages need."""

from collections import Counter
from typing import NamedTuple

from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.summary import MetricSummary, Tally
from pytest_verdict.reports.distribution import distribution
from pytest_verdict.reports.html.words import OUTCOMES

__all__ = ["bars", "causes", "distribution", "judged", "lowest_tags", "outcomes"]


class Share(NamedTuple):
    """A stretch of the bar that stands for all the cases."""

    outcome: str
    cases: int
    start: float
    width: float


def judged(run: Run) -> list[tuple[int, SuiteResult]]:
    """The suites that ran, those in trouble first. Links name a suite by its number."""
    suites = [(n, suite) for n, suite in enumerate(run.suites) if suite.plan.selection != "skipped"]
    return sorted(suites, key=lambda pair: pair[1].verdict not in ("failed", "incomplete"))


def outcomes(run: Run) -> list[Share]:
    counts = Counter[str](case.outcome for suite in run.suites for case in suite.cases)
    shares, start = [], 0.0
    for outcome in filter(counts.get, OUTCOMES):
        shares.append(Share(outcome, counts[outcome], start, counts[outcome] / counts.total()))
        start += shares[-1].width
    return shares


def causes(suite: SuiteResult) -> list[tuple[str, int]]:
    return Counter[str](case.blame for case in suite.cases if case.blame).most_common()


def lowest_tags(metric: MetricSummary) -> list[tuple[str, Tally]]:
    return sorted(metric.by_tag.items(), key=lambda tag: tag[1].mean or 0)


def bars(suite: SuiteResult, metric: str) -> list[float]:
    """What gates ask of this metric's mean over the whole suite."""
    whole = (rule for rule in suite.plan.rules if not rule.tag and not rule.candidate)
    return [rule.value for rule in whole if (rule.metric, rule.kind) == (metric, "mean")]
