"""Rendering pages: the templates, the report on one run, and the pieces for pytest-html."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pydantic import TypeAdapter

from pytest_verdict.core.run import CaseResult, Run
from pytest_verdict.core.text import count, printable
from pytest_verdict.reports import comparison_tables, wording
from pytest_verdict.reports.html import helpers
from pytest_verdict.reports.html.helpers import STATUSES

_STYLES = ("tokens.css", "page.css", "figures.css", "case.css")

_ROWS = TypeAdapter(list[tuple[int, str, CaseResult]])

_BADGE = Markup('<span class="status" data-status="{}">{} {}</span>')


def render_page(template: str, *, scripts: Sequence[str] = (), **values: object) -> str:
    """A whole document, which can run only these scripts and can load nothing."""
    style, script = asset(*_STYLES), asset(*scripts)
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)};"
        " img-src data:; base-uri 'none'; form-action 'self'; require-trusted-types-for 'script'"
    )
    return render(template, style=style, script=script, policy=policy, **values)


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def asset(*names: str) -> Markup:
    folder = files(__package__) / "assets"
    return Markup("".join((folder / name).read_text(encoding="utf-8") for name in names))


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        counted=count,
        dollars=wording.dollars,
        number="{:,}".format,
        score="{:.2f}".format,
        percent="{:.0%}".format,
        position="{:.2%}".format,
        clock=helpers.clock,
        day=helpers.day,
        moment=helpers.moment,
        duration=helpers.duration,
        sentence=helpers.sentence,
    )
    environment.globals.update(
        comparison=comparison_tables,
        helpers=helpers,
        wording=wording,
        cases_link=lambda **filters: "#" + urlencode(filters),
    )
    return environment


def render_html(run: Run, *, dashboard: str | None = None) -> str:
    """`dashboard` is the relative address of the dashboard's folder, when the page is in one."""
    rows = [(n, case.name, case) for n, suite in enumerate(run.suites) for case in suite.cases]
    rows.sort(key=lambda row: (row[2].outcome not in ("error", "failed"), row[2].margin))
    # Inside a script element only `<` means anything to HTML, and JSON has another way to write it.
    data = _ROWS.dump_json(rows, exclude_none=True).decode().replace("<", "\\u003c")
    scripts = ("text.js", "case.js", "list.js")
    return render_page("report.html", scripts=scripts, run=run, data=Markup(data), root=dashboard)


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
