"""Several judges, each asked several times, and one verdict made of theirs."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TypeVar

from pytest_verdict.core.account import charging
from pytest_verdict.core.comparison import BY_JUDGE, CRITICAL_ISSUE, Vote
from pytest_verdict.core.score import Score
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.rubric.rating import ask_each
from pytest_verdict.suites.repeats import reduce_scores
from pytest_verdict.suites.spec import Reduction

T = TypeVar("T")


@dataclass(frozen=True)
class Panel:
    judges: Mapping[str, Backend]
    weights: Mapping[str, float]
    repeats: int = 1
    method: Reduction = "mean"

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


def with_any_issue(merged: Score, scores: Sequence[Score]) -> Score:
    """A critical issue stands if it was found even once."""
    found = next(filter(None, (score.details.get(CRITICAL_ISSUE) for score in scores)), None)
    if found is None or merged.value is None or CRITICAL_ISSUE in merged.details:
        return merged
    return replace(merged, details={**merged.details, CRITICAL_ISSUE: found})
