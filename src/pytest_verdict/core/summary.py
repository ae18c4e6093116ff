"""Figures about many cases. Every interval is a 95% one."""

from collections.abc import Mapping

from pydantic import BaseModel, Field

from pytest_verdict.core.changes import MovedCase
from pytest_verdict.core.text import count

Interval = tuple[float, float]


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
