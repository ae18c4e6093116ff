"""Judging two answers side by side. The judge knows them only as A and B."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import CRITICAL_ISSUE, OVERALL, RUBRIC, Vote
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Score
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.rubric.rating import PairRating, Rater, Rating, ask_each
from pytest_verdict.metrics.rubric.reading import Layer
from pytest_verdict.suites.comparison.panel import Panel, with_any_issue
from pytest_verdict.suites.repeats import reduce_scores
from pytest_verdict.suites.targets import TargetError


class Showing(NamedTuple):
    """What a judge made of a pair in one order."""

    first: str
    scores: dict[str, dict[str, Score]]
    chosen: str | None
    why: str


class Ruling(NamedTuple):
    winner: str | None
    reason: str
    votes: list[Vote]
    scores: dict[str, dict[str, Score]]


@dataclass(frozen=True)
class PairJudge:
    rater: Rater
    panel: Panel
    # The rubric's metrics that count, each with its weight.
    weights: Mapping[str, float]
    both_orders: bool
    seed: int

    async def judge(self, answers: Mapping[str, Case]) -> Ruling:
        async def sit(judge: Backend, repeat: int) -> list[Showing]:
            orders = self._orders(answers, repeat)
            return await ask_each(orders, lambda order: self._show(answers, order, judge))

        if not all(case.question.strip() for case in answers.values()):
            problem = "This case has no input, so the judge cannot know the task."
            raise InputError(problem, remedy="Fill it in.", reason="missing_field")
        if not any((case.actual_output or "").strip() for case in answers.values()):
            # As a tie, it would count towards showing that one is no worse than the other.
            raise TargetError("Both answers are empty, so there is nothing to compare.")
        sittings = await self.panel.consult(sit)
        votes = [_vote(judge, each) for judge, own in sittings.items() for each in own]
        scores = {name: self._scores(name, sittings) for name in answers}
        winner = self.panel.elect(votes)
        shown = [showing for own in sittings.values() for each in own for showing in each]
        reason = next((each.why for each in shown if each.chosen == winner), "")
        if winner is None and any(len(set(vote.chosen)) > 1 for vote in votes):
            reason = "The verdict changed with the order of the answers."
        elif winner is None and any(vote.winner for vote in votes):
            reason = "The verdicts were divided."
        elif winner and (issue := scores[winner][OVERALL].details.get(CRITICAL_ISSUE)):
            reason, winner = barred(winner, issue), None
        elif winner and len({case.actual_output for case in answers.values()}) == 1:
            winner, reason = None, "The answers are the same."
        return Ruling(winner, f"{f'{winner} wins' if winner else 'Tie'}. {reason}", votes, scores)

    def _orders(self, answers: Mapping[str, Case], repeat: int) -> list[tuple[str, str]]:
        # Drawn for this case and pair alone, so that another row or candidate changes no request.
        one, other = sorted(answers)
        draw = random.Random(f"{self.seed}\n{answers[one].id}\n{one}\n{other}")
        orders = [(one, other), (other, one)]
        if (draw.random() < 0.5) ^ (repeat % 2 == 1):
            orders.reverse()
        return orders if self.both_orders else orders[:1]

    async def _show(
        self, answers: Mapping[str, Case], order: tuple[str, str], judge: Backend
    ) -> Showing:
        first, second = (answers[name] for name in order)

        async def rate(layer: Layer) -> PairRating:
            return await self.rater.rate_pair(first, second, judge, layer)

        shared = set(self.rater.layers_for(self.weights, second))
        layers = [layer for layer in self.rater.layers_for(self.weights, first) if layer in shared]
        if not layers:
            raise InputError(
                "None of the chosen rubric metrics applies to this case.",
                remedy="Add one that applies always.",
            )
        said = await ask_each(layers, rate)
        ratings = Rating.joined([s.first for s in said]), Rating.joined([s.second for s in said])
        scores = {name: self._all_of(rating) for name, rating in zip(order, ratings, strict=True)}
        # The layers' own preferences decide only between answers that are otherwise level.
        lead = (
            bool(ratings[1].critical_issue) - bool(ratings[0].critical_issue)
            or round(float(scores[order[0]][OVERALL]) - float(scores[order[1]][OVERALL]), 9)
            or sum(each.lean for each in said)
        )
        chosen = None if lead == 0 else order[lead < 0]
        agreeing = [each for each in said if each.lean * lead > 0] or said
        why = max(agreeing, key=lambda each: len(each.first.marks)).why
        if issue := ratings[lead > 0].critical_issue if lead else None:
            why = f"{order[lead > 0]} has a critical issue: {issue}"
        else:
            why += f" (A is {order[0]}.)"
        return Showing(order[0], scores, chosen, why)

    def _all_of(self, rating: Rating) -> dict[str, Score]:
        own = {RUBRIC + name: rating.score(name) for name in rating.marks if name in self.weights}
        return {OVERALL: rating.overall(self.weights, self.rater.rubric.cap), **own}

    def _scores(self, name: str, sittings: Mapping[str, list[list[Showing]]]) -> dict[str, Score]:
        def over_orders(metric: str, showings: list[Showing]) -> Score:
            scores = [showing.scores[name][metric] for showing in showings]
            alike = len(set(map(float, scores))) == 1
            return with_any_issue(scores[0] if alike else reduce_scores(scores, "mean"), scores)

        metrics = next(iter(sittings.values()))[0][0].scores[name]
        return {
            metric: self.panel.merge(
                {
                    judge: [over_orders(metric, each) for each in own]
                    for judge, own in sittings.items()
                }
            )
            for metric in metrics
        }


def barred(name: str, issue: str) -> str:
    return f"{name} was preferred, but has a critical issue: {issue}"


def _vote(judge: str, showings: list[Showing]) -> Vote:
    chosen = [showing.chosen for showing in showings]
    winner = chosen[0] if len(set(chosen)) == 1 else None
    firsts = [showing.first for showing in showings]
    return Vote(judge=judge, shown_first=firsts, chosen=chosen, winner=winner)
