"""Suites over many runs: which results are whole, which came before which, and how models rank.

Everything here works on the outlines that the history lists, which have no cases.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_verdict.core.comparison import Difference
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.summary import Interval, Tally

UNNAMED = "unnamed model"


class Point(NamedTuple):
    """One model's result on one metric in one run.

    Only those with the same `basis` can be compared, and none that has a `flaw`.
    """

    run: Run
    suite: SuiteResult
    metric: str
    model: str
    tally: Tally
    basis: tuple[object, ...]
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


def cases_run(suite: SuiteResult) -> int:
    if suite.ran is not None:
        return suite.ran
    # An earlier release's outline does not say, but its metrics' counts do.
    if suite.plan.selection == "whole" and suite.verdict != "incomplete":
        return suite.size
    return max((m.scored + m.errors + m.not_applicable for m in suite.metrics.values()), default=0)


def why_not_whole(suite: SuiteResult, tallies: Iterable[Tally] | None = None) -> str | None:
    """Why these figures, or any of the suite's, do not stand for all of its cases."""
    if suite.plan.selection != "whole" or cases_run(suite) < suite.size or not suite.metrics:
        return "was partial"
    tallies = suite.metrics.values() if tallies is None else tallies
    return "had errors" if any(tally.errors for tally in tallies) else None


def points_of(run: Run, suite: SuiteResult) -> Iterator[Point]:
    plan = suite.plan
    # Plain tests have no hash of their cases, so their number is all there is to go by.
    cases = plan.cases_hash or plan.hash or suite.size
    partial = why_not_whole(suite, ())
    for name, summary in suite.metrics.items():
        if metric := plan.metrics.get(name):
            tallies: dict[str, Tally] = {plan.generator or UNNAMED: summary}
            if design := plan.comparison:
                tallies = {k: v for k, v in summary.by_candidate.items() if k in design.candidates}
            for model, tally in tallies.items():
                flaw = why_not_whole(suite, [tally]) if tally.errors else partial
                flaw = flaw or (None if tally.scored else "had nothing to judge")
                basis = cases, metric.judge, metric.version
                yield Point(run, suite, name, model, tally, basis, flaw)


def all_points(runs: Iterable[Run]) -> list[Point]:
    """The oldest first."""
    ordered = sorted(runs, key=lambda run: (run.started_at, run.run_id))
    points = [point for run in ordered for suite in run.suites for point in points_of(run, suite)]
    # Earlier releases kept only the hash of cases and metrics together. A later run has both.
    known = {p.suite.plan.hash: p.basis[0] for p in points if p.suite.plan.cases_hash}
    return [
        point._replace(basis=(known[point.basis[0]], *point.basis[1:]))
        if point.basis[0] in known
        else point
        for point in points
    ]


class Rank(NamedTuple):
    """`later` is the model's newest result, if that is not the one which is ranked."""

    place: int
    point: Point
    later: Point | None


class Leaderboard(NamedTuple):
    ranks: list[Rank]
    # Each model that is not ranked, with the reason.
    left_out: dict[str, str]
    # The first two's paired test, if they were candidates in one run.
    test: Difference | None


def rank_models(points: Sequence[Point]) -> Leaderboard:
    """Each model's latest whole result on the newest cases, judge and metric, the best first."""
    whole = [point for point in points if not point.flaw]
    newest = {point.model: point for point in points}
    latest = {point.model: point for point in whole if point.basis == whole[-1].basis}
    ranked = sorted(latest.values(), key=lambda point: -point.merit)
    ranks = [
        Rank(
            1 + sum(other.merit > point.merit for other in ranked),
            point,
            None if newest[point.model] is point else newest[point.model],
        )
        for point in ranked
    ]
    left_out = {model: why_unranked(newest[model]) for model in sorted(newest.keys() - latest)}
    test = None
    if ranked[1:] and ranked[0].suite is ranked[1].suite and (found := ranked[0].suite.comparison):
        tested = {(d.metric, frozenset((d.candidate, d.rival))): d for d in found.differences}
        test = tested.get((ranked[0].metric, frozenset(point.model for point in ranked[:2])))
    return Leaderboard(ranks, left_out, test)


def why_unranked(point: Point) -> str:
    return f"its latest run {point.flaw or 'had other cases, or another judge or metric version'}"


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
            if not why_not_whole(suite):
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
        olds = {(old.metric, old.model): old for old in points_of(*before)} if before else {}
        for point in points_of(run, suite):
            old = olds.get((point.metric, point.model))
            if old and old.basis == point.basis and not why_not_whole(suite, [point.tally]):
                gain = round(point.merit - old.merit, 9)
                found.append(Shift(point, gain, old.mean + gain < old.interval[0] and gain < 0))
            else:
                found.append(Shift(point))
    return sorted(found, key=lambda shift: (not shift.fell, min(shift.gain or 0, 0)))
