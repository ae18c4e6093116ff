"""What every report says alike: how figures are written, and why a run has its verdict."""

from collections import Counter
from collections.abc import Callable, Iterator

from pytest_verdict.analysis.attention import is_ungated, pytest_name
from pytest_verdict.analysis.outcomes import fails_item
from pytest_verdict.analysis.trends import cases_run
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import Run, SuiteResult, Verdict
from pytest_verdict.core.score import Difference
from pytest_verdict.core.summary import BaselineChange, Estimate, Interval
from pytest_verdict.core.text import count, decimals, one_line, some
from pytest_verdict.core.usage import Usage


def with_interval(value: float | None, interval: Interval | None) -> str:
    if value is None:
        return "-"
    return decimals(value) + (f" [{interval[0]:.2f}, {interval[1]:.2f}]" if interval else "")


def estimate(figure: Estimate | None) -> str:
    return with_interval(figure.value, figure.interval) if figure else "-"


def difference(each: Difference) -> str:
    return (
        f"{each.argument} is {each.actual or 'absent'}, expected {each.expected or 'none'}".strip()
    )


def dollars(amount: float | None) -> str:
    if amount is None:
        return "cost unknown"
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${max(amount, 0.0001):.4f}"


def unit(*plans: SuitePlan) -> str:
    """What one result is called. A comparison has one for each answer to a case, or each pair."""
    return "item" if any(plan.comparison for plan in plans) else "case"


def suite_size(plan: SuitePlan, *, with_share: bool = True) -> str:
    size = count(len(plan.all_items), unit(plan))
    if with_share and plan.selection != "whole":
        size = f"{len(plan.expected_items):,} of {size}"
    if plan.comparison:
        cases = {name.rpartition("/")[0] for name in plan.all_items}
        return f"{count(len(cases), 'case')}, {size}"
    return size


def run_title(run: Run) -> str:
    return run.run_id + (f" ({one_line(run.label, 40)})" if run.label else "")


def run_size(run: Run) -> str:
    """How many cases have a result, and of how many if that is not all."""
    suites = [suite for _, suite in judged(run)]
    ran, size = sum(map(cases_run, suites)), sum(suite.size for suite in suites)
    return f"{ran:,} of {size:,}" if ran < size else f"{ran:,}"


def generators(run: Run) -> str:
    plans = [suite.plan for _, suite in judged(run)]
    names = [p.comparison.candidates if p.comparison else [p.generator or ""] for p in plans]
    return ", ".join(dict.fromkeys(name for own in names for name in own if name))


def judges(run: Run) -> str:
    return ", ".join(dict.fromkeys(s.plan.judge for _, s in judged(run) if s.plan.judge))


def partial_notes(suite: SuiteResult, change: BaselineChange) -> list[str]:
    """That either side of a comparison of two runs is not the whole suite."""
    found = [change.partial] if change.partial else []
    if len(suite.cases) < (size := len(suite.plan.all_items)):
        found.append(f"this run has only {len(suite.cases):,} of {count(size, unit(suite.plan))}")
    return [f"Partial: {each}." for each in found]


def ungated(run: Run) -> list[str]:
    return [
        f"Nothing was gated in {suite.name}: it only measures, so a low score passes."
        for _, suite in judged(run)
        if is_ungated(suite)
    ]


def usage_line(usage: Usage) -> str:
    parts = [count(usage.calls, "call"), f"{usage.cached:,} cached"]
    if usage.retries:
        parts.append(count(usage.retries, "retry", "retries"))
    if usage.input_tokens or usage.output_tokens:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    parts.append(dollars(usage.cost_usd))
    if usage.batch_saving_usd and usage.cost_usd:
        parts.append(f"or {dollars(usage.cost_usd - usage.batch_saving_usd)} with --evals-batch")
    return ", ".join(parts)


