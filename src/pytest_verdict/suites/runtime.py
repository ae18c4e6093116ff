"""What one process shares among all the cases that it evaluates."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from queue import Empty
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_verdict.core.settings import Settings
from pytest_verdict.judges.backend import Backend
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.storage.cache import Cache
from pytest_verdict.suites.threads import Jobs, LoopThread, UserCode

if TYPE_CHECKING:
    from pytest_verdict.judges.chat import ChatJudge
    from pytest_verdict.judges.local import LocalJudge
    from pytest_verdict.models.gateway import Gateway
    from pytest_verdict.models.treasury import Bursar, Treasury

T = TypeVar("T")
_HEARTBEAT_SECONDS = 0.25


class Runtime:
    """The event loop, cache, gateway and judges, each made when it is first needed.

    An xdist worker passes its share of the `concurrency`, and a `bursar` that reaches the
    controller's treasury. `workers` is how many processes share this machine.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        concurrency: int | None = None,
        workers: int = 1,
        bursar: "Bursar | None" = None,
        owner: str = "main",
    ) -> None:
        self.settings = settings
        self.concurrency = concurrency or settings.concurrency
        self.user_code = UserCode()
        self.cache = Cache(settings)
        # Limits the calls of functions and endpoints, as the gateway does those of models.
        self.target_slots = asyncio.Semaphore(self.concurrency)
        self.metric_slots = asyncio.Semaphore(self.concurrency)
        # Held around each whole piece of work, where processes have to take turns.
        self.turn: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
        # Called now and then on a thread that waits, to show progress.
        self.heartbeat: Callable[[], None] = lambda: None
        self._starting = asyncio.Lock()
        self._workers = workers
        self._bursar = bursar
        self._owner = owner
        self._local_judges: dict[str, LocalJudge] = {}
        self._closers: list[Callable[[], Coroutine[Any, Any, None]]] = []

    @cached_property
    def loop(self) -> LoopThread:
        return LoopThread("verdict-loop")

    @cached_property
    def treasury(self) -> "Treasury":
        from pytest_verdict.models.treasury import Treasury

        return Treasury(self.settings)

    @cached_property
    def gateway(self) -> "Gateway":
        from pytest_verdict.models.gateway import Gateway

        bursar = self._bursar or self.treasury
        gateway = Gateway(
            self.settings, self.cache, bursar, concurrency=self.concurrency, owner=self._owner
        )
        self.on_close(gateway.aclose)
        return gateway

    def backend(
        self,
        spec: ModelSpec,
        *,
        decomposer: ModelSpec | None = None,
        prompts: Path | None = None,
        capped: bool = False,
    ) -> Backend:
        """The judge that `spec` names. `capped` says that a suite's or test's own cap applies."""
        if spec.provider == "local":
            from pytest_verdict.judges.local import LocalJudge

            if spec.name not in self._local_judges:
                judge = LocalJudge(spec.name, self.settings, self.cache, workers=self._workers)
                self._local_judges[spec.name] = judge
            return self._local_judges[spec.name]
        if spec.provider != "jev":
            return self._chat_judge(spec, prompts, capped)
        from pytest_verdict.judges.jev import JevJudge

        self.check_model(spec, capped=capped)
        splitter = self._chat_judge(decomposer, prompts, capped) if decomposer else None
        return JevJudge(spec, self.gateway, splitter)

    def _chat_judge(self, spec: ModelSpec, prompts: Path | None, capped: bool) -> "ChatJudge":
        from pytest_verdict.judges.chat import ChatJudge

        self.check_model(spec, capped=capped)
        return ChatJudge(spec, self.gateway, prompts)

    def check_model(self, spec: ModelSpec, *, capped: bool) -> str:
        """The model's full name. Refuses an unknown provider, or a cap that cannot be kept."""
        caps = (self.settings.budget, self.settings.total_budget)
        return self.gateway.check(spec, capped=capped or any(cap is not None for cap in caps))

    def submit(self, work: Callable[[], Awaitable[T]]) -> Future[T]:
        """Start a whole piece of work, such as a case, on the loop."""
        return self.submit_all([work])[0]

    def submit_all(self, works: Sequence[Callable[[], Awaitable[T]]]) -> list[Future[T]]:
        return self.loop.submit_all([partial(self._in_turn, work) for work in works])

    async def _in_turn(self, work: Callable[[], Awaitable[T]]) -> T:
        if "gateway" in vars(self):
            # One start for each pass of the loop, so that replies are not kept waiting by a batch.
            async with self._starting:
                await asyncio.sleep(0)
        async with self.turn():
            return await work()

    def wait(self, future: Future[T], jobs: Jobs | None = None) -> T:
        """Wait for work on the loop, meanwhile running on this thread what arrives in `jobs`."""
        if jobs is not None:
            future.add_done_callback(lambda _: jobs.put(None))
        try:
            while not future.done():
                with suppress(TimeoutError, Empty):
                    if jobs is None:
                        future.exception(_HEARTBEAT_SECONDS)
                    elif job := jobs.get(timeout=_HEARTBEAT_SECONDS):
                        job()
                self.heartbeat()
        finally:
            future.cancel()
        return future.result()

    def on_close(self, closer: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._closers.append(closer)

    def close(self) -> None:
        """Cancel what is still running, and write out the cassette."""
        if "loop" in self.__dict__:
            self.loop.cancel_all()
            for closer in self._closers:
                self.loop.submit(closer()).result()
            self.__dict__.pop("loop").close()
        self.user_code.close()
        for judge in self._local_judges.values():
            judge.close()
        self.cache.close()
        if treasury := self.__dict__.pop("treasury", None):
            treasury.close()
