"""A runtime for each call, so that a bad key or a cancellation ends that call and no other.

Calls share only what is costly to make: the embedded model, and replies that may not go to disk.
Each has its own hold on the ledger, as separate runs of pytest do, which keeps the total cap.
"""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Generic, TypeVar

import anyio.to_thread

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.score import Claim
from pytest_verdict.core.settings import Settings
from pytest_verdict.judges.backend import Backend
from pytest_verdict.judges.local import LocalJudge
from pytest_verdict.judges.local.model import Model
from pytest_verdict.mcp.tracing import model_span, traced_call
from pytest_verdict.models.line import around_call
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.storage.cache import Cache
from pytest_verdict.suites.runtime import Runtime

T = TypeVar("T")
_REMEMBERED_REPLIES = 10_000


class Recent(Generic[T]):
    """The last few things that were put in, for any thread."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._items: OrderedDict[str, T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> T | None:
        with self._lock:
            return self._items.get(key)

    def put(self, key: str, item: T) -> None:
        with self._lock:
            self._items[key] = item
            if len(self._items) > self._most:
                self._items.popitem(last=False)


class Engine:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._models: dict[str, Model] = {}
        self._replies = Recent[object](_REMEMBERED_REPLIES)
        self._open: set[CallRuntime] = set()

    @asynccontextmanager
    async def runtime(
        self, judge: str, *, private: bool, label: str | None = None
    ) -> AsyncIterator["CallRuntime"]:
        """A `private` one writes no text to disk. All spending is entered before this is left."""
        runtime = CallRuntime(replace(self._settings, judge=judge, label=label), self._models)
        if private:
            runtime.cache = _MemoryCache(runtime.settings, self._replies)
        self._open.add(runtime)
        token = around_call.set(traced_call)
        try:
            yield runtime
        finally:
            around_call.reset(token)
            with anyio.CancelScope(shield=True):
                # Not on the shared threads: it may have to wait for the embedded model.
                await anyio.to_thread.run_sync(runtime.close, limiter=anyio.CapacityLimiter(1))
            self._open.discard(runtime)

    def close(self) -> None:
        """Calls that are still in flight are cut off, and entered in the ledger."""
        for runtime in self._open.copy():
            runtime.close()
        for model in self._models.values():
            model.close()


class CallRuntime(Runtime):
    def __init__(self, settings: Settings, models: dict[str, Model]) -> None:
        super().__init__(settings)
        self._models = models
        self._closing = threading.Lock()

    def backend(self, spec: ModelSpec, **how: Any) -> Backend:
        if spec.provider == "local" and spec.name not in self._local_judges:
            self._local_judges[spec.name] = _BorrowingJudge(spec.name, self, self._models)
        return super().backend(spec, **how)

    def start(self, work: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        """Run `work` on this runtime's own thread, and wait for it on the server's."""
        return asyncio.wrap_future(self.submit(work))

    def close(self) -> None:
        with self._closing:
            if "gateway" in self.__dict__ and "loop" in self.__dict__:
                # First, or a cancelled call's entry in the ledger could be cancelled too.
                self.loop.submit(self.gateway.aclose()).result()
            super().close()


class _MemoryCache(Cache):
    """Reads what is on disk, and keeps what is new in memory."""

    def __init__(self, settings: Settings, replies: Recent[object]) -> None:
        super().__init__(settings)
        self._replies = replies

    def get(self, key: str) -> Any:
        found = self._replies.get(key)
        return super().get(key) if found is None else found

    def put(self, key: str, model: str, reply: object) -> None:
        if self._settings.cache == "use":
            self._replies.put(key, reply)


class _BorrowingJudge(LocalJudge):
    """The embedded judge with one call's cache and threads, and the server's one model."""

    def __init__(self, name: str, runtime: Runtime, models: dict[str, Model]) -> None:
        super().__init__(name, runtime.settings, runtime.cache)
        self._models = models
        # A model costs nothing until it is asked.
        self._model = models.setdefault(self.name, self._model)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    async def _answer(self, method: Callable[..., list[Claim]], *material: Any) -> list[Claim]:
        try:
            with model_span("judge", "local", self.name):
                return await super()._answer(method, *material)
        except FatalError:
            # The model did not load, as when a download fails. The next call tries afresh.
            if self._models.get(self.name) is self._model:
                self._models.pop(self.name, None)
            raise
