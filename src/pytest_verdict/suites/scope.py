"""The run and the test that a `Judge` finds itself in, if any."""

import atexit
from dataclasses import dataclass, field
from pathlib import Path

from pytest_verdict.core.account import Cap
from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.plan import MetricPlan
from pytest_verdict.core.score import Score
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.usage import Usage
from pytest_verdict.suites.runtime import Runtime


@dataclass
class Scorecard:
    """What one plain test has scored and spent."""

    path: Path
    caps: tuple[Cap, ...] = ()
    usage: Usage = field(default_factory=Usage)
    cases: list[tuple[Case, dict[str, Score]]] = field(default_factory=list)
    metrics: dict[str, MetricPlan] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    # Set when a `check` had nothing to judge, so that the test is not reported as passed.
    not_applicable: str | None = None
    # Whether a failure message has already shown the offending sentences.
    explained: bool = False

    def record(self, case: Case, scores: dict[str, Score]) -> None:
        if self.cases and self.cases[-1][0] == case:
            self.cases[-1][1].update(scores)
        else:
            self.cases.append((case, dict(scores)))


class Budget:
    """What this test has spent on judges so far."""

    def __init__(self, card: Scorecard) -> None:
        self._card = card

    @property
    def spent_usd(self) -> float:
        __tracebackhide__ = True
        if (cost := self._card.usage.cost_usd) is None:
            raise VerdictError(
                "This test's spend is unknown, because a model that it called has no known price.",
                remedy="Give one with --evals-price MODEL=IN,OUT.",
            )
        return cost

    @property
    def calls(self) -> int:
        """Model calls made, not counting replies from the cache."""
        return self._card.usage.calls

    def __repr__(self) -> str:
        return f"Budget(spent_usd={self._card.usage.cost_usd}, calls={self.calls})"


@dataclass
class Scope:
    """Set by the plugin. Not a context variable, as a test may judge on any thread."""

    runtime: Runtime | None = None
    test: Scorecard | None = None
    _standalone: Runtime | None = None

    def current_runtime(self) -> Runtime:
        """The run's own, or for a script one that takes its settings from the environment."""
        if self.runtime is not None:
            return self.runtime
        if self._standalone is None:
            self._standalone = Runtime(Settings.resolve(Path.cwd(), {}))
            atexit.register(self._standalone.close)
        return self._standalone


scope = Scope()
