"""Carrying results from the processes that evaluate to the one that assembles the `Run`."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol
from weakref import WeakKeyDictionary

import pytest
from pydantic import BaseModel, Field

from pytest_verdict.analysis.summaries import conclude, summarise_suite
from pytest_verdict.core.plan import MetricPlan, SuitePlan
from pytest_verdict.core.run import CaseResult, Run, SuiteResult
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.usage import Usage

_ATTRIBUTE = "verdict_result"


class Collected(BaseModel):
    plans: list[SuitePlan]
    # Node ids of the selected plain tests that carry the `evals` mark.
    tests: list[str]
    # Suites that were found, and of which nothing was selected.
    deselected: list[str] = Field(default_factory=list)


class ResultSink(Protocol):
    # Some worker has crashed in this run.
    after_crash: bool

    def announce(self, collected: Collected) -> None: ...

    def say(self, line: str) -> None:
        """Show a line on the terminal, unless another process has shown the same."""

    def add_usage(self, usage: Usage) -> None:
        """Count calls whose case never reached a report."""


class ItemResult(BaseModel):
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
    def on(report: pytest.TestReport) -> "ItemResult | None":
        text = getattr(report, _ATTRIBUTE, None)
        return _at_hand.get(report) if text is None else ItemResult.model_validate_json(text)


# Beside the reports and not on them, since other plugins write out all that a report holds.
_at_hand: WeakKeyDictionary[pytest.TestReport, ItemResult] = WeakKeyDictionary()


class ResultCollector:
    after_crash = False

    def __init__(self, settings: Settings, show: Callable[[str], None]) -> None:
        self.collected: Collected | None = None
        self._show = show
        self._shown: set[str] = set()
        self._started = time.monotonic()
        self._run = Run(label=settings.label, shard=settings.shard, dry_run=settings.dry_run)
        # By node id, so that a rerun replaces the result before it.
        self._item_results: dict[str, ItemResult] = {}
        self._failed: dict[str, None] = {}
        self._finished: set[str] = set()

    def announce(self, collected: Collected) -> None:
        self.collected = self.collected or collected

    def say(self, line: str) -> None:
        if line not in self._shown:
            self._shown.add(line)
            self._show(line)

    def add_usage(self, usage: Usage) -> None:
        self._run.usage.add(usage)

    def interrupt(self, why: str) -> None:
        if why not in self._run.interruptions:
            self._run.interruptions.append(why)

    @property
    def has_evals(self) -> bool:
        expected = self.collected and (self.collected.plans or self.collected.tests)
        return bool(expected or self._item_results)

    @property
    def has_started(self) -> bool:
        return bool(self._finished or self._failed)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.interrupt(f"{report.nodeid or 'The tests'} could not be collected.")

    def pytest_internalerror(self) -> None:
        self.interrupt("pytest had an internal error.")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "setup":
            self._item_results.pop(report.nodeid, None)
            self._failed.pop(report.nodeid, None)
        elif report.when == "teardown":
            self._finished.add(report.nodeid)
        if report.failed:
            self._failed[report.nodeid] = None
        if item_result := ItemResult.on(report):
            self.add_usage(item_result.usage)
            if item_result.fatal:
                self.interrupt(item_result.fatal)
            if item_result.results:
                self._item_results[report.nodeid] = item_result

    def assemble(self, baseline: Run | None) -> Run:
        """The run as it stands."""
        run, collected = self._run, self.collected or Collected(plans=[], tests=[])
        from_suites: dict[str, list[ItemResult]] = defaultdict(list)
        from_tests: dict[str, list[ItemResult]] = defaultdict(list)
        for item_result in self._item_results.values():
            (from_suites if item_result.metrics is None else from_tests)[item_result.suite].append(
                item_result
            )
        run.suites = [
            summarise_suite(plan, (r for p in from_suites[plan.name] for r in p.results), baseline)
            for plan in collected.plans
        ]
        run.suites += [_summarise_tests(name, from_tests[name]) for name in sorted(from_tests)]
        tests = set(collected.tests)
        run.other_failures = sorted(
            test for test in self._failed if self._failed_unseen(test, test in tests)
        )
        if lost := len(tests - self._finished):
            self.interrupt(f"{lost} of the eval tests did not finish.")
        run.seconds = round(time.monotonic() - self._started, 3)
        run.deselected = collected.deselected
        return conclude(run, baseline)

    def _failed_unseen(self, test: str, is_eval: bool) -> bool:
        """Whether an eval failed in a way that its scores do not show, as in a teardown."""
        if item_result := self._item_results.get(test):
            return not any(result.outcome in ("failed", "error") for result in item_result.results)
        return is_eval


def _summarise_tests(name: str, item_results: list[ItemResult]) -> SuiteResult:
    item_results = sorted(item_results, key=lambda item_result: item_result.results[0].id)
    results = [result for item_result in item_results for result in item_result.results]
    metrics = {
        k: plan for item_result in item_results for k, plan in (item_result.metrics or {}).items()
    }
    plan = SuitePlan(
        name=name,
        kind="tests",
        judge=", ".join(sorted({plan.judge for plan in metrics.values() if plan.judge})) or None,
        metrics=metrics,
        all_items=[result.name for result in results],
        notes=list(
            dict.fromkeys(note for item_result in item_results for note in item_result.notes)
        ),
    )
    return summarise_suite(plan, results)
