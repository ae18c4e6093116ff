"""What the process that evaluates tells the process that gathers. They may be the same one."""

from typing import Protocol
from weakref import WeakKeyDictionary

import pytest
from pydantic import BaseModel, Field

from pytest_verdict.core.plan import MetricPlan, SuitePlan
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.usage import Usage

_ATTRIBUTE = "verdict_parcel"


class Collected(BaseModel):
    plans: list[SuitePlan]
    # Node ids of the selected plain tests that carry the `evals` mark.
    tests: list[str]
    # Suites that were found, and of which nothing was selected.
    deselected: list[str] = Field(default_factory=list)


class Uplink(Protocol):
    # Some worker has crashed in this run.
    after_crash: bool

    def announce(self, collected: Collected) -> None: ...

    def say(self, line: str) -> None:
        """Show a line on the terminal, unless another process has shown the same."""

    def add_usage(self, usage: Usage) -> None:
        """Count calls whose case never reached a report."""


class Parcel(BaseModel):
    """What one test found. It rides on the test's report."""

    suite: str
    results: list[CaseResult] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)
    # Why the run has to stop.
    fatal: str | None = None
    # A plain test has no plan beforehand, so it brings these along.
    metrics: dict[str, MetricPlan] | None = None
    notes: list[str] = Field(default_factory=list)

    def attach(self, report: pytest.TestReport, config: pytest.Config) -> None:
        if hasattr(config, "workerinput"):
            # One string: xdist can carry only exact built-in types, and dies on others.
            setattr(report, _ATTRIBUTE, self.model_dump_json(exclude_defaults=True))
        else:
            _at_hand[report] = self

    @staticmethod
    def on(report: pytest.TestReport) -> "Parcel | None":
        text = getattr(report, _ATTRIBUTE, None)
        return _at_hand.get(report) if text is None else Parcel.model_validate_json(text)


# Beside the reports and not on them, since other plugins write out all that a report holds.
_at_hand: WeakKeyDictionary[pytest.TestReport, Parcel] = WeakKeyDictionary()
