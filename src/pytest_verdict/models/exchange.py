"""What the lines of one gateway share."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.settings import Settings
from pytest_verdict.models.environment import Environment
from pytest_verdict.models.treasury import Bursar

T = TypeVar("T")


class Exchange:
    def __init__(self, settings: Settings, bursar: Bursar, owner: str, concurrency: int) -> None:
        self.settings, self.bursar, self.owner = settings, bursar, owner
        self.environment = Environment(settings.env_file)
        self.concurrency = concurrency
        self.slots = asyncio.Semaphore(concurrency)
        self._stopped: FatalError | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    def stop(self, error: FatalError) -> FatalError:
        """End all calling. Returns the first such error, so that the run has one message."""
        self._stopped = self._stopped or error
        return self._stopped.with_traceback(None)

    def check_running(self) -> None:
        if self._stopped:
            raise self.stop(self._stopped)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` apart from its caller, until `finish` at the latest."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), FatalError):
            self.stop(error)

    async def finish(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
