"""Pages: the report on one run, the dashboard's, and the pieces for pytest-html.

Templates draw the figures. The cases travel as data, and the browser draws only those in view,
so a page of 10,000 opens about as fast as a page of ten.
"""

import base64
import gc
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pydantic import TypeAdapter

from pytest_verdict.analysis import differences, mutations
from pytest_verdict.analysis.explain import shown_case
from pytest_verdict.core.run import CaseResult, Run
from pytest_verdict.core.text import count, decimals, printable
from pytest_verdict.reports import charts, comparison_tables, wording
from pytest_verdict.reports.html import helpers
from pytest_verdict.reports.html.helpers import STATUSES
from pytest_verdict.reports.wording import Placed, most_urgent_first

_STYLES = ("tokens.css", "page.css", "figures.css", "case.css")

# What a page needs in order to use <verdict-case>, beside `parts.vocabulary()`.
CASE_SCRIPTS = ("text.js", "chat.js", "case.js")

_ROWS = TypeAdapter(list[tuple[int, str, CaseResult, dict[str, object]]])
_NOT_DRAWN = {"calls", "planted", "labelled", "target_usage", "notes", "unanswerable"}

# pytest-html sorts a column as text. One of these sorts before the digits, and the other after.
_UNSCORED, _NO_SCORE = "(error)", "\N{EN DASH}"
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
        score=decimals,
        percent="{:.0%}".format,
        position="{:.2%}".format,
        choice=helpers.run_choice,
        clock=helpers.clock,
        day=helpers.day,
        moment=helpers.moment,
        duration=helpers.duration,
        sentence=helpers.sentence,
    )
    environment.globals.update(
        comparison=comparison_tables,
        faults=mutations,
        moves=differences,
        charts=charts,
        helpers=helpers,
        wording=wording,
        cases_link=lambda **filters: "#" + urlencode(filters),
    )
    return environment


@contextmanager
def collector_paused() -> Iterator[None]:
    """A large page makes many objects and no garbage, and searching them doubles its time."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@collector_paused()
def render_html(run: Run, *, dashboard: str | None = None) -> str:
    """`dashboard` is the relative address of the dashboard's folder, when the page is in one."""
    # A dry run's cases have outcomes, but no verdict stands behind them.
    placed = [] if run.dry_run else most_urgent_first(run)
    said: dict[tuple[str, str], int] = {}
    rows = [(row.number, row.case.name, shown_case(row.case), _beside(row, said)) for row in placed]
    data = _ROWS.dump_json(rows, exclude_none=True, exclude={"__all__": {2: _NOT_DRAWN}})
    return render_page(
        "report.html",
        scripts=(*CASE_SCRIPTS, "list.js"),
        run=run,
        shares=[] if run.dry_run else helpers.outcomes(run, placed),
        # Inside a script element only `<` means anything to HTML, and JSON can write it otherwise.
        data=Markup(data.decode().replace("<", "\\u003c")) if rows else None,
        remarks=[{"status": status, "text": text} for status, text in said],
        root=dashboard,
    )


def _beside(row: Placed, said: dict[tuple[str, str], int]) -> dict[str, object]:
    """What the list shows of a case that its result does not hold.

    Thousands of cases may share a remark, so each is numbered in `said`, and sent once.
    """
    more: dict[str, object] = {}
    if row.gates:
        more = {"standing": row.standing, "gates": row.gates}
    if row.standing not in ("passed", "not_applicable"):
        more["remarks"] = [said.setdefault(remark, len(said)) for remark in row.remarks]
    if (design := row.suite.plan.comparison) and row.case.candidate in design.candidates:
        column = list(design.candidates).index(row.case.candidate)
        more |= {"column": column, "decided_by": design.decided_by}
    return more


def summary(run: Run) -> str:
    """The verdict, with the styles and the script that draw the other pieces."""
    style = asset("tokens.css", "case.css", "embedded.css")
    return render("embedded.html", run=run, style=style, script=asset(*CASE_SCRIPTS))


def case_detail(case: CaseResult) -> str:
    data = escape(shown_case(case).model_dump_json(exclude_none=True, exclude=_NOT_DRAWN))
    return f'<verdict-case class="verdict" data-case="{data}"></verdict-case>'


def score_cells(cases: Sequence[CaseResult]) -> list[str]:
    """The lowest value, and every score."""
    scores = [pair for case in cases for pair in case.scores.items()]
    values = [score.value for _, score in scores if score.value is not None]
    badges = (
        _BADGE.format(
            score.status,
            printable(name),
            STATUSES[score.status].lower()
            if score.value is None
            else decimals(score.value, score.threshold),
        )
        for name, score in scores
    )
    if any(score.error for _, score in scores):
        return _cells(_UNSCORED, "".join(badges))
    return _cells(decimals(min(values)) if values else _NO_SCORE, "".join(badges))


def gate_cells(headline: str) -> list[str]:
    return _cells(_NO_SCORE, escape(headline))


def _cells(lowest: str, markup: str) -> list[str]:
    return [f'<td class="col-lowest">{lowest}</td>', f'<td class="verdict">{markup}</td>']
