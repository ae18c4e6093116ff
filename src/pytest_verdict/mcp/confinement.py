"""Keeping what a client names to the project's own data: no code, and no file outside it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets import source_files
from pytest_verdict.datasets.loading import is_text, is_url
from pytest_verdict.engine.authored import authored_files
from pytest_verdict.engine.find_metric import MetricsSection
from pytest_verdict.mcp.golden_sets import FOLDER
from pytest_verdict.metrics.metric import plain_name
from pytest_verdict.suites.keys import SuiteSpec

_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".xlsx", ".xlsm")


def check_path(path: Path, settings: Settings) -> None:
    """Refuse a path that leaves the project, by `..` or a link, or that may hold keys."""
    root, name = settings.root.resolve(), repr(one_line(path.name))
    try:
        real = Path(os.path.realpath(root / path))
    except ValueError:
        real = None
    if real is None or not real.is_relative_to(root):
        raise _refused(f"The path to {name} leads outside the project folder.")
    hidden = any(part.startswith(".") for part in real.relative_to(root).parts)
    if hidden or (settings.env_file and real == settings.env_file.resolve()):
        raise _refused(f"{name} is hidden or holds keys, so it is not read.")


def confined_source(source: str, settings: Settings) -> str | list[Path]:
    """Text or a URL as it is, and a path or pattern as the files that it may stand for."""
    if is_text(source) or is_url(source):
        return source
    if not source.strip():
        raise InputError("`source` is empty.", remedy="Give a path, a URL or the cases as text.")
    # Before a pattern is expanded, so that no folder outside is so much as listed.
    if source.startswith("~") or ".." in Path(source).parts:
        raise _refused("A path may not hold `..` or start with `~`.")
    check_path(Path(source), settings)
    files = source_files(source, settings.root)
    for file in files:
        check_path(file, settings)
        if Path(os.path.realpath(file)).suffix.lower() not in (*_DATA_SUFFIXES, ".txt"):
            raise InputError(
                f"{one_line(file.name)} is not named as a golden set is.",
                remedy=f"Name a file that ends in one of {', '.join(_DATA_SUFFIXES)}.",
                reason="path_refused",
            )
    if not files:
        problem = f"No file matches {one_line(source)!r}."
        raise InputError(problem, remedy="Check the folder and the extension.", reason="not_found")
    return files


def check_cases(cases: Sequence[Case], settings: Settings, *folders: Path) -> None:
    """A case can name metrics, and a JSON Schema, which is sought in the root and `folders`."""
    for case in cases:
        turns = (turn.get("checks") for turn in case.turns or () if isinstance(turn, dict))
        for entry in filter(None, (case.checks, *turns)):
            for part in entry if isinstance(entry, list) else [entry]:
                # What does not parse is no check, and is refused or passed over when it is loaded.
                with suppress(ValidationError):
                    check_metrics(MetricsSection(metrics=part), settings, settings.root / FOLDER)
    forms = ((case.constraints or {}).get("output_format") for case in cases)
    named = {str(form.get("json_schema_ref") or "") for form in forms if isinstance(form, dict)}
    for reference in filter(None, named):
        for folder in (settings.root, Path.cwd(), *folders):
            check_path(folder / reference, settings)


def check_metrics(spec: SuiteSpec | MetricsSection, settings: Settings, folder: Path) -> None:
    files = authored_files(folder, settings.root)
    for key, entry in spec.metrics.items():
        if ":" in (name := str(key if entry.metric is None else entry.metric)):
            raise InputError(
                f"{one_line(name)!r} names Python code, which a client may not run.",
                remedy="Choose from list_metrics, or describe a metric with author_metric.",
                reason="code_refused",
            )
        if file := files.get(plain_name(name)):
            check_path(file, settings)


def _refused(problem: str) -> InputError:
    remedy = "Give a path from the project folder, or the content itself."
    return InputError(problem, remedy=remedy, reason="path_refused")
