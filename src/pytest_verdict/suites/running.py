"""Running a suite from start to finish without pytest."""

import asyncio
import time
from collections.abc import Callable

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.run import Run
from pytest_verdict.core.usage import Usage
from pytest_verdict.suites.runtime import Runtime
from pytest_verdict.suites.summarising import conclude, summarise_suite
from pytest_verdict.suites.tasks import LoadedSuite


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
