"""The metrics that can be named."""

from functools import cache

from pytest_verdict.core.hooks import contributions
from pytest_verdict.metrics.metric import Metric, declaration

# The common and cheap ones first.
_FAMILIES = (
    "claims",
    "checks",
    "retrieval",
    "summarization",
    "answers",
    "tools",
    "agent_limits",
    "conversation",
    "graded",
)
_BUILT_IN = tuple(f"pytest_verdict.metrics.{family}" for family in _FAMILIES)


def registered_metrics() -> dict[str, Metric]:
    return _by_name(*_BUILT_IN)


def find_metric(*names: str) -> Metric | None:
    """The metric that has one of these names. No more modules are imported than it takes."""
    for module in _BUILT_IN:
        known = _by_name(module)
        for name in names:
            if name in known:
                return known[name]
    return None


@cache
def _by_name(*modules: str) -> dict[str, Metric]:
    # Other packages give plain functions.
    entries = contributions("verdict_metrics", *modules)
    metrics = (entry if isinstance(entry, Metric) else declaration(entry) for entry in entries)
    return {metric.name: metric for metric in metrics}
