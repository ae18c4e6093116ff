"""The candidates of a comparison, what the rows say of them, and the gates between them."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import VERSUS, ComparisonPlan
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.plan import GateRule
from pytest_verdict.core.usage import current_account
from pytest_verdict.core.validation import Section, SuiteSource
from pytest_verdict.datasets.names import fold_name
from pytest_verdict.engine.model_target import ModelTarget, generation_params
from pytest_verdict.engine.target_output import TargetError, TargetOutput
from pytest_verdict.engine.targets import Target
from pytest_verdict.judges.panel import Slots
from pytest_verdict.metrics.registry import plain_name
from pytest_verdict.metrics.rubric.constraints import ConstraintReader, Constraints
from pytest_verdict.models.spec import provider_names
from pytest_verdict.suites.keys import ComparisonGate, SuiteSpec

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
        name, where = _tidy(name), source.where(key, entry.key)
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


def _tidy(name: str) -> str:
    return name.strip().replace("/", "_")


class ColumnTarget(Target):
    """Outputs that were recorded in the golden set."""

    def __init__(self, spec: ColumnSpec, cases: list[Case], recorded: list[Case]) -> None:
        """`recorded` is the same rows as `cases`, read with this candidate's columns."""
        self.name, self.column, self.recorded = f"column {spec.column}", spec.column, recorded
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


@dataclass
class Candidate(Target):
    """A target as a comparison asks it."""

    name: str
    target: Target
    constraints: ConstraintReader
    # A retriever's passages can be scored with no answer, but a pair of them cannot.
    needs_text: bool
    dry_run: bool
    slots: Slots

    def __post_init__(self) -> None:
        self.remembers = self.target.remembers

    async def reply(self, case: Case) -> TargetOutput:
        if isinstance(self.target, ModelTarget):
            case = case.replace(input=_instructed(case, self.constraints.read(case)))
        if self.dry_run and not isinstance(self.target, ColumnTarget):
            # A dry run's stand-ins quote the id. Equal ones would be priced as a single answer.
            case = case.replace(id=f"{case.id} {self.name} {current_account().repeat}")
        async with self.slots:
            output = await self.target.reply(case)
        if self.needs_text and output.fields.get("actual_output") is None:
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
    cases: Sequence[Case], candidates: Mapping[str, Target]
) -> dict[str | None, str]:
    """By case, the candidate that its `label` prefers, or `tie`.

    There are none unless every candidate is a column, as people did not see a fresh answer.
    """
    columns = {name: it.column for name, it in candidates.items() if isinstance(it, ColumnTarget)}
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


def as_compared(case: Case) -> Case:
    """With the metadata that a comparison reads in one spelling, and no label on one answer."""
    metadata = {_KEYS.get(fold_name(key), key): value for key, value in case.metadata.items()}
    if metadata.get("generation_params"):
        metadata["generation_params"] = generation_params(case)
    return case.model_copy(update={"metadata": metadata, "metric_labels": {}})


def self_judging(comparison: ComparisonPlan) -> Iterator[str]:
    judges = {_model_id(judge): judge for judge in comparison.judges.values()}
    for name, model in comparison.candidates.items():
        if judge := judges.get(_model_id(model)):
            yield (
                f"Warning: the judge {judge} is also the candidate {name}."
                " Models tend to favour their own answers."
            )


def _model_id(name: str) -> str:
    """The same for one model, whichever provider serves it."""
    provider, _, model = name.lower().partition(":")
    known = model and provider in provider_names()
    return model.rpartition("/")[2].removesuffix(":latest") if known else name


def rival_rules(
    source: SuiteSource,
    spec: SuiteSpec,
    names: Collection[str],
    metrics: Collection[str],
    usual: str,
) -> list[GateRule]:
    """The suite's `gates`. One that names no metric is on the `usual` one."""
    rules: dict[str, GateRule] = {}
    for index, gate in enumerate(spec.gates):
        with source.at("gates", index):
            rule = _rule_of(gate, names, metrics, usual)
            if rules.setdefault(rule.id, rule) is not rule:
                problem = f"There is a gate {rule.id} already."
                raise InputError(problem, remedy="Keep the stricter of the two.")
    return list(rules.values())


def _rule_of(
    gate: ComparisonGate, names: Collection[str], metrics: Collection[str], usual: str
) -> GateRule:
    if (gate.beats is None) == (gate.no_worse_than is None):
        problem = "A gate takes either `beats` or `no_worse_than`."
        raise InputError(problem, remedy="Name the other candidate under one of them.")
    if (gate.margin is None) != (gate.no_worse_than is None):
        problem = "`no_worse_than` needs a `margin`, and `beats` takes none."
        raise InputError(problem, remedy="Write `no_worse_than: NAME` with `margin: 0.05`.")
    name = _one_of(gate.candidate, names)
    if (rival := _one_of(gate.beats or gate.no_worse_than or "", names)) == name:
        raise InputError(f"This gate compares {name} with itself.", remedy="Name another.")
    metric = gate.metric or usual
    if metric not in metrics and (metric := plain_name(metric)) not in metrics:
        problem = f"This comparison does not measure {gate.metric!r}."
        raise InputError(problem, remedy=f"Add it to `metrics`. {suggest(metric, metrics)}")
    kind = "beats" if gate.beats else "no_worse"
    return GateRule(metric=metric, kind=kind, value=gate.margin or 0, candidate=name, rival=rival)


def controls_among(
    source: SuiteSource, spec: SuiteSpec, names: Collection[str], gates: Sequence[GateRule]
) -> list[str]:
    if spec.control is None:
        rivals = {gate.rival for gate in gates} - {gate.candidate for gate in gates}
        return [name for name in names if name in rivals]
    with source.at("control"):
        controls = [_one_of(name, names) for name in spec.control]
        if set(controls) == set(names):
            raise InputError("Every candidate is a control.", remedy="Leave one under test.")
    return controls


def _one_of(written: str, names: Collection[str]) -> str:
    if (name := _tidy(written)) not in names:
        raise InputError(f"There is no candidate {written!r}.", remedy=suggest(name, names))
    return name
