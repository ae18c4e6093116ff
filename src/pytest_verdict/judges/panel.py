"""Making one score of several: of a case's repeats, and of a panel of judges."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple, Self, TypeVar

from pytest_verdict.core.comparison import BY_JUDGE, CRITICAL_ISSUE, Vote
from pytest_verdict.core.concurrency import ask_each
from pytest_verdict.core.score import Claim, Reduction, Score
from pytest_verdict.core.transcript import Turn
from pytest_verdict.core.usage import charging
from pytest_verdict.judges.backend import Backend, Question, Relevancy

T = TypeVar("T")
Slots = AbstractAsyncContextManager[object]


def reduce_scores(scores: Sequence[Score], method: Reduction, shown: Score | None = None) -> Score:
    """One score for all, with the claims of `shown`, or else of the score nearest to the result.

    One error makes the whole an error: a mean of the repeats that happened to work is no mean.
    """
    if len(scores) == 1:
        return scores[0]
    for score in scores:
        if score.status == "error":
            return score
    ranked = sorted((score for score in scores if score.value is not None), key=float)
    if not ranked:
        return scores[0]
    if method == "mean":
        value = fmean(map(float, ranked))
    elif method == "worst_case":
        value = float(ranked[0])
    else:
        # The lower median passes exactly when more than half do, whatever the threshold.
        value = float(ranked[(len(ranked) - 1) // 2])
    if shown is None:
        # The lower of two that are equally near, since it has the faults to show.
        shown = min(ranked, key=lambda score: round(abs(float(score) - value), 9))
    values = ", ".join("n/a" if s.value is None else f"{s.value:.2f}" for s in scores)
    reason = f"{method.replace('_', ' ').capitalize()} of {values}. Shown: {shown.reason}"
    return replace(shown, value=value, reason=reason.removesuffix(" Shown: "))


def with_any_issue(merged: Score, scores: Sequence[Score]) -> Score:
    """A critical issue stands if it was found even once."""
    found = next(filter(None, (score.details.get(CRITICAL_ISSUE) for score in scores)), None)
    if found is None or merged.value is None or CRITICAL_ISSUE in merged.details:
        return merged
    return replace(merged, details={**merged.details, CRITICAL_ISSUE: found})


@dataclass(frozen=True)
class Panel:
    judges: Mapping[str, Backend]
    weights: Mapping[str, float]
    repeats: int = 1
    method: Reduction = "mean"

    @classmethod
    def of(cls, judge: Backend, repeats: int = 1, method: Reduction = "mean") -> Self:
        return cls({judge.name: judge}, {judge.name: 1.0}, repeats, method)

    @cached_property
    def first(self) -> Backend:
        return next(iter(self.judges.values()))

    @property
    def has_one_seat(self) -> bool:
        return self.repeats == len(self.judges) == 1

    async def consult(self, ask: Callable[[Backend, int], Awaitable[T]]) -> dict[str, list[T]]:
        """By judge, what `ask(judge, repeat)` gives for each repeat."""

        async def sitting(seat: tuple[str, int]) -> T:
            with charging(repeat=seat[1]):
                return await ask(self.judges[seat[0]], seat[1])

        seats = [(name, repeat) for name in self.judges for repeat in range(self.repeats)]
        said = iter(await ask_each(seats, sitting))
        return {name: [next(said) for _ in range(self.repeats)] for name in self.judges}

    def merge(self, scores: Mapping[str, Sequence[Score]]) -> Score:
        """Each judge's repeats become one score, and then the judges' do."""
        by_judge = {name: reduce_scores(own, self.method) for name, own in scores.items()}
        merged = reduce_scores(list(by_judge.values()), self.method)
        values = {name: each.value for name, each in by_judge.items() if each.value is not None}
        if len(by_judge) > 1 and merged.value is not None:
            weights = [self.weights[name] for name in values]
            if self.method == "mean" and len(set(weights)) > 1:
                mean = min(1.0, fmean(values.values(), weights))
                merged = replace(merged, value=mean, reason=f"Weighted. {merged.reason}")
            merged = replace(merged, details={**merged.details, BY_JUDGE: values})
        return with_any_issue(merged, [score for own in scores.values() for score in own])

    def elect(self, votes: Sequence[Vote]) -> str | None:
        """The winner by these votes, or `None` for a tie."""
        support: dict[str | None, float] = {}
        for vote in votes:
            support[vote.winner] = support.get(vote.winner, 0) + self.weights[vote.judge]
        total, undecided = sum(support.values()), support.pop(None, 0)
        for name, weight in support.items():
            against = total - weight
            needed = {"mean": against - undecided, "majority_vote": against}.get(self.method)
            if against < 1e-9 if needed is None else weight > needed + 1e-9:
                return name
        return None


class Limits(NamedTuple):
    """A run config's own limits on calls in flight, beneath the run's."""

    inference: Slots
    judge: Slots
    consistency: Slots


class PacedJudge(Backend):
    def __init__(self, judge: Backend, limits: Limits) -> None:
        self._judge, self._limits = judge, limits
        self.name, self.version, self.abilities = judge.name, judge.version, judge.abilities
        self.caveat, self.remedy = judge.caveat, judge.remedy
        self.takes_examples = judge.takes_examples
        self.caveat_on_tools = judge.caveat_on_tools

    async def ask(self, question: Question, read: Callable[[Any], T]) -> T:
        limits = self._limits
        async with limits.consistency if question.prompt == "consistency" else limits.judge:
            return await self._judge.ask(question, read)

    async def check_claims(self, text: str, passages: Sequence[str], **how: Any) -> list[Claim]:
        async with self._limits.judge:
            return await self._judge.check_claims(text, passages, **how)

    async def check_turns(
        self, turns: Sequence[Turn], passages: Sequence[str], **how: Any
    ) -> list[Claim]:
        async with self._limits.judge:
            return await self._judge.check_turns(turns, passages, **how)

    async def check_relevancy(self, text: str, *, question: str) -> Relevancy:
        async with self._limits.judge:
            return await self._judge.check_relevancy(text, question=question)
