"""Holding a suite's results to its gates. A gate passes only on complete evidence."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from pytest_verdict.analysis.baseline import baseline_rules, difference
from pytest_verdict.analysis.explain import why_low
from pytest_verdict.analysis.outcomes import tally
from pytest_verdict.core.plan import DEFAULT_MAX_NOT_APPLICABLE, GateRule
from pytest_verdict.core.run import CaseResult, Finding, GateResult, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.text import at_most, count, one_line, some

_NOT_APPLIED = {
    "partial": "partial: only some of the suite's cases were selected",
    "shard": "left to `verdict merge`: this run is one shard",
    "skipped": "the suite was skipped",
}


def apply_gates(suite: SuiteResult) -> list[GateResult]:
    """The declared gates, then those that every suite has, when they have something to say."""
    rules = suite.plan.rules + baseline_rules(suite.plan) if suite.baseline else suite.plan.rules
    gates = [_find(rule, suite).of(rule.id, rule.kind, rule.metric) for rule in rules]
    if finding := _max_not_applicable(suite):
        gates.append(finding.of("max_not_applicable", "max_not_applicable"))
    if suite.missing and not any(gate.status == "incomplete" for gate in gates):
        gates.append(_missing(suite).of("complete", "complete"))
    return gates


def _find(rule: GateRule, suite: SuiteResult) -> Finding:
    if reason := _NOT_APPLIED.get(suite.plan.selection):
        return Finding("skipped", reason)
    if suite.missing:
        return _missing(suite)
    if rule.rival:
        from pytest_verdict.analysis.rival_gates import against_rival

        return against_rival(rule, suite)
    cases = [
        case
        for case in suite.cases
        if rule.metric in case.scores
        and rule.selects(case)
        and rule.candidate in (None, case.candidate)
    ]
    if errors := [case for case in cases if case.scores[rule.metric].status == "error"]:
        obstacle = f"{len(errors)} of {count(len(cases), 'case')} could not be scored"
        return Finding.incomplete(obstacle, _listed(errors, rule.metric))
    if all(case.scores[rule.metric].value is None for case in cases):
        return Finding.incomplete(f"no case has a {rule.metric} score")
    return _KINDS[rule.kind](rule, cases, suite)


def _missing(suite: SuiteResult) -> Finding:
    total = count(len(suite.plan.expected_items), "case")
    obstacle = f"{len(suite.missing)} of {total} gave no result"
    return Finding.incomplete(obstacle, [f"Skipped, lost or never run: {some(suite.missing)}"])


def _mean(rule: GateRule, cases: list[CaseResult], suite: SuiteResult) -> Finding:
    counts = tally(rule.metric, cases)
    assert counts.mean is not None
    return _against_bar(rule, "mean", counts.mean, f"over {count(counts.scored, 'case')}", cases)


def _pass_rate(rule: GateRule, cases: list[CaseResult], suite: SuiteResult) -> Finding:
    counts = tally(rule.metric, cases)
    basis = f"{counts.passed} of {count(counts.scored, 'case')}"
    return _against_bar(rule, "pass rate", counts.passed / counts.scored, basis, cases)


def _against_bar(
    rule: GateRule, what: str, value: float, basis: str, cases: list[CaseResult]
) -> Finding:
    scored = [case for case in cases if case.scores[rule.metric].value is not None]
    if left_out := len(cases) - len(scored):
        basis += f", {left_out} not applicable"
    whose = f" of {rule.candidate}" if rule.candidate else ""
    whose += f" for the tag {one_line(rule.tag, 40)}" if rule.tag else ""
    headline = f"{rule.metric} {what}{whose} {_versus(value, rule.value)} ({basis})"
    if reaches(value, rule.value):
        return Finding("passed", headline)
    lowest = sorted(scored, key=lambda case: float(case.scores[rule.metric]))
    short = [case for case in lowest if case.scores[rule.metric] < 1]
    return Finding("failed", headline, _listed(short, rule.metric))


def _agreement(rule: GateRule, cases: list[CaseResult], suite: SuiteResult) -> Finding:
    agreement = suite.metrics[rule.metric].agreement
    if agreement is None or agreement.balanced_accuracy is None:
        gone = "no label is left, since the target replaced the answers that they were about"
        problem = agreement.problem if agreement else gone
        return Finding.incomplete(str(problem))
    accuracy = agreement.balanced_accuracy.value
    headline = (
        f"{rule.metric} agreement {_versus(accuracy, rule.value)}"
        f" (balanced accuracy on {count(agreement.labelled, 'label')})"
    )
    if reaches(accuracy, rule.value):
        return Finding("passed", headline)
    places = placed_ids(suite)
    details = [
        f"{places[row.id]}: labelled {'pass' if row.label else 'fail'}, scored {row.value:.2f}"
        for row in agreement.disagreements
    ]
    return Finding("failed", headline, at_most(details))


def _baseline(rule: GateRule, cases: list[CaseResult], suite: SuiteResult) -> Finding:
    assert suite.baseline is not None
    change = suite.baseline.metrics[rule.metric]
    if change.problem or change.p_value is None:
        return Finding.incomplete(str(change.problem))
    if change.p_value >= rule.value:
        return Finding("passed", f"{rule.metric} shows no significant drop: {difference(change)}")
    broke = set(change.broke)
    details = _listed([case for case in cases if case.name in broke], rule.metric)
    return Finding("failed", f"{rule.metric} dropped: {difference(change)}", details)


_KINDS: dict[str, Callable[[GateRule, list[CaseResult], SuiteResult], Finding]] = {
    "mean": _mean,
    "pass_rate": _pass_rate,
    "agreement": _agreement,
    "baseline": _baseline,
}


def _max_not_applicable(suite: SuiteResult) -> Finding | None:
    plan = suite.plan
    controls = plan.comparison.controls if plan.comparison else []
    # Each candidate by itself, so that another's answers cannot make up for its silences.
    parts: dict[tuple[str, str], list[float]] = defaultdict(list)
    for case in (case for case in suite.cases if case.candidate not in controls):
        for name in case.scores:
            parts[name, case.candidate or ""].append(case.share_not_applicable(name))
    shares = {key: fmean(part) for key, part in parts.items()}
    unasked = plan.max_not_applicable is None and not any(shares.values())
    if unasked or plan.kind in ("tests", "records"):
        return None
    if reason := _NOT_APPLIED.get(plan.selection):
        return Finding("skipped", reason)
    if suite.missing or not shares:
        return _missing(suite)
    limit = plan.max_not_applicable
    limit = DEFAULT_MAX_NOT_APPLICABLE if limit is None else limit
    (metric, who), share = max(shares.items(), key=lambda item: item[1])
    cases = [c for c in suite.cases if metric in c.scores and (c.candidate or "") == who]
    cases = [case for case in cases if case.share_not_applicable(metric)]
    headline = (
        f"{metric} had nothing to judge in {count(len(cases), 'case')}"
        f"{who and f' of {who}'} ({share:.0%}; at most {limit:.0%} may be so)"
    )
    if reaches(limit, share):
        return Finding("passed", headline)
    remedy = "If so many answers are meant to claim nothing, raise max_not_applicable."
    return Finding("failed", headline, [*_listed(cases, metric), remedy])


def _versus(value: float, bar: float) -> str:
    if reaches(value, bar):
        return f"{value:.2f} reaches {bar:g}"
    # With as many digits as it takes: "0.80 is below 0.8" would read as a fault of ours.
    digits = next(digits for digits in range(2, 11) if round(value, digits) < bar)
    return f"{value:.{digits}f} is below {bar:g}"


def _listed(cases: Sequence[CaseResult], metric: str) -> list[str]:
    lines = []
    for case in cases:
        score = case.scores[metric]
        value = "" if score.value is None else f" {score.value:.2f}"
        lines.append(f"{case.name}{value}: {one_line(why_low(score), 160)}".removesuffix(": "))
    return at_most(lines)


def placed_ids(suite: SuiteResult) -> dict[str, str]:
    """Each id with its file and line, since an id made from a hash is in no spreadsheet."""
    return {
        case.id: one_line(case.id, 40) + (f" ({case.origin})" if case.origin else "")
        for case in suite.cases
    }
