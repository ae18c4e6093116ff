"""Evaluating the items that come next while pytest is still on this one."""

from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

import pytest

from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.usage import Usage
from pytest_verdict.plugin import internals
from pytest_verdict.plugin.nodes import CaseItem
from pytest_verdict.suites.runtime import Runtime
from pytest_verdict.suites.threads import Jobs, host


def window_size(concurrency: int) -> int:
    """Wider than the limit on calls, so that one slow case does not leave the others idle."""
    return max(32, 6 * concurrency)


class Started(NamedTuple):
    future: Future[CaseResult]
    usage: Usage


class Window:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._started: dict[pytest.Item, Started] = {}
        self._skipped: set[pytest.Item] = set()
        self.size = window_size(runtime.concurrency)

    @property
    def is_low(self) -> bool:
        # Topped up in batches, which wakes the loop's thread less often.
        return len(self._started) < self.size * 3 // 4

    def take(self, item: CaseItem, jobs: Jobs | None = None) -> Started:
        """This item's work, started now if need be. A rerun of the item starts it afresh."""
        return self._started.pop(item, None) or self._start([item], jobs)[item]

    def fill(self, current: CaseItem, upcoming: Iterable[pytest.Item], *, live: bool) -> None:
        """Start what is safe to start. `live` allows that for the current suite's own code."""
        ready = []
        for item in upcoming:
            # Once another test comes between, this suite's fixtures may be torn down.
            live = live and isinstance(item, CaseItem) and item.suite is current.suite
            if not isinstance(item, CaseItem) or item in self._started or item in self._skipped:
                continue
            if item.suite.live and not live:
                continue
            if internals.will_be_skipped(item):
                self._skipped.add(item)
            else:
                ready.append(item)
        if ready:
            self._started.update(self._start(ready, None).items())

    def drop(self, items: Iterable[pytest.Item] | None = None) -> Usage:
        """Cancel work that nobody will collect, and return what it had cost."""
        spent = Usage()
        for item in list(self._started) if items is None else items:
            if started := self._started.pop(item, None):
                started.future.cancel()
                spent.add(started.usage)
        return spent

    def _start(self, items: list[CaseItem], jobs: Jobs | None) -> dict[CaseItem, Started]:
        async def run(item: CaseItem) -> CaseResult:
            host.set(jobs)
            return await item.suite.run(item.task, usages[item])

        usages = {item: Usage() for item in items}
        futures = self._runtime.submit_all([partial(run, item) for item in items])
        return {
            item: Started(future, usages[item]) for item, future in zip(items, futures, strict=True)
        }
