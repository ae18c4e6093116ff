"""A suite that is ready to run, with a task for each item; and running one without pytest."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from pytest_verdict.analysis.outcomes import decide_outcome
from pytest_verdict.analysis.summaries import conclude, summarise_suite
from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.plan import SuitePlan, item_name
from pytest_verdict.core.run import CaseResult, Run
from pytest_verdict.core.usage import Cap, Usage, charging
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.targets import Target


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
