"""The keys of a suite, and the metrics and gates that the command line adds to it.

The JSON Schema for suite files is made from these classes.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema

from pytest_verdict.core.comparison import Mode
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import GateRule
from pytest_verdict.core.score import Fraction, Reduction
from pytest_verdict.core.validation import Section
from pytest_verdict.engine.find_metric import MetricEntries
from pytest_verdict.engine.model_target import PromptedModel
from pytest_verdict.engine.targets import EndpointSpec
from pytest_verdict.models.spec import ModelSpec

_MOST_REPEATS = 100
_Repeats = Annotated[int, Field(ge=1, le=_MOST_REPEATS)]
_TEXT = {"type": "string"}

_GATE = re.compile(r"(?P<metric>.+?)\.(?P<kind>mean|pass_rate|agreement)(?:@(?P<tag>.+))?")


def _as_model(given: object) -> object:
    return {"model": given} if isinstance(given, str) else given


ModelChoice = Annotated[
    ModelSpec, BeforeValidator(_as_model, json_schema_input_type=str | ModelSpec)
]


class RecordFilter(Section):
    domain: str | None = None
    task_type: str | None = None
    tag: str | None = None


Target = Annotated[
    Any,
    WithJsonSchema(
        {"anyOf": [_TEXT, EndpointSpec.model_json_schema(), PromptedModel.model_json_schema()]}
    ),
]


class ComparisonGate(Section):
    candidate: str
    """The candidate under test."""
    beats: str | None = None
    """The candidate that it must be shown to be better than."""
    no_worse_than: str | None = None
    """The candidate that it must be shown to trail by no more than the margin."""
    margin: Annotated[float, Field(gt=0, lt=1)] | None = None
    """How far behind it may be, on the scale from 0 to 1."""
    metric: str | None = None
    """By default, the metric on which a case is won."""


def _as_list(given: object) -> object:
    return given if isinstance(given, list | tuple) else [given]


_NamedOrListed = Annotated[Any, WithJsonSchema({"type": ["object", "array"]})]


class ComparisonKeys(Section):
    candidates: _NamedOrListed = None
    """The models, functions, URLs or columns to compare, by name."""
    judges: _NamedOrListed = None
    """Several judges for a comparison, in place of `judge`."""
    mode: Annotated[Mode, BeforeValidator(lambda given: str(given).lower())] = "absolute"
    """Score each answer alone, judge blind pairs, or do both."""
    gates: Annotated[list[ComparisonGate], BeforeValidator(_as_list)] = Field(default_factory=list)
    """What must be shown of one candidate against another."""
    control: Annotated[list[str] | None, BeforeValidator(_as_list, str | list[str])] = None
    """Candidates that are not held to the metrics' bars. By default, those to be beaten."""
    weights: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = Field(
        default_factory=dict
    )
    """The weight of a metric in rubric.overall, or of one judge. The default is 1."""
    both_orders: bool = True
    """Judge each pair both ways round, and count a verdict that changes as a tie."""
    seed: int = 0
    """Decides which answer of a pair is shown first."""


class SuiteSpec(ComparisonKeys, title="pytest-verdict suite"):
    """Paths are relative to the suite's file."""

    cases: Annotated[Any, WithJsonSchema({"type": ["string", "array"]})]
    """A golden set's path, glob or URL, a folder of eval records, or the rows themselves."""
    columns: dict[str, Any] | None = None
    """For each field, the column or path that holds it, where the usual names do not fit."""
    list_separator: str | None = None
    """What separates the passages in one cell."""
    encoding: str | None = None
    """The golden set's encoding, if it is not UTF-8."""
    sheet: str | None = None
    """The workbook's sheet to read."""
    format: str | None = None
    """The golden set's format, where its name does not tell."""
    filter: RecordFilter | None = None
    """Which of a folder's eval records to take."""
    target: Target = None
    """module:function, a URL or PROVIDER:MODEL. Without one, the recorded outputs are judged."""
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Seconds that the target or a custom metric may take over one case."""
    generator: str | None = None
    """What wrote the outputs, for the history and leaderboards."""
    judge: ModelChoice | None = None
    """local, jev or PROVIDER:MODEL."""
    language: Annotated[str, Field(pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*$")] | None = None
    """The cases' language, such as ja or de, for where the text alone is ambiguous."""
    decomposer: ModelChoice | None = None
    """The chat model that splits answers into claims for jev."""
    simulator: ModelChoice | None = None
    """The chat model that plays the user in rows with `simulate`. By default, the judge's."""
    prompts: Path | None = None
    """A folder of prompt files that replace the built-in ones."""
    budget: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """Dollars that this suite may spend in one run."""
    requires: Literal["chat_judge"] | None = None
    """Skip the suite, rather than refuse it, under a judge that cannot do its metrics."""
    metrics: MetricEntries = Field(default_factory=dict)
    """Each metric with its threshold, or with its gates and options."""
    rubric: str | Path | None = None
    """The rubric behind the rubric.* metrics: a path, or a version such as v1."""
    max_not_applicable: Fraction | None = None
    """The share of cases that may hold nothing to judge. The default is 0.2."""
    min_caught: Fraction | None = None
    """Under --evals-mutate, the share of the planted faults that the metrics must catch."""
    repeats: _Repeats = 1
    """How many times to run the target on each case."""
    judge_repeats: _Repeats = 1
    """How many times to ask the judge."""
    judge_reduce: Reduction = "mean"
    """How the judge's repeated scores become one."""


@dataclass
class Overrides:
    thresholds: dict[str, float | None] = field(default_factory=dict)
    gates: list[GateRule] = field(default_factory=list)
    max_not_applicable: float | None = None
    min_caught: float | None = None
    # The gates that some suite has taken up. One that none takes up would hold nothing back.
    applied: set[GateRule] = field(default_factory=set)

    @classmethod
    def parse(cls, metrics: Iterable[str], gates: Iterable[str]) -> Self:
        overrides = cls()
        for text in metrics:
            name, equals, value = text.partition("=")
            threshold = _fraction(value, "--evals-metric", text) if equals else None
            overrides.thresholds[name.strip()] = threshold
        for text in gates:
            name, _, value = (part.strip() for part in text.partition("="))
            bar = _fraction(value, "--evals-gate", text)
            if name in ("max_not_applicable", "min_caught"):
                setattr(overrides, name, bar)
            elif found := _GATE.fullmatch(name):
                overrides.gates.append(GateRule(**found.groupdict(), value=bar))
            else:
                overrides.gates.append(GateRule(metric=name, kind="mean", value=bar))
        return overrides


def _fraction(value: str, flag: str, text: str) -> float:
    try:
        if 0 <= (number := float(value)) <= 1:
            return number
    except ValueError:
        pass
    remedy = "Give NAME=VALUE with a value from 0 to 1, as in faithfulness=0.8."
    raise InputError(f"{text!r} is not valid.", remedy=remedy, where=flag)
