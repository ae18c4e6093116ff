"""A metric."""

from collections.abc import Sequence

from pytest_verdict import Case, Score, metric
from pytest_verdict.extend import hookimpl


@metric(needs=["actual_output"], threshold=1.0)
def plain_words(case: Case, avoid: Sequence[str] = ("leverage", "synergy")) -> Score:
    """The answer uses no jargon."""
    used = [word for word in avoid if word in (case.actual_output or "").lower()]
    return Score(float(not used), f"Jargon: {', '.join(used) or 'none'}.")


@hookimpl
def verdict_metrics() -> list[object]:
    return [plain_words]
