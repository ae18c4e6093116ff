"""The start and end of a run as the user sees them: header, gates, summary, files, exit status."""

from collections.abc import Generator

import pytest

from pytest_verdict.core.run import Run
from pytest_verdict.core.text import printable
from pytest_verdict.plugin.gate_reports import report_gates
from pytest_verdict.plugin.gathering import Gathering
from pytest_verdict.reports.outputs import Outputs
from pytest_verdict.reports.terminal import summary_lines
from pytest_verdict.suites.baseline import baseline_rules
from pytest_verdict.suites.runtime import Runtime

_MARKUP = {
    "title": {"bold": True},
    "passed": {"green": True},
    "failed": {"red": True},
    "incomplete": {"red": True},
    "partial": {"yellow": True},
}


class Publishing:
    def __init__(self, config: pytest.Config, runtime: Runtime, gathering: Gathering) -> None:
        self._config = config
        self._settings = runtime.settings
        self._gathering = gathering
        self._outputs = Outputs(runtime.settings)
        self._gates_counted: int | None = None
        self._written: list[str] = []
        # `--lf` may rightly find that no eval had failed.
        self._reruns_failures = config.getoption("lf", False)
        self.run: Run | None = None
        if runtime.settings.cassette:
            runtime.treasury  # noqa: B018  Opening it refuses a bad cassette before any spending.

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
        if self._gates_counted is None and (collected := self._gathering.collected):
            self._gates_counted = sum(len(plan.rules) for plan in collected.plans)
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
                self._gathering.interrupt("The run was interrupted.")
            raise
        finally:
            if not (self._config.option.collectonly or self._config.getoption("setuponly", False)):
                self._conclude(session, stopped=stopped)

    def _conclude(self, session: pytest.Session, *, stopped: bool) -> None:
        self.run = self._gathering.assemble(self._outputs.baseline)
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
            elif self._gathering.has_evals:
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
        if not self._gathering.has_evals and not self.run.interruptions:
            if self._reruns_failures:
                return
            terminalreporter.write_line(
                "evals: none were collected. A suite is a *.eval.yaml file, a golden set named on"
                " the command line, or a test that uses the judge fixture.",
                yellow=True,
            )
        elif self._gathering.has_started:
            terminalreporter.write_sep("=", "evals")
            for line in summary_lines(self.run, verbose=self._config.get_verbosity() > 0):
                terminalreporter.write_line(line.text, **_MARKUP.get(line.tone, {}))
        for text in self._written:
            terminalreporter.write_line(printable(text))
