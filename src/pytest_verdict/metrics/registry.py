"""The metrics that can be named."""

from pytest_verdict.core.hooks import registered
from pytest_verdict.metrics.metric import Metric

_BUILT_IN = ("pytest_verdict.metrics.claims", "pytest_verdict.graders.metrics")


def registered_metrics() -> dict[str, Metric]:
    return registered("verdict_metrics", *_BUILT_IN)
