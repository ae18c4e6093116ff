"""A run config's own limits on calls in flight, beneath the run's."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, TypeVar

from pytest_verdict.core.score import Claim
from pytest_verdict.judges.backend import Backend, Question, Relevancy

T = TypeVar("T")
Slots = AbstractAsyncContextManager[object]


class Limits(NamedTuple):
    inference: Slots
    judge: Slots
    consistency: Slots


class PacedJudge(Backend):
    def __init__(self, judge: Backend, limits: Limits) -> None:
        self._judge, self._limits = judge, limits
        self.name, self.version, self.abilities = judge.name, judge.version, judge.abilities

    async def ask(self, question: Question, read: Callable[[Any], T]) -> T:
        limits = self._limits
        async with limits.consistency if question.prompt == "consistency" else limits.judge:
            return await self._judge.ask(question, read)

    async def check_claims(self, text: str, passages: Sequence[str], **how: Any) -> list[Claim]:
        async with self._limits.judge:
            return await self._judge.check_claims(text, passages, **how)

    async def check_relevancy(self, text: str, *, question: str) -> Relevancy:
        async with self._limits.judge:
            return await self._judge.check_relevancy(text, question=question)
