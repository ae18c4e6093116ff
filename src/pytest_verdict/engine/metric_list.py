# moved
from pytest_verdict.engine.authored import list_metrics as list_metrics
