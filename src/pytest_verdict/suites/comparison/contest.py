"""Evaluating a comparison's items. A candidate answers a case once, however many items use it."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from functools import partial

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import (
    CONSISTENCY,
    OVERALL,
    PREFERENCE,
    Inference,
    Pair,
    Side,
)
from pytest_verdict.core.errors import FatalError, VerdictError
from pytest_verdict.core.once import Once
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.rubric.rating import ask_each
from pytest_verdict.suites.comparison.candidates import Answer, Candidate
from pytest_verdict.suites.comparison.pairs import PairJudge
from pytest_verdict.suites.comparison.panel import Panel
from pytest_verdict.suites.evaluation import join_attempts, metrics_for, together, uses_judge


@dataclass
class _Entry:
    """One candidate's work on one case."""

    answer: Once[Answer | VerdictError] = field(default_factory=Once)
    scores: Once[dict[str, Score]] = field(default_factory=Once)
    # The items that have been told of its failure. One that asks again is being rerun.
    told: set[object] = field(default_factory=set)


@dataclass
class Contest:
    candidates: Mapping[str, Candidate]
    panel: Panel
    # What each answer is scored on by itself.
    metrics: Mapping[str, Metric]
    optional: Set[str]
    pair_judge: PairJudge | None
    # With no item for each answer, its own scores go with its pairs.
    pairs_only: bool
    labels: Mapping[str | None, str]
    _entries: dict[object, _Entry] = field(default_factory=lambda: defaultdict(_Entry))

    async def score(self, name: str, case: Case) -> CaseResult:
        answer = await self._answer(case, name, item=name)
        if isinstance(answer, VerdictError):
            failure = Score.from_error(answer)
            metrics = metrics_for(case, self.metrics, self.optional)
            errors = {metric.name: failure.held_to(metric.threshold) for metric in metrics}
            return CaseResult.of(case, scores=errors, inference=Inference(error=str(answer)))
        return await self._score_alone(answer)

    async def compare(self, name: str, rival: str, case: Case) -> CaseResult:
        names = (name, rival)
        given = await together([self._answer(case, each, item=names) for each in names])
        answers = {n: a for n, a in zip(names, given, strict=True) if isinstance(a, Answer)}
        sides = dict(zip(names, map(_side, given), strict=True))
        label = self.labels.get(case.id)
        pair = Pair(candidate=name, rival=rival, sides=sides)
        pair.label = label if label in (*names, "tie") else None
        alone = [self._add_own_scores(pair.sides[n], n, a) for n, a in answers.items()]
        preference, *_ = await together([self._prefer(pair, given), *alone])
        assert preference is not None
        own = (item for side in pair.sides.values() for item in side.scores.items())
        errors = {metric: s for metric, s in own if metric in self.metrics and s.error}
        scores = {PREFERENCE: preference.held_to(0.0), **(errors if self.pairs_only else {})}
        return CaseResult.of(case, scores=scores, pair=pair)

    async def _answer(self, case: Case, name: str, *, item: object) -> Answer | VerdictError:
        async def ask() -> Answer | VerdictError:
            try:
                return await self.candidates[name].answer(case)
            except FatalError:
                raise
            except VerdictError as error:
                return error

        if self.pair_judge is None:
            return await ask()
        if item in self._entries[case.id, name].told:
            del self._entries[case.id, name]
        entry = self._entries[case.id, name]
        if isinstance(answer := await entry.answer.get(ask), VerdictError):
            entry.told.add(item)
        return answer

    async def _prefer(self, pair: Pair, given: list[Answer | VerdictError]) -> Score:
        assert self.pair_judge is not None
        answers = {}
        for name, answer in zip(pair.sides, given, strict=True):
            if isinstance(answer, VerdictError):
                return Score(None, f"{name} gave no answer. {answer}", error=answer.reason)
            answers[name] = answer.cases[0]
        try:
            ruling = await self.pair_judge.judge(answers)
        except FatalError:
            raise
        except VerdictError as error:
            for side in pair.sides.values():
                side.scores[OVERALL] = Score.from_error(error)
            return Score.from_error(error)
        pair.winner, pair.votes = ruling.winner, ruling.votes
        for name, side in pair.sides.items():
            side.scores = {**ruling.scores[name], **side.scores}
        return Score(
            {pair.candidate: 1.0, pair.rival: 0.0}.get(pair.winner or "", 0.5), ruling.reason
        )

    async def _add_own_scores(self, side: Side, name: str, answer: Answer) -> None:
        async def score() -> dict[str, Score]:
            return (await self._score_alone(answer)).scores

        if self.pairs_only:
            scores = await self._entries[answer.cases[0].id, name].scores.get(score)
            side.scores |= {
                n: each for n, each in scores.items() if each.status != "not_applicable"
            }

    async def _score_alone(self, answer: Answer) -> CaseResult:
        metrics = metrics_for(answer.cases[0], self.metrics, self.optional)
        each_time = [metric for metric in metrics if metric.name != CONSISTENCY]
        asks = [(case, metric) for case in answer.cases for metric in each_time]
        if consistency := self.metrics.get(CONSISTENCY):
            outputs = [case.actual_output or "" for case in answer.cases]
            asks.append((answer.cases[0], replace(consistency, options={"outputs": outputs})))
        scores = iter(await ask_each(asks, lambda ask: self._ask_panel(*ask)))
        attempts = [
            CaseResult.of(case, scores={m.name: next(scores) for m in each_time}, thinking=thinking)
            for case, thinking in zip(answer.cases, answer.thinking, strict=True)
        ]
        result = join_attempts(attempts)
        if consistency:
            result.scores[CONSISTENCY] = next(scores)
        result.inference = answer.inference
        return result

    async def _ask_panel(self, case: Case, metric: Metric) -> Score:
        score = partial(metric.score, case)
        if not uses_judge(metric):
            return await score(next(iter(self.panel.judges.values())))
        return self.panel.merge(await self.panel.consult(lambda judge, _: score(judge)))


def _side(answer: Answer | VerdictError) -> Side:
    if isinstance(answer, VerdictError):
        errors = {OVERALL: Score.from_error(answer)}
        return Side(inference=Inference(error=str(answer)), scores=errors)
    return Side(actual_output=answer.cases[0].actual_output, inference=answer.inference)
