"""Plain words, for a reader who has never seen pytest."""

from datetime import UTC, datetime

from pytest_verdict.core.summary import MetricChange
from pytest_verdict.core.text import count
from pytest_verdict.metrics.registry import registered_metrics
from pytest_verdict.suites.baseline import SIGNIFICANCE
from pytest_verdict.suites.blame import EXPLANATIONS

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
