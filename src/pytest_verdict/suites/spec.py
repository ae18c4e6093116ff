"""The keys of a suite. The JSON Schema for suite files is made from these classes."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from pytest_verdict.core.comparison import Mode
from pytest_verdict.core.score import Fraction
from pytest_verdict.metrics.checks import spelt_out
from pytest_verdict.models.spec import ModelSpec

Reduction = Literal["mean", "majority_vote", "worst_case"]
_MOST_REPEATS = 100
_Repeats = Annotated[int, Field(ge=1, le=_MOST_REPEATS)]
_TEXT = {"type": "string"}


def _as_model(given: object) -> object:
    return {"model": given} if isinstance(given, str) else given


ModelChoice = Annotated[
    ModelSpec, BeforeValidator(_as_model, json_schema_input_type=str | ModelSpec)
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)


class Gates(Section):
    mean: Fraction | None = None
    """The suite passes when its mean reaches this. Cases below the threshold are tolerated."""
    pass_rate: Fraction | None = None
    """The suite passes when this share of its cases reaches the threshold."""


class MetricSpec(Gates, extra="allow"):
    """Keys other than these are the metric's own options."""

    threshold: Fraction | None = None
    """The score at which one case passes."""
    agreement: Fraction | None = None
    """The balanced accuracy that the judge must reach against the rows' labels."""
    tags: dict[str, Gates] = Field(default_factory=dict)
    """Gates on the cases that have a tag."""
    metric: Annotated[Any, WithJsonSchema(_TEXT)] = None
    """The metric to use, when this entry has a name of its own."""


def _as_metric(given: object) -> object:
    if given is None:
        return {}
    return given if isinstance(given, dict | MetricSpec) else {"threshold": given}


def _as_metrics(given: object) -> object:
    if isinstance(given, str | dict) or callable(given):
        given = [given]
    if not isinstance(given, list | tuple):
        return given
    entries: dict[object, object] = {}
    for entry in given:
        entries.update(entry if isinstance(entry, dict) else {entry: None})
    return {key: spelt_out(key, value) for key, value in entries.items()}


_MetricEntry = Annotated[
    MetricSpec,
    BeforeValidator(_as_metric, json_schema_input_type=float | str | list[str] | MetricSpec | None),
]
_Metrics = Annotated[
    dict[Any, _MetricEntry],
    BeforeValidator(_as_metrics, json_schema_input_type=dict[str, _MetricEntry] | list[str]),
]


class EndpointSpec(Section):
    url: str = Field(pattern="^https?://")
    """Each case is posted here as JSON."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Request headers. ${NAME} stands for an environment variable."""
    send: dict[str, str] = Field(default_factory=lambda: {"id": "id", "input": "input"})
    """For each key of the request, the field of the case to put there."""
    receive: dict[str, str] | None = None
    """For each field of the case, its dotted path in the reply. By default, names are matched."""


class PromptedModel(ModelSpec):
    system: str | None = None
    """The system prompt."""
    prompt: str | None = None
    """The user's message, in which {input}, {context} and {choices} stand for the case's own."""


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
    columns: dict[str, str | None] | None = None
    """For each field, the column that holds it, where the usual names do not fit."""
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
    decomposer: ModelChoice | None = None
    """The chat model that splits answers into claims for jev."""
    prompts: Path | None = None
    """A folder of prompt files that replace the built-in ones."""
    budget: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """Dollars that this suite may spend in one run."""
    requires: Literal["chat_judge"] | None = None
    """Skip the suite, rather than refuse it, under a judge that cannot do its metrics."""
    metrics: _Metrics = Field(default_factory=dict)
    """Each metric with its threshold, or with its gates and options."""
    rubric: str | Path | None = None
    """The rubric behind the rubric.* metrics: a path, or a version such as v1."""
    max_not_applicable: Fraction | None = None
    """The share of cases that may hold nothing to judge. The default is 0.2."""
    repeats: _Repeats = 1
    """How many times to run the target on each case."""
    judge_repeats: _Repeats = 1
    """How many times to ask the judge."""
    judge_reduce: Reduction = "mean"
    """How the judge's repeated scores become one."""
