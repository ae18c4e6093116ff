"""The one evaluator, which takes a case to its target and its metrics, and its suite of tasks."""

import asyncio
import hashlib
import json
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_verdict.analysis.outcomes import assign_blame, decide_outcome
from pytest_verdict.analysis.summaries import conclude, summarise_suite
from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import CONSISTENCY
from pytest_verdict.core.concurrency import together
from pytest_verdict.core.errors import FatalError, InputError, VerdictError
from pytest_verdict.core.plan import MetricPlan, SuitePlan, item_name
from pytest_verdict.core.run import CaseResult, Repeat, Run
from pytest_verdict.core.score import Score
from pytest_verdict.core.text import plain
from pytest_verdict.core.usage import Cap, Usage, charging
from pytest_verdict.core.words import suite_language
from pytest_verdict.engine.rows import is_turn_by_turn
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.target_output import Answer, TargetOutput
from pytest_verdict.engine.targets import Target, session_id
from pytest_verdict.judges.backend import Backend
from pytest_verdict.judges.panel import Panel, reduce_scores
from pytest_verdict.metrics.metric import Metric, opens_by_declining

if TYPE_CHECKING:
    from pytest_verdict.engine.conversation import SimulatedUser


@dataclass(frozen=True)
class Evaluator:
    """Suites, candidates, `Judge`, `verdict check` and MCP all score a case through this.

    Its methods raise only `FatalError`. Whatever else goes wrong is in the scores.
    """

    metrics: Mapping[str, Metric]
    panel: Panel
    target: Target | None = None
    repeats: int = 1
    language: str | None = None
    user: "SimulatedUser | None" = None
    # Under `--evals-batch`: gives the answer of the run that submitted, or asks and keeps it.
    keep: Callable[[Case, int, Callable[[], Awaitable[Answer]]], Awaitable[Answer]] | None = None

    async def evaluate(self, case: Case) -> CaseResult:
        return await self.score(await self.answer(case))

    async def answer(self, case: Case) -> list[Answer]:
        """One for each repeat. With no target, it is the recorded one."""
        if (target := self.target) is None:
            return [Answer(case)]
        ask, repeats = partial(self._answer_once, target, case), range(self.repeats)
        if keep := self.keep:
            return await together([keep(case, n, partial(ask, n)) for n in repeats])
        return await together(list(map(ask, repeats)))

    async def _answer_once(self, target: Target, case: Case, repeat: int) -> Answer:
        if target.remembers:
            session_id.set(uuid.uuid4().hex)
        try:
            with charging(repeat=repeat, answering=True):
                if is_turn_by_turn(case):
                    from pytest_verdict.engine.conversation import converse

                    return await converse(case, target, self.user)
                output = await target.reply(case)
            return Answer(output.applied_to(case), output)
        except FatalError:
            raise
        except VerdictError as error:
            return Answer(case, error=error)

    async def score(self, answers: Sequence[Answer]) -> CaseResult:
        """The worst of a case's repeats, with the mean of each score."""
        if self.language:
            suite_language.set(self.language)
        if len(answers) == 1:
            result = await self.score_one(answers[0])
        elif CONSISTENCY in self.metrics and not any(answer.error for answer in answers):
            result = await self._score_with_consistency(answers)
        else:
            result = _joined(await together([self.score_one(answer) for answer in answers]))
        result.blame = assign_blame(result.scores)
        return result

    async def _score_with_consistency(self, answers: Sequence[Answer]) -> CaseResult:
        """It is the one metric that is about all the repeats at once."""
        outputs = [answer.case.actual_output or "" for answer in answers]
        consistency = replace(self.metrics[CONSISTENCY], options={"outputs": outputs})
        work: list[Awaitable[Any]] = [self.score_one(each, but=CONSISTENCY) for each in answers]
        score, *repeats = await together([self._score(consistency, answers[0].case), *work])
        result = _joined(repeats)
        result.scores[CONSISTENCY] = score
        return result

    async def score_one(self, answer: Answer, *, but: str = "") -> CaseResult:
        case, output, error, notes = answer
        metrics = [metric for metric in self._metrics_for(case) if metric.name != but]
        if error := error or _unjudged_answer(case, metrics):
            failure = Score.from_error(error)
            errors = {metric.name: failure.held_to(metric.threshold) for metric in metrics}
            said = None if answer.error else case.actual_output
            return CaseResult.of(case, actual_output=said, scores=errors)
        scores = await together([self._score(metric, case, output) for metric in metrics])
        named = {metric.name: score for metric, score in zip(metrics, scores, strict=True)}
        if output is None:
            return CaseResult.of(case, scores=named)
        notes = [*notes, *output.notes(case, metrics)]
        return CaseResult.of(case, scores=named, thinking=output.thinking, notes=notes)

    async def _score(self, metric: Metric, case: Case, output: TargetOutput | None = None) -> Score:
        if output:
            if unread := output.error_for(metric):
                return Score.from_error(unread).held_to(metric.threshold)
            case = output.shown_to(metric, case)
        panel = self.panel
        if panel.has_one_seat or not uses_judge(metric):
            return await metric.score(case, panel.first)
        return panel.merge(await panel.consult(lambda judge, _: metric.score(case, judge)))

    def _metrics_for(self, case: Case) -> list[Metric]:
        """Those that concern this case; or all, which then say why none has anything to judge."""
        metrics = list(self.metrics.values())
        return [metric for metric in metrics if metric.concerns(case)] or metrics


