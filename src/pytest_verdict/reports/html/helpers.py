"""The plain words and the counts that only the pages need."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from pytest_verdict.analysis.baseline import SIGNIFICANCE
from pytest_verdict.analysis.outcomes import EXPLANATIONS
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.summary import MetricChange, MetricSummary, Tally
from pytest_verdict.core.text import count
from pytest_verdict.metrics.registry import registered_metrics
from pytest_verdict.reports.charts import distribution

STATUSES = {
    "passed": "Passed",
    "failed": "Failed",
    "error": "Not scored",
    "missing": "No result",
    "tolerated": "Tolerated",
    "not_applicable": "Not applicable",
    "incomplete": "Incomplete",
    "partial": "Partial",
    "skipped": "Not applied",
}
VERDICTS = {
    "passed": "The results meet the bar that was set.",
    "failed": "The results fall short of the bar that was set.",
    "incomplete": "Some results are missing, so this run cannot pass.",
    "partial": "Nothing failed, but not everything was judged, so this is not a pass.",
}
# In the order in which they are listed, the gravest first.
OUTCOMES = {
    "error": "an error got in the way",
    "missing": "skipped, lost or never run",
    "failed": "fell short of a pass mark",
    "tolerated": "fell short; a gate decides",
    "not_applicable": "nothing to judge",
    "passed": "reached every pass mark",
}
CAUSES = EXPLANATIONS
# What the script that draws a case needs of the above.
FOR_SCRIPT = {"statuses": STATUSES, "causes": CAUSES}

__all__ = ["bars", "causes", "distribution", "lowest_tag", "lowest_tags", "outcomes"]


def describe_metric(name: str) -> str:
    base, at, _ = name.partition("@")
    metric = registered_metrics().get(f"{base}@k" if at else name)
    return metric.description if metric else ""


def describe_change(change: MetricChange, reverse: MetricChange | None) -> str:
    """`reverse` is the same change seen from the later run, which tests for a gain."""
    gain = round((change.after or 0) - (change.before or 0), 9)
    tested = change if gain < 0 else reverse
    if not gain:
        return "No change in the average."
    if tested is None or tested.p_value is None:
        return "No drop."
    if tested.p_value < SIGNIFICANCE:
        return f"{'Better' if gain > 0 else 'Worse'}, by more than chance explains."
    return f"{'Higher' if gain > 0 else 'Lower'}, but that could be chance."


def day(time: datetime) -> str:
    return f"{time.astimezone(UTC):%d %b %Y}".lstrip("0")


def clock(time: datetime) -> str:
    return f"{time.astimezone(UTC):%H:%M} UTC"


def moment(time: datetime) -> str:
    return f"{day(time)}, {clock(time)}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else count(round(seconds / 60), "minute")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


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
