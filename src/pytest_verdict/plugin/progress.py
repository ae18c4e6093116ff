"""Showing that long work is going on."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import pytest

from pytest_verdict.core.text import printable
from pytest_verdict.plugin.results import ResultSink

_PATIENCE_SECONDS = 10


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


def terminal_printer(config: pytest.Config) -> Callable[[str], None]:
    def show(line: str) -> None:
        terminal = config.pluginmanager.getplugin("terminalreporter")
        capture = config.pluginmanager.getplugin("capturemanager")
        if terminal is not None:
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                if (
                    config.get_terminal_writer().width_of_current_line
                    and not terminal.currentfspath
                ):
                    terminal.write("\n")
                terminal.write_line(f"evals: {printable(line)}", light=True)
                terminal.flush()

    return show
