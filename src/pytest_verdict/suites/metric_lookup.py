"""From a metric's entry in a suite to a `Metric` that is ready to score."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.datasets.yaml import typed
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.criteria import Criteria, criteria_metric
from pytest_verdict.metrics.metric import Metric, Options, plain_name
from pytest_verdict.metrics.registry import find_metric, registered_metrics
from pytest_verdict.suites.authored_metrics import authored_files, load_authored
from pytest_verdict.suites.custom import CustomFunction, custom_metric, declared_metrics
from pytest_verdict.suites.runtime import Runtime
from pytest_verdict.suites.source import SuiteSource
from pytest_verdict.suites.spec import MetricSpec
from pytest_verdict.suites.steps import step_book
from pytest_verdict.suites.user_code import import_function

_DEFINING_KEYS = {"criteria", "steps"}
_BESIDE = list(MetricSpec.model_fields)


def resolve_metric(
    key: object, spec: MetricSpec, source: SuiteSource, runtime: Runtime, timeout: float | None
) -> Metric:
    """The metric for the entry `key: spec`, with its options checked and its threshold set."""
    options = dict(spec.model_extra or {})
    named = key if spec.metric is None else spec.metric
    with source.at("metrics", key):
        if found := _coded(named, source, runtime, timeout):
            found = _with_options(found, options, source, key)
        elif options.keys() & _DEFINING_KEYS:
            criteria = source.parse(Criteria, options, "metrics", key, beside=_BESIDE)
            found = criteria_metric(str(key), criteria, step_book(runtime).steps_for)
        else:
            found = _with_options(_authored(str(named), source, runtime), options, source, key)
    if spec.metric is not None:
        found = replace(found, name=str(key))
    return found if spec.threshold is None else replace(found, threshold=spec.threshold)


def require_ability(metric: Metric, judge: Backend) -> None:
    """Refuse a metric that this judge cannot do, before anything is spent."""
    if metric.asks is None or metric.asks in judge.abilities:
        return
    remedy = "Choose a chat judge with --evals-judge PROVIDER:MODEL, such as anthropic."
    if judge.name.startswith("jev"):
        remedy = "Give it a chat model with --evals-decomposer PROVIDER:MODEL."
    problem = f"The judge {judge.name} cannot score {metric.name}."
    raise InputError(problem, remedy=remedy, reason="judge_unable")


def _coded(
    key: object, source: SuiteSource, runtime: Runtime, timeout: float | None
) -> Metric | None:
    """The built-in metric or user's function that `key` names, if any."""
    if callable(key):
        return custom_metric(key, runtime, timeout, source.path)
    name = str(key).strip()
    if ":" in name:
        function = import_function(name, source.folder, runtime.settings.root)
        return custom_metric(function, runtime, timeout, source.path)
    plain = plain_name(name)
    if plain.startswith("rubric.") or plain == "output_format":
        from pytest_verdict.suites.rubrics import rubric_metric

        return rubric_metric(plain, source, runtime.settings.root)
    stem, _, k = plain.partition("@")
    if k.isdecimal() and (found := find_metric(f"{stem}@k")) and not found.is_raw:
        return replace(found, name=plain, options={"k": int(k)})
    if found := find_metric(name, plain):
        return (
            custom_metric(found.function, runtime, timeout, source.path) if found.is_raw else found
        )
    if function_named := declared_metrics(source.path).get(name):
        return custom_metric(function_named, runtime, timeout, source.path)
    return None


def _authored(name: str, source: SuiteSource, runtime: Runtime) -> Metric:
    files = authored_files(source.folder, runtime.settings.root)
    if path := files.get(plain_name(name)):
        return load_authored(plain_name(name), path, step_book(runtime).steps_for)
    known = [*registered_metrics(), *declared_metrics(source.path), *files]
    remedy = f"{suggest(name, known)} To define a metric of this name, give it `criteria:`."
    raise InputError(f"Unknown metric {name!r}.", remedy=remedy)


def _with_options(
    metric: Metric, given: Mapping[str, Any], source: SuiteSource, key: object
) -> Metric:
    accepted = _accepted_options(metric, given)
    for name in sorted(given.keys() - set(accepted)):
        remedy = suggest(name, accepted + _BESIDE)
        if name in _DEFINING_KEYS:
            remedy = "That name is taken: to define a metric by criteria, give it another."
        raise InputError(
            f"Unknown key {name!r} for {metric.name}.",
            remedy=remedy,
            where=source.where("metrics", key, name),
        )
    if metric.options_model is None:
        if isinstance(metric.function, CustomFunction):
            _refuse_missing(
                metric, [name for name in metric.function.required if name not in given]
            )
        return replace(metric, options={name: typed(value) for name, value in given.items()})
    # Only what the model does not declare as text is typed, so that `text: 007` stays 007.
    fields = metric.options_model.model_fields
    options = {
        name: value if name in fields and "str" in str(fields[name].annotation) else typed(value)
        for name, value in {**metric.options, **given}.items()
    }
    if "k" in metric.options and options["k"] != metric.options["k"]:
        raise InputError(f"{metric.name} is given another k.", remedy="Give k in the name alone.")
    if not options:
        _refuse_missing(metric, [name for name, field in fields.items() if field.is_required()])
    parsed = source.parse(metric.options_model, options, "metrics", key, beside=_BESIDE)
    needs = metric.needs + (parsed.needs() if isinstance(parsed, Options) else ())
    return replace(metric, options=dict(parsed), needs=needs)


def _refuse_missing(metric: Metric, missing: list[str]) -> None:
    if missing:
        stem, has_k, _ = metric.name.partition("@k")
        example = f"{stem}@5" if has_k else f"{metric.name}: {{{missing[0]}: ...}}"
        problem = f"{metric.name} needs the option {missing[0]!r}."
        raise InputError(problem, remedy=f"Write it as `{example}`.")


def _accepted_options(metric: Metric, given: Mapping[str, Any]) -> list[str]:
    if metric.options_model is not None:
        # The model knows its own aliases, and refuses the rest.
        fields = metric.options_model.model_fields
        return [*fields, *(given.keys() - _DEFINING_KEYS)]
    if not isinstance(metric.function, CustomFunction):
        return []
    return list(given if metric.function.takes_any_option else metric.function.options)
