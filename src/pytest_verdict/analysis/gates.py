"""Holding a suite's results to its gates. A gate passes only on complete evidence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from pytest_verdict.analysis.agreement import disagreement_lines
from pytest_verdict.analysis.baseline import baseline_rules
from pytest_verdict.analysis.differences import moved_lines
from pytest_verdict.analysis.explain import caption, left_over, why_low
from pytest_verdict.analysis.known import NO_NEW_FAILURES, no_new_failures
from pytest_verdict.analysis.outcomes import is_control, label_of
from pytest_verdict.core.comparison import VERSUS
from pytest_verdict.core.plan import DEFAULT_MAX_NOT_APPLICABLE, GateRule, SuitePlan
from pytest_verdict.core.run import CaseResult, Finding, GateResult, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.summary import MIN_CAUGHT
from pytest_verdict.core.text import at_most, count, decimals, one_line, some

_MOST_LISTED = 5
# A control is not under test, but a gate against it still needs most of its cases.
_MOST_SILENT_CONTROL = 0.5
_NOT_APPLIED = {
    "partial": "partial: only some of the suite's cases were selected",
    "shard": "left to `verdict merge`: this run is one shard",
    "skipped": "the suite was skipped",
}


def apply_gates(suite: SuiteResult) -> list[GateResult]:
    """The declared gates, then those that every suite has, when they have something to say."""
    plan, undecided = suite.plan, _undecided(suite)
    rules = plan.rules + baseline_rules(plan) if suite.baseline else plan.rules
    gates = [
        (undecided or _find(rule, suite)).of(rule.id, rule.kind, rule.metric) for rule in rules
    ]
    cases = _under_test(suite.cases, plan)
    # The gates on the suite as a whole, each of which has its kind as its id.
    findings: dict[str, Finding] = {}
    if plan.known is not None:
        known = undecided or _unless_silent(no_new_failures(suite), plan.metrics, cases, plan)
        findings[NO_NEW_FAILURES] = known
    if plan.min_caught is not None:
        from pytest_verdict.analysis.mutations import min_caught

        findings[MIN_CAUGHT] = undecided or min_caught(suite, plan.min_caught)
    if silence := _max_not_applicable(cases, plan):
        findings["max_not_applicable"] = undecided or silence
    gates += [finding.of(kind, kind) for kind, finding in findings.items()]
    if suite.missing and not any(gate.status == "incomplete" for gate in gates):
        gates.append(_missing(suite).of("complete", "complete"))
    return gates


def _undecided(suite: SuiteResult) -> Finding | None:
    """Why no gate on this suite can be decided, if none can."""
    if reason := _NOT_APPLIED.get(suite.plan.selection):
        return Finding("skipped", reason)
    return _missing(suite) if suite.missing else None


def _missing(suite: SuiteResult) -> Finding:
    total = count(len(suite.plan.expected_items), "case")
    obstacle = f"{len(suite.missing)} of {total} gave no result"
    return Finding.incomplete(obstacle, [f"Skipped, lost or never run: {some(suite.missing)}"])


def _find(rule: GateRule, suite: SuiteResult) -> Finding:
    metric, plan = rule.metric, suite.plan
    cases = [case for case in suite.cases if metric in case.scores]
    cases = list(filter(rule.selects, cases)) if rule.tag else cases
    if rule.rival:
        from pytest_verdict.analysis.rival_gates import against_rival

        one, other = rule.candidate, rule.rival
        both = {one, other, f"{one}{VERSUS}{other}", f"{other}{VERSUS}{one}"}
        cases = [case for case in cases if case.candidate in both]
        return _unless_silent(against_rival(rule, suite), [metric], cases, plan)
    if rule.candidate is not None:
        cases = [case for case in cases if case.candidate == rule.candidate]
    if errors := [case for case in cases if case.scores[metric].error is not None]:
        obstacle = f"{len(errors)} of {count(len(cases), 'case')} could not be scored"
        return Finding.incomplete(obstacle, _listed(errors, metric), _names(errors))
    if all(case.scores[metric].value is None for case in cases):
        return Finding.incomplete(f"no case has a {metric} score", causes=_names(cases))
    if rule.kind == "agreement":
        finding = _agreement(rule, suite)
        cases = [case for case in cases if label_of(case, metric) is not None]
    elif rule.kind == "baseline":
        finding = _baseline(rule, cases, suite)
        cases = _under_test(cases, plan)
    else:
        finding = _mean_or_pass_rate(rule, cases)
    return _unless_silent(finding, [metric], cases, plan)


def _mean_or_pass_rate(rule: GateRule, cases: list[CaseResult]) -> Finding:
    metric, is_mean = rule.metric, rule.kind == "mean"
    scored = [(value, case) for case in cases if (value := case.scores[metric].value) is not None]
    if is_mean:
        figure, basis = fmean([value for value, _ in scored]), "over"
    else:
        passed = sum(case.scores[metric].status == "passed" for _, case in scored)
        figure, basis = passed / len(scored), f"{passed} of"
    basis += f" {count(len(scored), 'case')}"
    if left_out := len(cases) - len(scored):
        basis += f", {left_out} not applicable"
    what = "mean" if is_mean else "pass rate"
    what += f" of {rule.candidate}" if rule.candidate else ""
    what += f" for the tag {one_line(rule.tag, 40)}" if rule.tag else ""
    headline = f"{metric} {what} {_versus(figure, rule.value)} ({basis})"
    if reaches(figure, rule.value):
        return Finding("passed", headline)
    short = sorted((pair for pair in scored if not reaches(pair[0], 1)), key=lambda pair: pair[0])
    # A mean suffers from the cases below its bar, and a pass rate from those below their threshold.
    causes = [
        case.name
        for value, case in short
        if not reaches(value, rule.value if is_mean else case.scores[metric].threshold)
    ]
    return Finding("failed", headline, _listed([case for _, case in short], metric), causes=causes)


def _agreement(rule: GateRule, suite: SuiteResult) -> Finding:
    agreement = suite.metrics[rule.metric].agreement
    if agreement is None or agreement.balanced_accuracy is None:
        gone = "no label is about an answer of this run; give some with `verdict label`"
        problem = agreement.problem if agreement else gone
        return Finding.incomplete(str(problem))
    accuracy = agreement.balanced_accuracy.value
    headline = (
        f"{rule.metric} agreement {_versus(accuracy, rule.value)}"
        f" (balanced accuracy on {agreement.basis})"
    )
    if reaches(accuracy, rule.value):
        return Finding("passed", headline)
    details = disagreement_lines(agreement, placed_ids(suite))
    causes = [row.id for row in agreement.disagreements if not row.earlier]
    return Finding("failed", headline, at_most(details), causes=causes)


def _baseline(rule: GateRule, cases: list[CaseResult], suite: SuiteResult) -> Finding:
    assert suite.baseline is not None
    change = suite.baseline.metrics[rule.metric]
    if change.problem or change.p_value is None:
        return Finding.incomplete(str(change.problem))
    figures = (
        f"{change.before:.2f} before, {change.after:.2f} now"
        f"{f' for {change.candidate}' if change.candidate else ''}"
        f" ({count(change.paired, 'pair')}, p = {change.p_value:.2g} for a drop)"
    )
    if change.p_value >= rule.value:
        return Finding("passed", f"{rule.metric} shows no significant drop: {figures}")
    fell = [
        case
        for case in suite.baseline.moved
        if (move := case.scores.get(rule.metric)) and move.movement in ("broke", "dropped")
    ]
    if change.candidate:
        own = {case.name for case in cases if case.candidate == change.candidate}
        fell = [case for case in fell if case.name in own]
    details = [line for case in fell[:_MOST_LISTED] for line in moved_lines(case)]
    details += left_over(fell, _MOST_LISTED)
    headline = f"{rule.metric} dropped: {figures}"
    return Finding("failed", headline, details, causes=[case.name for case in fell])


def _max_not_applicable(cases: Sequence[CaseResult], plan: SuitePlan) -> Finding | None:
    """Unless the suite sets the limit, it is reported only when some case had nothing to judge."""
    if plan.kind == "records" or (plan.kind == "tests" and not cases):
        return None
    finding = _silence({name: None for case in cases for name in case.scores}, cases, plan)
    if plan.max_not_applicable is None and not finding.causes:
        return None
    return finding._replace(causes=()) if finding.status == "passed" else finding


def _unless_silent(
    finding: Finding, metrics: Iterable[str], cases: Sequence[CaseResult], plan: SuitePlan
) -> Finding:
    """A gate does not pass on a sliver of its cases, however well that sliver did."""
    if finding.status != "passed" or (silence := _silence(metrics, cases, plan)).status == "passed":
        return finding
    return silence


def _silence(metrics: Iterable[str], cases: Sequence[CaseResult], plan: SuitePlan) -> Finding:
    """The largest share of these cases that gave a metric nothing to judge, against its limit."""
    # Each candidate by itself, so that another's answers cannot make up for its silences.
    asked: dict[str, list[CaseResult]] = defaultdict(list)
    for case in cases:
        if not (case.unanswerable or (plan.kind == "tests" and _expects_silence(case))):
            asked[case.candidate or ""].append(case)
    shares = {
        (name, who): fmean(each)
        for name in metrics
        for who, own in asked.items()
        if (each := [case.share_not_applicable(name) for case in own if name in case.scores])
    }
    if not shares:
        return Finding("passed", "no case had to be answered")
    given = plan.max_not_applicable
    limit = DEFAULT_MAX_NOT_APPLICABLE if given is None else given
    controls = plan.comparison.controls if plan.comparison else []
    limits = dict.fromkeys(controls, max(limit, _MOST_SILENT_CONTROL))
    metric, who = max(shares, key=lambda key: shares[key] - limits.get(key[1], limit))
    share, limit = shares[metric, who], limits.get(who, limit)
    suspects = asked[who] if share else []
    silent = [c for c in suspects if metric in c.scores and c.share_not_applicable(metric)]
    headline = (
        f"{metric} had nothing to judge in {count(len(silent), 'case')}"
        f"{who and f' of {who}'} ({share:.0%}; at most {limit:.0%} may be so)"
    )
    if reaches(limit, share):
        return Finding("passed", headline, causes=_names(silent))
    remedy = (
        "Mark the cases that are meant to be declined as unanswerable, or raise max_not_applicable."
    )
    return Finding("failed", headline, [*_listed(silent, metric), remedy], causes=_names(silent))


def _expects_silence(test: CaseResult) -> bool:
    """Whether a plain test passed by its own assertions on scores that have no value."""
    is_silent = all(score.status == "not_applicable" for score in test.scores.values())
    return test.outcome == "passed" and is_silent


def _under_test(cases: list[CaseResult], plan: SuitePlan) -> list[CaseResult]:
    return [case for case in cases if not is_control(case, plan)] if plan.comparison else cases


def _names(cases: Iterable[CaseResult]) -> list[str]:
    return [case.name for case in cases]


def _versus(value: float, bar: float) -> str:
    return f"{decimals(value, bar)} {'reaches' if reaches(value, bar) else 'is below'} {bar:g}"


def _listed(cases: Sequence[CaseResult], metric: str) -> list[str]:
    lines = []
    for case in cases[:_MOST_LISTED]:
        score = case.scores[metric]
        which = caption(case, aside="" if score.value is None else f"{score.value:.2f}")
        lines.append(f"{which}: {one_line(why_low(score), 160)}".removesuffix(": "))
    return lines + left_over(cases, _MOST_LISTED)


def placed_ids(suite: SuiteResult) -> dict[str, str]:
    """By item name, each case's caption with its file and line."""
    return {
        case.name: caption(case, aside=f"({case.origin})" if case.origin else "", title_limit=40)
        for case in suite.cases
    }
