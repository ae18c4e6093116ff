"""Carrying results from the processes that evaluate to the one that assembles the `Run`."""

import hashlib
import json
import re
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import takewhile
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import pytest
from pydantic import BaseModel, Field

from pytest_verdict.analysis.summaries import conclude, summarise_suite
from pytest_verdict.core.plan import MetricPlan, SuitePlan, item_name
from pytest_verdict.core.run import CaseResult, Run, SuiteResult
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import printable, some
from pytest_verdict.core.usage import Usage

_ATTRIBUTE = "verdict_result"
_PLACE = re.compile(r"(\S.*:\d+): in ")
_LONGEST_REASON = 2000


class Collected(BaseModel):
    plans: list[SuitePlan]
    # Node ids of the selected plain tests that carry the `evals` mark.
    tests: list[str]
    # Suites that were found, and of which nothing was selected.
    deselected: list[str] = Field(default_factory=list)
    # For each file of plain tests, with those of every shard; and whether any was even found.
    test_plans: list[SuitePlan] = Field(default_factory=list)
    has_tests: bool = False
    searched: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)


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
        if (text := getattr(report, _ATTRIBUTE, None)) is not None:
            return ItemResult.model_validate_json(text)
        # A subtest's report cannot be hashed, and has no result of its own.
        return _at_hand.get(report) if isinstance(report, Hashable) else None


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
        self._skipped: set[str] = set()
        # By xdist worker: how it ended, and the test that it was running.
        self._crashes: dict[str, str] = {}
        self._crashed_in: dict[str, str] = {}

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
            what = report.nodeid or "The tests"
            self.interrupt(f"{what} could not be collected: {_reason(report.longreprtext)}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        # xdist's word for a worker that was told to stop.
        if error and error != "keyboard-interrupt":
            self._crashes[node.gateway.id] = str(error).strip().rpartition("\n")[2]

    def pytest_internalerror(self) -> None:
        self.interrupt("pytest had an internal error.")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "setup":
            self._item_results.pop(report.nodeid, None)
            self._failed.pop(report.nodeid, None)
            self._skipped.discard(report.nodeid)
        elif report.when == "teardown":
            self._finished.add(report.nodeid)
        elif report.when != "call" and (node := getattr(report, "node", None)):
            self._crashed_in[node.gateway.id] = report.nodeid
        if report.failed:
            self._failed[report.nodeid] = None
        elif report.skipped:
            self._skipped.add(report.nodeid)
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
        for item_result in self._item_results.values():
            if item_result.metrics is None:
                from_suites[item_result.suite].append(item_result)
        run.suites = [
            summarise_suite(plan, (r for p in from_suites[plan.name] for r in p.results), baseline)
            for plan in collected.plans
        ]
        run.suites += self._files_of_tests(collected)
        for worker, ending in self._crashes.items():
            during = f" while running {test}" if (test := self._crashed_in.get(worker)) else ""
            self.interrupt(printable(f"Worker {worker} crashed{during}: {ending}"))
        tests = set(collected.tests) - set(self._crashed_in.values())
        run.other_failures = sorted(
            test for test in self._failed if self._failed_unseen(test, test in tests)
        )
        if lost := len(tests - self._finished):
            self.interrupt(f"{lost} of the eval tests did not finish.")
        run.seconds = round(time.monotonic() - self._started, 3)
        run.deselected, run.searched = collected.deselected, collected.searched
        run.notes = collected.notes
        if selected := sorted(
            test for plan in collected.test_plans for test in plan.expected_items
        ):
            run.tests_hash = hashlib.sha256(json.dumps(selected).encode()).hexdigest()[:16]
        return conclude(run, baseline)

    def _files_of_tests(self, collected: Collected) -> Iterator[SuiteResult]:
        by_file: dict[str, list[ItemResult]] = defaultdict(list)
        for item_result in self._item_results.values():
            if item_result.metrics is not None:
                by_file[item_result.suite].append(item_result)
        plans = {name: SuitePlan(name=name, kind="tests") for name in by_file}
        plans |= {plan.name: plan for plan in collected.test_plans}
        here = set(collected.tests)
        unjudged = set() if self._run.dry_run else self._skipped - self._item_results.keys()
        for name, plan in sorted(plans.items()):
            selected = here.intersection(plan.expected_items)
            missing = [
                _name(test) for test in plan.all_items if test in selected and test in unjudged
            ]
            others = [_name(test) for test in plan.all_items if test not in selected]
            if self._run.shard and plan.selection == "whole":
                plan = plan.model_copy(update={"selection": "shard"})
            if by_file[name] or missing:
                yield _summarise_tests(plan, by_file[name], missing, others)

    def _failed_unseen(self, test: str, is_eval: bool) -> bool:
        """Whether an eval failed in a way that its scores do not show, as in a teardown."""
        if item_result := self._item_results.get(test):
            return not any(result.outcome in ("failed", "error") for result in item_result.results)
        return is_eval


def _summarise_tests(
    plan: SuitePlan, item_results: list[ItemResult], missing: list[str], unselected: list[str]
) -> SuiteResult:
    """A test may score several cases or none, so only now are the plan's items known."""
    item_results = sorted(item_results, key=lambda item_result: item_result.results[0].id)
    results = [result for item_result in item_results for result in item_result.results]
    metrics = {name: m for each in item_results for name, m in (each.metrics or {}).items()}
    notes = list(dict.fromkeys(note for each in item_results for note in each.notes))
    if plan.skipped_tests:
        notes.append(f"In {plan.name}, a mark skips {some(plan.skipped_tests)}.")
    expected = [result.name for result in results] + missing
    known_now = {
        "judge": ", ".join(sorted({m.judge for m in metrics.values() if m.judge})) or None,
        "metrics": metrics,
        "all_items": expected + unselected,
        "selected_items": None if plan.selection == "whole" else expected,
        "notes": notes,
    }
    return summarise_suite(plan.model_copy(update=known_now), results)


def _name(nodeid: str) -> str:
    return item_name(nodeid.partition("::")[2])


def _reason(failure: str) -> str:
    """Of a traceback, the exception and the last place before it. A message stays whole."""
    lines = failure.strip().splitlines()
    if raised := [number for number, line in enumerate(lines) if line.startswith("E ")]:
        places = [found[1] for line in lines[: raised[-1]] if (found := _PLACE.match(line))]
        last = takewhile(lambda line: line.startswith("E "), reversed(lines[: raised[-1] + 1]))
        lines = textwrap.dedent("\n".join(line[1:] for line in reversed(list(last)))).splitlines()
        if places and len(lines) == 1:
            lines = [f"{places[-1]}: {lines[0]}"]
    return printable("\n".join(lines)[:_LONGEST_REASON])
