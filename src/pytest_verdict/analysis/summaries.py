"""From the results of cases to a suite's figures, gates and verdict, and so to a run's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import comb
from pathlib import PurePosixPath

from pytest_verdict.analysis.agreement import measure_agreement
from pytest_verdict.analysis.baseline import baseline_rules, compare_with_baseline
from pytest_verdict.analysis.gates import apply_gates
from pytest_verdict.analysis.mutations import tally_faults
from pytest_verdict.analysis.outcomes import tally
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult, Finding, Run, SuiteResult, Verdict
from pytest_verdict.core.statistics import estimate_mean
from pytest_verdict.core.summary import MetricSummary
from pytest_verdict.core.text import count, some


def summarise_suite(
    plan: SuitePlan, results: Iterable[CaseResult], baseline: Run | None = None
) -> SuiteResult:
    """The same whatever order the results came in. Of two for one case, the later counts."""
    by_name = {result.name: result for result in results}
    missing = [name for name in plan.expected_items if name not in by_name]
    cases = [by_name[name] for name in plan.all_items if name in by_name]
    metrics = {
        name: _summarise_metric(name, metric.threshold, cases)
        for name, metric in plan.metrics.items()
    }
    if any(case.metric_labels or case.labelled for case in cases):
        for name, summary in metrics.items():
            summary.agreement = measure_agreement(name, cases, plan)
    plan = _with_case_notes(plan, cases)
    suite = SuiteResult(name=plan.name, plan=plan, cases=cases, missing=missing, metrics=metrics)
    suite.size, suite.ran = len(plan.all_items), len(cases)
    if baseline is not None and plan.kind not in ("tests", "records"):
        suite.baseline = compare_with_baseline(suite, baseline)
    if plan.comparison:
        from pytest_verdict.analysis.comparing import compare_candidates

        suite.comparison = compare_candidates(plan, cases)
    if plan.mutation:
        suite.mutations = tally_faults(cases)
    suite.gates = apply_gates(suite)
    suite.verdict = _suite_verdict(suite)
    return suite


def conclude(run: Run, baseline: Run | None = None) -> Run:
    """Set the run's verdict. A suite that was skipped whole does not count for or against."""
    if baseline:
        known = {*run.deselected, *(suite.name for suite in run.suites)}
        earlier = (suite for suite in baseline.suites if suite.cases and suite.plan.kind != "tests")
        run.only_in_baseline = [suite.name for suite in earlier if suite.name not in known]
        if run.suites and run.shard is None and not any(suite.baseline for suite in run.suites):
            run.interruptions.append("Only suites can be held against a baseline, and none ran.")
        if not (run.shard or run.dry_run or run.interruptions):
            _add_lost_suites(run, baseline)
    verdicts = {suite.verdict for suite in run.suites if suite.plan.selection != "skipped"}
    if run.interruptions or "incomplete" in verdicts:
        run.verdict = "incomplete"
    elif run.other_failures or "failed" in verdicts:
        run.verdict = "failed"
    else:
        run.verdict = "passed" if verdicts == {"passed"} and run.shard is None else "partial"
    return run


def _add_lost_suites(run: Run, baseline: Run) -> None:
    """Give a red gate to each of the baseline's suites that this run looked for and did not run."""
    ran = {suite.name for suite in run.suites if suite.plan.selection != "skipped"}
    for earlier in baseline.suites:
        name, path = earlier.name, PurePosixPath(earlier.name.partition("::")[0])
        is_held = earlier.cases and baseline_rules(earlier.plan) and name not in run.deselected
        if is_held and name not in ran and any(map(path.is_relative_to, run.searched)):
            remedy = "Restore it or, if it is meant to be gone, make a new baseline."
            finding = Finding.incomplete(
                "the baseline has this suite, but it did not run", [remedy]
            )
            gates = [finding.of("baseline", "baseline")]
            lost = SuiteResult(name=name, plan=SuitePlan(name=name), gates=gates, ran=0)
            run.suites = [*(suite for suite in run.suites if suite.name != name), lost]


def _with_case_notes(plan: SuitePlan, cases: Sequence[CaseResult]) -> SuitePlan:
    noted: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        for note in dict.fromkeys(case.notes):
            noted[note].append(case.name)
    said = [f"{count(len(names), 'case')} ({some(names)}): {note}" for note, names in noted.items()]
    own = [note for note in plan.notes if note not in plan.case_notes]
    return plan.model_copy(update={"notes": own + said, "case_notes": said})


def _suite_verdict(suite: SuiteResult) -> Verdict:
    states = {case.outcome for case in suite.cases} | {gate.status for gate in suite.gates}
    if suite.missing or states & {"error", "incomplete"}:
        return "incomplete"
    if "failed" in states:
        return "failed"
    is_whole = suite.plan.selection == "whole" and not suite.plan.skipped_tests
    is_idle = suite.plan.kind == "tests" and not any(m.scored for m in suite.metrics.values())
    return "passed" if is_whole and not is_idle else "partial"


def _summarise_metric(name: str, threshold: float, results: Sequence[CaseResult]) -> MetricSummary:
    cases = [case for case in results if name in case.scores]
    by_tag: dict[str, list[CaseResult]] = defaultdict(list)
    by_candidate: dict[str, list[CaseResult]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for case in cases:
        for tag in {spellings.setdefault(tag.casefold(), tag) for tag in case.tags}:
            by_tag[tag].append(case)
        if case.candidate is not None:
            by_candidate[case.candidate].append(case)
    summary = MetricSummary(
        **dict(tally(name, cases)),
        threshold=threshold,
        by_tag={tag: tally(name, by_tag[tag]) for tag in sorted(by_tag)},
        by_candidate={candidate: tally(name, part) for candidate, part in by_candidate.items()},
    )
    _add_pass_at_k(summary, name, cases)
    return summary


def _add_pass_at_k(summary: MetricSummary, name: str, cases: Sequence[CaseResult]) -> None:
    repeated = [
        case for case in cases if case.repeats and all(name in a.scores for a in case.repeats)
    ]
    repeated = [case for case in repeated if case.scores[name].value is not None]
    if not repeated:
        return
    n = min(len(case.repeats) for case in repeated)
    passes = [sum(a.scores[name].status == "passed" for a in c.repeats[:n]) for c in repeated]
    for k in range(1, n + 1):
        # Over every way to pick k of a case's n repeats, which is unbiased. The case is the unit.
        summary.pass_at_k[k] = estimate_mean([1 - comb(n - c, k) / comb(n, k) for c in passes])
        summary.pass_all_k[k] = estimate_mean([comb(c, k) / comb(n, k) for c in passes])
