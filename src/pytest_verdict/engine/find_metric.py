"""From a metric's name and options to a `Metric` that is ready to score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import RUBRIC
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.score import Fraction
from pytest_verdict.core.validation import Section, SuiteSource
from pytest_verdict.datasets.sources import is_url
from pytest_verdict.datasets.values import typed
from pytest_verdict.engine.authored import authored_files, load_authored
from pytest_verdict.engine.custom import CustomFunction, LendJudge, custom_metric, declared_metrics
from pytest_verdict.engine.rows import RowChecks, script_of
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.user_modules import import_function
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.checks import spelt_out
from pytest_verdict.metrics.criteria import Criteria, Example, criteria_metric, with_examples
from pytest_verdict.metrics.metric import Metric, Options
from pytest_verdict.metrics.registry import find_metric, metric_names, plain_name

# The rubric's code is imported only for the suites that use it.
if TYPE_CHECKING:
    from pytest_verdict.metrics.rubric.constraints import ConstraintReader
    from pytest_verdict.metrics.rubric.rating import Rater
    from pytest_verdict.metrics.rubric.reading import Rubric

_OUTPUT_FORMAT = "output_format"
_DEFINING_KEYS = {"criteria", "steps"}

# Given a metric's name and an id, that row's labelled answers as examples.
RowExamples = Callable[[str, str], list[str]]

_USUAL_RUBRIC = "v1"
_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout at its top level.
_SHIPPED_RUBRICS = (_PACKAGE / "rubrics", _PACKAGE.parents[1] / "rubrics")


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
    metric: Annotated[Any, WithJsonSchema({"type": "string"})] = None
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

MetricEntries = Annotated[
    dict[Any, _MetricEntry],
    BeforeValidator(_as_metrics, json_schema_input_type=dict[str, _MetricEntry] | list[str]),
]
_BESIDE = list(MetricSpec.model_fields)


class MetricsSection(Section):
    metrics: MetricEntries


@dataclass(frozen=True)
class MetricFinder:
    """Finds the metrics that one suite or one call names. `timeout` is for the user's functions."""

    source: SuiteSource
    runtime: Runtime
    timeout: float | None
    lend_judge: LendJudge

    def resolve(self, key: object, spec: MetricSpec, rows: RowExamples | None = None) -> Metric:
        """The metric for the entry `key: spec`, with its options checked and its threshold set."""
        source, options = self.source, dict(spec.model_extra or {})
        named = key if spec.metric is None else spec.metric
        is_defined = bool(options.keys() & _DEFINING_KEYS)
        with source.at("metrics", key):
            found = self._coded(named, is_defined=is_defined)
            if not (found or is_defined):
                found = self._authored(str(named))
            name = found.name if found and spec.metric is None else str(key)
            labelled: dict[str, list[str]] = {}
            written: list[object] = []
            if "examples" in options and (found is None or _takes_examples(found)):
                labelled, written = _sorted_examples(options.pop("examples"), name, rows)
            if found:
                found = _with_options(found, options, source, key)
                examples = _as_examples(written, source, key) if written else []
                found = with_examples(found, labelled, examples)
            else:
                options["examples"] = written
                criteria = source.parse(Criteria, options, "metrics", key, beside=_BESIDE)
                found = criteria_metric(name, criteria, self.runtime.criteria_steps.steps_for)
                found = with_examples(found, labelled)
        if spec.metric is not None:
            found = replace(found, name=str(key))
        return found if spec.threshold is None else replace(found, threshold=spec.threshold)

    def row_checks(self, cases: Sequence[Case], beside: Sequence[Metric] = ()) -> RowChecks | None:
        """The rows' own checks, all found and checked. `None` if no row has any.

        A column `checks` in which nothing is even close to a metric's name holds something else.
        """
        checks = RowChecks(self._checks_in, beside)
        rows = [case for case in cases if case.checks or case.turns]
        if not any(script_of(case) or self._names_a_metric(case.checks) for case in rows):
            return None
        return checks if [check for case in rows for check in checks.of(case)] else None

    def _names_a_metric(self, entry: object) -> bool:
        entries = _as_metrics(entry) if entry else {}
        known = [*self.known_names, _OUTPUT_FORMAT]
        return isinstance(entries, dict) and any(
            (isinstance(given, dict) and given.keys() & {*_DEFINING_KEYS, "metric"})
            or any(mark in str(name) for mark in (":", "@", RUBRIC))
            or get_close_matches(plain_name(str(name)), known, cutoff=0.75)
            for name, given in entries.items()
        )

    def _checks_in(self, entry: object, case: Case) -> list[Metric]:
        source = replace(self.source, data={"checks": entry}, points_at_lines=False)
        finder, metrics = replace(self, source=source), []
        try:
            # A list may name one metric twice, as for two texts that must both be there.
            for part in entry if isinstance(entry, list) else [entry]:
                for name, given in part.items() if isinstance(part, dict) else ():
                    # Or the text of a misspelt `contains` would be blamed, as a bad threshold.
                    if isinstance(given, str | list) and not finder._coded(name, is_defined=False):
                        finder._authored(name)
                specs = source.parse(MetricsSection, {"metrics": part}).metrics
                for key, spec in specs.items():
                    _refuse_in_a_row(key, spec, case)
                    metrics.append(finder.resolve(key, spec))
        except InputError as error:
            error.problem, error.where = f"In checks: {error.problem}", case.origin
            raise
        return metrics

    @cached_property
    def constraints(self) -> "ConstraintReader":
        from pytest_verdict.metrics.rubric.constraints import ConstraintReader

        return ConstraintReader(self._folders)

    @cached_property
    def rater(self) -> "Rater":
        from pytest_verdict.metrics.rubric.rating import Rater

        name = str(self.source.data.get("rubric") or _USUAL_RUBRIC)
        with self.source.at("rubric"):
            return Rater(_rubric_named(name, self._folders), self.constraints)

    @property
    def _folders(self) -> tuple[Path, ...]:
        return self.source.folder, self.runtime.settings.root, Path.cwd()

    def _coded(self, key: object, *, is_defined: bool) -> Metric | None:
        """The built-in metric or user's function that `key` names, if any."""
        if callable(key):
            return self._custom(key)
        name = str(key).strip()
        if ":" in name:
            root = self.runtime.settings.root
            return self._custom(import_function(name, self.source.folder, root))
        plain = plain_name(name)
        if plain == _OUTPUT_FORMAT:
            from pytest_verdict.metrics.rubric.constraints import format_metric

            return format_metric(self.constraints)
        if plain.startswith(RUBRIC):
            return self._of_rubric(plain)
        stem, _, k = plain.partition("@")
        if k.isdecimal() and (found := find_metric(f"{stem}@k")) and not found.is_raw:
            return replace(found, name=plain, options={"k": int(k)})
        found, function = find_metric(name, plain), declared_metrics(self.source.path).get(name)
        if found and not (found.gives_way and (function or is_defined or plain in self._files)):
            return self._custom(found.function) if found.is_raw else found
        return self._custom(function) if function else None

    def _custom(self, function: Callable[..., Any]) -> Metric:
        return custom_metric(function, self.runtime, self.timeout, self.lend_judge)

    def _of_rubric(self, name: str) -> Metric:
        from pytest_verdict.metrics.rubric.rating import rubric_metrics

        rubric = self.rater.rubric
        consistency = rubric.consistency or _rubric_named(_USUAL_RUBRIC, ()).consistency
        assert consistency is not None
        metrics = rubric_metrics(self.rater, consistency)
        if name not in metrics:
            problem = f"The rubric {rubric.name} has no metric {name!r}."
            raise InputError(problem, remedy=suggest(name, metrics))
        return metrics[name]

    def _authored(self, name: str) -> Metric:
        if path := self._files.get(plain_name(name)):
            return load_authored(plain_name(name), path, self.runtime.criteria_steps.steps_for)
        nearest = suggest(name, self.known_names)
        remedy = f"{nearest} To define a metric of this name, give it `criteria:`."
        raise InputError(f"Unknown metric {name!r}.", remedy=remedy)

    @cached_property
    def known_names(self) -> list[str]:
        return [*metric_names(), *declared_metrics(self.source.path), *self._files]

    @cached_property
    def _files(self) -> dict[str, Path]:
        return authored_files(self.source.folder, self.runtime.settings.root)


