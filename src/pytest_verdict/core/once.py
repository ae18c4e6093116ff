"""Work that several coroutines need, and only one should do."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from pytest_verdict.core.errors import VerdictError

T = TypeVar("T")


class Once(Generic[T]):
    """All get the first caller's result or `VerdictError`. If it is cancelled, the next works."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._outcome: tuple[T] | VerdictError | None = None

    async def get(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = (await work(),)
                except VerdictError as error:
                    self._outcome = error
        if isinstance(self._outcome, VerdictError):
            raise self._outcome
        return self._outcome[0]
