"""Running a case's item: start those that come next, wait for this one, and report it."""

import logging
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import pytest

from pytest_verdict.analysis.explain import explain, first_fault, headline
from pytest_verdict.analysis.outcomes import why_tolerated
from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.text import printable
from pytest_verdict.core.usage import Usage
from pytest_verdict.engine.rows import is_turn_by_turn
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.targets import fixture_values
from pytest_verdict.engine.threads import Jobs, host
from pytest_verdict.engine.user_modules import folders
from pytest_verdict.plugin import internals
from pytest_verdict.plugin.nodes import RUN_CASE, CaseFailed, CaseItem, relative
from pytest_verdict.plugin.results import ItemResult, ResultSink

STOPPED = "evals stopped: no further case could be judged"
_PATIENCE_SECONDS = 10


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
        # A batch is to hold every case that can be started.
        self.size = 10**9 if runtime.is_batching else window_size(runtime.concurrency)
        self._was_started = False

    @property
    def is_low(self) -> bool:
        if self._runtime.is_batching:
            return not self._was_started
        # Topped up in batches, which wakes the loop's thread less often.
        return len(self._started) < self.size * 3 // 4

    def take(self, item: CaseItem, jobs: Jobs | None = None) -> Started:
        """This item's work, started now if need be. A rerun of the item starts it afresh."""
        self._was_started = item in self._started
        return self._started.pop(item, None) or self._start(item, item, jobs)

    def fill(self, current: CaseItem, upcoming: Iterable[pytest.Item], *, live: bool) -> None:
        """Start what is safe to start. `live` allows that for the current suite's own code."""
        ready: list[CaseItem] = []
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

        # From the loop's own thread: waking it for each case costs more than a quick case does.
        async def start_all() -> None:
            for item in ready:
                self._started[item] = self._start(item, current, None)

        if ready:
            self._runtime.loop.submit(start_all()).result()

    def drop(self, items: Iterable[pytest.Item] | None = None) -> Usage:
        """Cancel work that nobody will collect, and return what it had cost."""
        spent = Usage()
        for item in list(self._started) if items is None else items:
            if started := self._started.pop(item, None):
                started.future.cancel()
                spent.add(started.usage)
        return spent

    def _start(self, item: CaseItem, current: CaseItem, jobs: Jobs | None) -> Started:
        # Only wider fixtures are lent ahead, and those are the same for all of a suite's items.
        fixtures = internals.asked_fixtures(current)

        async def run() -> CaseResult:
            host.set(jobs)
            fixture_values.set(fixtures)
            return await item.suite.run(item.task, usage)

        usage = Usage()
        return Started(self._runtime.submit(run), usage)


class Progress(logging.Handler):
    """Takes our log lines from any thread, and shows them when pytest's own thread is waiting."""

    def __init__(self, sink: ResultSink) -> None:
        super().__init__()
        self._sink = sink
        self._lines: deque[str] = deque()
        self._waiting: tuple[str, float] | None = None
        self._last_shown = 0.0
        self._logger = logging.getLogger("pytest_verdict")
        self._before = (self._logger.level, self._logger.propagate)
        self._logger.addHandler(self)
        self._logger.setLevel(logging.INFO)
        # Otherwise they would turn up as the captured log of whichever test is running.
        self._logger.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(record.getMessage())

    @contextmanager
    def waiting_for(self, what: str) -> Iterator[None]:
        self._waiting = (what, time.monotonic())
        try:
            yield
        finally:
            self._waiting = None

    def flush(self) -> None:
        now = time.monotonic()
        if self._waiting and not self._lines:
            what, since = self._waiting
            # Less and less often, since a batch can take hours.
            if now - max(since, self._last_shown) > max(_PATIENCE_SECONDS, (now - since) / 3):
                self._lines.append(f"Still working on {what} ({now - since:.0f} s)")
        while self._lines:
            self._last_shown = now
            self._sink.say(self._lines.popleft())

    def pytest_runtest_logfinish(self) -> None:
        if self._lines:
            self.flush()

    def pytest_unconfigure(self) -> None:
        self.flush()
        self._logger.removeHandler(self)
        self._logger.setLevel(self._before[0])
        self._logger.propagate = self._before[1]


