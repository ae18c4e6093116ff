"""Running under xdist: the scheduler, the controller, and a worker's link to it.

The controller shares out the concurrency, and alone holds the budget and the cassette. Workers
reach it over an execnet channel, so this works for remote ones with no shared disk.
"""

import asyncio
import itertools
import json
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Generator
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import pytest
from xdist.scheduler import LoadScheduling

from pytest_verdict.core import errors
from pytest_verdict.core.comparison import VERSUS
from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.usage import Usage
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.plugin.execution import window_size
from pytest_verdict.plugin.results import Collected, ResultCollector

if TYPE_CHECKING:
    from pytest_verdict.models.coordinator import RunCoordinator

# How long an interrupted run waits for its workers to say what they have spent.
_PARTING_SECONDS = 4


class ToppedUpScheduling(LoadScheduling):  # type: ignore[misc]
    """The stock one sends less and less, and nothing to a slow worker, which starves the window."""

    depth = 2

    def schedule(self) -> None:
        if self.collection is None:
            if not self._check_nodes_have_same_collection():
                return
            self.collection: list[str] | None = next(iter(self.node2collection.values()))
            self._leaders = _leaders(self.collection or [])
            self.pending[:] = sorted(range(len(self._leaders)), key=self._leaders.__getitem__)
            # A short run is dealt out evenly, rather than all to the first worker.
            for dealt, node in enumerate(self.nodes):
                fair_share = -(-len(self.pending) // (len(self.nodes) - dealt))
                self._send_tests(node, min(self.depth, fair_share))
        for node in self.nodes:
            self.check_schedule(node)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if node.shutting_down or node not in self.node2collection:
            return
        room = self.depth - len(self.node2pending[node])
        if not self.pending:
            node.shutdown()
        elif room >= self.depth // 8:
            self._send_tests(node, room)

    def _send_tests(self, node: Any, num: int) -> None:
        leaders, pending = self._leaders, self.pending
        while 0 < num < len(pending) and leaders[pending[num]] == leaders[pending[num - 1]]:
            num += 1
        super()._send_tests(node, num)


def _leaders(node_ids: list[str]) -> list[int]:
    """For each item, the first of those that must go to the same worker.

    A case's pairs and answers share each candidate's output, which only one process can hold.
    """
    parts = [node_id.rpartition("/") for node_id in node_ids]
    paired = {case for case, _, who in parts if "::" in case and VERSUS in who}
    first: dict[str, int] = {}
    return [
        first.setdefault(case, index) if case in paired else index
        for index, (case, _, _) in enumerate(parts)
    ]


class Controller:
    def __init__(self, config: pytest.Config, runtime: Runtime, collector: ResultCollector) -> None:
        self._config = config
        self._runtime = runtime
        self._collector = collector
        self._channels: dict[str, Any] = {}
        # Which share of the concurrency each worker has. A replacement takes the one left free.
        self._seats: dict[str, int] = {}
        self._turns = asyncio.Semaphore(runtime.settings.concurrency)
        self._turns_held: Counter[str] = Counter()
        self._failures = 0
        self._crashed = False
        self._settled: dict[str, threading.Event] = {}

    def pytest_configure_node(self, node: Any) -> None:
        worker, workers = node.gateway.id, node.workerinput["workercount"]
        seat = self._seats[worker] = min(set(range(len(self._seats) + 1)) - {*self._seats.values()})
        share, spare = divmod(self._runtime.settings.concurrency, workers)
        channel = self._channels[worker] = node.gateway.newchannel()
        self._settled[worker] = threading.Event()
        channel.setcallback(partial(self._receive, worker), endmarker='["settled"]')
        stealing = self._config.getoption("dist") == "worksteal"
        if stealing:
            self._collector.say("With --dist worksteal, a worker runs only two cases at a time.")
        variables = {option.variable for option in self._runtime.settings.options()}
        node.workerinput["verdict"] = {
            "channel": channel,
            "owner": worker,
            "environment": {name: os.environ[name] for name in variables & os.environ.keys()},
            "concurrency": max(1, share + (seat < spare)),
            "takes_turns": share == 0,
            "workers": workers,
            # A queued item may be stolen, and would then be paid for twice.
            "may_read_queue": not stealing,
            "after_crash": self._crashed,
        }

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> LoadScheduling | None:
        if config.getoption("dist") != "load" or config.getoption("maxschedchunk"):
            return None
        scheduler = ToppedUpScheduling(config, log)
        scheduler.depth = window_size(self._runtime.settings.concurrency // scheduler.numnodes)
        if self._runtime.is_batching:
            scheduler.depth = sys.maxsize
        return scheduler

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # xdist lets the other workers finish their queues after -x, and ours are long and paid for.
        self._failures += report.failed
        if report.failed and 0 < (self._config.getoption("maxfail") or 0) <= self._failures:
            self._tell_all("stop")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except BaseException:
            # The signal may have come to this process alone.
            self._tell_all("interrupt")
            deadline = time.monotonic() + _PARTING_SECONDS
            for settled in self._settled.values():
                settled.wait(deadline - time.monotonic())
            raise

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        worker = node.gateway.id
        if error == "keyboard-interrupt":
            self._tell_all("stop")
        if error:
            self._crashed = True
            self._tell_all("crash")
        if self._seats.pop(worker, None) is not None:
            self._runtime.loop.submit(self._release(worker)).result()

    def _receive(self, worker: str, text: str) -> None:
        kind, *content = json.loads(text)
        if kind == "announce":
            self._collector.announce(Collected.model_validate(content[0]))
        elif kind == "say":
            self._collector.say(content[0])
        elif kind == "settled":
            self._settled[worker].set()
        elif kind == "usage":
            self._collector.add_usage(Usage.model_validate(content[0]))
        else:
            self._runtime.loop.submit(self._answer(worker, *content))

    async def _answer(self, worker: str, number: int, method: str, arguments: list[Any]) -> None:
        result = None
        try:
            if method == "take_turn":
                await self._turns.acquire()
                self._turns_held[worker] += 1
                if worker not in self._seats:
                    self._end_turns(worker)
            elif method == "end_turn":
                self._end_turns(worker, 1)
            else:
                result = await getattr(self._runtime.coordinator, method)(*arguments)
            self._send(worker, ["result", number, result])
        except VerdictError as error:
            self._send(worker, ["error", number, [type(error).__name__, str(error), error.reason]])
        except Exception as error:
            # The worker is waiting, and must not do so for ever.
            self._send(worker, ["error", number, ["FatalError", repr(error), "run_stopped"]])

    async def _release(self, worker: str) -> None:
        self._end_turns(worker)
        if "coordinator" in vars(self._runtime):
            await self._runtime.coordinator.abandon(worker)

    def _end_turns(self, worker: str, most: int | None = None) -> None:
        for _ in range(self._turns_held[worker])[:most]:
            self._turns_held[worker] -= 1
            self._turns.release()

    def _tell_all(self, news: str) -> None:
        for worker in self._channels:
            self._send(worker, [news])

    def _send(self, worker: str, message: list[Any]) -> None:
        with suppress(OSError):  # The worker is gone, which xdist reports.
            self._channels[worker].send(json.dumps(message))


class WorkerLink:
    def __init__(self, channel: Any, *, after_crash: bool) -> None:
        self.after_crash = after_crash
        self._channel = channel
        self._numbers = itertools.count()
        self._calls: dict[int, Future[Any]] = {}
        self._session: pytest.Session | None = None
        self.runtime: Runtime | None = None
        channel.setcallback(self._receive, endmarker=None)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            # Now, since the controller takes what a finished worker still holds as spent.
            if self.runtime:
                self.runtime.settle()
            self._send("settled")

    def announce(self, collected: Collected) -> None:
        self._send("announce", collected.model_dump(mode="json"))

    def say(self, line: str) -> None:
        self._send("say", line)

    def add_usage(self, usage: Usage) -> None:
        self._send("usage", usage.model_dump())

    @property
    def coordinator(self) -> "RunCoordinator":
        """The controller's coordinator, as if it were here."""
        from pytest_verdict.models.coordinator import COORDINATOR_METHODS

        methods = {name: partial(self._call, name) for name in COORDINATOR_METHODS}
        return cast("RunCoordinator", SimpleNamespace(**methods))

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """With more workers than calls allowed in flight, they take turns."""
        taken = asyncio.ensure_future(self._call("take_turn"))
        try:
            await asyncio.shield(taken)
            yield
        finally:
            # The turn is granted even to a case that was cancelled while it waited.
            taken.add_done_callback(
                lambda _: self._send("call", next(self._numbers), "end_turn", [])
            )

    async def _call(self, method: str, *arguments: object) -> Any:
        number = next(self._numbers)
        future = self._calls[number] = Future()
        self._send("call", number, method, arguments)
        return await asyncio.wrap_future(future)

    def _send(self, *message: object) -> None:
        try:
            self._channel.send(json.dumps(message))
        except OSError:
            self._receive(None)

    def _receive(self, text: str | None) -> None:
        if text is None:
            self._interrupt()
            for number in list(self._calls):
                self._settle(number, error=errors.FatalError("The xdist controller has gone."))
            return
        kind, *content = json.loads(text)
        if kind == "result":
            self._settle(content[0], content[1])
        elif kind == "error":
            name, message, reason = content[1]
            error = getattr(errors, name, errors.VerdictError)(message, reason=reason)
            self._settle(content[0], error=error)
        elif kind == "crash":
            self.after_crash = True
        elif kind == "interrupt":
            self._interrupt()
        elif self._session:
            self._session.shouldstop = "stopping after a failure in another worker"

    def _interrupt(self) -> None:
        if self._session:
            self._session.shouldstop = "the run was interrupted"
        if self.runtime:
            self.runtime.interrupt()

    def _settle(self, number: int, result: object = None, error: Exception | None = None) -> None:
        if future := self._calls.pop(number, None):
            with suppress(InvalidStateError):  # The case was cancelled meanwhile.
                future.set_exception(error) if error else future.set_result(result)
