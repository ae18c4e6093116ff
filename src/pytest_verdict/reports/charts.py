"""The data of charts: how a metric's scores are spread, and its trend over many runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pytest_verdict.analysis.trends import Leaderboard, Point, all_points, rank_models
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.score import reaches

STEPS = 20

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
    cases = [case for case in suite.cases if candidate is None or case.candidate == candidate]
    counts = Counter(
        (round(score.value * STEPS), reaches(score.value, score.threshold))
        for case in cases
        if (score := case.scores.get(metric)) is not None and score.value is not None
    )
    steps = sorted({step for step, _ in counts})
    return [Column(step / STEPS, counts[step, True], counts[step, False]) for step in steps]


class Mark(NamedTuple):
    """A point in a chart, `step` runs from its left. `joined` is the mark to draw a line from."""

    point: Point
    step: int
    joined: "Mark | None"


@dataclass
class Trend:
    """One metric of one suite. The results are in the order of time."""

    suite: str
    metric: str
    results: list[Point] = field(default_factory=list)
    # For each model, the numbers of its colour and marker, which are the same in every chart.
    styles: dict[str, tuple[int, int]] = field(default_factory=dict)

    @cached_property
    def points(self) -> list[Point]:
        """The results that are whole."""
        return [point for point in self.results if not point.flaw]

    @cached_property
    def board(self) -> Leaderboard:
        return rank_models(self.results)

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
    """Those with a whole result. The suite that ran last comes first. Outlines of runs will do."""
    by_metric: dict[tuple[str, str], list[Point]] = defaultdict(list)
    for point in all_points(runs):
        by_metric[point.suite.name, point.metric].append(point)
    styles: dict[str, tuple[int, int]] = {}
    trends = [Trend(*key, results, styles) for key, results in by_metric.items()]
    trends = [trend for trend in trends if trend.points]
    for number, model in enumerate(sorted({m for trend in trends for m in trend.series})):
        styles[model] = number % _MOST_MODELS, (number + number // _MOST_MODELS) % _MOST_MODELS
    return sorted(trends, key=lambda trend: trend.points[-1].run.started_at, reverse=True)
