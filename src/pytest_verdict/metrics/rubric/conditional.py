"""Metrics that only some cases call for."""

from collections.abc import Callable
from dataclasses import dataclass

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.metrics.metric import Metric


@dataclass(frozen=True)
class ConditionalMetric(Metric):
    """A metric that is left out for the cases that do not call for it."""

    condition: Callable[[Case], bool] = lambda case: True

    def concerns(self, case: Case) -> bool:
        try:
            return self.condition(case)
        except InputError:
            return True  # Scoring it reports the fault.
