"""Holding a suite against an earlier run of itself, case by case.

This is the one comparison of two runs: the gate, the terminal and every page read its result.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple, get_args

from pytest_verdict.analysis.explain import caption, case_title, short_question
from pytest_verdict.analysis.outcomes import is_same_task
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import read_call
from pytest_verdict.core.plan import GateRule, MetricPlan, SuitePlan
from pytest_verdict.core.run import CaseResult, Run, SuiteResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.statistics import SIGNIFICANCE, chance_of_gain
from pytest_verdict.core.summary import (
    BaselineChange,
    MetricChange,
    MovedCase,
    Movement,
    ScoreChange,
)
from pytest_verdict.core.text import count

_LEAST_PAIRED = 0.8
_GRAVEST_FIRST = get_args(Movement)


class _Pair(NamedTuple):
    """One task in both runs, with those of its scores that moved."""

    name: str
    old: CaseResult
    new: CaseResult
    moves: dict[str, ScoreChange]


def baseline_rules(plan: SuitePlan) -> list[GateRule]:
    if plan.kind in ("tests", "records"):
        return []
    return [GateRule(metric=name, kind="baseline", value=SIGNIFICANCE) for name in plan.metrics]


def compare_runs(before: Run, after: Run) -> dict[str, BaselineChange]:
    """For each suite that `after` judged, how it has changed."""
    return {suite.name: compare_suite(before, suite) for suite in after.suites if suite.cases}


def compare_suite(before: Run, suite: SuiteResult, *, for_gate: bool = False) -> BaselineChange:
    """A gate needs most cases to pair. A reader is shown whatever a partial run shares."""
    change = BaselineChange(run_id=before.run_id, label=before.label)
    earlier = next((found for found in before.suites if found.name == suite.name), None)
    if earlier is None:
        absent = MetricChange(paired=0, problem="the baseline does not have this suite")
        change.metrics = dict.fromkeys(suite.plan.metrics, absent)
        return change
    now, then = set(suite.plan.all_items), set(earlier.plan.all_items)
    if len(earlier.cases) < len(then):
        share = f"{len(earlier.cases):,} of {count(len(then), 'case')}"
        change.partial = f"the baseline ran only {share}"
    change.added = [name for name in suite.plan.all_items if name not in then]
    change.removed = [name for name in earlier.plan.all_items if name not in now]
    pairs, change.changed = _pair_up(earlier, suite)
    if unpaired := {*change.added, *change.removed, *change.changed}:
        cases = (*earlier.cases, *suite.cases)
        change.captions = {case.name: caption(case) for case in cases if case.name in unpaired}

    is_partial = change.partial or len(suite.cases) < len(now)
    is_strict = suite.plan.selection == "whole" and (for_gate or not is_partial)
    comparable = set()
    for name, metric in suite.plan.metrics.items():
        change.metrics[name] = found = _compare_metric(name, pairs)
        found.problem = _incomparable(metric, earlier.plan.metrics.get(name))
        if found.problem:
            continue
        comparable.add(name)
        size = _pairable(name, pairs, [earlier, suite])
        if found.paired < max(1, _LEAST_PAIRED * size if is_strict else 0):
            share = f"{found.paired:,} of {count(size, 'case')}"
            found.problem = f"only {share} pair with the baseline, and {_LEAST_PAIRED:.0%} must"
        elif suite.plan.comparison:
            change.metrics[name] = _worst_candidate(name, pairs, suite.plan.comparison.controls)
    change.moved = sorted(_moved_cases(pairs, comparable), key=_gravity)
    return change


def _pair_up(earlier: SuiteResult, suite: SuiteResult) -> tuple[list[_Pair], list[str]]:
    """The pairs, and the names of the cases that have become another task."""
    before = {case.name: case for case in earlier.cases}
    then, now = earlier.plan.conversations, suite.plan.conversations
    pairs, changed = [], []
    for new in suite.cases:
        if not (old := before.get(name := new.name)):
            continue
        is_other_conversation = name in then and name in now and then[name] != now[name]
        if is_same_task(old, new) and not is_other_conversation:
            pairs.append(_Pair(name, old, new, _moves(old, new, suite.plan.metrics)))
        else:
            changed.append(name)
    return pairs, changed


def _moves(old: CaseResult, new: CaseResult, metrics: Iterable[str]) -> dict[str, ScoreChange]:
    moves = {}
    for name in metrics:
        was, now = old.scores.get(name), new.scores.get(name)
        if was is None or now is None or (was.value == now.value and was.error == now.error):
            continue
        # Both are held to today's threshold, so that moving it neither breaks nor fixes anything.
        was = was.held_to(now.threshold)
        if movement := _movement(was, now, new.unanswerable):
            moves[name] = ScoreChange(
                movement=movement,
                before=was.value,
                after=now.value,
                status_before=was.status,
                status_after=now.status,
                threshold=now.threshold,
            )
    return moves


def _movement(was: Score, now: Score, is_unanswerable: bool) -> Movement | None:
    match was.status, now.status:
        case "error", _:
            return None
        case _, "error":
            return "unscored"
        # These only seem to move, since declining such a row is right.
        case (_, "not_applicable") | ("not_applicable", "passed") if is_unanswerable:
            return None
        case before, after if before == after:
            gain = round((now.value or 0) - (was.value or 0), 9)
            return "rose" if gain > 0 else "dropped" if gain else None
        case _, "passed":
            return "fixed"
        case "failed", _:
            return "dropped"
    return "broke"


def _moved_cases(pairs: Iterable[_Pair], metrics: set[str]) -> Iterator[MovedCase]:
    for name, old, new, moves in pairs:
        if scores := {metric: move for metric, move in moves.items() if metric in metrics}:
            yield MovedCase(
                name=name,
                title=case_title(new),
                movement=min([move.movement for move in scores.values()], key=_GRAVEST_FIRST.index),
                question=short_question(new, 300),
                before=_answer(old),
                after=_answer(new),
                calls=None if old.tools_called == new.tools_called else _changed_calls(old, new),
                scores=scores,
            )


def _gravity(case: MovedCase) -> tuple[int, float]:
    size = max(abs((score.after or 0) - (score.before or 0)) for score in case.scores.values())
    return _GRAVEST_FIRST.index(case.movement), -size


def _answer(case: CaseResult) -> str | None:
    return case.pair.sides[case.pair.candidate].actual_output if case.pair else case.actual_output


def _changed_calls(old: CaseResult, new: CaseResult) -> tuple[str, str] | None:
    with suppress(InputError):  # A call that cannot be read is its metric's error.
        before, after = (
            ", ".join(str(read_call(call)) for call in case.tools_called or ()) or "none"
            for case in (old, new)
        )
        return None if before == after else (before, after)
    return None


def _incomparable(now: MetricPlan, then: MetricPlan | None) -> str | None:
    if then is None:
        return "the baseline does not have this metric"
    if now.judge != then.judge:
        return f"the baseline was judged by {then.judge}, and this run by {now.judge}"
    if now.version != then.version:
        return "the metric's version, options or prompts have changed since the baseline"
    return None


def _pairable(metric: str, pairs: Iterable[_Pair], suites: Iterable[SuiteResult]) -> int:
    """How many cases might have paired: all that it concerns, but those silent in both runs.

    It is of the larger run, so that neither dropping nor adding rows can hide a regression.
    """
    silent = sum(_abstains(old, metric) and _abstains(new, metric) for _, old, new, _ in pairs)
    concerned = (
        len(suite.plan.all_items) - sum(metric not in case.scores for case in suite.cases)
        for suite in suites
    )
    return max(concerned) - silent


def _abstains(case: CaseResult, metric: str) -> bool:
    return metric in case.scores and case.scores[metric].status == "not_applicable"


def _worst_candidate(name: str, pairs: Sequence[_Pair], controls: list[str]) -> MetricChange:
    """Each by itself, so that one's gain cannot hide another's drop."""
    each = {
        who: _compare_metric(name, [pair for pair in pairs if pair.new.candidate == who])
        for who in dict.fromkeys(pair.new.candidate for pair in pairs if name in pair.new.scores)
        if who is not None
    }
    tested = [
        (change.p_value, who)
        for who, change in each.items()
        if change.p_value is not None and who not in controls
    ]
    if not tested:
        problem = "no candidate under test pairs with the baseline"
        return MetricChange(paired=0, problem=problem, by_candidate=each)
    p_value, who = min(tested, key=lambda test: test[0])
    corrected = min(1.0, p_value * len(tested))
    return each[who].model_copy(
        update={"candidate": who, "p_value": corrected, "by_candidate": each}
    )


def _compare_metric(name: str, pairs: Iterable[_Pair]) -> MetricChange:
    change = MetricChange(paired=0)
    before, after = [], []
    for case_name, old, new, moves in pairs:
        was, now = old.scores.get(name), new.scores.get(name)
        if was is None or now is None or was.error or now.error:
            continue
        if was.value is None and now.value is None:
            continue
        before.append(_worth(old, name))
        # From no answer to a wrong one is no gain.
        is_no_gain = was.value is None and now.status == "failed" and not new.unanswerable
        after.append(0.0 if is_no_gain else _worth(new, name))
        if name in moves and (movement := moves[name].movement) in ("broke", "fixed"):
            (change.broke if movement == "broke" else change.fixed).append(case_name)
    if before:
        change.paired, change.before, change.after = len(before), fmean(before), fmean(after)
        drops = [old - new for old, new in zip(before, after, strict=True)]
        change.p_value = chance_of_gain(drops)
        change.p_gain = chance_of_gain([-drop for drop in drops])
    return change


def _worth(case: CaseResult, metric: str) -> float:
    """The score, with each abstention as 0, or as 1 where the row has no answer."""
    value = case.scores[metric].value
    if value is not None and not case.repeats:
        return value
    silent = case.share_not_applicable(metric)
    return (value or 0) * (1 - silent) + silent * case.unanswerable
