"""Evaluating a comparison's items. A candidate answers a case once, however many items use it."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from functools import partial

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import (
    CONSISTENCY,
    CRITICAL_ISSUE,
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
from pytest_verdict.suites.comparison.pairs import PairJudge, barred
from pytest_verdict.suites.comparison.panel import Panel
from pytest_verdict.suites.evaluation import (
    join_attempts,
    metrics_for,
    together,
    unanswered,
    uses_judge,
)


@dataclass
class _Entry:
    """One candidate's work on one case."""

    answer: Once[Answer | VerdictError] = field(default_factory=Once)
    result: Once[CaseResult] = field(default_factory=Once)
    # An item that asks again is being rerun. Its answer is judged afresh, or sought if it failed.
    reported: bool = False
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
            result = unanswered(case, answer, metrics_for(case, self.metrics, self.optional))
            result.inference = Inference(error=str(answer))
            return result
        if self.pair_judge is None:
            return await self._score_alone(answer)
        if (entry := self._entries[case.id, name]).reported:
            entry.result = Once()
        entry.reported = True
        return (await self._result(name, answer)).model_copy()

    async def compare(self, name: str, rival: str, case: Case) -> CaseResult:
        names = (name, rival)
        given = await together([self._answer(case, each, item=names) for each in names])
        answers = {n: a for n, a in zip(names, given, strict=True) if isinstance(a, Answer)}
        sides = dict(zip(names, map(_side, given), strict=True))
        label = self.labels.get(case.id)
        pair = Pair(candidate=name, rival=rival, sides=sides)
        pair.label = label if label in (*names, "tie") else None
        # An answer's own scores go with the pair, or may hold a critical issue that bars a win.
        wanted = answers if self.pairs_only or OVERALL in self.metrics else {}
        work = [self._prefer(pair, given), *(self._scores_of(*each) for each in wanted.items())]
        scores, *alone = await together(work)
        for each, own in zip(wanted, alone, strict=True):
            if self.pairs_only:
                judged = {n: score for n, score in own.items() if score.status != "not_applicable"}
                pair.sides[each].scores |= judged
                scores |= {metric: score for metric, score in judged.items() if score.error}
            elif pair.winner == each and (issue := _critical_issue(own)):
                pair.winner = None
                scores[PREFERENCE] = Score(0.5, f"Tie. {barred(each, issue)}")
        scores[PREFERENCE] = scores[PREFERENCE].held_to(0.0)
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

    async def _prefer(self, pair: Pair, given: list[Answer | VerdictError]) -> dict[str, Score]:
        assert self.pair_judge is not None
        answers = {}
        for name, answer in zip(pair.sides, given, strict=True):
            if isinstance(answer, VerdictError):
                reason = f"{name} gave no answer. {answer}"
                return {PREFERENCE: Score(None, reason, error=answer.reason)}
            answers[name] = answer.cases[0]
        try:
            ruling = await self.pair_judge.judge(answers)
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

    async def _scores_of(self, name: str, answer: Answer) -> dict[str, Score]:
        """Of the answer that pairs use, which is the first."""
        result = await self._result(name, answer)
        first = result.repeats[0].scores if result.repeats and not self.pairs_only else {}
        return {**result.scores, **first}

    async def _result(self, name: str, answer: Answer) -> CaseResult:
        entry = self._entries[answer.cases[0].id, name]
        return await entry.result.get(partial(self._score_alone, answer))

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


def _critical_issue(scores: Mapping[str, Score]) -> str | None:
    return scores[OVERALL].details.get(CRITICAL_ISSUE)
