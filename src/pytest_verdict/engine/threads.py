"""The threads that work runs on while pytest goes through its items, and users' code on them."""

import asyncio
import contextvars
import importlib
import inspect
import threading
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, thread, wait
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from pytest_verdict.core.errors import VerdictError

T = TypeVar("T")
Jobs = SimpleQueue[Callable[[], None] | None]

# When set, the user's functions go to whoever serves this queue rather than to a spare thread.
host: contextvars.ContextVar[Jobs | None] = contextvars.ContextVar("verdict_host", default=None)

_GRACE_SECONDS = 2
# For `asyncio.to_thread`. The usual few would limit the concurrency, and calls that hang fill them.
_MOST_POOL_THREADS = 1024
_OUR_FOLDER = str(Path(__file__).parents[1])
_LAST_FRAMES = 6


class LoopThread:
    """An event loop of its own, so that nobody else's loop is touched or patched."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(_MOST_POOL_THREADS, name))
        self._thread = threading.Thread(target=self._loop.run_forever, name=name, daemon=True)
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def cancel_all(self) -> None:
        wait([self.submit(_cancel_other_tasks())], _GRACE_SECONDS)

    def close(self) -> None:
        self.cancel_all()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(_GRACE_SECONDS)
        if not self._thread.is_alive():
            self._loop.close()


async def _cancel_other_tasks() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class UserCodeError(VerdictError):
    """A target or a custom metric raised."""

    def __init__(self, what: str, original: BaseException, *, reason: str) -> None:
        super().__init__(f"{what} raised {describe_exception(original)}", reason=reason)
        self.original = original


def describe_exception(error: BaseException) -> str:
    """The exception, then its traceback without our frames or the import system's."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_OUR_FOLDER, "<frozen", importlib.__path__[0]))
    ]
    # The first frame is the user's own function, however deep the library that raised.
    shown = frames[:1] + frames[1:][-_LAST_FRAMES:]
    summary = "".join(traceback.format_exception_only(error))
    return (summary + "".join(traceback.format_list(shown))).rstrip()


class _Raised(NamedTuple):
    """An exception on its way between threads, as a value: `SystemExit` would end an event loop."""

    error: BaseException


class UserCode:
    """Calls the user's functions away from our loop, so that one that blocks stalls no deadline.

    The threads are daemons, unlike those of `ThreadPoolExecutor`: a function that never returns
    must not keep the process alive after its time-out.
    """

    def __init__(self) -> None:
        self._jobs: Jobs = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._hosted = asyncio.Semaphore(1)
        self._threads = 0
        self._finished: deque[tuple[asyncio.Future[object], object]] = deque()
        self._is_waking = False
        # Whether a call was given up, and so may still be running.
        self.has_abandoned = False
        # For a debugger, which needs the exception itself rather than a description.
        self.last_raised: BaseException | None = None

    @cached_property
    def _loop(self) -> LoopThread:
        # One loop for all coroutines, since the clients that they share are bound to a loop.
        return LoopThread("verdict-user-loop")

    def turn(self, slots: asyncio.Semaphore) -> asyncio.Semaphore:
        """What to hold before starting a call's clock. A host runs only one function at a time."""
        return slots if host.get() is None else self._hosted

    async def call(self, function: Callable[[], object], what: str, *, reason: str) -> object:
        """The result of `function()`, awaited if need be. Raises `UserCodeError`, about `what`."""
        try:
            if inspect.iscoroutinefunction(function):
                result = await self._on_loop(function)
            elif inspect.isawaitable(result := await self._on_thread(function)):
                result = await self._on_loop(lambda: result)
        except asyncio.CancelledError:
            self.has_abandoned = True
            raise
        if isinstance(result, _Raised):
            self.last_raised = result.error
            raise UserCodeError(what, result.error, reason=reason)
        return result

    def _on_loop(self, function: Callable[[], Any]) -> Awaitable[object]:
        return asyncio.wrap_future(self._loop.submit(_await(function)))

    def _on_thread(self, function: Callable[[], object]) -> Awaitable[object]:
        future: asyncio.Future[object] = asyncio.get_running_loop().create_future()
        if (jobs := host.get()) is None:
            jobs = self._jobs
            if not self._idle.acquire(blocking=False):
                self._threads += 1
                threading.Thread(target=self._serve, name="verdict-user", daemon=True).start()
        jobs.put(partial(contextvars.copy_context().run, self._run, function, future))
        return future

    def _run(self, function: Callable[[], object], future: asyncio.Future[object]) -> None:
        if future.cancelled():
            return
        try:
            result = function()
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            result = _Raised(error)
        self._finished.append((future, result))
        # One waking serves all that finish before it: it costs more than a quick function does.
        if not self._is_waking:
            self._is_waking = True
            with suppress(RuntimeError):  # The run is over, and its loop closed.
                future.get_loop().call_soon_threadsafe(self._settle_finished)

    def _settle_finished(self) -> None:
        self._is_waking = False
        while self._finished:
            future, result = self._finished.popleft()
            if not future.cancelled():
                future.set_result(result)

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            self._idle.release()

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        with suppress(KeyError):
            self.__dict__.pop("_loop").close()
        if self.has_abandoned:
            # A pool's threads are daemons if ours started them, yet Python joins them at exit.
            joined_at_exit = getattr(thread, "_threads_queues", {})
            for pooled in [each for each in joined_at_exit if each.daemon]:
                del joined_at_exit[pooled]


async def _await(function: Callable[[], Awaitable[object]]) -> object:
    try:
        return await function()
    except BaseException as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        return _Raised(error)


class PausableClock:
    """Use it on the loop of `deadline`. After a pause, the whole time is allowed again."""

    def __init__(self, deadline: asyncio.Timeout, seconds: float | None) -> None:
        self._deadline = deadline
        self._seconds = seconds
        self._pauses = 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self._move(None)
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses and self._seconds is not None:
                self._move(asyncio.get_running_loop().time() + self._seconds)

    def _move(self, when: float | None) -> None:
        with suppress(RuntimeError):  # The time has run out already.
            self._deadline.reschedule(when)