class _Examples(Section):
    examples: list[Example]


def _takes_examples(metric: Metric) -> bool:
    """Not a metric to which `examples` is an option of its own."""
    own = metric.options_model.model_fields if metric.options_model else {}
    return bool(metric.asks) and not (
        "examples" in own or isinstance(metric.function, CustomFunction)
    )


def _sorted_examples(
    given: object, metric: str, rows: RowExamples | None
) -> tuple[dict[str, list[str]], list[object]]:
    """The examples of the rows that are named by id, and the other entries."""
    labelled, written = {}, []
    for entry in given if isinstance(given, list | tuple) else [given]:
        if rows and isinstance(entry, str | int) and (found := rows(metric, str(entry))):
            labelled[str(entry)] = found
        else:
            written.append(entry)
    return labelled, written


def _as_examples(written: list[object], source: SuiteSource, key: object) -> list[Example]:
    # Taken for a remark, a misspelt id would teach nothing, and its row would count in agreement.
    if ids := [str(entry) for entry in written if isinstance(entry, str | int)]:
        raise InputError(
            f"No labelled row has the id {ids[0]!r:.60}.",
            remedy="Give the id of a row with a label, or write a remark as `{why: ...}`.",
            where=source.where("metrics", key, "examples"),
        )
    return source.parse(_Examples, {"examples": written}, "metrics", key).examples


