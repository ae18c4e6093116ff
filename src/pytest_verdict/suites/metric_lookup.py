"""From a metric's entry in a suite to a `Metric` that is ready to score."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.datasets.yaml import typed
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.registry import registered_metrics
from pytest_verdict.suites.custom import CustomFunction, custom_metric, declared_metrics
from pytest_verdict.suites.runtime import Runtime
from pytest_verdict.suites.source import SuiteSource
from pytest_verdict.suites.spec import MetricSpec
from pytest_verdict.suites.user_code import import_function


def resolve_metric(
    key: object, spec: MetricSpec, source: SuiteSource, runtime: Runtime, timeout: float | None
) -> Metric:
    """The metric for the entry `key: spec`, with its options checked and its threshold set."""
    options = dict(spec.model_extra or {})
    with source.at("metrics", key):
        found = _find(key if spec.metric is None else spec.metric, source, runtime, timeout)
        found = replace(found, options=_check_options(found, options, source, key))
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


def _find(key: object, source: SuiteSource, runtime: Runtime, timeout: float | None) -> Metric:
    if callable(key):
        return custom_metric(key, runtime, timeout)
    name = str(key).strip()
    if ":" in name:
        function = import_function(name, source.folder, runtime.settings.root)
        return custom_metric(function, runtime, timeout)
    built_in, declared = registered_metrics(), declared_metrics(source.path)
    plain_name = re.sub(r"[ -]", "_", name.lower())
    if name in declared and plain_name not in built_in:
        return custom_metric(declared[name], runtime, timeout)
    if found := built_in.get(name) or built_in.get(plain_name):
        return found
    stem, _, k = plain_name.partition("@")
    if k.isdecimal() and (found := built_in.get(f"{stem}@k")):
        return replace(found, name=plain_name, options={"k": int(k)})
    raise InputError(f"Unknown metric {name!r}.", remedy=suggest(name, [*built_in, *declared]))


def _check_options(
    metric: Metric, given: Mapping[str, Any], source: SuiteSource, key: object
) -> dict[str, Any]:
    beside = list(MetricSpec.model_fields)
    if metric.options_model is not None:
        # Only what the model does not declare as text is typed, so that `text: 007` stays 007.
        fields = metric.options_model.model_fields
        options = {
            name: value
            if name in fields and "str" in str(fields[name].annotation)
            else typed(value)
            for name, value in {**metric.options, **given}.items()
        }
        return dict(source.parse(metric.options_model, options, "metrics", key, beside=beside))
    known: list[str] = []
    if isinstance(metric.function, CustomFunction):
        parameters = list(metric.function.signature.parameters.values())[1:]
        known = [parameter.name for parameter in parameters if parameter.name != "judge"]
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            known = list(given)
    for name in given.keys() - set(known):
        raise InputError(
            f"Unknown key {name!r} for {metric.name}.",
            remedy=suggest(name, known + beside),
            where=source.where("metrics", key, name),
        )
    return {name: typed(value) for name, value in given.items()}
