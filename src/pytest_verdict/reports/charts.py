"""What charts and the dashboard draw: a metric's spread in one run, and its course over many.

All but `distribution` work on the outlines that the history lists, which have no cases. So they
hold averages against each other, where `analysis/baseline.py` pairs cases.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pytest_verdict.core.comparison import Difference
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.summary import Interval, Tally
from pytest_verdict.reports.wording import cases_run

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


class Point(NamedTuple):
    """One model's result on one metric in one run.

    Only those with the same `basis` can be compared, and none that has a `flaw`.
    """

    run: Run
    suite: SuiteResult
    metric: str
    model: str
    tally: Tally
    basis: tuple[str, str | None, str]
    flaw: str | None

    @property
    def mean(self) -> float:
        return self.tally.mean or 0.0

    @property
    def interval(self) -> Interval:
        return self.tally.interval or (0.0, 1.0)

    @property
    def merit(self) -> float:
        """The mean with 0 for each case that had nothing to judge, so silence gains nothing."""
        scored = self.tally.scored
        return round(self.mean * scored / (scored + self.tally.not_applicable or 1), 9)

    @property
    def why_unranked(self) -> str:
        return (
            f"its latest run {self.flaw or 'had other cases, or another judge or metric version'}"
        )


def _why_not_whole(suite: SuiteResult, tallies: Iterable[Tally] | None = None) -> str | None:
    """Why these figures, or any of the suite's, do not stand for all of its cases."""
    if suite.plan.selection != "whole" or cases_run(suite) < suite.size or not suite.metrics:
        return "was partial"
    tallies = suite.metrics.values() if tallies is None else tallies
    return "had errors" if any(tally.errors for tally in tallies) else None


def _points_of(run: Run, suite: SuiteResult) -> Iterator[Point]:
    plan = suite.plan
    # Plain tests have no hash of their cases, so their number is all there is to go by.
    cases = plan.cases_hash or plan.hash or str(suite.size)
    partial = _why_not_whole(suite, ())
    for name, summary in suite.metrics.items():
        if metric := plan.metrics.get(name):
            tallies: dict[str, Tally] = {plan.generator or "unnamed model": summary}
            if design := plan.comparison:
                tallies = {k: v for k, v in summary.by_candidate.items() if k in design.candidates}
            for model, tally in tallies.items():
                flaw = _why_not_whole(suite, [tally]) if tally.errors else partial
                flaw = flaw or (None if tally.scored else "had nothing to judge")
                basis = cases, metric.judge, metric.version
                yield Point(run, suite, name, model, tally, basis, flaw)


class Mark(NamedTuple):
    """A point in a chart, `step` runs from its left. `joined` is the mark to draw a line from."""

    point: Point
    step: int
    joined: "Mark | None"


class Rank(NamedTuple):
    """`later` is the model's newest result, if that is not the one which is ranked."""

    place: int
    point: Point
    later: Point | None


@dataclass
class Trend:
    """One metric of one suite. The results are in the order of time."""

    suite: str
    metric: str
    results: list[Point]
    # For each model, the numbers of its colour and marker, which are the same in every chart.
    styles: dict[str, tuple[int, int]]

    @cached_property
    def points(self) -> list[Point]:
        """The results that are whole."""
        return [point for point in self.results if not point.flaw]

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

    @cached_property
    def newest(self) -> dict[str, Point]:
        """Each model's newest result, whole or not."""
        return {point.model: point for point in self.results}

    @cached_property
    def ranks(self) -> list[Rank]:
        """Each model's latest whole result on the newest cases, judge and metric, best first."""
        alike = (point for point in self.points if point.basis == self.points[-1].basis)
        ranked = sorted({point.model: point for point in alike}.values(), key=lambda p: -p.merit)
        return [
            Rank(
                1 + sum(other.merit > point.merit for other in ranked),
                point,
                None if self.newest[point.model] is point else self.newest[point.model],
            )
            for point in ranked
        ]

    @property
    def unranked(self) -> list[Point]:
        models = self.newest.keys() - {rank.point.model for rank in self.ranks}
        return [self.newest[model] for model in sorted(models)]

    @property
    def leaders_test(self) -> Difference | None:
        """The first two's paired test, if they were candidates in one run."""
        first, *rest = (rank.point for rank in self.ranks)
        if not (rest and first.suite is rest[0].suite and first.suite.comparison):
            return None
        tests = (test for test in first.suite.comparison.differences if test.metric == self.metric)
        leaders = {first.model, rest[0].model}
        return next((test for test in tests if {test.candidate, test.rival} == leaders), None)


def find_trends(runs: Iterable[Run]) -> list[Trend]:
    """Those with a whole result. The suite that ran last comes first."""
    ordered = sorted(runs, key=lambda run: (run.started_at, run.run_id))
    points = [point for run in ordered for suite in run.suites for point in _points_of(run, suite)]
    # Earlier releases kept only the hash of cases and metrics together. A later run has both.
    cases_of = {p.suite.plan.hash: p.basis[0] for p in points if p.suite.plan.cases_hash}
    by_metric: dict[tuple[str, str], list[Point]] = defaultdict(list)
    for point in points:
        if point.basis[0] in cases_of:
            point = point._replace(basis=(cases_of[point.basis[0]], *point.basis[1:]))
        by_metric[point.suite.name, point.metric].append(point)
    styles: dict[str, tuple[int, int]] = {}
    trends = [Trend(*key, results, styles) for key, results in by_metric.items()]
    trends = [trend for trend in trends if trend.points]
    for number, model in enumerate(sorted({m for trend in trends for m in trend.series})):
        styles[model] = number % _MOST_MODELS, (number + number // _MOST_MODELS) % _MOST_MODELS
    return sorted(trends, key=lambda trend: trend.points[-1].run.started_at, reverse=True)


class Earlier(NamedTuple):
    run: Run
    suite: SuiteResult


def earlier_results(runs: Sequence[Run]) -> dict[str, dict[str, Earlier]]:
    """By run id and suite: the suite's last whole run before it, by the same model if it had one.

    The runs are the newest first.
    """
    found: dict[str, dict[str, Earlier]] = {}
    latest: dict[str, Earlier] = {}
    by_model: dict[tuple[str, str | None], Earlier] = {}
    for run in reversed(runs):
        found[run.run_id] = {}
        for suite in filter(cases_run, run.suites):
            key = suite.name, suite.plan.generator
            if before := by_model.get(key) or latest.get(suite.name):
                found[run.run_id][suite.name] = before
            if not _why_not_whole(suite):
                by_model[key] = latest[suite.name] = Earlier(run, suite)
    return found


class Shift(NamedTuple):
    """A result, and how far it is from the same model's last, where the two can be compared."""

    point: Point
    gain: float | None = None
    # Whether it is below the likely range of the earlier one.
    fell: bool = False


def shifts(run: Run, earlier: dict[str, Earlier]) -> list[Shift]:
    """The largest drop first."""
    found = []
    for suite in filter(cases_run, run.suites):
        before = earlier.get(suite.name)
        olds = {(old.metric, old.model): old for old in _points_of(*before)} if before else {}
        for point in _points_of(run, suite):
            old = olds.get((point.metric, point.model))
            if old and old.basis == point.basis and not _why_not_whole(suite, [point.tally]):
                gain = round(point.merit - old.merit, 9)
                found.append(Shift(point, gain, old.mean + gain < old.interval[0] and gain < 0))
            else:
                found.append(Shift(point))
    return sorted(found, key=lambda shift: (not shift.fell, min(shift.gain or 0, 0)))
