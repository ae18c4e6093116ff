"""The report on one run."""

from markupsafe import Markup
from pydantic import TypeAdapter

from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.run import Run
from pytest_verdict.reports.html.pages import render_page

_ROWS = TypeAdapter(list[tuple[int, str, CaseResult]])


def render_html(run: Run, *, dashboard: str | None = None) -> str:
    """`dashboard` is the relative address of the dashboard's folder, when the page is in one."""
    rows = [(n, case.name, case) for n, suite in enumerate(run.suites) for case in suite.cases]
    rows.sort(key=lambda row: (row[2].outcome not in ("error", "failed"), row[2].margin))
    # Inside a script element only `<` means anything to HTML, and JSON has another way to write it.
    data = _ROWS.dump_json(rows, exclude_none=True).decode().replace("<", "\\u003c")
    scripts = ("text.js", "case.js", "list.js")
    return render_page("report.html", scripts=scripts, run=run, data=Markup(data), root=dashboard)
