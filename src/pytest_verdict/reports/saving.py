"""Keeping a finished run, as reports, exports and in the history, and finding it again.

Paths are checked beforehand, so that no paid result is lost.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.files import (
    REPORT_KINDS,
    baseline_file,
    files_read,
    is_same_file,
    make_home,
    shown_path,
    withdraw,
    write_whole,
    writing_to,
)
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count
from pytest_verdict.storage.database import StorageError
from pytest_verdict.storage.history import History, is_sound
from pytest_verdict.storage.store import shared_store

_GOLDEN_SETS: dict[str, Literal["jsonl", "csv"]] = {"jsonl": "jsonl", "csv": "csv"}


class Outputs:
    """All that a run is to write, checked before it starts. `inputs` must not be written over."""

    def __init__(self, settings: Settings, inputs: Sequence[Path] = ()) -> None:
        self._settings = settings
        check_report_paths(settings, inputs)
        if settings.export:
            from pytest_verdict.records.export import exporter_named

            with _blaming(settings, "export"):
                exporter_named(settings.export)
        shared_store(settings)
        self.baseline: Run | None = None
        if settings.baseline is not None:
            with _blaming(settings, "baseline"):
                self.baseline = find_run(settings.baseline, settings, as_baseline=True)

    def write(self, run: Run) -> tuple[list[str], list[str]]:
        """What was written, and what could not be. One failure does not cost the others."""
        settings = self._settings
        run.commit = run.commit or current_commit(settings.root)
        run.accepted = settings.accept_baseline
        written: list[str] = []
        problems = []
        if (
            settings.json
            and is_same_file(settings.json, baseline_file(settings))
            and not is_sound(run)
        ):
            written.append(f"Kept {shown_path(settings.json)} as the baseline: {_why_unsound(run)}")
            settings = replace(settings, json=None)
        for step in (write_reports, _write_comparisons, _export_cases, _save):
            try:
                written.extend(step(run, settings))
            except (VerdictError, OSError) as error:
                problems.append(f"Not written: {error}")
        return written, problems


@contextmanager
def _blaming(settings: Settings, name: str) -> Iterator[None]:
    """An error that has no place of its own is put down to where this setting was given."""
    try:
        yield
    except VerdictError as error:
        error.where = error.where or settings.origins.get(name)
        raise


def find_run(reference: str, settings: Settings, *, as_baseline: bool = False) -> Run:
    """The run in a result file, or else the saved one with this id or label."""
    path = Path(reference)
    if path.suffix == ".json" or ("/" in reference and path.is_file()):
        # An ini setting is relative to the root, wherever pytest is run from.
        return Run.read(path if path.exists() else settings.root / path)
    with History(settings) as history:
        return history.load(reference, as_baseline=as_baseline)


def current_commit(root: Path) -> str | None:
    try:
        command = ["git", "rev-parse", "HEAD"]
        done = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode().strip()


class Saved(NamedTuple):
    """Where a run was kept, if anywhere, and the stores that refused it."""

    place: Literal["store", "fallback"] | None
    errors: list[StorageError]


def save_run(run: Run, settings: Settings) -> Saved:
    """Keep `run` in the history, or in the local one if the shared one cannot be reached."""
    errors: list[StorageError] = []
    if settings.store == "none" or run.dry_run or not any(suite.cases for suite in run.suites):
        return Saved(None, errors)
    places = [settings, replace(settings, store=None)] if shared_store(settings) else [settings]
    for place in places:
        try:
            with History(place) as history:
                history.save(run)
        except StorageError as error:
            errors.append(error)
        else:
            return Saved("store" if place is settings else "fallback", errors)
    return Saved(None, errors)


def _save(run: Run, settings: Settings) -> Iterator[str]:
    saved = save_run(run, settings)
    yield from (f"Warning: the run was not saved there. {error}" for error in saved.errors)
    if saved.place:
        yield f"Saved run {run.run_id}" + (" locally instead" if saved.place == "fallback" else "")
        if (run.label or run.accepted) and run.shard is None and not is_sound(run):
            yield f"It will not serve as a baseline: {_why_unsound(run)}"


def _why_unsound(run: Run) -> str:
    if is_sound(run.model_copy(update={"accepted": True})):
        return "this run did not pass. To accept it as it is, add --evals-accept-baseline."
    return "only a whole run with no errors or lost cases can be one."


def check_report_paths(settings: Settings, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written, or that is to be read, before any money is spent."""
    taken: dict[Path, str] = {}
    read = [*inputs, *files_read(settings)]
    for kind, path in _wanted(settings):
        refusal = partial(
            InputError, remedy="Choose another path.", where=settings.origins.get(kind)
        )
        if (other := taken.setdefault(path.resolve(), kind)) != kind:
            problem = f"The {other} and {kind} reports would both be written to {path}."
            raise refusal(problem, remedy="Give each a path.")
        # A result file may be its own baseline: `Outputs` replaces it only with a sound run.
        baseline = None if kind == "json" else baseline_file(settings)
        if any(is_same_file(path, other) for other in (*read, baseline)):
            raise refusal(
                f"The {kind} report would overwrite {shown_path(path)}, which is an input."
            )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                path.open("a", encoding="utf-8").close()
            else:
                tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise refusal(f"Cannot write {path} ({error.strerror}).") from None