def _unjudged_answer(case: Case, metrics: Sequence[Metric]) -> InputError | None:
    """With no reference, an unanswerable row would pass whatever the system made up."""
    if not (case.unanswerable and case.actual_output):
        return None
    readers = [metric for metric in metrics if not metric.needs or "actual_output" in metric.needs]
    answerable = case.model_copy(update={"unanswerable": False})
    idle = (
        m.has_fields(case) and not (m.judges_declining or m.has_fields(answerable)) for m in readers
    )
    if not (readers and all(idle)) or opens_by_declining(case.actual_output):
        return None
    problem = "The row is unanswerable, and no metric can judge the answer that it got."
    return InputError(problem, remedy="Add `abstention` to the metrics.")


def _joined(repeats: Sequence[CaseResult]) -> CaseResult:
    result = min(repeats, key=lambda repeat: repeat.margin)
    result.repeats = [Repeat.model_validate(each, from_attributes=True) for each in repeats]
    result.notes = list(dict.fromkeys(note for each in repeats for note in each.notes))
    result.scores = {
        name: reduce_scores([r.scores[name] for r in repeats if name in r.scores], "mean", shown)
        for name, shown in result.scores.items()
    }
    return result


def uses_judge(metric: Metric) -> bool:
    return metric.asks is not None or getattr(metric.function, "takes_judge", False)


def plan_metric(metric: Metric, judge: Backend) -> MetricPlan:
    """With a version that changes whenever the metric's options or its judge's prompts do."""
    version = metric.version
    if metric.options:
        options = json.dumps(plain(metric.options), sort_keys=True)
        version += f"+{hashlib.sha256(options.encode()).hexdigest()[:8]}"
    if not uses_judge(metric):
        return MetricPlan(threshold=metric.threshold, version=version)
    return MetricPlan(
        threshold=metric.threshold, version=f"{version}/{judge.version}", judge=judge.name
    )


@dataclass(frozen=True, slots=True)
class Task:
    case: Case
    evaluate: Callable[[Case], Awaitable[CaseResult]]
    candidate: str | None = None
    # Why this task is not to be run. Such a task is not among its plan's items.
    skip: str | None = None

    @property
    def name(self) -> str:
        return item_name(self.case.id or "", self.candidate)


@dataclass
class LoadedSuite:
    plan: SuitePlan
    tasks: list[Task]
    caps: tuple[Cap, ...] = ()
    # Why none of it is to be run.
    skip: str | None = None
    # It calls the user's code or server, which may depend on this suite's fixtures being up.
    live: bool = False
    runs_python: bool = False
    targets: Sequence[Target] = ()

    async def run(self, task: Task, usage: Usage) -> CaseResult:
        """Evaluate one task. `usage` grows as calls are made, so it is right even if cancelled."""
        purpose = f"{self.plan.name}::{task.name}"
        with charging(usage=usage, caps=self.caps, purpose=purpose, call_keys=set()) as account:
            result = await task.evaluate(task.case)
        result.calls = sorted(account.call_keys)
        result.candidate = task.candidate
        result.usage = usage
        result.outcome = decide_outcome(result, self.plan)
        return result


async def run_suite(
    suite: LoadedSuite, runtime: Runtime, on_result: Callable[[CaseResult], None] | None = None
) -> Run:
    """Evaluate every task, on the runtime's loop. Cancelling it cancels the calls in flight.

    A `FatalError` ends the run early, as incomplete, with the results that it has by then.
    """
    run, started = Run(label=runtime.settings.label), time.monotonic()
    waiting = (task for task in suite.tasks if not task.skip)
    results: list[CaseResult] = []

    async def work() -> None:
        for task in waiting:
            usage = Usage()
            try:
                results.append(await suite.run(task, usage))
            finally:
                run.usage.add(usage)
            if on_result:
                on_result(results[-1])
            # A metric that needs no judge never waits, and so could never be cancelled.
            await asyncio.sleep(0)

    try:
        async with asyncio.TaskGroup() as workers:
            # More cases than calls, so that a slot that comes free is taken at once.
            for _ in range(min(2 * runtime.concurrency, len(suite.tasks))):
                workers.create_task(work())
    except* FatalError as stopped:
        run.interruptions.append(str(stopped.exceptions[0]))
    run.suites = [summarise_suite(suite.plan, results)]
    run.seconds = round(time.monotonic() - started, 3)
    return conclude(run)
