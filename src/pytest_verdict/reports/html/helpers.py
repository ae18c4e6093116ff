"""The plain words and the counts that only the pages need."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from pytest_verdict.analysis.explain import caption
from pytest_verdict.analysis.outcomes import EXPLANATIONS
from pytest_verdict.core.comparison import RUBRIC
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.summary import MetricSummary, Tally
from pytest_verdict.core.text import count
from pytest_verdict.metrics.registry import find_metric
from pytest_verdict.reports.wording import CAUSE, Placed, generators

STATUSES = {
    "passed": "Passed",
    "failed": "Failed",
    CAUSE: "Fails a gate",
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
    CAUSE: "why a gate failed",
    "failed": "fell short of a pass mark",
    "tolerated": "fell short, which is allowed",
    "not_applicable": "nothing to judge",
    "passed": "reached every pass mark",
}
# What the script that draws a case needs of the above.
FOR_SCRIPT = {"statuses": STATUSES, "causes": EXPLANATIONS, "rubric": RUBRIC}
# The status that each kind of move between two runs is drawn in.
MOVES = {
    "broke": "failed",
    "unscored": "error",
    "dropped": "tolerated",
    "fixed": "passed",
    "rose": "passed",
}


def describe_metric(name: str) -> str:
    base, at, _ = name.partition("@")
    metric = find_metric(f"{base}@k" if at else name)
    return metric.description if metric else ""


def titles(suite: SuiteResult, names: Iterable[str]) -> dict[str, str]:
    """For these ids or item names, the id as it was written with the question beside it."""
    wanted = set(names)
    cases = (case for case in suite.cases if case.id in wanted or case.name in wanted)
    return {key: caption(case) for case in cases for key in (case.id, case.name)}


def day(time: datetime) -> str:
    return f"{time.astimezone(UTC):%d %b %Y}".lstrip("0")


def clock(time: datetime) -> str:
    return f"{time.astimezone(UTC):%H:%M} UTC"


def moment(time: datetime) -> str:
    return f"{day(time)}, {clock(time)}"


def short_id(run: Run) -> str:
    """The random end of its id, which tells it from the other runs of that minute."""
    return run.run_id.rpartition("-")[2][:12]


def run_choice(run: Run) -> str:
    """A run in a menu, in the words of its row in the table."""
    parts = [moment(run.started_at), short_id(run), generators(run), run.label or ""]
    return " · ".join([*(part[:40] for part in parts if part), STATUSES[run.verdict]])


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


def outcomes(run: Run, rows: Sequence[Placed]) -> list[Share]:
    counts = Counter[str](row.standing for row in rows)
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
