"""Gates that the command line names. One that does not exist must not look like one that passed."""

import re
from collections.abc import Sequence

import pytest

from pytest_verdict.core.errors import suggest
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.suites.baseline import baseline_rules
from pytest_verdict.suites.overrides import Overrides

_GATE_ID = re.compile(r"(.*)::gate\[(.*)\]")


class GateArguments:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._named: list[str] = []

    def rewrite(self, argument: str) -> str:
        """A gate needs all of its cases, so its node id selects its suite."""
        if not (found := _GATE_ID.fullmatch(argument)):
            return argument
        self._named.append(found[2])
        return found[1]

    def check(self, plans: Sequence[SuitePlan], overrides: Overrides, *, baseline: bool) -> None:
        known = {"max_not_applicable", "complete"}
        for plan in plans:
            rules = plan.rules + baseline_rules(plan) if baseline else plan.rules
            known.update(rule.id for rule in rules)
        for name in sorted(set(self._named) - known):
            raise pytest.UsageError(f"There is no gate[{name}]. {suggest(name, known)}")
        unused = [rule.id for rule in overrides.gates if rule not in overrides.applied]
        # `--lf` does not even collect the suites that had no failure.
        if unused and not self._config.getoption("lf", False):
            raise pytest.UsageError(
                f"--evals-gate: no suite has what {unused[0]} needs."
                " Check the metric's name and the tag, or add the metric with --evals-metric."
            )
