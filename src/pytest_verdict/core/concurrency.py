"""Running coroutines side by side, and sharing the work of one among several."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar, cast

from pytest_verdict.core.errors import FatalError, VerdictError

T = TypeVar("T")
Item = TypeVar("Item")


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


async def together(work: Sequence[Awaitable[T]]) -> list[T]:
    """Like `gather`, but one failure cancels the rest, and a lone piece needs no task."""
    if len(work) == 1:
        return [await work[0]]
    tasks = [asyncio.ensure_future(piece) for piece in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def ask_each(items: Sequence[Item], ask: Callable[[Item], Awaitable[T]]) -> list[T]:
    """All finish, even if one fails: a paid reply reaches the cache, and a dry run counts each."""
    if len(items) == 1:
        return [await ask(items[0])]
    outcomes = await asyncio.gather(*map(ask, items), return_exceptions=True)
    if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
        raise next((error for error in errors if isinstance(error, FatalError)), errors[0])
    return cast(list[T], outcomes)
