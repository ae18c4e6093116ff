"""A comparison's items: each candidate's answer, and blind pairs of answers.

A candidate answers a case once, however many items use the answer. Its `Evaluator` scores it.
"""

import random
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import NamedTuple

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import (
    CRITICAL_ISSUE,
    OVERALL,
    PREFERENCE,
    RUBRIC,
    Inference,
    Pair,
    Side,
    Vote,
)
from pytest_verdict.core.concurrency import Once, ask_each, together
from pytest_verdict.core.errors import FatalError, InputError, VerdictError
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.usage import Usage
from pytest_verdict.engine.evaluate import Evaluator
from pytest_verdict.engine.target_output import Answer, TargetError, TargetOutput
from pytest_verdict.judges.backend import Backend
from pytest_verdict.judges.panel import Panel, reduce_scores, with_any_issue
from pytest_verdict.metrics.rubric.rating import PairRating, Rater, Rating
from pytest_verdict.metrics.rubric.reading import Layer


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
        if winner is None and any(vote.changed_with_order for vote in votes):
            reason = "The verdict changed with the order of the answers."
        elif winner is None and any(vote.winner for vote in votes):
            reason = "The verdicts were divided."
        elif winner and (issue := scores[winner][OVERALL].details.get(CRITICAL_ISSUE)):
            reason, winner = _barred(winner, issue), None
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


def _barred(name: str, issue: str) -> str:
    return f"{name} was preferred, but has a critical issue: {issue}"


def _vote(judge: str, showings: list[Showing]) -> Vote:
    chosen = [showing.chosen for showing in showings]
    winner = chosen[0] if len(set(chosen)) == 1 else None
    firsts = [showing.first for showing in showings]
    return Vote(judge=judge, shown_first=firsts, chosen=chosen, winner=winner)


# Each repeat or, if any failed, only its error: a candidate is judged on all or on none.
Answers = list[Answer]


@dataclass
class _Entry:
    """One candidate's work on one case."""

    answers: Once[Answers] = field(default_factory=Once)
    result: Once[CaseResult] = field(default_factory=Once)
    # An item that asks again is being rerun. Its answer is judged afresh, or sought if it failed.
    reported: bool = False
    told: set[object] = field(default_factory=set)


@dataclass
class ComparisonEvaluator:
    # By candidate. They differ only in their targets.
    evaluators: Mapping[str, Evaluator]
    pair_judge: PairJudge | None
    # With no item for each answer, its own scores go with its pairs.
    pairs_only: bool
    labels: Mapping[str | None, str]
    _entries: dict[object, _Entry] = field(default_factory=lambda: defaultdict(_Entry))

    async def score(self, name: str, case: Case) -> CaseResult:
        answers = await self._answer(case, name, item=name)
        if answers[0].error or self.pair_judge is None:
            return await self._score_alone(name, answers)
        if (entry := self._entries[case.id, name]).reported:
            entry.result = Once()
        entry.reported = True
        return (await self._result(name, answers)).model_copy()

    async def compare(self, name: str, rival: str, case: Case) -> CaseResult:
        names = (name, rival)
        said = await together([self._answer(case, each, item=names) for each in names])
        given = dict(zip(names, said, strict=True))
        pair = Pair(candidate=name, rival=rival, sides={n: _side(given[n]) for n in names})
        if (label := self.labels.get(case.id)) in (*names, "tie"):
            pair.label = label
        # An answer's own scores go with the pair, or may hold a critical issue that bars a win.
        needs_own = self.pairs_only or OVERALL in self.evaluators[name].metrics
        wanted = [each for each in names if needs_own and not given[each][0].error]
        work = [self._prefer(pair, given), *(self._scores_of(each, given[each]) for each in wanted)]
        scores, *alone = await together(work)
        for each, own in zip(wanted, alone, strict=True):
            if self.pairs_only:
                judged = {n: score for n, score in own.items() if score.status != "not_applicable"}
                pair.sides[each].scores |= judged
                scores |= {metric: score for metric, score in judged.items() if score.error}
            elif pair.winner == each and (issue := own[OVERALL].details.get(CRITICAL_ISSUE)):
                pair.winner = None
                scores[PREFERENCE] = Score(0.5, f"Tie. {_barred(each, issue)}")
        scores[PREFERENCE] = scores[PREFERENCE].held_to(0.0)
        return CaseResult.of(case, scores=scores, pair=pair)

    async def _answer(self, case: Case, name: str, *, item: object) -> Answers:
        async def ask() -> Answers:
            # A label is about a pair, and not about either answer.
            answers = await self.evaluators[name].answer(case.model_copy(update={"label": None}))
            error = next((answer.error for answer in answers if answer.error), None)
            return [Answer(case, error=error)] if error else answers

        if self.pair_judge is None:
            return await ask()
        if item in self._entries[case.id, name].told:
            del self._entries[case.id, name]
        entry = self._entries[case.id, name]
        answers = await entry.answers.get(ask)
        if answers[0].error:
            entry.told.add(item)
        return answers

    async def _prefer(self, pair: Pair, given: Mapping[str, Answers]) -> dict[str, Score]:
        assert self.pair_judge is not None
        for name, (first, *_) in given.items():
            if first.error:
                reason = f"{name} gave no answer. {first.error}"
                return {PREFERENCE: Score(None, reason, error=first.error.reason)}
        try:
            ruling = await self.pair_judge.judge({n: own[0].case for n, own in given.items()})
        except FatalError:
            raise
        except VerdictError as error:
            for side in pair.sides.values():
                side.scores[OVERALL] = Score.from_error(error)
            return {PREFERENCE: Score.from_error(error)}
        pair.winner, pair.votes = ruling.winner, ruling.votes
        for name, side in pair.sides.items():
            side.scores = ruling.scores[name]
        value = 0.5 if pair.winner is None else float(pair.winner == pair.candidate)
        return {PREFERENCE: Score(value, ruling.reason)}

    async def _scores_of(self, name: str, answers: Answers) -> dict[str, Score]:
        """Of the answer that pairs use, which is the first."""
        result = await self._result(name, answers)
        first = result.repeats[0].scores if result.repeats and not self.pairs_only else {}
        return {**result.scores, **first}

    async def _result(self, name: str, answers: Answers) -> CaseResult:
        entry = self._entries[answers[0].case.id, name]
        return await entry.result.get(partial(self._score_alone, name, answers))

    async def _score_alone(self, name: str, answers: Answers) -> CaseResult:
        result = await self.evaluators[name].score(answers)
        result.inference = _inference(answers)
        return result


def _side(answers: Answers) -> Side:
    if error := answers[0].error:
        return Side(inference=_inference(answers), scores={OVERALL: Score.from_error(error)})
    return Side(actual_output=answers[0].case.actual_output, inference=_inference(answers))


def _inference(answers: Answers) -> Inference:
    if error := answers[0].error:
        return Inference(error=str(error))
    outputs = [answer.output for answer in answers if answer.output]
    latencies = [answer.case.latency for answer in answers if answer.case.latency is not None]
    return Inference(
        latency=fmean(latencies) if latencies else None,
        usage=_mean_usage(outputs),
        cut_off=any(output.cut_off for output in outputs),
    )


def _mean_usage(replies: list[TargetOutput]) -> Usage | None:
    total, size = Usage(), len(replies)
    for reply in replies:
        if reply.usage is None:
            return None
        total.add(reply.usage)
    return Usage(
        calls=1,
        input_tokens=round(total.input_tokens / size),
        output_tokens=round(total.output_tokens / size),
        cost_usd=None if total.cost_usd is None else total.cost_usd / size,
    )
