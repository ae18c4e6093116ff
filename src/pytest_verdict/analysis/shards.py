"""Joining the shards of one run, and applying the gates that they left."""

from collections import defaultdict
from collections.abc import Sequence

from pytest_verdict.analysis.outcomes import decide_outcome
from pytest_verdict.analysis.summaries import conclude, summarise_suite
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult, Run, SuiteResult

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
    for found in pieces.values():
        plan = _whole_plan([suite.plan for suite in found])
        by_name: dict[str, CaseResult] = {}
        for suite in found:
            # An older result does not stand in for one that a later run lost.
            for name in suite.missing:
                by_name.pop(name, None)
            by_name |= {case.name: case for case in suite.cases}
        results = list(by_name.values())
        if plan.kind != "tests":
            for result in results:
                result.outcome = decide_outcome(result, plan)
        run.suites.append(summarise_suite(plan, results, baseline))
    return conclude(run, baseline)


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
