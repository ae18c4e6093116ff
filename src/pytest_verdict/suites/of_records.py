"""Eval records in a run: as cases that a suite puts to a target, and as tests of themselves."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import FatalError, InputError, VerdictError
from pytest_verdict.core.plan import MetricPlan, SuitePlan
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count, one_line
from pytest_verdict.core.validation import SuiteSource
from pytest_verdict.engine.evaluate import LoadedSuite, Task
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.judges.backend import Backend
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.records import verify
from pytest_verdict.records.encoding import content_hash, digest
from pytest_verdict.records.folder import Entry, Selection, as_case, entries_at
from pytest_verdict.suites.keys import SuiteSpec

_METRIC = "self_check"
_REMEDY = "Choose a chat judge with --evals-judge PROVIDER:MODEL."


@dataclass(frozen=True)
class RecordCases:
    cases: list[Case]
    # No filter leaves these out, since what they say of themselves cannot be trusted.
    damaged: list[Entry]

    @property
    def notes(self) -> list[str]:
        names = one_line(", ".join(entry.id for entry in self.damaged))
        return [f"Damaged, and so not put to the target: {names}."] if self.damaged else []

    def failing_tasks(self, metrics: list[str]) -> list[Task]:
        """An error for each damaged record, so that no gate passes without it."""
        return [Task(as_case(entry), partial(_fail, entry, metrics)) for entry in self.damaged]


async def _fail(entry: Entry, metrics: list[str], case: Case) -> CaseResult:
    assert entry.fault is not None
    score = Score(None, f"{entry.fault.problem} {entry.fault.remedy}", error=entry.fault.reason)
    return CaseResult.of(case, scores=dict.fromkeys(metrics, score))


def record_cases(paths: list[Path], spec: SuiteSpec, source: SuiteSource) -> RecordCases:
    by_id: dict[str, Entry] = {}
    for entry in (entry for path in paths for entry in entries_at(path)):
        if entry.status == "submitted" and by_id.setdefault(entry.id, entry) is not entry:
            problem = f"The record {entry.id} is also at {by_id[entry.id].origin}."
            raise InputError(problem, remedy="Name one of the two.", where=entry.origin)
    intact = [entry for entry in by_id.values() if not entry.fault]
    damaged = [entry for entry in by_id.values() if entry.fault]
    if not intact:
        nothing = InputError("There is no submitted record.", remedy="Submit a draft first.")
        raise (damaged[0].fault if damaged else None) or nothing
    selection = Selection(**dict(spec.filter or {}))
    if not (cases := [as_case(entry) for entry in intact if selection.takes(entry.record)]):
        raise InputError(
            f"The filter takes none of {count(len(intact), 'submitted record')}.",
            remedy="`verdict record list` shows their domains, task types and tags.",
            where=source.where("filter"),
        )
    return RecordCases(cases, damaged)


def load_record_checks(name: str, path: Path, runtime: Runtime) -> LoadedSuite:
    """A task for each record at `path`: is it unchanged, and does its grader discriminate?"""
    entries = list(entries_at(path))
    sealed = [entry for entry in entries if entry.status == "submitted" and not entry.fault]
    rubrics = sum(verify.needs_judge(entry.record) for entry in sealed)
    judge = _chat_judge(runtime) if rubrics else None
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


def _chat_judge(runtime: Runtime) -> Backend | None:
    settings = runtime.settings
    decomposer = ModelSpec(model=settings.decomposer) if settings.decomposer else None
    try:
        spec = ModelSpec(model=settings.judge)
        judge = runtime.backend(spec, decomposer=decomposer, prompts=settings.prompts)
    except InputError as error:
        error.where = error.where or settings.origins.get("judge")
        raise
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
        verify.check_task(draft)
        refusals: list[VerdictError] = [*verify.objections(draft, verify.run_trials(draft))]
    except VerdictError as error:
        refusals = [error]
    refusals += map(verify.duplicate_of, by_task.get(content_hash(draft), [])[:1])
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
    verify.check_task(record)
    if judge and verify.needs_judge(record):
        trials = await verify.judge_trials(record, judge)
    else:
        trials = await asyncio.to_thread(verify.run_trials, record)
    claims = tuple(map(_claim, trials))
    for objection in verify.grader_objections(record, trials):
        return Score(0.0, objection.problem, claims=claims)
    if not trials:
        return Score.not_applicable(f"Its hashes are intact, but its rubric was not run. {_REMEDY}")
    return Score(1.0, "Its hashes are intact, and its grader is right on each case.", claims=claims)


def _claim(trial: verify.Trial) -> Claim:
    return Claim(
        f"{trial.role} {verify.shown(trial.answer)}",
        "accepted" if trial.grade else "rejected",
        justification=str(trial.grade),
        faulty=not trial.holds,
    )
