# moved
from pytest_verdict.reports.saving import Outputs as Outputs
from pytest_verdict.reports.saving import check_report_paths as check_report_paths
from pytest_verdict.reports.saving import write_reports as write_reports
