"""What a metric is, and the one place where one is applied to a case."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import FatalError, InputError, VerdictError
from pytest_verdict.core.score import DEFAULT_THRESHOLD, Score
from pytest_verdict.judges.backend import Ability, Backend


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

    def require_fields(self, case: Case, *, where: object = None) -> None:
        """Raise unless `case` has all that this metric needs."""
        for need in self.needs:
            names = need.split("|")
            if all(getattr(case, name) is None for name in names):
                raise _missing_field(self.name, names, case, where)

    async def score(self, case: Case, judge: Backend) -> Score:
        """Score `case`. Whatever stops just this case becomes a score with the status `error`."""
        try:
            self.require_fields(case)
            if "actual_output" in self.needs and not (case.actual_output or "").strip():
                score = Score(0.0, "The output is empty.")
            else:
                score = await self.function(case, judge, **self.options)
        except FatalError:
            raise
        except VerdictError as error:
            score = Score.from_error(error)
        return score.held_to(self.threshold)


def _missing_field(metric: str, names: list[str], case: Case, where: object) -> InputError:
    columns = case.origin.columns if case.origin else ()
    found = f" Columns found: {', '.join(columns)}." if columns else ""
    return InputError(
        f"{metric} needs {' or '.join(names)}, which this case lacks.{found}",
        remedy=f"Fill it in, or name its column with `columns: {{{names[0]}: COLUMN}}`.",
        where=where,
        reason="missing_field",
    )
