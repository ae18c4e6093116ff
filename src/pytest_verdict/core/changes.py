"""How one case has moved between two runs."""

from typing import Literal

from pydantic import BaseModel, Field

from pytest_verdict.core.score import Status

# The gravest first. `dropped` and `rose` are on one side of the threshold in both runs.
Movement = Literal["broke", "unscored", "dropped", "fixed", "rose"]


class ScoreChange(BaseModel, defer_build=True):
    """Both statuses are at the later run's threshold."""

    movement: Movement
    before: float | None = None
    after: float | None = None
    status_before: Status
    status_after: Status
    threshold: float


class MovedCase(BaseModel, defer_build=True):
    """A case with its earlier and later answer, and those of its scores that moved."""

    # The item name, by which runs are paired, and the id as it was written.
    name: str
    title: str
    movement: Movement
    question: str = ""
    before: str | None = None
    after: str | None = None
    scores: dict[str, ScoreChange] = Field(default_factory=dict)
