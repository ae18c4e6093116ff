"""Writing the reports that the settings ask for."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings


def _json(run: Run) -> str:
    return run.model_dump_json(indent=1) + "\n"


def _html(run: Run) -> str:
    from pytest_verdict.reports.html import render_html

    return render_html(run)


def _markdown(run: Run) -> str:
    from pytest_verdict.reports.markdown import render_markdown

    return render_markdown(run)


_RENDERERS: dict[str, Callable[[Run], str]] = {"json": _json, "html": _html, "markdown": _markdown}


def check_report_paths(settings: Settings) -> None:
    """Refuse a path that cannot be written, before any money is spent."""
    taken: dict[Path, str] = {}
    for kind, path in _wanted(settings):
        if (other := taken.setdefault(path.resolve(), kind)) != kind:
            problem = f"The {other} and {kind} reports would both be written to {path}."
            raise InputError(problem, remedy="Give each a path.", where=settings.origins.get(kind))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                path.open("a", encoding="utf-8").close()
            else:
                tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise InputError(
                f"Cannot write {path} ({error.strerror}).",
                remedy="Choose another path.",
                where=settings.origins.get(kind),
            ) from None


def write_reports(run: Run, settings: Settings) -> Iterator[str]:
    """Write each report, and yield a line that says where it is."""
    for kind, path in _wanted(settings):
        path.write_text(_RENDERERS[kind](run), encoding="utf-8")
        yield f"Wrote {shown_path(path)}"


def shown_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def _wanted(settings: Settings) -> list[tuple[str, Path]]:
    return [(kind, path) for kind in _RENDERERS if (path := getattr(settings, kind))]
