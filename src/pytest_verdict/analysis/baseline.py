"""Holding a suite against an earlier run of itself, case by case."""

from statistics import fmean

from pytest_verdict.analysis.changes import captions, moved_cases, movement
from pytest_verdict.analysis.identity import is_same_task
from pytest_verdict.core.plan import GateRule, MetricPlan, SuitePlan
from pytest_verdict.core.run import CaseResult, Run, SuiteResult
from pytest_verdict.core.statistics import chance_of_gain
from pytest_verdict.core.summary import BaselineChange, MetricChange
from pytest_verdict.core.text import count

Pairs = list[tuple[CaseResult, CaseResult]]

SIGNIFICANCE = 0.05
_LEAST_PAIRED = 0.8


def baseline_rules(plan: SuitePlan) -> list[GateRule]:
    if plan.kind in ("tests", "records"):
        return []
    return [GateRule(metric=name, kind="baseline", value=SIGNIFICANCE) for name in plan.metrics]


def compare_with_baseline(suite: SuiteResult, baseline: Run) -> BaselineChange:
    change = BaselineChange(run_id=baseline.run_id, label=baseline.label)
    earlier = next((found for found in baseline.suites if found.name == suite.name), None)
    if earlier is None:
        absent = MetricChange(paired=0, problem="the baseline does not have this suite")
        change.metrics = dict.fromkeys(suite.plan.metrics, absent)
        return change
    before = {case.name: case for case in earlier.cases}
    now, then = set(suite.plan.all_items), set(earlier.plan.all_items)
    change.added = [name for name in suite.plan.all_items if name not in then]
    change.removed = [name for name in earlier.plan.all_items if name not in now]
    pairs: Pairs = []
    for case in suite.cases:
        if old := before.get(case.name):
            if is_same_task(old, earlier.plan, case, suite.plan):
                pairs.append((old, case))
            else:
                change.changed.append(case.name)
    for name, metric in suite.plan.metrics.items():
        change.metrics[name] = found = _compare_metric(name, pairs)
        # Of the larger run, so that neither dropping nor adding rows can hide a regression.
        silent = {new.name for old, new in pairs if _abstains(old, name) and _abstains(new, name)}
        size = max(_size(suite, name, silent), _size(earlier, name, silent))
        found.problem = _incomparable(metric, earlier.plan.metrics.get(name))
        needed = _LEAST_PAIRED * size if suite.plan.selection == "whole" else 0
        if found.problem is None and found.paired < max(1, needed):
            share = f"{found.paired:,} of {count(size, 'case')}"
            found.problem = f"only {share} pair with the baseline, and {_LEAST_PAIRED:.0%} must"
        if suite.plan.comparison and found.problem is None:
            controls = suite.plan.comparison.controls
            change.metrics[name] = _worst_candidate(name, pairs, controls)
    plans = suite.plan.metrics.items()
    alike = [name for name, now in plans if not _incomparable(now, earlier.plan.metrics.get(name))]
    change.moved = moved_cases([(old, _as_moved(old, new)) for old, new in pairs], alike)
    change.captions = captions([*change.added, *change.removed, *change.changed], earlier, suite)
    if len(earlier.cases) < len(then):
        change.partial = (
            f"the baseline ran only {len(earlier.cases):,} of {count(len(then), 'case')}"
        )
    return change


def difference(change: MetricChange) -> str:
    return (
        f"{change.before:.2f} before, {change.after:.2f} now"
        f"{f' for {change.candidate}' if change.candidate else ''}"
        f" ({count(change.paired, 'pair')}, p = {change.p_value:.2g} for a drop)"
    )


def _abstains(case: CaseResult, metric: str) -> bool:
    return metric in case.scores and case.scores[metric].status == "not_applicable"


def _size(suite: SuiteResult, metric: str, silent: set[str]) -> int:
    """How many cases might have paired: all that it concerns, but those `silent` in both runs."""
    unconcerned = sum(metric not in case.scores or case.name in silent for case in suite.cases)
    return len(suite.plan.all_items) - unconcerned


def _as_moved(old: CaseResult, new: CaseResult) -> CaseResult:
    """`new` without the scores that only seem to move, since declining its row is right."""
    if not new.unanswerable:
        return new
    scores = {
        name: score
        for name, score in new.scores.items()
        if not (_abstains(new, name) or (_abstains(old, name) and score.status == "passed"))
    }
    return new.model_copy(update={"scores": scores})


def _incomparable(now: MetricPlan, then: MetricPlan | None) -> str | None:
    if then is None:
        return "the baseline does not have this metric"
    if now.judge != then.judge:
        return f"the baseline was judged by {then.judge}, and this run by {now.judge}"
    if now.version != then.version:
        return "the metric's version, options or prompts have changed since the baseline"
    return None


def _worst_candidate(name: str, pairs: Pairs, controls: list[str]) -> MetricChange:
    """Each by itself, so that one's gain cannot hide another's drop."""
    each = {
        who: _compare_metric(name, [pair for pair in pairs if pair[1].candidate == who])
        for who in dict.fromkeys(new.candidate for _, new in pairs if name in new.scores)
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


def _compare_metric(name: str, pairs: Pairs) -> MetricChange:
    change = MetricChange(paired=0)
    before, after = [], []
    for old, new in pairs:
        was, now = old.scores.get(name), new.scores.get(name)
        if was is None or now is None or was.error or now.error:
            continue
        if was.value is None and now.value is None:
            continue
        before.append(_worth(old, name))
        # From no answer to a wrong one is no gain.
        is_no_gain = was.value is None and now.status == "failed" and not new.unanswerable
        after.append(0.0 if is_no_gain else _worth(new, name))
        how = movement(was, now) if name in _as_moved(old, new).scores else None
        if how in ("broke", "fixed"):
            (change.broke if how == "broke" else change.fixed).append(new.name)
    if before:
        change.paired, change.before, change.after = len(before), fmean(before), fmean(after)
        drops = [old - new for old, new in zip(before, after, strict=True)]
        change.p_value = chance_of_gain(drops)
        change.p_gain = chance_of_gain([-drop for drop in drops])
    return change


def _worth(case: CaseResult, metric: str) -> float:
    """The score, with each abstention as 0, or as 1 where the row has no answer."""
    silent = case.share_not_applicable(metric)
    return (case.scores[metric].value or 0) * (1 - silent) + silent * case.unanswerable
