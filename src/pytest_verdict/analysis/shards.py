# moved
from pytest_verdict.analysis.summaries import merge_runs as merge_runs
