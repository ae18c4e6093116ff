"""A run's cases, the worst first."""

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.run import Run, SuiteResult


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
