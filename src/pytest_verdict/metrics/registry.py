"""The metrics that can be named: ours, and those of other packages."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import create_model

from pytest_verdict.core.hooks import contributions, hookimpl
from pytest_verdict.core.score import Score
from pytest_verdict.metrics.metric import Metric, Options

Scorer = TypeVar("Scorer", bound=Callable[..., Awaitable[Score]])
# The modules of our own metrics, with the common and cheap ones first.
_FAMILIES = ("claims", "checks", "retrieval", "answers", "tools")
# The metrics of the family `graded`, which is too slow to import only to learn their names.
_GRADED = "grader numeric exact_match set_match regex mcq json_match llm_rubric symbolic"
# The attribute in which `@metric` leaves its arguments on a function.
DECLARED = "_verdict_metric"
_built_in: list[Metric] = []


def declaration(function: Callable[..., Any]) -> Metric:
    """What is known of a user's function, which must be wrapped before it can score a case."""
    declared: dict[str, Any] = {"name": getattr(function, "__name__", type(function).__name__)}
    declared |= getattr(function, DECLARED, {})
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    return Metric(**declared, function=function, description=summary, is_raw=True)


def plain_name(name: str) -> str:
    """A metric's name as it is registered, however it was typed."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def built_in(
    *needs: str, name: str = "", options: type[Options] = Options, **facts: Any
) -> Callable[[Scorer], Scorer]:
    """Make a function one of our metrics, described by its docstring and these fields of `Metric`.

    Its keyword-only parameters are its options, and `options` is a base for their model.
    """

    def register(function: Scorer) -> Scorer:
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in inspect.signature(function).parameters.values()
            if each.kind is each.KEYWORD_ONLY
        }
        own_name, description = name or function.__name__, function.__doc__ or ""
        model = create_model(own_name, __base__=options, **fields) if fields else None
        metric = Metric(own_name, function, description, needs, options_model=model, **facts)
        _built_in.append(metric)
        return function

    return register


@hookimpl
def verdict_metrics() -> list[Metric]:
    return _built_in


def registered_metrics() -> dict[str, Metric]:
    return _by_name(*_FAMILIES, "graded")


def metric_names() -> list[str]:
    """Those of `registered_metrics`, with no grader imported."""
    return list(dict.fromkeys([*_by_name(*_FAMILIES), *_graded_names()]))


def find_metric(*names: str) -> Metric | None:
    """The metric that has one of these names. No more modules are imported than it takes."""
    is_graded = any(name in _graded_names() for name in names)
    for known in map(_by_name, (*_FAMILIES, "graded") if is_graded else _FAMILIES):
        for name in names:
            if name in known:
                return known[name]
    return None


@cache
def _graded_names() -> list[str]:
    return [*_GRADED.split(), *(kind.name for kind in contributions("verdict_graders"))]


@cache
def _by_name(*families: str) -> dict[str, Metric]:
    modules = (f"pytest_verdict.metrics.{family}" for family in families)
    entries = contributions("verdict_metrics", __name__, *modules)
    # Other packages give plain functions.
    metrics = (entry if isinstance(entry, Metric) else declaration(entry) for entry in entries)
    return {metric.name: metric for metric in metrics}
