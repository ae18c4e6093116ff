"""Running a case's item: wait for its result, then pass, fail or xfail."""

from collections.abc import Generator
from functools import cached_property
from typing import Any

import pytest

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.text import printable
from pytest_verdict.plugin import internals
from pytest_verdict.plugin.nodes import RUN_CASE, CaseFailed, CaseItem, relative
from pytest_verdict.plugin.progress import Progress
from pytest_verdict.plugin.properties import add_properties
from pytest_verdict.plugin.uplink import Parcel, Uplink
from pytest_verdict.plugin.window import Window
from pytest_verdict.suites.explanation import explain, first_fault, headline
from pytest_verdict.suites.outcomes import why_tolerated
from pytest_verdict.suites.runtime import Runtime
from pytest_verdict.suites.threads import Jobs

STOPPED = "evals stopped: no further case could be judged"


class Execution:
    def __init__(
        self,
        config: pytest.Config,
        runtime: Runtime,
        uplink: Uplink,
        progress: Progress,
        *,
        may_read_queue: bool,
    ) -> None:
        self._config = config
        self._runtime = runtime
        self._uplink = uplink
        self._progress = progress
        self._may_read_queue = may_read_queue
        self._window = Window(runtime)
        self._next_item: pytest.Item | None = None
        self._parcel: Parcel | None = None
        self._xfail: str | None = None
        self._runs_inline: dict[str, bool] = {}
        config.stash[RUN_CASE] = self._run

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> None:
        self._next_item = nextitem

    def _run(self, item: CaseItem) -> None:
        __tracebackhide__ = True
        inline = self._is_inline(item)
        jobs = Jobs() if inline else None
        future, usage = self._window.take(item, jobs)
        # Started here, in the call phase, so that a fixture which starts a server has run.
        if self._window.is_low:
            # A crash in code that runs ahead is blamed on another item, and so happens again.
            live = not (inline or self._uplink.after_crash)
            self._window.fill(item, self._upcoming(item), live=live)
        self._parcel = parcel = Parcel(suite=item.suite.plan.name, usage=usage)
        try:
            with self._progress.waiting_for(item.nodeid):
                result = self._runtime.wait(future, jobs)
        except FatalError as error:
            parcel.fatal = printable(str(error))
            item.session.shouldfail = STOPPED
            raise CaseFailed(parcel.fatal) from None
        if self._runtime.settings.dry_run:
            pytest.skip("dry run")
        result.origin = relative(result.origin, self._config.rootpath)
        parcel.results = [result]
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
            self._uplink.add_usage(self._window.drop([item]))
        elif parcel := self._parcel:
            parcel.attach(report, item.config)
            if self._xfail and report.passed:
                mark_xfail(report, self._xfail)
            self._parcel = self._xfail = None
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self._uplink.add_usage(self._window.drop())
            if self._parcel:
                self._uplink.add_usage(self._parcel.usage)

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
                self._uplink.say(f"Your functions run one case at a time, because of {cause}.")
            self._runs_inline[name] = cause is not None
        return self._runs_inline[name]

    def _upcoming(self, item: pytest.Item) -> list[pytest.Item]:
        items, most = item.session.items, self._window.size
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

    @cached_property
    def _queue(self) -> Any:
        return internals.find_worker_queue(self._config) if self._may_read_queue else None


def mark_xfail(report: pytest.TestReport, reason: str) -> None:
    """Set on the report, as `pytest.xfail()` would draw a traceback and yield to `--runxfail`."""
    path, line, _ = report.location
    report.outcome = "skipped"
    report.wasxfail = reason
    report.longrepr = (path, (line or 0) + 1, reason)


def _excuse(result: CaseResult, item: CaseItem) -> str:
    if result.outcome == "not_applicable":
        return headline(result)
    failed = next(name for name, score in result.scores.items() if score.status == "failed")
    why = why_tolerated(failed, result, item.suite.plan)
    return f"tolerated, {why}: {headline(result)}; {first_fault(result)}".removesuffix("; ")
