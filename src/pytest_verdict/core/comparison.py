"""A comparison of candidates: what it sets out to do, and what it finds.

Every score here is from 0 to 1. Reports show the rubric's from 1 to 5.
"""

from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from pytest_verdict.core.score import Score
from pytest_verdict.core.summary import Estimate, Tally
from pytest_verdict.core.usage import Usage

Mode = Literal["absolute", "pairwise", "hybrid"]
Conclusion = Literal["better", "worse", "cannot tell"]

RUBRIC = "rubric."
OVERALL = "rubric.overall"
CONSISTENCY = "rubric.consistency"
# A pair's score: 1 when the candidate wins, 0 when its rival does, and 0.5 for a tie.
PREFERENCE = "preference"
# Keys of `Score.details`: why an answer is unacceptable, and the value that each judge gave.
CRITICAL_ISSUE = "critical_issue"
BY_JUDGE = "by_judge"
# Joins the two names in a pair's.
VERSUS = "-vs-"


class ComparisonPlan(BaseModel, defer_build=True):
    mode: Mode
    # By name: the model, function, URL or column behind it.
    candidates: dict[str, str]
    judges: dict[str, str] = Field(default_factory=dict)
    # The metric by which a case is won or lost.
    decided_by: str
    # Candidates that are only there to be compared with, and metrics that the suite set no bar for.
    controls: list[str] = Field(default_factory=list)
    only_measured: list[str] = Field(default_factory=list)
    rubric: str | None = None
    rubric_hash: str | None = None
    seed: int = 0
    # What a run config said of itself, for the report that it asks for.
    run_config: dict[str, Any] | None = None

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each candidate with each that is listed before it, controls counting as first."""
        names = sorted(self.candidates, key=lambda name: name not in self.controls)
        return [(name, rival) for index, name in enumerate(names) for rival in names[:index]]


class Inference(BaseModel, defer_build=True):
    """What one answer took, on average over its repeats. A reused one counts as it first did.

    `usage` is `None` for an answer that no model of ours gave.
    """

    latency: float | None = None
    usage: Usage | None = None
    # Whether it ran into the user's limit on tokens, in any repeat.
    cut_off: bool = False
    error: str | None = None


class Side(BaseModel, defer_build=True):
    """One candidate's part in a pair."""

    actual_output: str | None = None
    inference: Inference = Field(default_factory=Inference)
    scores: dict[str, Score] = Field(default_factory=dict)


class Vote(BaseModel, defer_build=True):
    """One judge's verdict on a pair, in one repeat. `winner` is `None` for a tie."""

    judge: str
    # The candidate that was shown first, and the one that the judge chose, in each order.
    shown_first: list[str]
    chosen: list[str | None]
    winner: str | None

    @property
    def changed_with_order(self) -> bool:
        return len(set(self.chosen)) > 1

    @property
    def lean(self) -> int:
        """Towards the first answer. A verdict on the merits cancels out, over orders or cases."""
        orders = zip(self.chosen, self.shown_first, strict=True)
        return sum(1 if chosen == first else -1 for chosen, first in orders if chosen)


class Pair(BaseModel, defer_build=True):
    """Two answers to one case. A pair that could not be judged has no votes."""

    candidate: str
    rival: str
    sides: dict[str, Side]
    votes: list[Vote] = Field(default_factory=list)
    winner: str | None = None
    # The candidate that people preferred, or `tie`.
    label: str | None = None

    def favourite(self, judge: str | None = None) -> str | None:
        """The one with more votes: of this judge, or of all."""
        winners = [vote.winner for vote in self.votes if judge in (None, vote.judge)]
        lead = winners.count(self.candidate) - winners.count(self.rival)
        return None if lead == 0 else self.candidate if lead > 0 else self.rival


class Record(BaseModel, defer_build=True):
    wins: int = 0
    losses: int = 0
    ties: int = 0

    def _share(self, part: int) -> float | None:
        total = self.wins + self.losses + self.ties
        return part / total if total else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def win_rate(self) -> float | None:
        return self._share(self.wins)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def loss_rate(self) -> float | None:
        return self._share(self.losses)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tie_rate(self) -> float | None:
        return self._share(self.ties)


class Standing(Record):
    """One candidate over some cases. Its record is against all of the others."""

    cases: int = 0
    failed_inferences: int = 0
    cut_off_answers: int = 0
    critical_issues: int = 0
    metrics: dict[str, Tally] = Field(default_factory=dict)
    mean_latency: float | None = None
    p95_latency: float | None = None
    # Of answering each case once.
    usage: Usage | None = None


class Difference(Record):
    """`candidate` less `rival` on one metric, over the cases in which both have a score."""

    metric: str
    candidate: str
    rival: str
    paired: int
    # The cases that are left out: for an error, or because only one of the two has a score.
    errors: int = 0
    unpaired: int = 0
    mean: Estimate | None = None
    # Two-sided, and then corrected for the number of differences in the comparison.
    p_value: float | None = None
    corrected_p_value: float | None = None
    conclusion: Conclusion = "cannot tell"
    cases_needed: int | None = None


class PositionBias(BaseModel, defer_build=True):
    """Of a judge's verdicts on pairs, how many leaned to the first or the second answer."""

    verdicts: int
    towards_first: int
    towards_second: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def bias(self) -> float:
        return abs(self.towards_first - self.towards_second) / self.verdicts


class JudgeAgreement(BaseModel, defer_build=True):
    """How often two judges gave a pair the same verdict, or an answer the same pass or fail."""

    judges: tuple[str, str]
    metric: str
    compared: int
    rate: Estimate


class LabelAgreement(BaseModel, defer_build=True):
    """How often the verdict on a pair is the one that people gave."""

    labelled: int
    rate: Estimate
    ties: int
    # Leaving out the pairs that the judge called a tie.
    rate_when_decided: Estimate | None = None
    disagreements: list[str] = Field(default_factory=list)


class Failure(BaseModel, defer_build=True):
    case: str
    candidate: str
    kind: Literal["error", "critical issue", "low score"]
    reason: str


class Comparison(BaseModel, defer_build=True):
    candidates: dict[str, Standing]
    differences: list[Difference] = Field(default_factory=list)
    by_task: dict[str, dict[str, Standing]] = Field(default_factory=dict)
    by_length: dict[str, dict[str, Standing]] = Field(default_factory=dict)
    position_bias: dict[str, PositionBias] = Field(default_factory=dict)
    judge_agreement: list[JudgeAgreement] = Field(default_factory=list)
    label_agreement: LabelAgreement | None = None
    # Cases in which one candidate's answer was not the same in every item that used it.
    split_cases: list[str] = Field(default_factory=list)
    # The gravest first.
    notable_failures: list[Failure] = Field(default_factory=list)
