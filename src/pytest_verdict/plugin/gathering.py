"""Gathering every process's results into a `Run`."""

import time
from collections import defaultdict
from collections.abc import Callable

import pytest

from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.usage import Usage
from pytest_verdict.plugin.uplink import Collected, Parcel
from pytest_verdict.suites.summarising import conclude, summarise_suite


class Gathering:
    after_crash = False

    def __init__(self, settings: Settings, show: Callable[[str], None]) -> None:
        self.collected: Collected | None = None
        self._show = show
        self._shown: set[str] = set()
        self._started = time.monotonic()
        self._run = Run(label=settings.label, shard=settings.shard, dry_run=settings.dry_run)
        # By node id, so that a rerun replaces the result before it.
        self._parcels: dict[str, Parcel] = {}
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
        return bool(expected or self._parcels)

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
            self._parcels.pop(report.nodeid, None)
            self._failed.pop(report.nodeid, None)
        elif report.when == "teardown":
            self._finished.add(report.nodeid)
        if report.failed:
            self._failed[report.nodeid] = None
        if parcel := Parcel.on(report):
            self.add_usage(parcel.usage)
            if parcel.fatal:
                self.interrupt(parcel.fatal)
            if parcel.results:
                self._parcels[report.nodeid] = parcel

    def assemble(self, baseline: Run | None) -> Run:
        """The run as it stands."""
        run, collected = self._run, self.collected or Collected(plans=[], tests=[])
        from_suites: dict[str, list[Parcel]] = defaultdict(list)
        from_tests: dict[str, list[Parcel]] = defaultdict(list)
        for parcel in self._parcels.values():
            (from_suites if parcel.metrics is None else from_tests)[parcel.suite].append(parcel)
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
        if parcel := self._parcels.get(test):
            return not any(result.outcome in ("failed", "error") for result in parcel.results)
        return is_eval


def _summarise_tests(name: str, parcels: list[Parcel]) -> SuiteResult:
    parcels = sorted(parcels, key=lambda parcel: parcel.results[0].id)
    results = [result for parcel in parcels for result in parcel.results]
    metrics = {k: plan for parcel in parcels for k, plan in (parcel.metrics or {}).items()}
    plan = SuitePlan(
        name=name,
        kind="tests",
        judge=", ".join(sorted({plan.judge for plan in metrics.values() if plan.judge})) or None,
        metrics=metrics,
        all_items=[result.name for result in results],
        notes=list(dict.fromkeys(note for parcel in parcels for note in parcel.notes)),
    )
    return summarise_suite(plan, results)