def metric_verdict(suite: SuiteResult, metric: str) -> Verdict:
    """The suite's verdict, as far as this metric is the cause."""
    cases = [case for case in suite.cases if metric in case.scores]
    gates = {gate.status for gate in suite.gates if gate.metric == metric}
    # A gate on the whole suite concerns the metrics on which its causes did not pass.
    for gate in (gate for gate in suite.gates if gate.metric is None and gate.causes):
        causes = set(gate.causes)
        if any(case.scores[metric].status != "passed" and case.name in causes for case in cases):
            gates.add(gate.status)
    if (
        suite.missing
        or "incomplete" in gates
        or any(case.outcome == "error" == case.scores[metric].status for case in cases)
    ):
        return "incomplete"
    if "failed" in gates or any(fails_item(metric, case, suite.plan) for case in cases):
        return "failed"
    has_evidence = any(case.scores[metric].value is not None for case in cases)
    return "passed" if suite.plan.selection == "whole" and has_evidence else "partial"


def reasons(run: Run) -> list[str]:
    """The gravest first: what is missing, then what failed, then what was only partly run."""

    def each(*kinds: Callable[[SuiteResult], Iterator[str]]) -> list[str]:
        return [f"{s.name}: {line}" for kind in kinds for s in run.suites for line in kind(s)]

    others = [f"{test} failed" for test in run.other_failures]
    found = each(_unscored, _incomplete_gates, _failed_gates, _failed_cases)
    return [*run.interruptions, *found, *others, *each(_partial)]


def left_out(run: Run) -> list[str]:
    """The suites that did not run, which count neither for nor against."""
    kinds = {
        "Skipped": [suite.name for suite in run.suites if suite.plan.selection == "skipped"],
        "Not selected": run.deselected,
        "In the baseline, but not in this run": run.only_in_baseline,
    }
    return [f"{kind}: {some(names)}" for kind, names in kinds.items() if names]


def judged(run: Run) -> list[tuple[int, SuiteResult]]:
    """The suites that ran, with their places in the run, those in trouble first."""
    suites = [(n, suite) for n, suite in enumerate(run.suites) if suite.plan.selection != "skipped"]
    return sorted(suites, key=lambda pair: pair[1].verdict not in ("failed", "incomplete"))


def notes(run: Run) -> list[str]:
    of_suites = (note for _, suite in judged(run) for note in suite.plan.notes)
    return list(dict.fromkeys([*run.notes, *of_suites]))


def _share(number: int, suite: SuiteResult) -> str:
    return f"{number:,} of {count(len(suite.cases) + len(suite.missing), unit(suite.plan))}"


def _unscored(suite: SuiteResult) -> Iterator[str]:
    if cases := [case for case in suite.cases if case.outcome == "error"]:
        line = f"{_share(len(cases), suite)} could not be scored"
        errors = [score for case in cases for score in case.scores.values() if score.error]
        for commonest, _ in Counter(score.error for score in errors).most_common(1):
            example = next(score.reason for score in errors if score.error == commonest)
            # What follows the first line is a traceback, which the case has.
            first = one_line(example.partition("\n")[0], 240)
            line += f". {'For example: ' if cases[1:] else ''}{first}"
        yield line
    if suite.missing:
        yield f"{_share(len(suite.missing), suite)} gave no result"


def _incomplete_gates(suite: SuiteResult) -> Iterator[str]:
    """Those that a missing or unscored case does not explain already."""
    with_errors = {name for name, metric in suite.metrics.items() if metric.errors}
    for gate in suite.gates:
        if gate.status == "incomplete" and not suite.missing and gate.metric not in with_errors:
            yield f"{gate.id} cannot be decided: {gate.finding}"


def _failed_gates(suite: SuiteResult) -> Iterator[str]:
    return (gate.headline for gate in suite.gates if gate.status == "failed")


def _failed_cases(suite: SuiteResult) -> Iterator[str]:
    failed = [case for case in suite.cases if case.outcome == "failed"]
    raised = {pytest_name(suite, case): case.failure for case in failed if case.failure}
    for test, failure in raised.items():
        yield f"{one_line(test)} failed: {one_line(failure, 240)}"
    if cases := [case for case in failed if not case.failure]:
        metrics = Counter(m for c in cases for m in c.scores if fails_item(m, c, suite.plan))
        on = f" on {some([metric for metric, _ in metrics.most_common()])}" if metrics else ""
        yield f"{_share(len(cases), suite)} failed{on}"


def _partial(suite: SuiteResult) -> Iterator[str]:
    plan = suite.plan
    if plan.selection in ("partial", "shard"):
        share = f"{len(plan.expected_items):,} of {count(len(plan.all_items), unit(plan))}"
        yield f"only {share} ran, so no gate was applied"
