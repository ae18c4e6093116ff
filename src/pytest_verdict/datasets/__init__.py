"""Golden sets: files, URLs and inline rows in, `Case` objects out."""

from pytest_verdict.datasets.loading import load_cases
from pytest_verdict.datasets.sources import source_files

__all__ = ["load_cases", "source_files"]
