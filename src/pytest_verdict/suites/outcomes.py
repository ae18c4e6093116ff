"""From a case's scores to the outcome of its test."""

from pytest_verdict.core.case import Case
from pytest_verdict.core.plan import GateRule, SuitePlan
from pytest_verdict.core.results import CaseResult, Outcome
from pytest_verdict.suites.labels import label_of


def decide_outcome(result: CaseResult, plan: SuitePlan) -> Outcome:
    statuses = {name: score.status for name, score in result.scores.items()}
    if not statuses or "error" in statuses.values():
        return "error"
    if _is_critical(result, plan):
        silent = any(result.share_not_applicable(name) for name in statuses)
        return "passed" if set(statuses.values()) == {"passed"} and not silent else "failed"
    if failed := [name for name, status in statuses.items() if status == "failed"]:
        covered = all(why_tolerated(name, result, plan) for name in failed)
        return "tolerated" if covered else "failed"
    return "passed" if "passed" in statuses.values() else "not_applicable"


def why_tolerated(metric: str, result: CaseResult, plan: SuitePlan) -> str | None:
    """Why a failed score on `metric` does not fail this case's test, if it does not."""
    if _is_control(result, plan):
        return f"{result.candidate} is a control"
    answered = (result.actual_output or "").strip()
    if plan.comparison and metric in plan.comparison.only_measured and answered:
        return f"the suite sets no bar for {metric}"
    gate = covering_gate(metric, result, plan)
    return f"gate[{gate.id}] decides" if gate else None


def _is_control(result: CaseResult, plan: SuitePlan) -> bool:
    return plan.comparison is not None and result.candidate in plan.comparison.controls


def _is_critical(result: CaseResult, plan: SuitePlan) -> bool:
    return result.critical and not _is_control(result, plan)


def covering_gate(metric: str, result: CaseResult, plan: SuitePlan) -> GateRule | None:
    """The gate that decides in place of this case's failed score, if one will be applied."""
    if plan.selection == "partial":
        return None
    rules = (rule for rule in plan.rules if rule.candidate in (None, result.candidate))
    return next((rule for rule in rules if rule.metric == metric and _covers(rule, result)), None)


def _covers(rule: GateRule, case: Case) -> bool:
    if rule.kind == "agreement":
        return label_of(case, rule.metric) is not None
    return rule.kind in ("mean", "pass_rate") and rule.selects(case)


def fails_item(metric: str, result: CaseResult, plan: SuitePlan) -> bool:
    """Whether this metric is a reason why the case's own test failed."""
    status = result.scores[metric].status
    if result.outcome not in ("failed", "error") or status in ("passed", "error"):
        return False
    if _is_critical(result, plan):
        return True
    return status == "failed" and not why_tolerated(metric, result, plan)
