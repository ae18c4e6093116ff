"""Saving runs, and finding and comparing earlier ones."""

import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.summary import BaselineChange
from pytest_verdict.storage.connect import shared_store
from pytest_verdict.storage.database import StorageError
from pytest_verdict.storage.history import History
from pytest_verdict.suites.baseline import compare_with_baseline


def find_run(reference: str, settings: Settings, *, as_baseline: bool = False) -> Run:
    """The run in a result file, or else the saved one with this id or label."""
    path = Path(reference)
    if path.suffix == ".json" or ("/" in reference and path.is_file()):
        # An ini setting is relative to the root, wherever pytest is run from.
        return Run.read(path if path.exists() else settings.root / path)
    with History(settings) as history:
        return history.load(reference, as_baseline=as_baseline)


def find_baseline(settings: Settings) -> Run | None:
    if settings.baseline is None:
        return None
    try:
        return find_run(settings.baseline, settings, as_baseline=True)
    except VerdictError as error:
        error.where = error.where or settings.origins.get("baseline")
        raise


def compare_runs(before: Run, after: Run) -> dict[str, BaselineChange]:
    """For each suite that `after` judged, how it has changed."""
    judged = (suite for suite in after.suites if suite.cases)
    return {suite.name: compare_with_baseline(suite, before) for suite in judged}


def save_run(run: Run, settings: Settings) -> Iterator[str]:
    """Keep `run` in the history, and yield lines that say so. Failing to is only a warning."""
    if settings.store == "none" or run.dry_run or not any(suite.cases for suite in run.suites):
        return
    places = [settings, replace(settings, store=None)] if shared_store(settings) else [settings]
    for place in places:
        try:
            with History(place) as history:
                history.save(run)
        except StorageError as error:
            yield f"Warning: the run was not saved there. {error}"
        else:
            yield f"Saved run {run.run_id}" + ("" if place is settings else " locally instead")
            return


def current_commit(root: Path) -> str | None:
    try:
        command = ["git", "rev-parse", "HEAD"]
        done = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode().strip()
