"""Figures about many cases: tallies, agreement with labels, changes, and planted faults.

Every interval is a 95% one.
"""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

from pytest_verdict.core.score import Score, Status
from pytest_verdict.core.text import count, decimals

Interval = tuple[float, float]


def with_interval(value: float | None, interval: Interval | None) -> str:
    if value is None:
        return "-"
    return decimals(value) + (f" [{interval[0]:.2f}, {interval[1]:.2f}]" if interval else "")


class Estimate(BaseModel):
    value: float
    interval: Interval


class Tally(BaseModel):
    """One metric over some cases. The mean is of the `scored` ones; the rest are counted beside."""

    mean: float | None = None
    interval: Interval | None = None
    scored: int = 0
    passed: int = 0
    errors: int = 0
    not_applicable: int = 0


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


class Disagreement(BaseModel):
    id: str
    label: bool
    value: float
    note: str = ""
    # For an answer that the system no longer gives: its id, file, line and question.
    earlier: str | None = None

    def title(self, titles: Mapping[str, str]) -> str:
        """`titles` has those of the run's own cases."""
        return self.earlier or titles[self.id]


class Agreement(BaseModel):
    """How the judge's passes and fails compare with the rows' labels.

    With too few labels, or only one class, `problem` says so and there are no figures.
    """

    labelled: int
    # How many of those are about answers that the system no longer gives.
    earlier: int = 0
    # Labels that are left out, because the judge is shown their rows as examples.
    examples: int = 0
    problem: str | None = None
    balanced_accuracy: Estimate | None = None
    kappa: Estimate | None = None
    # Of the rows labelled good, the share that the judge failed; of the bad, the share it passed.
    false_alarms: Estimate | None = None
    misses: Estimate | None = None
    disagreements: list[Disagreement] = Field(default_factory=list)
    suggested_threshold: float | None = None
    # The balanced accuracy of choosing a threshold that way, on rows held out from the choice.
    suggested_accuracy: float | None = None
    # Only when some rows have no label. It is right if the labelled ones were picked at random.
    corrected_pass_rate: Estimate | None = None

    @property
    def basis(self) -> str:
        """What the figures rest on, as in "30 labels, 12 of earlier answers"."""
        parts = [count(self.labelled, "label")]
        parts += [f"{self.earlier:,} of earlier answers"] if self.earlier else []
        parts += [f"{count(self.examples, 'example')} left out"] if self.examples else []
        return ", ".join(parts)


class MetricSummary(Tally):
    threshold: float = 0.0
    by_tag: dict[str, Tally] = Field(default_factory=dict)
    by_candidate: dict[str, Tally] = Field(default_factory=dict)
    # With repeats, by k: the chance that one of k tries passes, and that all k do.
    pass_at_k: dict[int, Estimate] = Field(default_factory=dict)
    pass_all_k: dict[int, Estimate] = Field(default_factory=dict)
    agreement: Agreement | None = None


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
    # The earlier and the later tool calls, if they differ.
    calls: tuple[str, str] | None = Field(default=None, exclude_if=lambda calls: not calls)
    scores: dict[str, ScoreChange] = Field(default_factory=dict)


class MetricChange(BaseModel):
    """One metric against a baseline, over the cases that pair. An abstention counts as 0."""

    paired: int
    # In a comparison, the figures are those of the candidate or pair whose drop is clearest.
    candidate: str | None = None
    before: float | None = None
    after: float | None = None
    # One-sided: the chance of a drop this large if nothing had changed.
    p_value: float | None = None
    p_gain: float | None = None
    broke: list[str] = Field(default_factory=list)
    fixed: list[str] = Field(default_factory=list)
    # Why the two runs cannot be compared on this metric.
    problem: str | None = None
    # Each with its own p, not corrected for the others.
    by_candidate: dict[str, "MetricChange"] = Field(default_factory=dict)


class BaselineChange(BaseModel):
    """A suite against its earlier self. Cases are named by their item names."""

    run_id: str
    label: str | None = None
    added: list[str] = Field(default_factory=list)
    removed: list[str] = Field(default_factory=list)
    changed: list[str] = Field(default_factory=list)
    metrics: dict[str, MetricChange] = Field(default_factory=dict)
    moved: list[MovedCase] = Field(default_factory=list)
    # The id and question of each case that was added, removed or changed.
    captions: dict[str, str] = Field(default_factory=dict)
    # Says so when the earlier run judged only part of the suite.
    partial: str | None = None


MIN_CAUGHT = "min_caught"
# Each kind, as a sentence speaks of it.
KINDS = {
    "abstention": "an answer that declines",
    "other_answer": "another question's answer",
    "wrong_number": "a changed figure",
    "negation": "a negated statement",
    "invention": "an invented sentence",
    "no_retrieval": "an empty retrieval",
    "dropped_tool_call": "a dropped tool call",
    "wrong_argument": "a wrong argument",
}


class PlantedFault(BaseModel, defer_build=True):
    kind: str
    # The part that was spoilt: the answer, the passages or the calls.
    before: str
    after: str
    caught_by: list[str] = Field(default_factory=list)
    # Why a metric could not score it, if no other caught it.
    error: str | None = None


class Planting(BaseModel, defer_build=True):
    """What was done to one case."""

    faults: list[PlantedFault] = Field(default_factory=list)
    # For each kind that would not surely be a fault here, the reason.
    skipped: dict[str, str] = Field(default_factory=dict)


class FaultTally(BaseModel, defer_build=True):
    """One kind of fault over a suite, or all kinds. An error is not a catch."""

    planted: int = 0
    caught: int = 0
    errors: int = 0
    interval: Interval | None = None
    # How many each metric caught.
    caught_by: dict[str, int] = Field(default_factory=dict)
    # In how many of the sampled cases each reason ruled it out.
    skipped: dict[str, int] = Field(default_factory=dict)


class MutationPlan(BaseModel, defer_build=True):
    most_faults: int
    seed: int
