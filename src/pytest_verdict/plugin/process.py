"""What a run changes in pytest's process: its garbage collector, its signals and its exit."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TYPE_CHECKING

import pytest

from pytest_verdict.core.errors import VerdictError

if TYPE_CHECKING:
    from pytest_verdict.engine.runtime import Runtime

_ALLOCATIONS_BETWEEN_PASSES = 50_000
# How CI cancels a job, and how a terminal that is closed ends one.
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# `timeout` and CI runners send a second signal hard on the first, which must not cut the saving.
_SAVING_SECONDS = 20
_EXIT_SECONDS = 5


class Garbage:
    """What is imported or collected lives to the end, so there is no use in looking at it again."""

    def __init__(self, config: pytest.Config) -> None:
        # Undone for a caller that goes on after pytest, and done again when the process ends.
        config.add_cleanup(gc.unfreeze)
        atexit.unregister(gc.freeze)
        atexit.register(gc.freeze)
        thresholds = gc.get_threshold()
        config.add_cleanup(lambda: gc.set_threshold(*thresholds))
        # 0 means that the user has turned collection off.
        gc.set_threshold(thresholds[0] and max(thresholds[0], _ALLOCATIONS_BETWEEN_PASSES))

    def pytest_collection_finish(self) -> None:
        gc.freeze()

    def pytest_unconfigure(self) -> None:
        # One pass finds what tests left unclosed. pytest's own five then have nothing to look at.
        gc.collect()
        gc.freeze()


class Ending:
    """However a run ends, what it paid for is kept, and the process exits."""

    def __init__(
        self, config: pytest.Config, runtime: "Runtime", show: Callable[[str], None]
    ) -> None:
        self._runtime = runtime
        self._show = show
        self._process = os.getpid()
        self._is_ending = False
        self._put_off: threading.Timer | None = None
        # A program that calls `pytest.main` has an exit status of its own.
        self._is_program = set(sys.argv[1:]) <= set(map(str, config.invocation_params.args))
        self._status: int = pytest.ExitCode.INTERRUPTED
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                # One that is ignored, as under nohup, or that the project handles, is left so.
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, self._on_signal)
        config.add_cleanup(self._close)

    def _on_signal(self, number: int, frame: object) -> None:
        if os.getpid() != self._process:
            # A forked child has inherited the handler.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if self._is_ending:
            if not self._put_off:
                self._put_off = threading.Timer(_SAVING_SECONDS, self._signal_again, [number])
                self._put_off.daemon = True
                self._put_off.start()
        else:
            self._is_ending = True
            # Calls stop even if a test swallows the exception.
            self._runtime.interrupt()
            raise KeyboardInterrupt(signal.Signals(number).name)

    def _signal_again(self, number: int) -> None:
        self._is_ending, self._put_off = False, None
        os.kill(self._process, number)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self._is_ending = True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        self._is_ending = True
        # Before fixtures are torn down, which can take longer than a cancelled job has.
        saved = self._save_cassette()
        try:
            return (yield)
        finally:
            if not (self._save_cassette() and saved) and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
            self._status = session.exitstatus

    def _save_cassette(self) -> bool:
        try:
            if "coordinator" in vars(self._runtime):
                self._runtime.coordinator.save_cassette()
        except VerdictError as error:
            self._show(f"The cassette was not saved. {error}")
            return False
        return True

    def _close(self) -> None:
        try:
            self._runtime.close()
        except VerdictError as error:
            print(f"evals: {error}", file=sys.stderr)
        finally:
            if self._put_off:
                self._put_off.cancel()
            for number in _STOP_SIGNALS:
                if signal.getsignal(number) == self._on_signal:
                    signal.signal(number, signal.SIG_DFL)
        if self._runtime.user_code.has_abandoned and self._is_program:
            _bound_the_exit(self._status)


def _bound_the_exit(status: int) -> None:
    """Python waits at exit for threads and pools, and a call that was given up may be in one."""
    exiting, joined = threading.Event(), threading.Event()

    def watch() -> None:
        exiting.wait()
        if joined.wait(_EXIT_SECONDS):
            return
        with suppress(OSError, ValueError):
            print("evals: leaving behind a call that has not returned.", file=sys.stderr)
        if multiprocessing := sys.modules.get("multiprocessing"):
            for child in multiprocessing.active_children():
                child.kill()
        atexit._run_exitfuncs()
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(status)

    # The first hook runs before Python joins the threads, and the second after.
    with suppress(AttributeError, RuntimeError):
        threading._register_atexit(exiting.set)  # type: ignore[attr-defined]
        atexit.register(joined.set)
        threading.Thread(target=watch, name="verdict-exit", daemon=True).start()
