"""Saving a run's cases, with their fresh outputs, as golden sets."""

import re
from collections.abc import Iterator
from typing import Literal

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.reports.files import shown_path
from pytest_verdict.storage.database import make_home

_FORMATS: dict[str, Literal["jsonl", "csv"]] = {"jsonl": "jsonl", "csv": "csv"}


def check_export(settings: Settings) -> None:
    if settings.export and settings.export.lower() not in _FORMATS:
        raise InputError(
            f"Unknown format {settings.export!r}.",
            remedy=suggest(settings.export, _FORMATS),
            where=settings.origins.get("export"),
        )


def export_cases(run: Run, settings: Settings) -> Iterator[str]:
    if not (format := _FORMATS.get((settings.export or "").lower())):
        return
    from pytest_verdict.datasets.writing import write_cases

    for suite in run.suites:
        if suite.cases and suite.plan.kind != "records":
            stem = re.sub(r"[^\w-]+", "-", re.sub(r"(\.eval)?\.\w+(?=$|::)", "", suite.name))
            path = make_home(settings.home) / "exports" / f"{stem.strip('-')}.{format}"
            path.parent.mkdir(exist_ok=True)
            cases = [
                Case.model_validate(result, from_attributes=True).replace(id=result.name)
                if result.candidate
                else result
                for result in suite.cases
            ]
            write_cases(cases, path, format)
            yield f"Exported {suite.name} to {shown_path(path)}"
