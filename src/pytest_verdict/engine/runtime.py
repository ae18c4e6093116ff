"""What one process shares among its cases, and the run and test that a `Judge` belongs to."""

import asyncio
import atexit
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.plan import MetricPlan
from pytest_verdict.core.score import Score
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.usage import Cap, Usage
from pytest_verdict.engine.threads import Jobs, LoopThread, UserCode
from pytest_verdict.judges.backend import Backend, LoadedModels
from pytest_verdict.judges.registry import JudgeSetup, judge_kind
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.storage.cache import Cache

if TYPE_CHECKING:
    from pytest_verdict.engine.authored import CriteriaSteps
    from pytest_verdict.models.coordinator import RunCoordinator
    from pytest_verdict.models.gateway import Gateway


T = TypeVar("T")
_HEARTBEAT_SECONDS = 0.25
_SETTLING_SECONDS = 5


class Runtime:
    """The event loop, cache, gateway and judges, each made when it is first needed.

    An xdist worker passes its share of the `concurrency`, and a `coordinator` that reaches the
    controller's coordinator. `workers` is how many processes share this machine. A server
    passes the `cache` and `models` that its calls share. Only a pytest run `may_batch`.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        concurrency: int | None = None,
        workers: int = 1,
        coordinator: "RunCoordinator | None" = None,
        owner: str = "main",
        cache: Cache | None = None,
        models: LoadedModels | None = None,
        may_batch: bool = False,
    ) -> None:
        self._batch = may_batch and settings.batch and not settings.offline
        self.is_batching = self._batch and not settings.dry_run
        self.settings = settings
        self.concurrency = concurrency or settings.concurrency
        self.user_code = UserCode()
        self.cache = cache or Cache(settings)
        # Limits the calls of functions and endpoints, as the gateway does those of models.
        self.target_slots = asyncio.Semaphore(self.concurrency)
        self.metric_slots = asyncio.Semaphore(self.concurrency)
        # Held around each whole piece of work, where processes have to take turns.
        self.turn: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
        # Called now and then on a thread that waits, to show progress.
        self.heartbeat: Callable[[], None] = lambda: None
        self._starting = asyncio.Lock()
        self._workers = workers
        self._remote_coordinator = coordinator
        self._owner = owner
        self._models, self._owns_models = models or LoadedModels(), models is None
        self._judges: dict[str, Backend] = {}
        self._interrupted = False
        self._closing = threading.Lock()
        self._closers: list[Callable[[], Coroutine[Any, Any, None]]] = []

    @cached_property
    def loop(self) -> LoopThread:
        return LoopThread("verdict-loop")

    @cached_property
    def coordinator(self) -> "RunCoordinator":
        from pytest_verdict.models.coordinator import RunCoordinator

        return RunCoordinator(self.settings)

    @cached_property
    def gateway(self) -> "Gateway":
        from pytest_verdict.models.gateway import Gateway

        shared = (self.settings, self.cache, self._remote_coordinator or self.coordinator)
        gateway = Gateway(
            *shared, concurrency=self.concurrency, owner=self._owner, batch=self._batch
        )
        self.on_close(gateway.aclose)
        return gateway

    async def batch(self, method: str, *arguments: object) -> Any:
        return await (self._remote_coordinator or self.coordinator).batch(method, *arguments)

    @cached_property
    def criteria_steps(self) -> "CriteriaSteps":
        from pytest_verdict.engine.authored import CriteriaSteps

        return CriteriaSteps(self.settings)

    def backend(
        self,
        spec: ModelSpec,
        *,
        decomposer: ModelSpec | None = None,
        prompts: Path | None = None,
        capped: bool = False,
        folder: Path | None = None,
    ) -> Backend:
        """The judge that `spec` names. `capped` says that a suite's or test's own cap applies."""
        how = (decomposer, prompts, capped or self._is_capped, folder)
        if (key := repr((spec, how))) not in self._judges:
            shared = (self.settings, lambda: self.gateway, self._models, self._workers)
            self._judges[key] = judge_kind(spec).open(JudgeSetup(spec, *shared, *how))
        return self._judges[key]

    def check_model(self, spec: ModelSpec, *, capped: bool) -> str:
        """The model's full name. Refuses an unknown provider, or a cap that cannot be kept."""
        return self.gateway.check(spec, capped=capped or self._is_capped, is_judge=False)

    @property
    def _is_capped(self) -> bool:
        return self.settings.budget is not None or self.settings.total_budget is not None

    def submit(self, work: Callable[[], Awaitable[T]]) -> Future[T]:
        """Start a whole piece of work, such as a case, on the loop."""
        return self.loop.submit(self._in_turn(work))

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
            while not (future.done() or self._interrupted):
                with suppress(TimeoutError, Empty):
                    if jobs is None:
                        future.exception(_HEARTBEAT_SECONDS)
                    elif job := jobs.get(timeout=_HEARTBEAT_SECONDS):
                        job()
                self.heartbeat()
        finally:
            future.cancel()
        if self._interrupted:
            raise KeyboardInterrupt
        return future.result()

    def interrupt(self) -> None:
        """As Ctrl-C, from any thread: no call starts, and whoever waits is interrupted."""
        self._interrupted = True
        if "gateway" in vars(self):
            self.gateway.stop()

    def settle(self) -> None:
        """End all calls, and enter those that were in flight."""
        if "loop" in vars(self) and "gateway" in vars(self):
            wait([self.loop.submit(self.gateway.aclose())], _SETTLING_SECONDS)

    def on_close(self, closer: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._closers.append(closer)

    def close(self) -> None:
        """Cancel what is still running, and write out the cassette."""
        with self._closing:
            if "loop" in vars(self):
                # First, or a cancelled call's entry in the ledger could be cancelled too.
                self.settle()
                self.loop.cancel_all()
                for closer in self._closers:
                    self.loop.submit(closer()).result()
                vars(self).pop("loop").close()
            # What was paid for goes first: a job that is being cancelled has only seconds.
            with ExitStack() as later:
                for judge in self._judges.values():
                    later.callback(judge.close)
                if self._owns_models:
                    later.callback(self._models.close)
                later.callback(self.user_code.close)
                later.callback(self.cache.close)
                if coordinator := vars(self).pop("coordinator", None):
                    coordinator.close()


@dataclass
class Scorecard:
    """What one plain test has scored and spent."""

    path: Path
    caps: tuple[Cap, ...] = ()
    usage: Usage = field(default_factory=Usage)
    # Each with its scores, and the keys under which the cache has its model calls.
    cases: list[tuple[Case, dict[str, Score], set[str]]] = field(default_factory=list)
    metrics: dict[str, MetricPlan] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    # Set when a `check` had nothing to judge, so that the test is not reported as passed.
    not_applicable: str | None = None
    # Whether a failure message has already shown the offending sentences.
    explained: bool = False

    def record(self, case: Case, scores: dict[str, Score], calls: list[str]) -> None:
        if not self.cases or self.cases[-1][0] != case:
            self.cases.append((case, {}, set()))
        self.cases[-1][1].update(scores)
        self.cases[-1][2].update(calls)


class Budget:
    """What this test has spent on judges so far."""

    def __init__(self, card: Scorecard) -> None:
        self._card = card

    @property
    def spent_usd(self) -> float:
        __tracebackhide__ = True
        if (cost := self._card.usage.cost_usd) is None:
            raise VerdictError(
                "This test's spend is unknown, because a model that it called has no known price.",
                remedy="Give one with --evals-price MODEL=IN,OUT.",
            )
        return cost

    @property
    def calls(self) -> int:
        """Model calls made, not counting replies from the cache."""
        return self._card.usage.calls

    def __repr__(self) -> str:
        return f"Budget(spent_usd={self._card.usage.cost_usd}, calls={self.calls})"


@dataclass
class Scope:
    """Set by the plugin. Not a context variable, as a test may judge on any thread."""

    runtime: Runtime | None = None
    test: Scorecard | None = None
    _standalone: Runtime | None = None

    def current_runtime(self) -> Runtime:
        """The run's own, or for a script one that takes its settings from the environment."""
        if self.runtime is not None:
            return self.runtime
        if self._standalone is None:
            self._standalone = Runtime(Settings.resolve(Path.cwd(), {}))
            atexit.register(self._standalone.close)
        return self._standalone


scope = Scope()
