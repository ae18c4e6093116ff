"""The start and end of a run as the user sees them: header, gates, summary, files, exit status.

Gates are reported as tests, but are never items: they need every worker's results.
"""

import argparse
import os
import time
from collections.abc import Callable, Generator
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import pytest

from pytest_verdict.analysis.agreement import disagreement_lines
from pytest_verdict.analysis.baseline import baseline_rules
from pytest_verdict.analysis.gates import placed_ids
from pytest_verdict.core.files import REPORT_KINDS, withdraw_reports
from pytest_verdict.core.run import GateResult, Run, SuiteResult
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import at_most, printable
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.plugin import internals
from pytest_verdict.plugin.results import ResultCollector
from pytest_verdict.reports.saving import Outputs
from pytest_verdict.reports.terminal import summary_lines

_MARKUP = {
    "title": {"bold": True},
    "passed": {"green": True},
    "failed": {"red": True},
    "incomplete": {"red": True},
    "partial": {"yellow": True},
}
_NONE_FOUND = (
    "evals: none were collected. A suite is a *.eval.yaml file, a golden set named on the command"
    " line, or a test that uses the judge fixture."
)
_NONE_SELECTED = (
    "evals: some were found, but the selection matches none. -k goes by file names, case ids and"
    " tags; --collect-only lists them."
)
_NO_RUN = ("collectonly", "setuponly", "setupplan", "help", "version", "markers", "showfixtures")


def _writes_reports(options: argparse.Namespace) -> bool:
    return not any(getattr(options, name, None) for name in _NO_RUN)


def withdraw_early(config: pytest.Config) -> None:
    """Remove the last run's reports before a conftest or a bad flag can end this one."""
    given = config.known_args_namespace
    if "PYTEST_XDIST_WORKER" in os.environ or not _writes_reports(given):
        return
    # With the wrong ini file we might not know the baseline. pytest is about to start again.
    parsed: Any = SimpleNamespace(option=given, invocation_params=config.invocation_params)
    if internals.intended_setup(parsed) != (config.rootpath, config.inipath):
        return
    names = (*REPORT_KINDS, "baseline", "cassette", "env_file")
    options = [option for option in Settings.options() if option.name in names]
    flags = {option.name: getattr(given, option.ini_key) or None for option in options}
    ini = {option.name: config.getini(option.ini_key) for option in options}
    variables = {option.variable: os.environ.get(option.variable, "") for option in options}
    withdraw_reports(Settings.resolve(config.rootpath, flags, ini, variables))


def terminal_printer(config: pytest.Config) -> Callable[[str], None]:
    def show(line: str) -> None:
        terminal = config.pluginmanager.getplugin("terminalreporter")
        capture = config.pluginmanager.getplugin("capturemanager")
        if terminal is not None:
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                if (
                    config.get_terminal_writer().width_of_current_line
                    and not terminal.currentfspath
                ):
                    terminal.write("\n")
                terminal.write_line(f"evals: {printable(line)}", light=True)
                terminal.flush()

    return show


