"""Eval records as tests of themselves: are they unchanged, and do their graders discriminate?"""

from collections import defaultdict
from functools import partial
from pathlib import Path

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import FatalError, VerdictError
from pytest_verdict.core.plan import MetricPlan, SuitePlan
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.source import SuiteSource
from pytest_verdict.engine.tasks import LoadedSuite, Task
from pytest_verdict.judges.backend import Backend
from pytest_verdict.records.encoding import content_hash, digest
from pytest_verdict.records.folder import Entry, entries_at
from pytest_verdict.records.verify import (
    Trial,
    as_case,
    check_task,
    duplicate_of,
    grader_objections,
    judge_trials,
    needs_judge,
    objections,
    run_trials,
    shown,
)
from pytest_verdict.suites.load import SuiteLoader

_METRIC = "self_check"
_REMEDY = "Choose a chat judge with --evals-judge PROVIDER:MODEL."


def load_record_checks(name: str, path: Path, runtime: Runtime) -> LoadedSuite:
    """A task for each record in a folder or a jsonl export."""
    entries = list(entries_at(path))
    sealed = [entry for entry in entries if entry.status == "submitted" and not entry.fault]
    rubrics = sum(needs_judge(entry.record) for entry in sealed)
    judge = _chat_judge(name, path, runtime) if rubrics else None
    by_task = defaultdict(list)
    for entry in sealed:
        by_task[entry.record["content_hash"]].append(entry.id)
    tasks = [
        Task(_case(entry), partial(_check, entry, judge), skip=_reason_to_skip(entry, by_task))
        for entry in entries
    ]
    judged_by = judge.name if judge else None
    plan = SuitePlan(
        name=name,
        kind="records",
        hash=digest(sorted(by_task)).removeprefix("sha256:")[:16],
        judge=judged_by,
        metrics={_METRIC: MetricPlan(threshold=1.0, judge=judged_by)},
        all_items=[task.name for task in tasks if not task.skip],
        notes=[f"{' and '.join(ids)} set the same task." for ids in by_task.values() if ids[1:]],
    )
    if rubrics and judge is None:
        plan.max_not_applicable = 1.0
        unrun = f"{count(rubrics, 'record')} in {name}"
        plan.notes.append(
            f"The rubric was not run for {unrun}: only hashes were checked. {_REMEDY}"
        )
        if rubrics == len(sealed):
            plan.selection = "partial"
    return LoadedSuite(plan, tasks)


def _chat_judge(name: str, path: Path, runtime: Runtime) -> Backend | None:
    judge = SuiteLoader(SuiteSource(name, path, {"cases": path}), runtime).judge
    return judge if "chat" in judge.abilities else None


def _case(entry: Entry) -> Case:
    """With its domain and task type among its tags, so that -k selects by them."""
    case = as_case(entry)
    tags = [*case.tags, *filter(None, map(case.metadata.get, ("domain", "task_type")))]
    return case.model_copy(update={"tags": list(dict.fromkeys(tags))})


def _reason_to_skip(entry: Entry, by_task: dict[str, list[str]]) -> str | None:
    if entry.status == "submitted" or entry.fault:
        return None
    draft = entry.record
    try:
        check_task(draft)
        refusals: list[VerdictError] = [*objections(draft, run_trials(draft))]
    except VerdictError as error:
        refusals = [error]
    refusals += map(duplicate_of, by_task.get(content_hash(draft), [])[:1])
    lacks = " ".join(f"{refusal.problem} ({refusal.reason})" for refusal in refusals)
    return f"draft: {lacks or f'submit it with `verdict record submit {entry.id}`'}"


async def _check(entry: Entry, judge: Backend | None, case: Case) -> CaseResult:
    try:
        score = await _score(entry, judge)
    except FatalError:
        raise
    except VerdictError as error:
        score = Score.from_error(error)
    return CaseResult.of(case, scores={_METRIC: score.held_to(1.0)})


async def _score(entry: Entry, judge: Backend | None) -> Score:
    if entry.fault:
        return Score(0.0, f"{entry.fault.problem} {entry.fault.remedy}")
    record = entry.record
    check_task(record)
    trials = await judge_trials(record, judge)
    claims = tuple(map(_claim, trials))
    for objection in grader_objections(record, trials):
        return Score(0.0, objection.problem, claims=claims)
    if not trials:
        return Score.not_applicable(f"Its hashes are intact, but its rubric was not run. {_REMEDY}")
    return Score(1.0, "Its hashes are intact, and its grader is right on each case.", claims=claims)


def _claim(trial: Trial) -> Claim:
    return Claim(
        f"{trial.role} {shown(trial.answer)}",
        "accepted" if trial.grade else "rejected",
        justification=str(trial.grade),
        faulty=not trial.holds,
    )
