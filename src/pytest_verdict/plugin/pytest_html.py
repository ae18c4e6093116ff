"""Scores, highlighted answers and the verdict in the page that `--html` writes.

pytest-html escapes nothing that it is handed. It writes its page on xdist's controller, which is
where this runs, from the results that ride on each test's report.
"""

import html

import pytest
from pytest_html import extras

from pytest_verdict.plugin.reporting import Reporter
from pytest_verdict.plugin.results import ItemResult
from pytest_verdict.reports.html.pages import case_detail, gate_cells, score_cells, summary

# After the result and the test's name.
_COLUMNS = slice(2, 2)


class PytestHtml:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if item_result := ItemResult.on(report):
            details = [extras.html(case_detail(result)) for result in item_result.results]
            report.extras = [*getattr(report, "extras", []), *details]  # type: ignore[attr-defined]

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_table_header(self, cells: list[str]) -> None:
        lowest = '<th class="sortable" data-column-type="lowest">Lowest score</th>'
        cells[_COLUMNS] = [lowest, "<th>Scores</th>"]

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_table_row(self, report: pytest.TestReport, cells: list[str]) -> None:
        # Another plugin empties the cells to drop the row.
        if not cells:
            return
        item_result = ItemResult.on(report)
        if item_result or _is_eval(report):
            # A parametrized test's id is often a question or an answer.
            cells[:] = [cell.replace(report.nodeid, html.escape(report.nodeid)) for cell in cells]
        gate = dict(getattr(report, "user_properties", ())).get("gate")
        if gate and "::gate[" in report.nodeid:
            cells[_COLUMNS] = gate_cells(str(gate))
        else:
            cells[_COLUMNS] = score_cells(item_result.results if item_result else [])

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_table_html(self, report: pytest.TestReport, data: list[str]) -> None:
        # pytest keeps why a test was skipped or xfailed in a tuple, which the page would print raw.
        if data and isinstance(report.longrepr, tuple) and _is_eval(report):
            data[0] = html.escape(report.longrepr[2]) + "\n"

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        if self._reporter.run:
            prefix.append(summary(self._reporter.run))


def _is_eval(report: pytest.TestReport) -> bool:
    # A row may also be a collector's report, which has no keywords.
    return "evals" in getattr(report, "keywords", ())
