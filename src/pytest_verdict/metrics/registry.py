# moved
from pytest_verdict.metrics.metric import find_metric as find_metric
from pytest_verdict.metrics.metric import registered_metrics as registered_metrics
