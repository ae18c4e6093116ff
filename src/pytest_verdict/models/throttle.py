"""A limit on requests in flight that follows what the server will bear."""

import asyncio
from collections import deque


class Throttle:
    """Each refusal takes a place away, and replies win places back, faster the longer all is well.

    A burst of refusals so drops the limit straight to what got through, while a stray one among
    many replies costs almost nothing.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._inside = 0
        self._streak = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def limit(self) -> int:
        return int(self._limit)

    def refused(self) -> None:
        self._streak = 0
        self._limit = max(1.0, self._limit - 1)

    def answered(self) -> None:
        self._streak += 1
        self._limit = min(self._most, self._limit + min(1.0, 0.1 + self._streak / 100))

    async def __aenter__(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._inside -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._inside < self.limit:
            if not (turn := self._waiting.popleft()).cancelled():
                self._inside += 1
                turn.set_result(None)
