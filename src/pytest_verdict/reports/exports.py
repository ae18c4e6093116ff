"""`--evals-export`: a run's records for other tools, and its cases as golden sets."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count
from pytest_verdict.reports.files import shown_path
from pytest_verdict.storage.database import make_home

_GOLDEN_SETS: dict[str, Literal["jsonl", "csv"]] = {"jsonl": "jsonl", "csv": "csv"}


def check_export(settings: Settings) -> None:
    if settings.export:
        from pytest_verdict.records.exporting import exporter_named

        try:
            exporter_named(settings.export)
        except InputError as error:
            error.where = settings.origins.get("export")
            raise


def export_cases(run: Run, settings: Settings) -> Iterator[str]:
    if not settings.export or run.dry_run:
        return
    from pytest_verdict.records.cases import is_from_record

    format = _GOLDEN_SETS.get(settings.export.lower())
    exported = False
    for suite in (suite for suite in run.suites if suite.cases):
        if format and suite.plan.kind != "records":
            yield _export_golden_set(suite, _path(run, suite, f".{format}", settings), format)
        elif is_from_record(suite.cases[0], settings.root):
            yield from _export_records(run, suite, settings.export, settings)
        else:
            continue
        exported = True
    if not (exported or format):
        raise InputError(
            f"Only eval records can be exported as {settings.export}, and this run had none.",
            remedy="Name a folder of records, or export the cases as jsonl or csv.",
        )


def _export_golden_set(suite: SuiteResult, path: Path, format: Literal["jsonl", "csv"]) -> str:
    from pytest_verdict.datasets.writing import write_cases

    cases = [
        Case.model_validate(result, from_attributes=True).replace(id=result.name)
        if result.candidate
        else result
        for result in suite.cases
    ]
    write_cases(cases, path, format)
    return f"Exported {suite.name} to {shown_path(path)}"


def _export_records(run: Run, suite: SuiteResult, format: str, settings: Settings) -> Iterator[str]:
    from pytest_verdict.records.cases import entries_behind
    from pytest_verdict.records.exporting import export, exporter_named

    exporter = exporter_named(format)
    # Under a target, a failure is the model's. Under the checks, it is the record's own.
    is_check = suite.plan.kind == "records"
    failed = {case.id for case in suite.cases if is_check and case.outcome in ("failed", "error")}
    entries = entries_behind([c for c in suite.cases if c.id not in failed], settings.root)
    path = _path(run, suite, f"{'.records' if is_check else '.suite'}{exporter.suffix}", settings)
    done = export(entries, exporter, path)
    yield f"Exported {count(done.record_count, 'record')} of {suite.name} to {shown_path(path)}"
    yield from (f"  left out {id}: It failed its test." for id in sorted(failed))
    yield from (f"  left out {one.id}: {one.why}" for one in done.left_out)


def _path(run: Run, suite: SuiteResult, suffix: str, settings: Settings) -> Path:
    """Named after the suite, with a number if that is not enough to tell it from another."""
    namesakes = [other.name for other in run.suites if _stem(other) == _stem(suite)]
    number = f"-{namesakes.index(suite.name) + 1}" if namesakes[0] != suite.name else ""
    name = f"{_stem(suite) or settings.root.name}{number}{suffix}"
    return make_home(settings.home) / "exports" / name


def _stem(suite: SuiteResult) -> str:
    return re.sub(r"[^\w-]+", "-", re.sub(r"(\.eval)?\.\w+(?=$|::)", "", suite.name)).strip("-")
