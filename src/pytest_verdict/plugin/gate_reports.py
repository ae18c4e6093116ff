"""Gates as tests of their own. They are never items: they need every worker's results."""

import time
from typing import Any

import pytest

from pytest_verdict.core.run import GateResult, SuiteResult
from pytest_verdict.core.text import printable
from pytest_verdict.plugin import internals


def report_gates(session: pytest.Session, suite: SuiteResult, gates: list[GateResult]) -> None:
    failed = internals.last_failed(session.config)
    before = [key for key in failed if str(key).startswith(f"{suite.name}::gate[")]
    for key in before:
        del failed[key]
    for gate in gates:
        _report(session.config, suite.name, gate)
    if suite.plan.selection != "whole":
        # A gate that was not applied has not been mended, though pytest forgets a skipped test.
        failed.update(dict.fromkeys(before, True))


def _report(config: pytest.Config, suite: str, gate: GateResult) -> None:
    name = f"gate[{gate.id}]"
    nodeid, path = f"{suite}::{name}", suite.partition("::")[0]
    location = (path, None, ".".join([*suite.split("::")[1:], name]))
    outcome: Any = "failed" if gate.status == "incomplete" else gate.status
    longrepr: Any = None
    if outcome == "failed":
        longrepr = printable("\n  ".join([gate.headline, *gate.details]))
    elif outcome == "skipped":
        longrepr = (path, 1, f"Skipped: {gate.headline}")
    config.hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for when in ("setup", "call", "teardown"):
        report = pytest.TestReport(
            nodeid,
            location,
            {"evals": 1},
            outcome if when == "call" else "passed",
            longrepr if when == "call" else None,
            when,
            start=time.time(),
            stop=time.time(),
            user_properties=[("gate", printable(gate.headline))],
        )
        config.hook.pytest_runtest_logreport(report=report)
    config.hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
