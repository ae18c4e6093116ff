"""The candidates of a comparison, and what the rows say of them: columns, labels and metadata."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, NamedTuple, get_args

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import VERSUS
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.usage import current_account
from pytest_verdict.core.validation import Section
from pytest_verdict.datasets.fields import fold_name
from pytest_verdict.engine.source import SuiteSource
from pytest_verdict.engine.targets import (
    ModelTarget,
    Target,
    TargetError,
    TargetOutput,
    generation_params,
)
from pytest_verdict.metrics.rubric.constraints import ConstraintReader, Constraints

# A pair's item is named after both, and a name that is cut short must still show that it is a pair.
_LONGEST_NAME = 90
_OWN_KEYS = {"name", "model", "column", "url"}
_Recorded = Literal[
    "actual_output", "context", "retrieval_context", "retrieved_ids", "tools_called", "latency"
]

_TIES = ("tie", "draw", "equal", "same", "both", "neither")

_KEYS = {
    key.replace("_", ""): key for key in ("task_type", "input_length_bucket", "generation_params")
}


class Entry(NamedTuple):
    """A candidate or judge as the suite gives it, and its key or index there."""

    given: Any
    key: object


class ColumnSpec(Section):
    column: str
    columns: dict[_Recorded, str | None] | None = None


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

    async def reply(self, case: Case) -> TargetOutput:
        recorded = self._cases[case.id]
        if recorded.actual_output is None:
            raise TargetError(f"The {self.name} is empty in this row.", remedy="Fill it in.")
        return TargetOutput({name: getattr(recorded, name) for name in get_args(_Recorded)}, 0.0)


class Candidate(Target):
    """A target as a comparison asks it.

    A retriever's passages can be scored with no answer, but a pair of them `needs_text`.
    """

    def __init__(
        self,
        name: str,
        target: Target,
        *,
        constraints: ConstraintReader,
        needs_text: bool,
        dry_run: bool,
        slots: AbstractAsyncContextManager[object],
    ) -> None:
        self.name, self.target, self.remembers = name, target, target.remembers
        self._constraints, self._needs_text, self._slots = constraints, needs_text, slots
        self._stands_in = dry_run and not isinstance(target, ColumnTarget)

    async def reply(self, case: Case) -> TargetOutput:
        if isinstance(self.target, ModelTarget):
            case = case.replace(input=_instructed(case, self._constraints.read(case)))
        if self._stands_in:
            # A dry run's stand-ins quote the id. Equal ones would be priced as a single answer.
            case = case.replace(id=f"{case.id} {self.name} {current_account().repeat}")
        async with self._slots:
            output = await self.target.reply(case)
        if self._needs_text and output.fields.get("actual_output") is None:
            problem = f"The target {self.target.name} returned no answer."
            raise TargetError(problem, remedy="Put the text under 'answer'.")
        return output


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


def read_preferences(
    cases: Sequence[Case], candidates: Mapping[str, Candidate]
) -> dict[str | None, str]:
    """By case, the candidate that its `label` prefers, or `tie`.

    There are none unless every candidate is a column, as people did not see a fresh answer.
    """
    columns = {
        n: c.target.column for n, c in candidates.items() if isinstance(c.target, ColumnTarget)
    }
    if len(columns) < len(candidates):
        return {}
    # Later spellings are the more explicit, and replace the earlier.
    meanings = dict(zip("abcdefgh", columns, strict=False)) | dict.fromkeys(_TIES, "tie")
    meanings |= {column.casefold()[-1]: n for n, column in columns.items() if _is_lettered(column)}
    meanings |= {column.casefold(): name for name, column in columns.items()}
    meanings |= {name.casefold(): name for name in columns}
    labels = {}
    for case in cases:
        if not (written := (case.label or "").strip().casefold()):
            continue
        if written not in meanings:
            raise InputError(
                f"The label {case.label!r:.60} of case {case.id} names no candidate.",
                remedy=f"Write {', '.join(columns)} or tie; or leave it empty.",
                where=case.origin,
            )
        labels[case.id] = meanings[written]
    return labels


def _is_lettered(column: str) -> bool:
    """As `output_a` and `Response 2` are."""
    return len(column) > 2 and not column[-2].isalnum()


def with_known_metadata(case: Case) -> Case:
    """With the metadata that a comparison reads in one spelling, whatever a table's was."""
    metadata = {_KEYS.get(fold_name(key), key): value for key, value in case.metadata.items()}
    if metadata.get("generation_params"):
        metadata["generation_params"] = generation_params(case)
    return case.model_copy(update={"metadata": metadata})
