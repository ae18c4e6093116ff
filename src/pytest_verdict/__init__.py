"""LLM evals as ordinary pytest tests.

Every pytest run imports this package, so its names are imported only when they are asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_verdict.core.case import Case
    from pytest_verdict.core.errors import VerdictError
    from pytest_verdict.core.score import Score
    from pytest_verdict.datasets import load_cases
    from pytest_verdict.engine.custom import metric
    from pytest_verdict.engine.judge import Judge
    from pytest_verdict.graders import grade
    from pytest_verdict.records.store import RecordStore
    from pytest_verdict.suites.suite import Suite

__all__ = [
    "Case",
    "Judge",
    "RecordStore",
    "Score",
    "Suite",
    "VerdictError",
    "grade",
    "load_cases",
    "metric",
]

_HOMES = {
    "Case": "core.case",
    "Judge": "engine.judge",
    "RecordStore": "records.store",
    "Score": "core.score",
    "Suite": "suites.suite",
    "VerdictError": "core.errors",
    "grade": "graders",
    "load_cases": "datasets",
    "metric": "engine.custom",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
