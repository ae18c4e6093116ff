"""The metrics that can be named."""

from pytest_verdict.core.hooks import registered
from pytest_verdict.metrics.metric import Metric

# The common and cheap ones first.
_FAMILIES = ("claims", "checks", "relevancy", "passages", "ranking", "safety", "summary", "tools")
_BUILT_IN = (
    *(f"pytest_verdict.metrics.{family}" for family in _FAMILIES),
    "pytest_verdict.graders.metrics",
)


def registered_metrics() -> dict[str, Metric]:
    return registered("verdict_metrics", *_BUILT_IN)


def find_metric(*names: str) -> Metric | None:
    """The metric that has one of these names. No more modules are imported than it takes."""
    for module in _BUILT_IN:
        known: dict[str, Metric] = registered("verdict_metrics", module)
        for name in names:
            if name in known:
                return known[name]
    return None
