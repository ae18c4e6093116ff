# moved
from pytest_verdict.analysis.baseline import compare_runs as compare_runs
from pytest_verdict.analysis.baseline import compare_suite as compare_suite
from pytest_verdict.reports.listings import worst_first as worst_first
from pytest_verdict.reports.saving import current_commit as current_commit
from pytest_verdict.reports.saving import find_run as find_run
from pytest_verdict.reports.saving import save_run as save_run
