"""Saving runs, finding and comparing earlier ones, and ordering their cases."""

import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_verdict.analysis.baseline import compare_with_baseline
from pytest_verdict.core.errors import InputError, VerdictError, suggest
from pytest_verdict.core.run import CaseResult, Run, SuiteResult
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.summary import BaselineChange
from pytest_verdict.storage.connect import shared_store
from pytest_verdict.storage.database import StorageError
from pytest_verdict.storage.history import History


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
    return {suite.name: compare_suite(before, suite) for suite in after.suites if suite.cases}


def compare_suite(before: Run, suite: SuiteResult) -> BaselineChange:
    """As the gate does, but over whatever cases the two share: this decides nothing."""
    earlier = [each for each in before.suites if each.name == suite.name]
    if any(len(each.cases) < len(each.plan.all_items) for each in (suite, *earlier)):
        partial = suite.plan.model_copy(update={"selection": "partial"})
        suite = suite.model_copy(update={"plan": partial})
    return compare_with_baseline(suite, before)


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


def current_commit(root: Path) -> str | None:
    try:
        command = ["git", "rev-parse", "HEAD"]
        done = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode().strip()


def worst_first(run: Run, metric: str | None = None) -> list[tuple[SuiteResult, CaseResult]]:
    """Given a `metric`, only the cases that have it, with only that score."""
    rows = [(suite, case) for suite in run.suites for case in suite.cases]
    if metric is not None:
        known = {name for suite in run.suites for name in suite.metrics}
        if metric not in known:
            problem = f"Run {run.run_id} has no metric {metric!r}."
            raise InputError(problem, remedy=suggest(metric, known), reason="not_found")
        rows = [
            (suite, case.model_copy(update={"scores": {metric: case.scores[metric]}}))
            for suite, case in rows
            if metric in case.scores
        ]
    return sorted(rows, key=lambda row: row[1].margin)
