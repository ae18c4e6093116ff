"""The things that are compared, and getting an answer from each."""

import json
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, NamedTuple, get_args

from pytest_verdict.core.account import charging
from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import VERSUS, Inference
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.usage import Usage
from pytest_verdict.metrics.rubric.constraints import ConstraintReader, Constraints
from pytest_verdict.metrics.rubric.rating import ask_each
from pytest_verdict.suites.source import SuiteSource
from pytest_verdict.suites.spec import Section
from pytest_verdict.suites.targets import ModelTarget, Reply, Target, TargetError

# A pair's item is named after both, and a name that is cut short must still show that it is a pair.
_LONGEST_NAME = 90
_OWN_KEYS = {"name", "model", "column", "url"}
_Recorded = Literal[
    "actual_output", "context", "retrieval_context", "retrieved_ids", "tools_called", "latency"
]


class Entry(NamedTuple):
    """A candidate or judge as the suite gives it, and its key or index there."""

    given: Any
    key: object


class ColumnSpec(Section):
    column: str
    columns: dict[_Recorded, str | None] | None = None


class Answer(NamedTuple):
    """For each repeat, the case with the candidate's output, and the thinking behind it."""

    cases: list[Case]
    thinking: list[str | None]
    inference: Inference


def named_entries(source: SuiteSource, key: str) -> dict[str, Entry]:
    """What is under `key`: a mapping by name, or a list in which each may have a `name`."""
    given = source.data.get(key)
    if isinstance(given, Mapping):
        listed = [(str(name), Entry(value, name)) for name, value in given.items()]
    else:
        values = given if isinstance(given, list | tuple) else [given] if given else []
        listed = [_named(value, index) for index, value in enumerate(values)]
    entries: dict[str, Entry] = {}
    for name, entry in listed:
        name, where = name.strip().replace("/", "_"), source.where(key, entry.key)
        if not name:
            raise InputError("This needs a name.", remedy="Write `NAME: ...`.", where=where)
        if len(name) > _LONGEST_NAME or VERSUS in name:
            remedy = f"Give one of at most {_LONGEST_NAME} characters, without {VERSUS}."
            raise InputError(f"{name!r} will not do as a name.", remedy=remedy, where=where)
        if entries.setdefault(name, entry) is not entry:
            remedy = "Give each a name of its own, as `NAME: ...`."
            raise InputError(f"Two {key} are called {name}.", remedy=remedy, where=where)
    return entries


def _named(given: Any, index: int) -> tuple[str, Entry]:
    if isinstance(given, str) and "://" in given:
        return "", Entry(given, index)  # A URL may hold a key, and a name is shown everywhere.
    if isinstance(given, Mapping) and len(given) == 1 and not given.keys() & _OWN_KEYS:
        [(name, value)] = given.items()
        return str(name), Entry(value, index)
    if not isinstance(given, Mapping):
        return getattr(given, "__name__", None) or str(given), Entry(given, index)
    rest = {key: value for key, value in given.items() if key != "name"}
    name = given.get("name") or given.get("model") or given.get("column") or ""
    return str(name), Entry(rest, index)


class ColumnTarget(Target):
    """Outputs that were recorded in the golden set."""

    def __init__(self, spec: ColumnSpec, cases: list[Case], recorded: list[Case]) -> None:
        """`recorded` is the same rows as `cases`, read with this candidate's columns."""
        self.name, self.column = f"column {spec.column}", spec.column
        self._cases = {case.id: own for case, own in zip(cases, recorded, strict=True)}
        own_fields = {"actual_output", "metadata", "origin", "id", *(spec.columns or ())}
        for name in (name for name in Case.model_fields if name not in own_fields):
            if any(getattr(case, name) != getattr(self._cases[case.id], name) for case in cases):
                raise InputError(
                    f"The {self.name} holds a candidate's answers, but is also read as {name}.",
                    remedy=f"Add `columns: {{{name}: null}}`, or name the column that holds it.",
                )

    async def reply(self, case: Case) -> Reply:
        recorded = self._cases[case.id]
        if recorded.actual_output is None:
            raise TargetError(f"The {self.name} is empty in this row.", remedy="Fill it in.")
        return Reply({name: getattr(recorded, name) for name in get_args(_Recorded)}, 0.0)


@dataclass(frozen=True)
class Candidate:
    name: str
    target: Target
    constraints: ConstraintReader
    # A retriever's passages can be scored with no answer, but not be judged in a pair.
    needs_text: bool
    repeats: int = 1
    dry_run: bool = False
    slots: AbstractAsyncContextManager[object] = field(default_factory=nullcontext)

    async def answer(self, case: Case) -> Answer:
        """Raises `VerdictError` if any repeat gives none."""
        asked = case
        if isinstance(self.target, ModelTarget):
            asked = case.replace(input=_instructed(case, self.constraints.read(case)))

        async def reply(index: int) -> Reply:
            # A dry run's stand-ins quote the id. Equal ones would be priced as a single answer.
            own = asked.replace(id=f"{case.id} {self.name} {index}") if stands_in else asked
            async with self.slots:
                with charging(repeat=index):
                    return await self.target.reply(own)

        stands_in = self.dry_run and not isinstance(self.target, ColumnTarget)
        replies = await ask_each(range(self.repeats), reply)
        cases = [each.applied_to(case).replace(label=None, metric_labels={}) for each in replies]
        if self.needs_text and any(each.actual_output is None for each in cases):
            problem = f"The target {self.target.name} returned no answer."
            raise TargetError(problem, remedy="Put the text under 'answer'.")
        latencies = [each.latency for each in cases if each.latency is not None]
        inference = Inference(latency=fmean(latencies) if latencies else None, usage=_mean(replies))
        inference.cut_off = any(each.cut_off for each in replies)
        return Answer(cases, [each.thinking for each in replies], inference)


def _instructed(case: Case, constraints: Constraints) -> object:
    """The input with what a model must know of the task. Required points are kept for the judge."""
    demands = list(constraints.on_form())
    if turns := case.messages:
        # A chat holds its own instructions, but no one writes a schema out in them.
        text = turns[-1].get("content")
        if constraints.output_format.json_schema is None or not isinstance(text, str):
            return case.input
        return [*turns[:-1], {**turns[-1], "content": "\n\n".join([text, *demands])}]
    if not isinstance(case.input, dict):
        return "\n\n".join([case.question, *demands])
    task = [f"Task: {kind}"] if (kind := case.metadata.get("task_type")) else []
    fields = [
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in case.input.items()
    ]
    return "\n\n".join([*task, *fields, *demands])


def _mean(replies: list[Reply]) -> Usage | None:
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
