"""What every page shares: the templates, the inlined styles and scripts, and their policy."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pytest_verdict.core.text import count, printable
from pytest_verdict.reports import comparison, reasons, wording
from pytest_verdict.reports.html import figures, words

_STYLES = ("tokens.css", "page.css", "figures.css", "case.css")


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
        clock=words.clock,
        day=words.day,
        moment=words.moment,
        duration=words.duration,
        sentence=words.sentence,
    )
    environment.globals.update(
        comparison=comparison,
        figures=figures,
        reasons=reasons,
        words=words,
        wording=wording,
        cases_link=lambda **filters: "#" + urlencode(filters),
    )
    return environment
