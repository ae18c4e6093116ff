"""The metrics that can be named."""

from pytest_verdict.core.hooks import registered
from pytest_verdict.metrics.metric import Metric

_FAMILIES = ("claims", "relevancy", "passages", "safety", "summary", "ranking", "tools", "checks")
_BUILT_IN = (
    *(f"pytest_verdict.metrics.{family}" for family in _FAMILIES),
    "pytest_verdict.graders.metrics",
)


def registered_metrics() -> dict[str, Metric]:
    return registered("verdict_metrics", *_BUILT_IN)
