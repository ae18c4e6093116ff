"""Joining the shards of one run, and applying the gates that they left."""

from collections import defaultdict
from collections.abc import Sequence

from pytest_verdict.analysis.outcomes import decide_outcome
from pytest_verdict.analysis.summaries import conclude, summarise_suite
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import Run, SuiteResult

# All that has to agree for two shards to be of the same suite.
_IDENTITY = {"hash", "judge", "generator", "metrics", "rules", "max_not_applicable", "all_items"}


def merge_runs(parts: Sequence[Run], *, label: str | None, baseline: Run | None) -> Run:
    if any(part.dry_run for part in parts):
        raise InputError("A dry run holds no results to merge.", remedy="Leave its file out.")
    if len({part.commit for part in parts} - {None}) > 1:
        raise InputError("These runs are of different commits.", remedy="Merge one run's shards.")
    if baseline is None and any(suite.baseline for part in parts for suite in part.suites):
        raise InputError(
            "The shards left their regression gate to the merge.", remedy="Give it with --baseline."
        )
    # A shard that was run again replaces its earlier self.
    in_order = sorted(parts, key=lambda part: part.started_at)
    latest = list({part.shard or part.run_id: part for part in in_order}.values())
    run = Run(
        label=label or latest[0].label,
        commit=latest[0].commit,
        started_at=in_order[0].started_at,
        seconds=max(part.seconds for part in latest),
        interruptions=[
            *_absent_shards(latest),
            *(i for part in latest for i in part.interruptions),
        ],
        deselected=latest[0].deselected,
        other_failures=[test for part in latest for test in part.other_failures],
    )
    pieces: dict[str, list[SuiteResult]] = defaultdict(list)
    for part in latest:
        run.usage.add(part.usage)
        for suite in part.suites:
            pieces[suite.name].append(suite)
    for found in pieces.values():
        plan = _whole_plan([suite.plan for suite in found])
        results = [case for suite in found for case in suite.cases]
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
        items = sorted({name for plan in plans for name in plan.all_items})
        return first.model_copy(update={"metrics": metrics, "all_items": items})
    for plan in plans[1:]:
        for field in sorted(_IDENTITY):
            if getattr(plan, field) != getattr(first, field):
                what = {"hash": "cases", "all_items": "cases", "rules": "gates"}.get(field, field)
                raise InputError(
                    f"The shards of {first.name} differ in their {what}.",
                    remedy="Run every shard on the same commit, with the same flags.",
                )
    if all(plan.selection == "skipped" for plan in plans):
        return first
    return first.model_copy(update={"selection": "whole", "selected_items": None})
