"""A suite that is ready to run: its plan, and a task for each of its items."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pytest_verdict.core.account import Cap, charging
from pytest_verdict.core.case import Case
from pytest_verdict.core.plan import SuitePlan, item_name
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.usage import Usage
from pytest_verdict.suites.outcomes import decide_outcome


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

    async def run(self, task: Task, usage: Usage) -> CaseResult:
        """Evaluate one task. `usage` grows as calls are made, so it is right even if cancelled."""
        with charging(usage=usage, caps=self.caps, purpose=f"{self.plan.name}::{task.name}"):
            result = await task.evaluate(task.case)
        result.candidate = task.candidate
        result.usage = usage
        result.outcome = decide_outcome(result, self.plan)
        return result
