import pytest
from support.browser import browser, page  # noqa: F401

from pytest_verdict.reports.html.pages import render_html


@pytest.fixture
def show(page, tmp_path):  # noqa: F811
    def show(run, fragment=""):
        path = tmp_path / "report.html"
        path.write_text(render_html(run), encoding="utf-8")
        page.goto(path.as_uri() + fragment)
        return page

    return show
