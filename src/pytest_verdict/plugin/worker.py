"""An xdist worker's end of the channel to the controller."""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import pytest

from pytest_verdict.core import errors
from pytest_verdict.core.usage import Usage
from pytest_verdict.plugin.uplink import Collected

if TYPE_CHECKING:
    from pytest_verdict.models.treasury import Bursar


class WorkerLink:
    def __init__(self, channel: Any, *, after_crash: bool) -> None:
        self.after_crash = after_crash
        self._channel = channel
        self._numbers = itertools.count()
        self._calls: dict[int, Future[Any]] = {}
        self._session: pytest.Session | None = None
        channel.setcallback(self._receive, endmarker=None)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def announce(self, collected: Collected) -> None:
        self._send("announce", collected.model_dump(mode="json"))

    def say(self, line: str) -> None:
        self._send("say", line)

    def add_usage(self, usage: Usage) -> None:
        self._send("usage", usage.model_dump())

    @property
    def bursar(self) -> "Bursar":
        """The controller's treasury, as if it were here."""
        from pytest_verdict.models.treasury import BURSAR_METHODS

        methods = {name: partial(self._call, name) for name in BURSAR_METHODS}
        return cast("Bursar", SimpleNamespace(**methods))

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
        elif self._session:
            self._session.shouldstop = "stopping after a failure in another worker"

    def _settle(self, number: int, result: object = None, error: Exception | None = None) -> None:
        if future := self._calls.pop(number, None):
            with suppress(InvalidStateError):  # The case was cancelled meanwhile.
                future.set_exception(error) if error else future.set_result(result)
