"""What a metric says about one case."""

import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, astuple, replace
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, computed_field
from pydantic.dataclasses import dataclass

from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.text import plain

Status = Literal["passed", "failed", "error", "not_applicable"]
Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
DEFAULT_THRESHOLD = 0.7

_Plain = BeforeValidator(plain)


def reaches(value: float, threshold: float) -> bool:
    """Whether `value` is at least `threshold`, forgiving the rounding in a sum of floats."""
    return value >= threshold - 1e-9


@dataclass(frozen=True, slots=True)
class Difference:
    """An argument of a tool call, such as `flights[0].date`, that is not as expected.

    The values are JSON text, so that large integers keep their digits. `None` is absent.
    """

    argument: str
    expected: str | None
    actual: str | None


@dataclass(frozen=True, slots=True)
class Claim:
    """One itemised verdict: on a claim, a statement, a passage or a criterion.

    The claim metrics say `supported`, `contradicted` or `unsupported`; others have their own words.
    `span` is a range of characters in the field that `Score.subject` names. `faulty` marks a
    verdict that lowered the score.

    In a conversation, `turn` is an index into `Case.transcript`, and `span` is then within that
    turn's content. `call` is an index into that turn's tool calls.
    """

    text: Annotated[str, _Plain]
    verdict: str
    _: KW_ONLY
    span: tuple[int, int] | None = None
    probability: Fraction | None = None
    evidence: Annotated[str | None, _Plain] = None
    justification: Annotated[str | None, _Plain] = None
    faulty: bool = False
    turn: int | None = None
    call: int | None = None
    differences: tuple[Difference, ...] = ()
    # The judge that gave this verdict, where it is not the one that was named.
    judged_by: str | None = None


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Score:
    """A value from 0 to 1, higher being better, or the reason why there is none.

    It compares like its value, and is true when it reaches its threshold.
    """

    value: Fraction | None
    reason: Annotated[str, _Plain] = ""
    _: KW_ONLY
    threshold: Fraction = DEFAULT_THRESHOLD
    claims: tuple[Claim, ...] = ()
    subject: str = "actual_output"
    error: str | None = None
    details: Annotated[dict[str, Any], _Plain] = Field(default_factory=dict)

    @classmethod
    def not_applicable(cls, reason: str) -> Self:
        """There was nothing to judge. It is counted and shown, and left out of the mean."""
        return cls(None, reason)

    @classmethod
    def from_error(cls, error: VerdictError) -> Self:
        """The judge, target, grader or budget gave out."""
        return cls(None, str(error), error=error.reason)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        if self.error is not None:
            return "error"
        if self.value is None:
            return "not_applicable"
        return "passed" if reaches(self.value, self.threshold) else "failed"

    def held_to(self, threshold: float) -> Self:
        return self if threshold == self.threshold else replace(self, threshold=threshold)

    def __float__(self) -> float:
        __tracebackhide__ = True
        if self.value is None:
            raise VerdictError(f"This score has no value ({self.status}): {self.reason}")
        return self.value

    def __bool__(self) -> bool:
        __tracebackhide__ = True
        return reaches(float(self), self.threshold)

    def _compare(self, holds: Callable[[Any, Any], bool], other: "float | Score") -> bool:
        __tracebackhide__ = True
        return holds(round(float(self) - float(other), 9), 0)

    def __ge__(self, other: "float | Score") -> bool:
        __tracebackhide__ = True
        return self._compare(operator.ge, other)

    def __gt__(self, other: "float | Score") -> bool:
        __tracebackhide__ = True
        return self._compare(operator.gt, other)

    def __le__(self, other: "float | Score") -> bool:
        __tracebackhide__ = True
        return self._compare(operator.le, other)

    def __lt__(self, other: "float | Score") -> bool:
        __tracebackhide__ = True
        return self._compare(operator.lt, other)

    def __eq__(self, other: object) -> bool:
        __tracebackhide__ = True
        if isinstance(other, Score):
            return astuple(self) == astuple(other)
        if isinstance(other, int | float):
            return self._compare(operator.eq, other)
        return NotImplemented

    def __repr__(self) -> str:
        shown = self.status if self.value is None else f"{self.value:.2f}"
        return f"Score({shown})"


Reduction = Literal["mean", "majority_vote", "worst_case"]
