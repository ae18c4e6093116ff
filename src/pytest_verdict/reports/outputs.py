"""All that is done with a finished run, checked beforehand so that no paid result is lost."""

from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.reports.comparison_files import write_comparison_reports
from pytest_verdict.reports.exports import check_export, export_cases
from pytest_verdict.reports.files import check_report_paths, write_reports
from pytest_verdict.storage.connect import shared_store
from pytest_verdict.suites.history import current_commit, find_baseline, save_run


class Outputs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        check_report_paths(settings)
        check_export(settings)
        shared_store(settings)
        self.baseline = find_baseline(settings)

    def write(self, run: Run) -> tuple[list[str], list[str]]:
        """What was written, and what could not be. One failure does not cost the others."""
        run.commit = run.commit or current_commit(self._settings.root)
        written: list[str] = []
        problems = []
        for step in (write_reports, write_comparison_reports, export_cases, save_run):
            try:
                written.extend(step(run, self._settings))
            except (VerdictError, OSError) as error:
                problems.append(f"Not written: {error}")
        return written, problems
