"""What came of one case."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import Inference, Pair
from pytest_verdict.core.plan import item_name
from pytest_verdict.core.score import Score
from pytest_verdict.core.usage import Usage

Outcome = Literal["passed", "failed", "tolerated", "not_applicable", "error"]


class Attempt(BaseModel):
    """One of a case's repeats."""

    actual_output: str | None = None
    retrieval_context: list[str] | None = None
    latency: float | None = None
    scores: dict[str, Score] = Field(default_factory=dict)


class CaseResult(Case, frozen=False, extra="ignore"):
    """The case as it was judged, with its scores.

    A metric that does not concern this case has no entry in `scores`. With repeats, a score's value
    is their mean, while the output and the claims are those of the worst repeat.
    """

    id: str
    candidate: str | None = None
    outcome: Outcome = "error"
    scores: dict[str, Score] = Field(default_factory=dict)
    repeats: list[Attempt] = Field(default_factory=list)
    thinking: str | None = None
    # Whether a failure lies with the `retriever`, the `generator` or `both`, where that is known.
    blame: Literal["retriever", "generator", "both"] | None = None
    usage: Usage = Field(default_factory=Usage)
    # In a comparison, an item is one candidate's answer or a pair of answers.
    inference: Inference | None = None
    pair: Pair | None = None

    @classmethod
    def of(cls, case: Case, **results: Any) -> Self:
        # The case has been checked already, and checking is a large share of a cheap metric's time.
        # So is `model_construct` inspecting a default's factory, so none is left for it to call.
        fresh = {"scores": {}, "repeats": [], "usage": Usage()}
        return cls.model_construct(**{**vars(case), **fresh, **results})

    @property
    def name(self) -> str:
        return item_name(self.id, self.candidate)

    def share_not_applicable(self, metric: str) -> float:
        """Of this case's repeats, or 0 or 1 without any. The score's mean leaves those out."""
        scores = [attempt.scores[metric] for attempt in self.repeats if metric in attempt.scores]
        scores = scores or [self.scores[metric]]
        return sum(score.status == "not_applicable" for score in scores) / len(scores)

    @property
    def margin(self) -> float:
        """How far the worst score is above its threshold. Sort by it to put the worst first."""
        return min(
            (
                -2.0 if score.value is None else score.value - score.threshold
                for score in self.scores.values()
                if score.status != "not_applicable"
            ),
            default=2.0,
        )