def _wanted(settings: Settings) -> list[tuple[str, Path]]:
    return [(kind, path) for kind in REPORT_KINDS if (path := getattr(settings, kind))]


def write_reports(run: Run, settings: Settings) -> Iterator[str]:
    """Write each report, and yield a line that says where it is. One failure costs no other."""
    failures = []
    for kind, path in _wanted(settings):
        try:
            _write_report(path, _render(kind, run).encode(), settings)
        except InputError as error:
            failures.append(str(error))
        else:
            yield f"Wrote {shown_path(path)}"
    if failures:
        raise InputError("\n".join(failures))


def _render(kind: str, run: Run) -> str:
    if kind == "html":
        from pytest_verdict.reports.html.pages import render_html

        return render_html(run)
    if kind == "markdown":
        from pytest_verdict.reports.markdown import render_markdown

        return render_markdown(run)
    return run.model_dump_json(indent=1) + "\n"


def _write_report(path: Path, content: bytes, settings: Settings) -> None:
    if is_same_file(path, baseline_file(settings)):
        write_whole(path, content)
    else:
        with writing_to(path):
            try:
                path.write_bytes(content)
            except OSError:
                # Half a report could be taken for a whole one, and holds space that others need.
                withdraw(path)
                raise


def _write_comparisons(run: Run, settings: Settings) -> Iterator[str]:
    if any(suite.plan.comparison for suite in run.suites):
        from pytest_verdict.reports.comparison_files import write_comparison_reports

        yield from write_comparison_reports(run, settings)


def _export_cases(run: Run, settings: Settings) -> Iterator[str]:
    if not settings.export or run.dry_run:
        return
    from pytest_verdict.records.folder import is_from_record

    format = _GOLDEN_SETS.get(settings.export.lower())
    exported = False
    for suite in (suite for suite in run.suites if suite.cases):
        if format and suite.plan.kind != "records":
            yield _export_golden_set(
                suite, _export_path(run, suite, f".{format}", settings), format
            )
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
    from pytest_verdict.records.export import export, exporter_named
    from pytest_verdict.records.folder import entries_behind

    exporter = exporter_named(format)
    # Under a target, a failure is the model's. Under the checks, it is the record's own.
    is_check = suite.plan.kind == "records"
    failed = {case.id for case in suite.cases if is_check and case.outcome in ("failed", "error")}
    entries = entries_behind([c for c in suite.cases if c.id not in failed], settings.root)
    path = _export_path(
        run, suite, f"{'.records' if is_check else '.suite'}{exporter.suffix}", settings
    )
    done = export(entries, exporter, path)
    yield f"Exported {count(done.record_count, 'record')} of {suite.name} to {shown_path(path)}"
    yield from (f"  left out {id}: It failed its test." for id in sorted(failed))
    yield from (f"  left out {one.id}: {one.why}" for one in done.left_out)


def _export_path(run: Run, suite: SuiteResult, suffix: str, settings: Settings) -> Path:
    """Named after the suite, with a number if that is not enough to tell it from another."""
    namesakes = [other.name for other in run.suites if _stem(other) == _stem(suite)]
    number = f"-{namesakes.index(suite.name) + 1}" if namesakes[0] != suite.name else ""
    name = f"{_stem(suite) or settings.root.name}{number}{suffix}"
    return make_home(settings.home) / "exports" / name


def _stem(suite: SuiteResult) -> str:
    return re.sub(r"[^\w-]+", "-", re.sub(r"(\.eval)?\.\w+(?=$|::)", "", suite.name)).strip("-")
