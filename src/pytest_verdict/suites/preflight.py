"""Finding, before any target is called, what a golden set lacks and what could never fail."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from pytest_verdict.core.case import FROM_A_TARGET, Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import count, one_line
from pytest_verdict.core.transcript import Turn
from pytest_verdict.datasets.names import (
    columns_line,
    field_named,
    fold_name,
    guess_columns,
    is_listed,
)
from pytest_verdict.datasets.values import quoted
from pytest_verdict.engine.model_target import ModelTarget, generation_params
from pytest_verdict.engine.rows import is_turn_by_turn, script_of
from pytest_verdict.engine.targets import Target
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.tools import idle_patterns, is_typo

# Stand-ins for the fields that a target may fill in.
_FROM_ANY_TARGET: dict[str, object] = {"actual_output": "Words.", "latency": 0, "target_usage": []}
_FROM_OWN_CODE: dict[str, object] = {name: [] for name in FROM_A_TARGET} | {
    "transcript": [Turn(role="assistant", content="Words.")]
}

# Columns that say how a row is scored, each with a key that their values usually have.
_SCORING_COLUMNS = {"grader": "kind", "constraints": "output_format"}
# A row is held to less without these, and nothing else would miss them.
_STRICT_COLUMNS = ("checks", "critical", "unanswerable", "simulate")
# What we and other tools call a row's own checks.
_CHECKS = ("checks", "check", "assert", "asserts", "assertions", "metrics")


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


def loopholes(
    cases: Sequence[Case], metrics: Collection[Metric], row_metrics: Collection[Metric]
) -> Iterator[str]:
    """A warning for each part of a suite that looks like a bar, and that no output could fail.

    Raises `InputError` where a name is plainly misspelt.
    """
    suspects = set(filter(_resembled, set().union(*(case.metadata for case in cases))))
    idle = Counter(
        (column, *complaint)
        for case in cases
        if case.checks or not suspects.isdisjoint(case.metadata)
        for column, value in {"checks": case.checks, **case.metadata}.items()
        if value and _resembled(column)
        for complaint in _complaints(column, value, case, checks_run=bool(row_metrics))
    )
    for (column, verb, remedy), rows in idle.items():
        where = f"the column {one_line(column)} of {count(rows, 'row')}"
        yield f"Warning: {where} was not {verb}. {remedy}"
    every = [*metrics, *row_metrics]
    yield from _unused_references(cases, every)
    for metric in every:
        if "tools_called" in metric.needs:
            yield from idle_patterns(metric, cases)


@cache
def _resembled(column: str) -> str | None:
    """The field that sets a row's bar for which this column may have been meant."""
    name = fold_name(column)
    if name in _CHECKS:
        return "checks"
    if name == "turns":
        return name
    if near := get_close_matches(name, _SCORING_COLUMNS, 1, cutoff=0.8):
        return near[0]
    if name in ("simulated", "simulator"):
        return None
    return next((field for field in _STRICT_COLUMNS if is_typo(name, field)), None)


def _complaints(
    column: str, value: Any, case: Case, *, checks_run: bool
) -> Iterator[tuple[str, str]]:
    """What was not done with this cell, and the remedy."""
    field = _resembled(column) or ""
    is_nested, is_absent = isinstance(value, dict | list), not getattr(case, field)
    if field in _SCORING_COLUMNS:
        # A row whose `grader` is spelt `gradr` would otherwise pass without it.
        looks_the_part = isinstance(value, dict | str) and _SCORING_COLUMNS[field] in value
        if looks_the_part and getattr(case, field) is None:
            problem = f"The column {one_line(column)!r} looks like a misspelt {field}."
            raise InputError(problem, remedy=f"Name it {field}.", where=case.origin)
    elif fold_name(column) not in (field, *_CHECKS):
        if is_absent:
            yield "read", f"Did you mean {field}?"
    elif field == "checks" and is_nested and (is_absent or not checks_run):
        yield "run", "Write a row's own metrics under `checks`."
    elif field == "turns" and is_nested and not (is_absent or is_turn_by_turn(case)):
        yield "run", "A row with an `input` is asked that alone."
    elif is_absent and (remedy := _right_shape(column, value)):
        yield "read", remedy


def _right_shape(column: str, value: object) -> str | None:
    """For a column with a field's very name, whose value was meant for it and does not fit."""
    match column, value:
        case "checks", str(text) if ":" in text:
            return 'Write a mapping, such as {"contains": "refund"}.'
        case "simulate", str(text) if " " in text:
            return 'Write a mapping, such as {"goal": "Get a refund."}.'
        case "turns", list(turns) if any(isinstance(t, dict) and "checks" in t for t in turns):
            return "Give each turn's words under `user`."
    return None


def _unused_references(cases: Sequence[Case], metrics: Collection[Metric]) -> Iterator[str]:
    is_read = any("expected_output" in need for metric in metrics for need in metric.needs)
    unused = 0
    for case in cases:
        if case.turns and (script := script_of(case)):
            *earlier, last = script
            unused += not is_read and any(t.expected_output or t.acceptable for t in earlier)
            if last.expected_output not in (None, case.expected_output) and not last.checks:
                problem = "This row and its last turn expect different outputs."
                raise InputError(problem, remedy="Keep one.", where=case.origin)
    if unused:
        yield (
            f"Warning: no metric reads what the turns of {count(unused, 'row')} expect."
            " Add one that does, such as `correctness`."
        )
