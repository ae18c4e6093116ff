"""Holding a suite's results to its gates. A gate passes only on complete evidence."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from pytest_verdict.analysis.agreement import disagreement_lines
from pytest_verdict.analysis.baseline import baseline_rules, difference
from pytest_verdict.analysis.changes import case_title, moved_lines, short_question
from pytest_verdict.analysis.explain import why_low
from pytest_verdict.analysis.known import NO_NEW_FAILURES, no_new_failures
from pytest_verdict.analysis.mutations import min_caught
from pytest_verdict.analysis.outcomes import label_of, tally
from pytest_verdict.core.comparison import VERSUS
from pytest_verdict.core.mutation import MIN_CAUGHT
from pytest_verdict.core.plan import DEFAULT_MAX_NOT_APPLICABLE, GateRule, SuitePlan
from pytest_verdict.core.run import CaseResult, Finding, GateResult, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.text import at_most, count, decimals, one_line, some

_MOST_MOVED = 5
# A control is not under test, but a gate against it still needs most of its cases.
_MOST_SILENT_CONTROL = 0.5
_NOT_APPLIED = {
    "partial": "partial: only some of the suite's cases were selected",
    "shard": "left to `verdict merge`: this run is one shard",
    "skipped": "the suite was skipped",
}


def apply_gates(suite: SuiteResult) -> list[GateResult]:
    """The declared gates, then those that every suite has, when they have something to say."""
    rules = suite.plan.rules + baseline_rules(suite.plan) if suite.baseline else suite.plan.rules
    gates = [
        (_undecided(suite) or _find(rule, suite)).of(rule.id, rule.kind, rule.metric)
        for rule in rules
    ]
    if suite.plan.known is not None:
        gates.append((_undecided(suite) or _known(suite)).of(NO_NEW_FAILURES, NO_NEW_FAILURES))
    if (bar := suite.plan.min_caught) is not None:
        gates.append((_undecided(suite) or min_caught(suite, bar)).of(MIN_CAUGHT, MIN_CAUGHT))
    if finding := _max_not_applicable(suite):
        gates.append(finding.of("max_not_applicable", "max_not_applicable"))
    if suite.missing and not any(gate.status == "incomplete" for gate in gates):
        gates.append(_missing(suite).of("complete", "complete"))
    return gates


def _undecided(suite: SuiteResult) -> Finding | None:
    """Why no gate on this suite can be decided, if none can."""
    if reason := _NOT_APPLIED.get(suite.plan.selection):
        return Finding("skipped", reason)
    return _missing(suite) if suite.missing else None


def _find(rule: GateRule, suite: SuiteResult) -> Finding:
    cases = [case for case in suite.cases if rule.metric in case.scores and rule.selects(case)]
    if rule.rival:
        from pytest_verdict.analysis.rival_gates import against_rival

        one, other = rule.candidate, rule.rival
        both = {one, other, f"{one}{VERSUS}{other}", f"{other}{VERSUS}{one}"}
        cases = [case for case in cases if case.candidate in both]
        return _unless_silent(against_rival(rule, suite), [rule.metric], cases, suite.plan)
    cases = [case for case in cases if rule.candidate in (None, case.candidate)]
    if errors := [case for case in cases if case.scores[rule.metric].status == "error"]:
        obstacle = f"{len(errors)} of {count(len(cases), 'case')} could not be scored"
        return Finding.incomplete(obstacle, _listed(errors, rule.metric), _names(errors))
    if all(case.scores[rule.metric].value is None for case in cases):
        return Finding.incomplete(f"no case has a {rule.metric} score", causes=_names(cases))
    finding = _KINDS[rule.kind](rule, cases, suite)
    if rule.kind == "agreement":
        cases = [case for case in cases if label_of(case, rule.metric) is not None]
    elif rule.kind == "baseline":
        cases = _under_test(cases, suite.plan)
    return _unless_silent(finding, [rule.metric], cases, suite.plan)


def _known(suite: SuiteResult) -> Finding:
    cases = _under_test(suite.cases, suite.plan)
    return _unless_silent(no_new_failures(suite), suite.plan.metrics, cases, suite.plan)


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
    # A pass rate suffers from the cases below their threshold, and a mean from those below its bar.
    scores = ((case.name, case.scores[rule.metric]) for case in short)
    causes = [name for name, s in scores if (s < rule.value if rule.kind == "mean" else not s)]
    return Finding("failed", headline, _listed(short, rule.metric), causes=causes)


def _agreement(rule: GateRule, cases: list[CaseResult], suite: SuiteResult) -> Finding:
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
    if change.p_value >= rule.value:
        return Finding("passed", f"{rule.metric} shows no significant drop: {difference(change)}")
    own = {case.name for case in cases if change.candidate in (None, case.candidate)}
    fell = [
        case
        for case in suite.baseline.moved
        if case.name in own
        and rule.metric in case.scores
        and case.scores[rule.metric].movement in ("broke", "dropped")
    ]
    details = [line for case in fell[:_MOST_MOVED] for line in moved_lines(case)]
    if more := fell[_MOST_MOVED:]:
        details.append(f"and {len(more):,} more")
    headline = f"{rule.metric} dropped: {difference(change)}"
    return Finding("failed", headline, details, causes=[case.name for case in fell])


_KINDS: dict[str, Callable[[GateRule, list[CaseResult], SuiteResult], Finding]] = {
    "mean": _mean,
    "pass_rate": _pass_rate,
    "agreement": _agreement,
    "baseline": _baseline,
}


def _max_not_applicable(suite: SuiteResult) -> Finding | None:
    plan = suite.plan
    cases = _under_test(suite.cases, plan)
    finding = _silence({name: None for case in cases for name in case.scores}, cases, plan)
    if plan.kind == "records" or (plan.max_not_applicable is None and not finding.causes):
        return None
    if plan.kind == "tests" and not cases:
        return None
    passed = finding._replace(causes=()) if finding.status == "passed" else None
    return _undecided(suite) or passed or finding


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
    parts: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for name in metrics:
        for case in cases:
            if name in case.scores and not (case.unanswerable or _is_expected(case, plan)):
                parts[name, case.candidate or ""].append(case)
    if not parts:
        return Finding("passed", "no case had to be answered")
    given = plan.max_not_applicable
    limit = DEFAULT_MAX_NOT_APPLICABLE if given is None else given
    controls = plan.comparison.controls if plan.comparison else []
    limits = dict.fromkeys(controls, max(limit, _MOST_SILENT_CONTROL))
    shares = {
        key: fmean(case.share_not_applicable(key[0]) for case in part)
        for key, part in parts.items()
    }
    metric, who = max(shares, key=lambda key: shares[key] - limits.get(key[1], limit))
    share, limit = shares[metric, who], limits.get(who, limit)
    silent = [case for case in parts[metric, who] if case.share_not_applicable(metric)]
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


def _is_expected(case: CaseResult, plan: SuitePlan) -> bool:
    """Whether a plain test passed by its own assertions on scores that have no value."""
    is_silent = all(score.status == "not_applicable" for score in case.scores.values())
    return plan.kind == "tests" and case.outcome == "passed" and is_silent


def _under_test(cases: Sequence[CaseResult], plan: SuitePlan) -> list[CaseResult]:
    controls = plan.comparison.controls if plan.comparison else []
    return [case for case in cases if case.candidate not in controls]


def _names(cases: Iterable[CaseResult]) -> list[str]:
    return [case.name for case in cases]


def _versus(value: float, bar: float) -> str:
    return f"{decimals(value, bar)} {'reaches' if reaches(value, bar) else 'is below'} {bar:g}"


def _listed(cases: Sequence[CaseResult], metric: str) -> list[str]:
    lines = []
    for case in cases:
        score = case.scores[metric]
        value = "" if score.value is None else f" {score.value:.2f}"
        which = f"{one_line(case_title(case))}{value}{_quoted_question(case)}"
        lines.append(f"{which}: {one_line(why_low(score), 160)}".removesuffix(": "))
    return at_most(lines)


def placed_ids(suite: SuiteResult) -> dict[str, str]:
    """Each id with its file, line and question, since one made from a hash is in no spreadsheet."""
    return {
        case.name: one_line(case_title(case), 40)
        + (f" ({case.origin})" if case.origin else "")
        + _quoted_question(case)
        for case in suite.cases
    }


def _quoted_question(case: CaseResult) -> str:
    return f' "{question}"' if (question := short_question(case, 60)) else ""
