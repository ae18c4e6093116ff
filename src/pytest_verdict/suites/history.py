"""Finding earlier runs."""

from pathlib import Path

from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings


def find_baseline(settings: Settings) -> Run | None:
    return Run.read(Path(settings.baseline)) if settings.baseline else None
