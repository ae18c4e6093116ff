"""Holding a suite against an earlier run of itself, case by case."""

from statistics import fmean

from pytest_verdict.core.plan import GateRule, MetricPlan, SuitePlan
from pytest_verdict.core.run import CaseResult, Run, SuiteResult
from pytest_verdict.core.statistics import chance_of_gain
from pytest_verdict.core.summary import BaselineChange, MetricChange
from pytest_verdict.core.text import count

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
    pairs = []
    for case in suite.cases:
        if old := before.get(case.name):
            if _task_of(old) == _task_of(case):
                pairs.append((old, case))
            else:
                change.changed.append(case.name)
    for name, metric in suite.plan.metrics.items():
        change.metrics[name] = found = _compare_metric(name, metric, pairs)
        # Of the larger run, so that neither dropping nor adding rows can hide a regression.
        size = max(_size(suite, name), _size(earlier, name))
        found.problem = _incomparable(metric, earlier.plan.metrics.get(name))
        needed = _LEAST_PAIRED * size if suite.plan.selection == "whole" else 0
        if found.problem is None and found.paired < max(1, needed):
            share = f"{found.paired:,} of {count(size, 'case')}"
            found.problem = f"only {share} pair with the baseline, and {_LEAST_PAIRED:.0%} must"
        if suite.plan.comparison and found.problem is None:
            controls = suite.plan.comparison.controls
            change.metrics[name] = _worst_candidate(name, metric, pairs, controls)
    return change


def difference(change: MetricChange) -> str:
    return (
        f"{change.before:.2f} before, {change.after:.2f} now"
        f"{f' for {change.candidate}' if change.candidate else ''}"
        f" ({count(change.paired, 'pair')}, p = {change.p_value:.2g} for a drop)"
    )


def _task_of(case: CaseResult) -> tuple[object, ...]:
    return case.input, case.expected_output, case.grader, case.relevant_ids, case.expected_tools


def _size(suite: SuiteResult, metric: str) -> int:
    """How many cases might have had a value: all but those with nothing for it to judge."""
    unconcerned = sum(
        metric not in case.scores or case.scores[metric].status == "not_applicable"
        for case in suite.cases
    )
    return len(suite.plan.all_items) - unconcerned


def _incomparable(now: MetricPlan, then: MetricPlan | None) -> str | None:
    if then is None:
        return "the baseline does not have this metric"
    if now.judge != then.judge:
        return f"the baseline was judged by {then.judge}, and this run by {now.judge}"
    if now.version != then.version:
        return "the metric's version, options or prompts have changed since the baseline"
    return None


def _worst_candidate(
    name: str, metric: MetricPlan, pairs: list[tuple[CaseResult, CaseResult]], controls: list[str]
) -> MetricChange:
    """Each by itself, so that one's gain cannot hide another's drop."""
    tested = []
    for who in dict.fromkeys(new.candidate for _, new in pairs if new.candidate not in controls):
        change = _compare_metric(name, metric, [pair for pair in pairs if pair[1].candidate == who])
        if change.p_value is not None:
            tested.append((change.p_value, who, change))
    if not tested:
        return MetricChange(paired=0, problem="no candidate under test pairs with the baseline")
    p_value, who, worst = min(tested, key=lambda each: each[0])
    return worst.model_copy(update={"candidate": who, "p_value": min(1.0, p_value * len(tested))})


def _compare_metric(
    name: str, metric: MetricPlan, pairs: list[tuple[CaseResult, CaseResult]]
) -> MetricChange:
    change = MetricChange(paired=0)
    before, after = [], []
    for old, new in pairs:
        was, now = old.scores.get(name), new.scores.get(name)
        if was is None or now is None or was.value is None or now.value is None:
            continue
        before.append(was.value)
        after.append(now.value)
        # Both at today's threshold, so that moving it neither breaks nor fixes anything.
        if bool(was.held_to(metric.threshold)) != bool(now):
            (change.fixed if now else change.broke).append(new.name)
    if before:
        change.paired, change.before, change.after = len(before), fmean(before), fmean(after)
        change.p_value = chance_of_gain([old - new for old, new in zip(before, after, strict=True)])
    return change
