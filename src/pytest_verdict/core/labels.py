"""Labels that people gave to answers with `verdict label`, and what a judge made of the same."""

from pathlib import Path

from pydantic import BaseModel

from pytest_verdict.core.score import Score

SUFFIX = ".labels.jsonl"
# The key that holds the format's version on each line.
MARK = "verdict_labels"
_MOST_READ = 1 << 16


class JudgedLabel(BaseModel, defer_build=True):
    """A label, with this run's score for the very answer that it is about."""

    id: str
    metric: str
    # The hash of the labelled answer. A label from a column has none.
    answer: str = ""
    label: bool
    note: str = ""
    score: Score
    # Where the system no longer gives that answer: its id, file, line and question.
    earlier: str | None = None


def is_labels_file(path: Path) -> bool:
    """By content too, since a golden set may have such a name."""
    if not path.name.endswith(SUFFIX):
        return False
    try:
        with path.open("rb") as file:
            return f'"{MARK}"'.encode() in file.read(_MOST_READ)
    except OSError:
        return False
