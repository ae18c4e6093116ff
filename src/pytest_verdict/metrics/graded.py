"""Graders as metrics: `grader` applies a row's own, and each kind is a metric of its own name."""

import inspect
from copy import copy
from functools import partial
from typing import Any

from pydantic import BaseModel, create_model

from pytest_verdict.core.case import Case
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Score
from pytest_verdict.graders import Grader, Spec, grade_with, grader_kinds, needs_chat_judge
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric


@hookimpl
def verdict_metrics() -> list[Metric]:
    own = Metric(
        "grader",
        _by_own_grader,
        description="The output passes the grader that its row carries.",
        needs=("actual_output", "grader"),
        threshold=1.0,
    )
    return [own, *map(_metric_of, grader_kinds().values())]


def _metric_of(kind: type[Grader]) -> Metric:
    return Metric(
        kind.name,
        partial(_by_kind, kind),
        description=inspect.cleandoc(kind.__doc__ or "").partition("\n")[0],
        needs=("actual_output", "expected_output") if kind.needs_gold else ("actual_output",),
        asks="chat" if needs_chat_judge(kind.name) else None,
        threshold=1.0,
        options_model=_options_of(kind),
    )


def _options_of(kind: type[Grader]) -> type[BaseModel]:
    """The kind's own options, with its reference left to the expected output."""
    fields: dict[str, Any] = {
        name: (field.annotation, copy(field))
        for name, field in kind.model_fields.items()
        if name != "kind"
    }
    if kind.reference:
        fields[kind.reference] = (fields[kind.reference][0] | None, None)
    return create_model(kind.name, __config__=kind.model_config, **fields, extract=(bool, True))


async def _by_own_grader(case: Case, judge: Backend) -> Score:
    return await _score(case, judge, case.grader or {}, extract=True)


async def _by_kind(
    kind: type[Grader], case: Case, judge: Backend, /, extract: bool = True, **options: Any
) -> Score:
    spec = {name: value for name, value in options.items() if value is not None}
    if kind.reference and kind.reference not in spec and case.expected_output is not None:
        spec[kind.reference] = kind.from_gold(case.expected_output, tuple(case.choices or ()))
    return await _score(case, judge, {**spec, "kind": kind.name}, extract=extract)


async def _score(case: Case, judge: Backend, spec: Spec, *, extract: bool) -> Score:
    grade = await grade_with(
        judge,
        spec,
        case.actual_output,
        prompt=case.question,
        gold=case.expected_output,
        choices=case.choices,
        extract=extract,
    )
    details = {"outcome": grade.outcome, "extracted": grade.extracted, "resolved": grade.resolved}
    return Score(float(grade.passed), str(grade), claims=grade.claims, details=details)
