"""Graders as metrics: `grader` applies a row's own, and each kind is a metric of its own name."""

import inspect
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from pydantic import BaseModel, create_model

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Score
from pytest_verdict.core.text import count
from pytest_verdict.core.validation import keys_of
from pytest_verdict.graders import Grade, Grader, Spec, grade_with, grader_kinds, needs_chat_judge
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import REFERENCE, UNANSWERABLE, Metric, right_answers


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
        needs=("actual_output", REFERENCE) if kind.needs_gold else ("actual_output",),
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


def has_nothing_to_grade_by(case: Case) -> bool:
    """Whether the row is unanswerable, and so lacks the reference that its grader needs."""
    spec = case.grader or {}
    if not case.unanswerable or right_answers(case):
        return False
    kind = grader_kinds().get(str(spec.get("kind")))
    # An unknown kind or option is still a fault, and may be the reference misspelt.
    if kind is None or spec.keys() - {"kind", *kind.model_fields, *keys_of(kind)}:
        return False
    return not kind.has_reference(spec) if kind.reference else kind.needs_gold


async def _by_own_grader(case: Case, judge: Backend) -> Score:
    if has_nothing_to_grade_by(case):
        return UNANSWERABLE
    return await _best(case, judge, lambda gold: case.grader or {}, extract=True)


async def _by_kind(
    kind: type[Grader], case: Case, judge: Backend, /, extract: bool = True, **options: Any
) -> Score:
    spec = {name: value for name, value in options.items() if value is not None}

    def spec_for(gold: str | None) -> Spec:
        if not kind.reference or kind.reference in spec or gold is None:
            return {**spec, "kind": kind.name}
        reference = kind.from_gold(gold, tuple(case.choices or ()))
        return {**spec, kind.reference: reference, "kind": kind.name}

    return await _best(case, judge, spec_for, extract=extract)


async def _best(
    case: Case, judge: Backend, spec_for: Callable[[str | None], Spec], *, extract: bool
) -> Score:
    """The first right answer that the output passes for, or else the failure against the first."""
    golds: list[str | None] = [*right_answers(case)] if case.acceptable else []
    failures: list[Grade] = []
    unusable: list[InputError] = []
    output, prompt, choices = case.actual_output, case.question, case.choices
    for gold in golds or [case.expected_output]:
        try:
            spec = spec_for(gold)
            grade = await grade_with(
                judge, spec, output, prompt=prompt, gold=gold, choices=choices, extract=extract
            )
        except InputError as error:
            # Not every wording suits every grader, as "a dozen or so" does not suit `numeric`.
            unusable.append(error)
            continue
        if grade:
            return _score(grade)
        failures.append(grade)
    if not failures:
        raise unusable[0]
    others = count(len(golds) - 1, "other right answer")
    return _score(failures[0], f" It also fails for {others}." if golds[1:] else "")


def _score(grade: Grade, remark: str = "") -> Score:
    details = {"outcome": grade.outcome, "extracted": grade.extracted, "resolved": grade.resolved}
    return Score(float(grade.passed), f"{grade}{remark}", claims=grade.claims, details=details)
