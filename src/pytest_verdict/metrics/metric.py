"""What a metric is, and the one place where one is applied to a case."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict

from pytest_verdict.core.case import Case, missing_field
from pytest_verdict.core.errors import FatalError, InputError, VerdictError
from pytest_verdict.core.score import DEFAULT_THRESHOLD, Score
from pytest_verdict.judges.backend import Ability, Backend

# The attribute in which `@metric` leaves its arguments on a function.
DECLARED = "_verdict_metric"


class Options(BaseModel):
    """What a suite may say under a metric's name."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True
    )

    def needs(self) -> tuple[str, ...]:
        """The fields that a case must have under these options, beside the metric's own."""
        return ()


@dataclass(frozen=True)
class Metric:
    """`function(case, judge, **options)` with what must be known of it before a run.

    Each entry of `needs` is a field of `Case`, or several joined by `|` when any will do.
    `asks` is what the judge must be able to do. `options_model` checks the options that a suite
    gives. A name that ends in `@k` takes its option `k` from there, as in `recall@5`.
    Change `version` when old and new scores stop being comparable.
    """

    name: str
    function: Callable[..., Awaitable[Score]]
    description: str = ""
    needs: tuple[str, ...] = ()
    asks: Ability | None = None
    threshold: float = DEFAULT_THRESHOLD
    version: str = "1"
    options_model: type[BaseModel] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    # A user's function as it was written; see `declaration`.
    is_raw: bool = False
    # With one, the metric is left out for the cases that do not call for it.
    condition: Callable[[Case], bool] | None = None
    # The name was free in an earlier release, so a metric of the user's that has it comes first.
    gives_way: bool = False

    def concerns(self, case: Case) -> bool:
        try:
            return self.condition is None or self.condition(case)
        except InputError:
            return True  # Scoring it reports the fault.

    def has_fields(self, case: Case, *, but: str = "") -> bool:
        return all(self._has(case, need) for need in self.needs if need != but)

    def _has(self, case: Case, need: str) -> bool:
        # A judge would give verdicts all the same, against a question or reference that is blank.
        if self.asks and need in ("input", "expected_output"):
            return bool((case.question if need == "input" else case.expected_output or "").strip())
        return any(getattr(case, name) is not None for name in need.split("|"))

    def require_fields(self, case: Case, *, where: object = None, of: str = "this case") -> None:
        """Raise unless `case` has all that this metric needs."""
        for need in self.needs:
            if not self._has(case, need):
                raise missing_field(self.name, need.split("|"), case, where=where, of=of)

    async def score(self, case: Case, judge: Backend) -> Score:
        """Score `case`. Whatever stops just this case becomes a score with the status `error`."""
        try:
            self.require_fields(case)
            if "actual_output" in self.needs and not (case.actual_output or "").strip():
                # It fails even where the threshold is 0.
                return Score(0.0, "The output is empty.", threshold=max(self.threshold, 0.01))
            score = await self.function(case, judge, **self.options)
        except FatalError:
            raise
        except VerdictError as error:
            score = Score.from_error(error)
        return score.held_to(self.threshold)


def declaration(function: Callable[..., Any]) -> Metric:
    """What is known of a user's function, which must be wrapped before it can score a case."""
    declared: dict[str, Any] = {"name": getattr(function, "__name__", type(function).__name__)}
    declared |= getattr(function, DECLARED, {})
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    return Metric(**declared, function=function, description=summary, is_raw=True)


def plain_name(name: str) -> str:
    """A metric's name as it is registered, however it was typed."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")
