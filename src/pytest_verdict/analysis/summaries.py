"""From the results of cases to a suite's figures, gates and verdict, and so to a run's.

The results may be those of one process, or of shards that left their gates to be applied here.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import comb
from pathlib import PurePosixPath

from pytest_verdict.analysis.agreement import measure_agreement
from pytest_verdict.analysis.baseline import baseline_rules, compare_suite
from pytest_verdict.analysis.gates import apply_gates
from pytest_verdict.analysis.outcomes import decide_outcome, tally_scores
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult, Finding, Run, SuiteResult, Verdict
from pytest_verdict.core.score import Score
from pytest_verdict.core.statistics import estimate_mean
from pytest_verdict.core.summary import MetricSummary
from pytest_verdict.core.text import count, some

# All that has to agree for two shards to be of the same suite.
_IDENTITY = {
    **dict.fromkeys(("all_items", "hash", "conversations"), "cases"),
    **dict.fromkeys(("rules", "max_not_applicable", "min_caught"), "gates"),
    "mutation": "planted faults",
    "judge": "judge",
    "generator": "generator",
    "metrics": "metrics",
    "known": "known failures",
    "labels_hash": "labels",
}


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
        suite.baseline = compare_suite(baseline, suite, for_gate=True)
    if plan.comparison:
        from pytest_verdict.analysis.comparing import compare_candidates

        suite.comparison = compare_candidates(plan, cases)
    if plan.mutation:
        from pytest_verdict.analysis.mutations import tally_faults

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
    for case in (case for case in cases if case.notes):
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


def _summarise_metric(name: str, threshold: float, cases: Sequence[CaseResult]) -> MetricSummary:
    scores, repeats = [], []
    by_tag: dict[str, list[Score]] = defaultdict(list)
    by_candidate: dict[str, list[Score]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for case in cases:
        if (score := case.scores.get(name)) is None:
            continue
        scores.append(score)
        if case.tags:
            for tag in {spellings.setdefault(tag.casefold(), tag) for tag in case.tags}:
                by_tag[tag].append(score)
        if case.candidate is not None:
            by_candidate[case.candidate].append(score)
        if case.repeats and score.value is not None and all(name in r.scores for r in case.repeats):
            repeats.append([repeat.scores[name].status == "passed" for repeat in case.repeats])
    summary = MetricSummary(
        **dict(tally_scores(scores)),
        threshold=threshold,
        by_tag={tag: tally_scores(by_tag[tag]) for tag in sorted(by_tag)},
        by_candidate={candidate: tally_scores(part) for candidate, part in by_candidate.items()},
    )
    n = min(map(len, repeats), default=0)
    passes = [sum(each[:n]) for each in repeats]
    for k in range(1, n + 1):
        # Over every way to pick k of a case's n repeats, which is unbiased. The case is the unit.
        summary.pass_at_k[k] = estimate_mean([1 - comb(n - c, k) / comb(n, k) for c in passes])
        summary.pass_all_k[k] = estimate_mean([comb(c, k) / comb(n, k) for c in passes])
    return summary


def merge_runs(parts: Sequence[Run], *, label: str | None, baseline: Run | None) -> Run:
    if any(part.dry_run for part in parts):
        raise InputError("A dry run holds no results to merge.", remedy="Leave its file out.")
    if len({part.commit for part in parts} - {None}) > 1:
        raise InputError("These runs are of different commits.", remedy="Merge one run's shards.")
    if len({part.commit for part in parts}) > 1:
        unknown = next(part.run_id for part in parts if part.commit is None)
        raise InputError(
            f"The commit of run {unknown} is unknown, so it may be of other code than the rest.",
            remedy="Run every shard in a git checkout, with git installed.",
        )
    if baseline is None and any(suite.baseline for part in parts for suite in part.suites):
        raise InputError(
            "The shards left their regression gate to the merge.", remedy="Give it with --baseline."
        )
    # A shard that was run again replaces its earlier self.
    in_order = sorted(parts, key=lambda part: part.started_at)
    latest = list({part.shard or part.run_id: part for part in in_order}.values())
    latest.sort(key=lambda part: part.started_at)
    run = Run(
        label=label or latest[0].label,
        commit=latest[0].commit,
        started_at=in_order[0].started_at,
        seconds=max(part.seconds for part in latest),
        interruptions=[
            *_absent_shards(latest),
            *dict.fromkeys(why for part in latest for why in part.interruptions),
        ],
        deselected=latest[0].deselected,
        notes=list(dict.fromkeys(note for part in latest for note in part.notes)),
        searched=sorted({path for part in latest for path in part.searched}),
        other_failures=[test for part in latest for test in part.other_failures],
    )
    if len({part.tests_hash for part in latest if part.shard}) > 1:
        run.interruptions.append("The shards did not select the same eval tests.")
    pieces: dict[str, list[SuiteResult]] = defaultdict(list)
    for part in latest:
        run.usage.add(part.usage)
        # One with no items stands for a suite that only the baseline has.
        for suite in (suite for suite in part.suites if suite.plan.all_items):
            pieces[suite.name].append(suite)
    run.suites = [_merge_suite(found, baseline) for found in pieces.values()]
    return conclude(run, baseline)


def _merge_suite(pieces: Sequence[SuiteResult], baseline: Run | None) -> SuiteResult:
    plan = _whole_plan([piece.plan for piece in pieces])
    results: dict[str, CaseResult] = {}
    for piece in pieces:
        # An older result does not stand in for one that a later run lost.
        for name in piece.missing:
            results.pop(name, None)
        results |= {case.name: case for case in piece.cases}
    if plan.kind != "tests":
        for result in results.values():
            result.outcome = decide_outcome(result, plan)
    return summarise_suite(plan, results.values(), baseline)


def _absent_shards(parts: Sequence[Run]) -> list[str]:
    shards = {part.shard for part in parts if part.shard}
    totals = {total for _, total in shards}
    if len(totals) > 1:
        problem = f"These runs were split {' and '.join(map(str, sorted(totals)))} ways."
        raise InputError(problem, remedy="Merge one run's shards.")
    wanted = {(index + 1, total) for total in totals for index in range(total)}
    return [f"Shard {index}/{total} is missing." for index, total in sorted(wanted - shards)]


def _whole_plan(plans: Sequence[SuitePlan]) -> SuitePlan:
    first = plans[0]
    if first.kind == "tests":
        metrics = {name: metric for plan in plans for name, metric in plan.metrics.items()}
        items = sorted({name for plan in plans for name in plan.expected_items})
        whole = {"selection": "whole", "all_items": items, "selected_items": None}
        if any(plan.selection == "partial" for plan in plans):
            every = sorted({name for plan in plans for name in plan.all_items})
            whole = {"selection": "partial", "all_items": every, "selected_items": items}
        return first.model_copy(update={"metrics": metrics, **whole})
    for plan in plans[1:]:
        for field, what in _IDENTITY.items():
            if getattr(plan, field) != getattr(first, field):
                raise InputError(
                    f"The shards of {first.name} differ in their {what}.",
                    remedy="Run every shard on the same commit, with the same flags.",
                )
    if all(plan.selection == "skipped" for plan in plans):
        return first
    return first.model_copy(update={"selection": "whole", "selected_items": None})
