"""The data of charts: how a metric's scores are spread, and its trend over many runs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.summary import Interval, Tally

STEPS = 20

UNNAMED = "unnamed model"
_MOST_RUNS = 60
_MOST_MODELS = 6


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


class Point(NamedTuple):
    """One model's mean in one run. Only those with the same `basis` can be compared."""

    run: Run
    model: str
    mean: float
    interval: Interval
    tally: Tally
    judge: str | None
    basis: tuple[object, ...]


class Mark(NamedTuple):
    """A point in a chart, `step` runs from its left. `joined` is the mark to draw a line from."""

    point: Point
    step: int
    joined: "Mark | None"


@dataclass
class Trend:
    """One metric of one suite. The points are in the order of time."""

    suite: str
    metric: str
    points: list[Point] = field(default_factory=list)

    @cached_property
    def leaderboard(self) -> list[Point]:
        """Each model's latest result on the newest cases, judge and metric, the best first."""
        basis = self.points[-1].basis
        latest = {point.model: point for point in self.points if point.basis == basis}
        return sorted(latest.values(), key=lambda point: -point.mean)

    @cached_property
    def unranked(self) -> list[str]:
        ranked = {point.model for point in self.leaderboard}
        return sorted({point.model for point in self.points} - ranked)

    @cached_property
    def charted(self) -> list[Point]:
        """As many of the newest points as a chart can keep apart."""
        models = list(dict.fromkeys(point.model for point in reversed(self.points)))[:_MOST_MODELS]
        points = [point for point in self.points if point.model in models]
        runs = set(list(dict.fromkeys(point.run.run_id for point in points))[-_MOST_RUNS:])
        return [point for point in points if point.run.run_id in runs]

    @cached_property
    def runs(self) -> list[Run]:
        """The run at each step of the chart."""
        return list({point.run.run_id: point.run for point in self.charted}.values())

    @cached_property
    def series(self) -> dict[str, list[Mark]]:
        steps = {run.run_id: step for step, run in enumerate(self.runs)}
        series: dict[str, list[Mark]] = {}
        for point in self.charted:
            marks = series.setdefault(point.model, [])
            joined = marks[-1] if marks and marks[-1].point.basis == point.basis else None
            marks.append(Mark(point, steps[point.run.run_id], joined))
        return series

    @property
    def is_broken(self) -> bool:
        return len({point.basis for point in self.charted}) > 1

    @property
    def floor(self) -> float:
        """Where the chart's scale begins: a round figure below every interval."""
        lowest = min(point.interval[0] for point in self.charted)
        return next(floor for floor in (0.8, 0.6, 0.2, 0.0) if floor <= max(lowest, 0))


def find_trends(runs: Iterable[Run]) -> list[Trend]:
    """Of whole results only. The suite that ran last comes first. Outlines of runs will do."""
    trends: dict[tuple[str, str], Trend] = {}
    for run in sorted(runs, key=lambda run: (run.started_at, run.run_id)):
        for suite in run.suites:
            for metric in suite.metrics:
                for point in _points(run, suite, metric):
                    key = suite.name, metric
                    trends.setdefault(key, Trend(*key)).points.append(point)
    return sorted(trends.values(), key=lambda trend: trend.points[-1].run.started_at, reverse=True)


def _points(run: Run, suite: SuiteResult, metric: str) -> Iterator[Point]:
    plan, summary = suite.plan, suite.metrics[metric]
    # A suite can be incomplete for a reason that leaves this metric whole, such as its baseline.
    is_whole = (
        suite.verdict != "incomplete" or summary.scored + summary.not_applicable == suite.size
    )
    if plan.selection != "whole" or not is_whole or metric not in plan.metrics:
        return
    tallies: dict[str, Tally] = {plan.generator or UNNAMED: summary}
    if plan.comparison:
        candidates = plan.comparison.candidates
        tallies = {name: part for name, part in summary.by_candidate.items() if name in candidates}
    judge = plan.metrics[metric].judge
    # Plain tests have no hash of their cases, so their number is all there is to go by.
    basis = (plan.hash or suite.size, judge, plan.metrics[metric].version)
    for model, tally in tallies.items():
        if tally.mean is not None and tally.interval is not None and not tally.errors:
            yield Point(run, model, tally.mean, tally.interval, tally, judge, basis)
