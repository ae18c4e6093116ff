"""Evaluating one case: target, then metrics, as many times as the suite asks."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import TypeVar

from pytest_verdict.core.account import charging
from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import FatalError, VerdictError
from pytest_verdict.core.results import Attempt, CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.rubric.conditional import ConditionalMetric
from pytest_verdict.suites.blame import assign_blame
from pytest_verdict.suites.repeats import reduce_scores
from pytest_verdict.suites.spec import Reduction
from pytest_verdict.suites.targets import Target

T = TypeVar("T")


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


@dataclass(frozen=True)
class Evaluator:
    metrics: Mapping[str, Metric]
    judge: Backend
    target: Target | None = None
    repeats: int = 1
    judge_repeats: int = 1
    judge_reduce: Reduction = "mean"
    # Metrics that concern only the cases which have the fields that they need.
    optional: frozenset[str] = field(default_factory=frozenset)

    async def evaluate(self, case: Case) -> CaseResult:
        """Raises only `FatalError`; whatever else goes wrong is in the scores."""
        return join_attempts(
            await together([self._attempt(case, index) for index in range(self.repeats)])
        )

    async def _attempt(self, case: Case, index: int) -> CaseResult:
        thinking = None
        if self.target is not None:
            try:
                with charging(repeat=index):
                    reply = await self.target.reply(case)
                case, thinking = reply.applied_to(case), reply.thinking
            except FatalError:
                raise
            except VerdictError as error:
                return unanswered(case, error, metrics_for(case, self.metrics, self.optional))
        metrics = metrics_for(case, self.metrics, self.optional)
        scores = await together([self._score(metric, case) for metric in metrics])
        named = {metric.name: score for metric, score in zip(metrics, scores, strict=True)}
        return CaseResult.of(case, scores=named, thinking=thinking)

    async def _score(self, metric: Metric, case: Case) -> Score:
        if self.judge_repeats == 1 or not uses_judge(metric):
            return await metric.score(case, self.judge)

        async def ask(index: int) -> Score:
            with charging(repeat=index):
                return await metric.score(case, self.judge)

        scores = await together([ask(index) for index in range(self.judge_repeats)])
        return reduce_scores(scores, self.judge_reduce)


def metrics_for(case: Case, metrics: Mapping[str, Metric], optional: Set[str]) -> list[Metric]:
    """Those that concern this case; or all, which then say why none has anything to judge."""
    return [
        metric
        for metric in metrics.values()
        if (metric.name not in optional or metric.has_fields(case, but="actual_output"))
        and (not isinstance(metric, ConditionalMetric) or metric.concerns(case))
    ] or list(metrics.values())


def unanswered(case: Case, error: VerdictError, metrics: Sequence[Metric]) -> CaseResult:
    failure = Score.from_error(error)
    errors = {metric.name: failure.held_to(metric.threshold) for metric in metrics}
    return CaseResult.of(case, actual_output=None, scores=errors)


def join_attempts(attempts: Sequence[CaseResult]) -> CaseResult:
    """The worst of a case's repeats, with the mean of each score."""
    result = min(attempts, key=lambda attempt: attempt.margin) if attempts[1:] else attempts[0]
    if attempts[1:]:
        result.repeats = [Attempt.model_validate(a, from_attributes=True) for a in attempts]
        result.scores = {
            name: reduce_scores(
                [a.scores[name] for a in attempts if name in a.scores], "mean", shown
            )
            for name, shown in result.scores.items()
        }
    result.blame = assign_blame(result.scores)
    return result


def uses_judge(metric: Metric) -> bool:
    return metric.asks is not None or getattr(metric.function, "takes_judge", False)
