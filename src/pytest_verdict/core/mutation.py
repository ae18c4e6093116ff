"""Faults that `--evals-mutate` plants in passing cases, and what became of them."""

from pydantic import BaseModel, Field

from pytest_verdict.core.summary import Interval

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