def _refuse_in_a_row(key: object, spec: MetricSpec, case: Case) -> None:
    if gates := spec.model_fields_set & {"mean", "pass_rate", "agreement", "tags"}:
        raise InputError(
            f"One row cannot have the gate {min(gates)!r}.",
            remedy="Remove it, or gate on all rows' checks with"
            " `metrics: {checks: {pass_rate: 0.9}}`.",
        )
    if ":" in f"{key}{spec.metric}" and case.origin and is_url(case.origin.path):
        problem = f"{key!r} names Python code, which a downloaded row may not run."
        raise InputError(problem, remedy="Declare the function with @metric, and give its name.")


def require_ability(metric: Metric, judge: Backend) -> None:
    """Refuse a metric that this judge cannot do, before anything is spent."""
    if metric.asks is not None and metric.asks not in judge.abilities:
        problem = f"The judge {judge.name} cannot score {metric.name}."
        raise InputError(problem, remedy=judge.remedy, reason="judge_unable")
    if metric.examples and not judge.takes_examples:
        problem = f"The judge {judge.name} cannot be shown the examples of {metric.name}."
        remedy = "Choose a chat judge with --evals-judge PROVIDER:MODEL, or remove `examples`."
        raise InputError(problem, remedy=remedy, reason="judge_unable")


def _with_options(
    metric: Metric, given: Mapping[str, Any], source: SuiteSource, key: object
) -> Metric:
    model = metric.options_model
    fields = model.model_fields if model else {}
    own = metric.function if isinstance(metric.function, CustomFunction) else None
    known = own.options if own else list(fields)
    unknown = set() if own and own.takes_any_option else given.keys() - known
    # A model knows its own aliases, and refuses the rest.
    for name in sorted(unknown & _DEFINING_KEYS if model else unknown):
        remedy = suggest(name, known + _BESIDE)
        if name == "examples" and not metric.asks:
            remedy = "Examples are for a chat judge, and this metric asks none."
        if name in _DEFINING_KEYS:
            remedy = "That name is taken: to define a metric by criteria, give it another."
        where = source.where("metrics", key, name)
        raise InputError(f"Unknown key {name!r} for {metric.name}.", remedy=remedy, where=where)
    # Only what a model does not declare as text is typed, so that `text: 007` stays 007.
    options = {
        name: value if name in fields and "str" in str(fields[name].annotation) else typed(value)
        for name, value in {**(metric.options if model else {}), **given}.items()
    }
    if model is None:
        _refuse_missing(metric, [name for name in own.required if name not in given] if own else [])
        return replace(metric, options=options)
    if "k" in metric.options and options["k"] != metric.options["k"]:
        raise InputError(f"{metric.name} is given another k.", remedy="Give k in the name alone.")
    if not options:
        _refuse_missing(metric, [name for name, field in fields.items() if field.is_required()])
    parsed = source.parse(model, options, "metrics", key, beside=_BESIDE)
    needs = metric.needs + (parsed.needs() if isinstance(parsed, Options) else ())
    return replace(metric, options=dict(parsed), needs=needs)


def _refuse_missing(metric: Metric, missing: list[str]) -> None:
    if missing:
        stem, has_k, _ = metric.name.partition("@k")
        example = f"{stem}@5" if has_k else f"{metric.name}: {{{missing[0]}: ...}}"
        problem = f"{metric.name} needs the option {missing[0]!r}."
        raise InputError(problem, remedy=f"Write it as `{example}`.")


def _rubric_named(name: str, folders: tuple[Path, ...]) -> "Rubric":
    """`name` is a path, or a version: a file in the project's `rubrics`, or else in ours."""
    from pytest_verdict.metrics.rubric.reading import read_rubric

    places = [*(folder / "rubrics" for folder in folders), *_SHIPPED_RUBRICS]
    paths = [*(folder / name for folder in folders), *(place / f"{name}.md" for place in places)]
    if found := next(filter(Path.is_file, paths), None):
        return read_rubric(found, name)
    versions = {file.stem for place in places for file in place.glob("*.md")}
    remedy = f"Give a path from the suite's folder, or a version. {suggest(name, versions)}"
    raise InputError(f"There is no rubric {name!r}.", remedy=remedy)
