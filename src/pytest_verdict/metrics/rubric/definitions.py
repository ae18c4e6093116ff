# moved
from pytest_verdict.metrics.rubric.constraints import OUTPUT_FORMAT as OUTPUT_FORMAT
from pytest_verdict.metrics.rubric.constraints import format_metric as format_metric
from pytest_verdict.metrics.rubric.rating import rubric_metrics as rubric_metrics
