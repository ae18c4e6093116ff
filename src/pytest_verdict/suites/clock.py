"""A time-out that stands still while its owner waits for something with a deadline of its own."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress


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
