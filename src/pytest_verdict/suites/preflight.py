"""Finding what a golden set lacks before any target is called, with a remedy that works."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from pytest_verdict.core.case import FROM_A_TARGET, Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import count, one_line
from pytest_verdict.core.transcript import Turn
from pytest_verdict.datasets.fields import columns_line, field_named, fold_name, guess_columns
from pytest_verdict.datasets.paths import quoted
from pytest_verdict.datasets.shapes import is_listed
from pytest_verdict.engine.conversation import is_turn_by_turn
from pytest_verdict.engine.targets import ModelTarget, Target, generation_params
from pytest_verdict.metrics.metric import Metric

# Columns that say how a row is scored, each with a key that their values usually have.
_SCORING_COLUMNS = {"grader": "kind", "constraints": "output_format"}
# What other tools call a row's own checks.
_FOREIGN_CHECKS = ("assert", "asserts", "assertions", "metrics", "check")
# Stand-ins for the fields that a target may fill in.
_FROM_ANY_TARGET: dict[str, object] = {"actual_output": "Words.", "latency": 0, "target_usage": []}
_FROM_OWN_CODE: dict[str, object] = {name: [] for name in FROM_A_TARGET} | {
    "transcript": [Turn(role="assistant", content="Words.")]
}


def require_fields(
    cases: Sequence[Case], metrics: Collection[Metric], target: Target | None, *, bare: bool
) -> None:
    """Refuse a column that is missing. One empty cell is only that case's error.

    `bare` says that the golden set was named by itself, with no suite to put a key in.
    """
    single = [case for case in cases if not is_turn_by_turn(case)]
    if target is None and len(single) < len(cases):
        scripted = next(filter(is_turn_by_turn, cases))
        if scripted.actual_output is None:
            problem = "This row is a conversation to hold, and there is no target to hold it with."
            remedy = _add_target(scripted, metrics, bare=bare)
            raise InputError(problem, remedy=remedy, where=scripted.origin, reason="missing_field")
    if target and target.takes_input and single and all(case.input is None for case in single):
        raise _lacking("The target", ["input"], single[0], metrics, target, bare=bare)
    if isinstance(target, ModelTarget):
        for case in cases:
            generation_params(case)
    supplied = {} if target is None else _FROM_ANY_TARGET
    if target and not (isinstance(target, ModelTarget) and len(single) == len(cases)):
        supplied = supplied | _FROM_OWN_CODE

    def has(metric: Metric, case: Case) -> bool:
        said = {"input": "Some words."} if case.turns or case.simulate else {}
        return metric.has_fields(case.model_copy(update=supplied | said) if target else case)

    for metric in metrics:
        if cases and not any(has(metric, case) for case in cases):
            lacking = (n for n in metric.needs if not has(replace(metric, needs=(n,)), cases[0]))
            raise _lacking(
                metric.name, next(lacking).split("|"), cases[0], metrics, target, bare=bare
            )


def _lacking(
    needer: str,
    names: Sequence[str],
    case: Case,
    metrics: Collection[Metric],
    target: Target | None,
    *,
    bare: bool,
) -> InputError:
    columns, name = case.origin.columns if case.origin else (), names[0]
    found = f" Columns found: {one_line(', '.join(columns), 300)}." if columns else ""
    problem = f"{needer} needs {' or '.join(names)}, which every case lacks.{found}"
    guess = guess_columns(case.metadata)
    spare = [column for column in columns if field_named(column) is None]
    # A name that fits comes first. Of the rest, that with the most text is least likely an id.
    spare.sort(key=lambda column: -len(str(case.metadata.get(column, ""))))
    spare.sort(key=lambda column: (is_listed(column), column != guess.get(name)))
    if target and name == "expected_output":
        # A target replaces the recorded answer, so a column of that name may well be the gold.
        spare[:0] = [column for column in columns if field_named(column) == "actual_output"]
    likely = get_close_matches(name, spare, 1, cutoff=0.5) or spare[:1]
    mapping = f"columns: {{{name}: {quoted(likely[0])}}}" if likely else ""
    if case.input is None and name in guess:
        # Where not even the question was found, the other fields will be missed too.
        mapping = columns_line(case.metadata)
    elif name == "actual_output":
        # Most sets with no outputs simply have none, so a column must look the part.
        mapping = f"columns: {{{name}: {quoted(guess[name])}}}" if name in guess else ""
    if (
        target is None
        and case.actual_output is None
        and name in (*_FROM_ANY_TARGET, *_FROM_OWN_CODE)
    ):
        remedy = f"If a column holds it, write `{mapping}` in the suite. " if mapping else ""
        remedy += _add_target(case, metrics, bare=bare)
    elif not mapping:
        remedy = f"Add a column {name}."
    elif bare:
        remedy = f"Add it, or if a column holds it, {_new_suite(case, metrics, mapping)}"
    else:
        remedy = f"Add it, or if a column holds it, name that in the suite: `{mapping}`."
    if name in FROM_A_TARGET and "\n" not in remedy:
        remedy += f' A Python target returns it as {{"answer": ..., "{name}": [...]}}.'
    return InputError(problem, remedy=remedy, where=case.origin, reason="missing_field")


def _add_target(case: Case, metrics: Collection[Metric], *, bare: bool) -> str:
    target = "target: bot:answer  # the function answer(question) in bot.py; or a URL, or a model"
    if bare:
        return f"To get outputs from your system, {_new_suite(case, metrics, target)}"
    return f"To get outputs from your system, add this to the suite:\n\n    {target}"


def _new_suite(case: Case, metrics: Iterable[Metric], line: str) -> str:
    path = Path(case.origin.path if case.origin else "cases.jsonl")
    suite = os.path.relpath(path.with_name(f"{path.name.partition('.')[0]}.eval.yaml"))
    names = ", ".join(quoted(metric.name) for metric in metrics)
    lines = (f"cases: {quoted(path.name)}", line, f"metrics: [{names}]")
    return f"save this as {suite}, and run that:\n\n" + "\n".join(f"    {each}" for each in lines)


def refuse_misspelt_columns(cases: Iterable[Case]) -> None:
    """A row whose `grader` is spelt `gradr` would otherwise pass without it."""
    for case in cases:
        for column, value in case.metadata.items():
            if not isinstance(value, dict | str):
                continue
            for field, key in _SCORING_COLUMNS.items():
                if key in value and getattr(case, field) is None and _is_near(column, field):
                    problem = f"The column {one_line(column)!r} looks like a misspelt {field}."
                    raise InputError(problem, remedy=f"Name it {field}.", where=case.origin)


def _is_near(column: str, field: str) -> bool:
    return bool(get_close_matches(fold_name(column), [field], cutoff=0.8))


def unrun_columns(cases: Sequence[Case], *, checked: bool) -> Iterator[str]:
    """A warning for each column that looks as if it were scored, and is not.

    `checked` says that the rows' `checks` are run.
    """
    rows: dict[str, int] = {}
    for case in cases:
        for column, value in {"checks": case.checks, **case.metadata}.items():
            if value and isinstance(value, dict | list):
                name = fold_name(column)
                is_unread = name in (*_FOREIGN_CHECKS, "checks") and not (checked and case.checks)
                if is_unread or (name == "turns" and case.turns and not is_turn_by_turn(case)):
                    rows[column] = rows.get(column, 0) + 1
    for column, number in rows.items():
        remedy = "Write a row's own metrics under `checks`."
        if fold_name(column) == "turns":
            remedy = "A row with an `input` is asked that alone."
        yield f"Warning: the column {column} of {count(number, 'row')} was not run. {remedy}"
