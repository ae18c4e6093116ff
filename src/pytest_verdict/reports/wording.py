"""How figures are written, the same in every report."""

from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import SuiteResult, Verdict
from pytest_verdict.core.summary import Estimate, Interval
from pytest_verdict.core.text import count
from pytest_verdict.core.usage import Usage
from pytest_verdict.suites.outcomes import fails_item


def with_interval(value: float | None, interval: Interval | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2f}" + (f" [{interval[0]:.2f}, {interval[1]:.2f}]" if interval else "")


def estimate(figure: Estimate | None) -> str:
    return with_interval(figure.value, figure.interval) if figure else "-"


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


def usage_line(usage: Usage) -> str:
    parts = [count(usage.calls, "call"), f"{usage.cached:,} cached"]
    if usage.retries:
        parts.append(count(usage.retries, "retry", "retries"))
    if usage.input_tokens or usage.output_tokens:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    return ", ".join([*parts, dollars(usage.cost_usd)])


def metric_verdict(suite: SuiteResult, metric: str) -> Verdict:
    """The suite's verdict, as far as this metric is the cause."""
    gates = {gate.status for gate in suite.gates if gate.metric == metric}
    scores = [(case, case.scores[metric]) for case in suite.cases if metric in case.scores]
    if (
        suite.missing
        or "incomplete" in gates
        or any(c.outcome == "error" == s.status for c, s in scores)
    ):
        return "incomplete"
    if "failed" in gates or any(fails_item(metric, case, suite.plan) for case, _ in scores):
        return "failed"
    return "passed" if suite.plan.selection == "whole" else "partial"