class Reporter:
    def __init__(self, config: pytest.Config, runtime: Runtime, collector: ResultCollector) -> None:
        self._config = config
        self._settings = runtime.settings
        self._collector = collector
        if _writes_reports(config.option):
            withdraw_reports(runtime.settings)
        self._outputs = Outputs(runtime.settings)
        self._gates_counted: int | None = None
        self._written: list[str] = []
        # `--lf` may rightly find that no eval had failed.
        self._reruns_failures = config.getoption("lf", False)
        self.run: Run | None = None
        if runtime.settings.cassette:
            runtime.coordinator  # noqa: B018  Opening it refuses a bad cassette before any spending.

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_report_header(self) -> str:
        settings = self._settings
        origin = settings.origins.get("judge", "the default")
        unless = "" if settings.beats_suite("judge") else ", unless a suite names its own"
        parts = [f"judge {settings.judge} ({origin}{unless})"]
        for name, origin in settings.origins.items():
            if name != "judge":
                parts.append(f"{settings.describe(name)} ({origin})")
        options = self._config.option
        parts += [f"{metric} (--evals-metric)" for metric in options.evals_metric]
        parts += [f"{gate} (--evals-gate)" for gate in options.evals_gate]
        return printable(f"evals: {', '.join(parts)}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        # By now, and no sooner, xdist has set the total that the progress figure is a share of.
        if self._gates_counted is None and (collected := self._collector.collected):
            self._gates_counted = sum(len(p.rules) + (p.known is not None) for p in collected.plans)
            if self._outputs.baseline:
                self._gates_counted += sum(len(baseline_rules(plan)) for plan in collected.plans)
            self._session.testscollected += self._gates_counted

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        stopped = True
        try:
            finished = yield
            stopped = False
            return finished
        except KeyboardInterrupt as interrupt:
            if type(interrupt) is KeyboardInterrupt:
                self._collector.interrupt("The run was interrupted.")
            raise
        finally:
            if _writes_reports(self._config.option):
                self._conclude(session, stopped=stopped)

    def _conclude(self, session: pytest.Session, *, stopped: bool) -> None:
        self.run = self._collector.assemble(self._outputs.baseline)
        # A run that stopped early is red already; gates on suites that it never began add nothing.
        suites = [suite for suite in self.run.suites if suite.cases or not stopped]
        gates = [[g for g in s.gates if g.kind != "complete" or not stopped] for s in suites]
        session.testscollected += sum(map(len, gates)) - (self._gates_counted or 0)
        self._gates_counted = 0
        for suite, shown in zip(suites, gates, strict=True):
            report_gates(session, suite, shown)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        status = pytest.ExitCode
        if session.exitstatus in (status.OK, status.NO_TESTS_COLLECTED):
            if self.run and self.run.verdict == "incomplete":
                session.exitstatus = status.TESTS_FAILED
            elif self._collector.has_evals:
                # Even a shard that happens to get none of them has done its part.
                session.exitstatus = status.OK
            elif not self._reruns_failures:
                session.exitstatus = status.NO_TESTS_COLLECTED
        if self.run:
            self._written, problems = self._outputs.write(self.run)
            if problems and session.exitstatus == status.OK:
                session.exitstatus = status.TESTS_FAILED
            self._written += problems

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.run is None:
            return
        if not self._collector.has_evals and not self.run.interruptions:
            if self._reruns_failures:
                return
            collected = self._collector.collected
            found = collected and (collected.deselected or collected.has_tests)
            terminalreporter.write_line(_NONE_SELECTED if found else _NONE_FOUND, yellow=True)
            for note in self.run.notes:
                terminalreporter.write_line(printable(f"Note: {note}"), yellow=True)
        elif self._collector.has_started:
            terminalreporter.write_sep("=", "evals")
            for line in summary_lines(self.run, verbose=self._config.get_verbosity() > 0):
                terminalreporter.write_line(line.text, **_MARKUP.get(line.tone, {}))
        for text in self._written:
            terminalreporter.write_line(printable(text))


def report_gates(session: pytest.Session, suite: SuiteResult, gates: list[GateResult]) -> None:
    failed = internals.last_failed(session.config)
    before = [key for key in failed if str(key).startswith(f"{suite.name}::gate[")]
    for key in before:
        del failed[key]
    for gate in gates:
        if gate.kind == "agreement" and session.config.get_verbosity() > 0:
            gate = _with_every_disagreement(gate, suite)
        _report(session.config, suite.name, gate)
    if suite.plan.selection != "whole":
        # A gate that was not applied has not been mended, though pytest forgets a skipped test.
        failed.update(dict.fromkeys(before, True))


def _with_every_disagreement(gate: GateResult, suite: SuiteResult) -> GateResult:
    agreement = suite.metrics[gate.metric or ""].agreement
    lines = disagreement_lines(agreement, placed_ids(suite)) if agreement else []
    return gate.model_copy(update={"details": lines}) if gate.details == at_most(lines) else gate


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
