"""Metrics that users write as plain functions."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.score import DEFAULT_THRESHOLD, Score
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.threads import PausableClock, UserCodeError
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.registry import DECLARED, declaration

F = TypeVar("F", bound=Callable[..., Any])
# Makes the `judge` that a function is given. The clock stands still while that judge works.
LendJudge = Callable[[Backend, PausableClock], object]

# By name, then by the file that defines it: two test modules may use the same name.
_declared: dict[str, dict[Path, Callable[..., Any]]] = {}


@overload
def metric(function: F, /) -> F: ...
@overload
def metric(
    *,
    name: str | None = ...,
    threshold: float = ...,
    needs: Iterable[str] = ...,
    version: str = ...,
    requires: Literal["chat_judge"] | None = ...,
) -> Callable[[F], F]: ...
def metric(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    needs: Iterable[str] = (),
    version: str = "1",
    requires: Literal["chat_judge"] | None = None,
) -> F | Callable[[F], F]:
    """Make a metric of a function that takes a `Case` and returns a bool, a float or a `Score`.

    It may be async, and may take `judge` and options that the suite gives. `needs` names fields
    that a case must have. Change `version` when old and new scores stop being comparable.
    With `requires="chat_judge"`, any other judge is refused before the run.
    """

    def declare(function: F) -> F:
        function.__dict__[DECLARED] = {
            "name": name or function.__name__,
            "threshold": threshold,
            "needs": (needs,) if isinstance(needs, str) else tuple(needs),
            "version": version,
            "asks": "chat" if requires else None,
        }
        path = Path(inspect.getfile(inspect.unwrap(function)))
        _declared.setdefault(name or function.__name__, {})[path] = function
        return function

    return declare if function is None else declare(function)


def declared_metrics(near: Path | None) -> dict[str, Callable[..., Any]]:
    """The `@metric` functions by name. Of namesakes, only one defined in `near` counts."""
    return {
        name: found.get(near) or next(iter(found.values()))  # type: ignore[arg-type]
        for name, found in _declared.items()
        if near in found or len(found) == 1
    }


@dataclass(eq=False)
class CustomFunction:
    """Calls a user's function as a built-in metric's would be called."""

    function: Callable[..., Any]
    name: str
    runtime: Runtime
    timeout: float | None
    lend_judge: LendJudge

    def __post_init__(self) -> None:
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        self.takes_judge = any(p.name == "judge" for p in named)
        self.takes_any_option = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self.options = [p.name for p in named if p.name != "judge"]
        self.required = [p.name for p in named if p.name != "judge" and p.default is p.empty]

    async def __call__(self, case: Case, judge: Backend, /, **options: Any) -> Score:
        if self.takes_judge:
            # It takes no slot, since it may call other custom metrics that need one.
            return await self._score(case, judge, options)
        if self.runtime.settings.dry_run:
            raise VerdictError("Not run in a dry run.", reason="dry_run")
        async with self.runtime.user_code.turn(self.runtime.metric_slots):
            return await self._score(case, judge, options)

    async def _score(self, case: Case, judge: Backend, options: dict[str, Any]) -> Score:
        what, timeout = f"The metric {self.name}", self.timeout
        try:
            async with asyncio.timeout(timeout) as deadline:
                if self.takes_judge:
                    options["judge"] = self.lend_judge(judge, PausableClock(deadline, timeout))
                call = partial(self.function, case, **options)
                result = await self.runtime.user_code.call(call, what, reason="metric_error")
        except TimeoutError:
            raise VerdictError(
                f"{what} gave no score within {timeout:g} s.",
                remedy="Allow more with `timeout:` or --evals-timeout.",
                reason="metric_error",
            ) from None
        except UserCodeError as error:
            raise error.original if isinstance(error.original, VerdictError) else error from None
        if isinstance(result, Score):
            return result
        # NumPy's booleans are not registered as numbers.
        if isinstance(result, bool) or type(result).__name__ in ("bool", "bool_"):
            return Score(float(bool(result)), f"{self.name} returned {bool(result)}.")
        if isinstance(result, Real) and 0 <= float(result) <= 1:
            return Score(float(result), f"{self.name} returned {float(result):g}.")
        raise VerdictError(
            f"{what} returned {result!r:.80}.",
            remedy="Return a bool, a number from 0 to 1, or a Score.",
            reason="metric_error",
        )


def custom_metric(
    function: Callable[..., Any], runtime: Runtime, timeout: float | None, lend_judge: LendJudge
) -> Metric:
    declared = declaration(function)
    name = declared.name
    if unknown := set(declared.needs) - set(Case.model_fields):
        problem = f"{name} needs {unknown.pop()!r}, which is not a field of a case."
        raise InputError(problem, remedy=f"Choose from: {', '.join(Case.model_fields)}.")
    if not 0 <= declared.threshold <= 1:
        problem = f"The threshold of {name} is {declared.threshold}."
        raise InputError(problem, remedy="Give a number from 0 to 1, as 0.8.")
    wrapped = CustomFunction(function, name, runtime, timeout, lend_judge)
    return replace(declared, function=wrapped, is_raw=False)
