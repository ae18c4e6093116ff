"""A rubric's criteria as metrics, beside `rubric.overall` and the automatic check of the format."""

from collections.abc import Mapping, Sequence
from functools import partial

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import CONSISTENCY, OVERALL, RUBRIC
from pytest_verdict.core.concurrency import ask_each
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Score
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.rubric.constraints import (
    ConstraintReader,
    check_format,
    stated_constraints,
)
from pytest_verdict.metrics.rubric.rating import Rater, Rating, is_called_for
from pytest_verdict.metrics.rubric.reading import Criterion, Layer

OUTPUT_FORMAT = "output_format"


def format_metric(constraints: ConstraintReader) -> Metric:
    def has_format(case: Case) -> bool:
        return stated_constraints(case).output_format.kind != "free_text"

    async def output_format(case: Case, judge: Backend) -> Score:
        if not has_format(case):
            return Score.not_applicable("This case's constraints ask for no format.")
        fault = await check_format(case.actual_output or "", constraints.read(case).output_format)
        return Score(0.0, fault.reason) if fault else Score(1.0, "The format is as asked.")

    return Metric(
        OUTPUT_FORMAT,
        output_format,
        "The output has the format, and fits the JSON Schema, that its case's constraints name.",
        needs=("actual_output",),
        threshold=1.0,
        condition=has_format,
    )


def rubric_metrics(rater: Rater, consistency: Criterion) -> dict[str, Metric]:
    rubric = rater.rubric
    needs = ("input", "actual_output")
    judged = partial(Metric, needs=needs, asks="chat", version=rubric.hash)
    metrics = [
        judged(
            RUBRIC + criterion.name,
            partial(_one, rater, layer, criterion),
            condition=partial(is_called_for, criterion),
        )
        for layer in rubric.layers
        for criterion in layer.criteria
    ]
    metrics.append(judged(OVERALL, partial(_overall, rater)))
    metrics.append(judged(CONSISTENCY, partial(_consistency, rater, consistency)))
    return {metric.name: metric for metric in metrics}


async def _one(
    rater: Rater, layer: Layer, criterion: Criterion, case: Case, judge: Backend
) -> Score:
    if not is_called_for(criterion, case):
        return Score.not_applicable(f"{criterion.name} applies only {criterion.applies}.")
    return (await rater.rate(case, judge, layer)).score(criterion.name)


async def _overall(
    rater: Rater, case: Case, judge: Backend, weights: Mapping[str, float] | None = None
) -> Score:
    weights = weights or dict.fromkeys(rater.rubric.criteria, 1.0)
    ratings = await ask_each(rater.layers_for(weights, case), partial(rater.rate, case, judge))
    if not ratings:
        return Score.not_applicable("None of the rubric's metrics applies to this case.")
    return Rating.joined(ratings).overall(weights, rater.rubric.cap)


async def _consistency(
    rater: Rater, criterion: Criterion, case: Case, judge: Backend, outputs: Sequence[str] = ()
) -> Score:
    if len(outputs) < 2:
        raise InputError(
            f"{CONSISTENCY} needs several answers from one candidate.",
            remedy="Give the suite `candidates:` and `repeats: 3`.",
        )
    return await rater.rate_consistency(case, judge, criterion, outputs)