class Execution:
    def __init__(
        self,
        config: pytest.Config,
        runtime: Runtime,
        sink: ResultSink,
        progress: Progress,
        *,
        may_read_queue: bool,
    ) -> None:
        self._config = config
        self._runtime = runtime
        self._sink = sink
        self._progress = progress
        self._may_read_queue = may_read_queue
        self._window = Window(runtime)
        self._next_item: pytest.Item | None = None
        self._item_result: ItemResult | None = None
        self._xfail: str | None = None
        self._runs_inline: dict[str, bool] = {}
        config.stash[RUN_CASE] = self._run

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        folders.use(item.path.parent)
        self._next_item = nextitem

    def _run(self, item: CaseItem) -> None:
        __tracebackhide__ = True
        inline = self._is_inline(item)
        jobs = Jobs() if inline else None
        future, usage = self._window.take(item, jobs)
        # Started here, in the call phase, so that a fixture which starts a server has run.
        if self._window.is_low:
            # A crash in code that runs ahead is blamed on another item, and so happens again.
            live = not (inline or self._sink.after_crash)
            self._window.fill(item, self._upcoming(item), live=live)
        self._item_result = item_result = ItemResult(suite=item.suite.plan.name, usage=usage)
        try:
            with self._progress.waiting_for(item.nodeid):
                result = self._runtime.wait(future, jobs)
        except FatalError as error:
            item_result.fatal = printable(str(error))
            item.session.shouldfail = STOPPED
            raise CaseFailed(item_result.fatal) from None
        if self._runtime.settings.dry_run:
            pytest.skip("dry run")
        result.origin = relative(result.origin, self._config.rootpath)
        item_result.results = [result]
        add_properties(item, result.scores)
        raised, self._runtime.user_code.last_raised = self._runtime.user_code.last_raised, None
        if raised and result.outcome == "error" and self._config.getoption("usepdb", False):
            raise raised
        if result.outcome in ("failed", "error"):
            raise CaseFailed(explain(result))
        if result.outcome != "passed":
            self._xfail = _excuse(result, item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "setup" and not report.passed:
            self._sink.add_usage(self._window.drop([item]))
        elif item_result := self._item_result:
            item_result.attach(report, item.config)
            if self._xfail and report.passed:
                mark_xfail(report, self._xfail)
            self._item_result = self._xfail = None
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self._sink.add_usage(self._window.drop())
            if self._item_result:
                self._sink.add_usage(self._item_result.usage)

    def _is_inline(self, item: CaseItem) -> bool:
        """Whether the user's code has to run inside its own item, on pytest's thread."""
        name = item.suite.plan.name
        if name not in self._runs_inline:
            cause = None
            if item.suite.live and self._config.getoption("usepdb", False):
                cause = "--pdb"
            elif item.suite.runs_python and (found := internals.own_function_fixture(item)):
                cause = f"the function-scoped fixture {found}"
            if cause:
                self._sink.say(f"Your functions run one case at a time, because of {cause}.")
            self._runs_inline[name] = cause is not None
        return self._runs_inline[name]

    def _upcoming(self, item: CaseItem) -> list[pytest.Item]:
        items, most = item.session.items, self._window.size
        # A conversation takes many turns, so one that starts late would end long after the rest.
        most *= 2 if is_turn_by_turn(item.task.case) else 1
        if not hasattr(self._config, "workerinput"):
            start = self._positions.get(item, len(items)) + 1
            return items[start : start + most]
        # A worker collects every item, but must not pay for those that go to other workers.
        queued = internals.queued_indexes(self._queue, most) if self._queue else []
        return [self._next_item, *(items[index] for index in queued)] if self._next_item else []

    @cached_property
    def _positions(self) -> dict[pytest.Item, int]:
        return {item: index for index, item in enumerate(self._session.items)}

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        folders.forget()

    @cached_property
    def _queue(self) -> Any:
        return internals.find_worker_queue(self._config) if self._may_read_queue else None


def mark_skipped(report: pytest.TestReport, reason: str) -> None:
    path, line, _ = report.location
    report.outcome, report.longrepr = "skipped", (path, (line or 0) + 1, reason)


def mark_xfail(report: pytest.TestReport, reason: str) -> None:
    """Set on the report, as `pytest.xfail()` would draw a traceback and yield to `--runxfail`."""
    mark_skipped(report, reason)
    report.wasxfail = reason


def _excuse(result: CaseResult, item: CaseItem) -> str:
    if result.outcome == "not_applicable":
        return headline(result)
    failed = next(name for name, score in result.scores.items() if score.status == "failed")
    why = why_tolerated(failed, result, item.suite.plan)
    return f"tolerated, {why}: {headline(result)}; {first_fault(result)}".removesuffix("; ")


def add_properties(item: pytest.Item, scores: Mapping[str, Score]) -> None:
    """Each metric's value, or its status when it has none. A rerun replaces them."""
    item.user_properties[:] = [pair for pair in item.user_properties if pair[0] not in scores]
    for name, score in scores.items():
        value = score.status if score.value is None else round(score.value, 6)
        item.user_properties.append((name, value))
