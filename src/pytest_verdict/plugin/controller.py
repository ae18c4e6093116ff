"""xdist's controller: it shares out the concurrency, and alone holds the money and the cassette.

Workers reach it over an execnet channel, so this works for remote ones with no shared disk.
"""

import asyncio
import json
import os
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling

from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.usage import Usage
from pytest_verdict.plugin.gathering import Gathering
from pytest_verdict.plugin.scheduler import ToppedUpScheduling
from pytest_verdict.plugin.uplink import Collected
from pytest_verdict.plugin.window import window_size
from pytest_verdict.suites.runtime import Runtime


class Controller:
    def __init__(self, config: pytest.Config, runtime: Runtime, gathering: Gathering) -> None:
        self._config = config
        self._runtime = runtime
        self._gathering = gathering
        self._channels: dict[str, Any] = {}
        # Which share of the concurrency each worker has. A replacement takes the one left free.
        self._seats: dict[str, int] = {}
        self._turns = asyncio.Semaphore(runtime.settings.concurrency)
        self._turns_held: Counter[str] = Counter()
        self._failures = 0
        self._crashed = False

    def pytest_configure_node(self, node: Any) -> None:
        worker, workers = node.gateway.id, node.workerinput["workercount"]
        seat = self._seats[worker] = min(set(range(len(self._seats) + 1)) - {*self._seats.values()})
        share, spare = divmod(self._runtime.settings.concurrency, workers)
        channel = self._channels[worker] = node.gateway.newchannel()
        channel.setcallback(partial(self._receive, worker))
        stealing = self._config.getoption("dist") == "worksteal"
        if stealing:
            self._gathering.say("With --dist worksteal, a worker runs only two cases at a time.")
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
        return scheduler

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # xdist lets the other workers finish their queues after -x, and ours are long and paid for.
        self._failures += report.failed
        if report.failed and 0 < (self._config.getoption("maxfail") or 0) <= self._failures:
            self._tell_all("stop")

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        worker = node.gateway.id
        if error:
            self._crashed = True
            self._tell_all("crash")
        if self._seats.pop(worker, None) is not None:
            self._runtime.loop.submit(self._release(worker)).result()

    def _receive(self, worker: str, text: str) -> None:
        kind, *content = json.loads(text)
        if kind == "announce":
            self._gathering.announce(Collected.model_validate(content[0]))
        elif kind == "say":
            self._gathering.say(content[0])
        elif kind == "usage":
            self._gathering.add_usage(Usage.model_validate(content[0]))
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
                result = await getattr(self._runtime.treasury, method)(*arguments)
            self._send(worker, ["result", number, result])
        except VerdictError as error:
            self._send(worker, ["error", number, [type(error).__name__, str(error), error.reason]])
        except Exception as error:
            # The worker is waiting, and must not do so for ever.
            self._send(worker, ["error", number, ["FatalError", repr(error), "run_stopped"]])

    async def _release(self, worker: str) -> None:
        self._end_turns(worker)
        if "treasury" in vars(self._runtime):
            await self._runtime.treasury.abandon(worker)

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
