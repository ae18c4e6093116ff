"""Pieces of the report for pytest-html's page."""

from collections.abc import Sequence

from markupsafe import Markup, escape

from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.run import Run
from pytest_verdict.core.text import printable
from pytest_verdict.reports.html.pages import asset, render
from pytest_verdict.reports.html.words import STATUSES

_BADGE = Markup('<span class="status" data-status="{}">{} {}</span>')


def summary(run: Run) -> str:
    """The verdict, with the styles and the script that draw the other pieces."""
    style = asset("tokens.css", "case.css", "embedded.css")
    return render("embedded.html", run=run, style=style, script=asset("text.js", "case.js"))


def case_detail(case: CaseResult) -> str:
    data = escape(case.model_dump_json(exclude_none=True))
    return f'<verdict-case class="verdict" data-case="{data}"></verdict-case>'


def score_cells(cases: Sequence[CaseResult]) -> list[str]:
    """The lowest value, and every score."""
    scores = [pair for case in cases for pair in case.scores.items()]
    values = [score.value for _, score in scores if score.value is not None]
    badges = (
        _BADGE.format(
            score.status,
            printable(name),
            STATUSES[score.status].lower() if score.value is None else f"{score.value:.2f}",
        )
        for name, score in scores
    )
    return _cells(f"{min(values):.2f}" if values else "", "".join(badges))


def gate_cells(headline: str) -> list[str]:
    return _cells("", escape(headline))


def _cells(lowest: str, markup: str) -> list[str]:
    return [f'<td class="col-lowest">{lowest}</td>', f'<td class="verdict">{markup}</td>']
