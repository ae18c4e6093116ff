"""Ordinary tests that use a judge."""

from collections.abc import Generator
from typing import Any

import pytest

from pytest_verdict.analysis.explain import explain, explain_claims, faulty_claims, quoted_claim
from pytest_verdict.core.case import Origin
from pytest_verdict.core.errors import FatalError, VerdictError, suggest
from pytest_verdict.core.run import CaseResult, Outcome
from pytest_verdict.core.score import Score
from pytest_verdict.core.text import one_line, printable
from pytest_verdict.core.usage import Cap
from pytest_verdict.engine.judge import Judge
from pytest_verdict.engine.runtime import Budget, Runtime, Scorecard, scope
from pytest_verdict.plugin.execution import STOPPED, add_properties, mark_skipped, mark_xfail
from pytest_verdict.plugin.nodes import CaseItem, relative
from pytest_verdict.plugin.results import ItemResult

_MARK_KEYS = ("judge", "budget")
_LONGEST_FAILURE = 2000


def judge_for(item: pytest.Item) -> Judge:
    overridden = scope.current_runtime().settings.beats_suite("judge")
    return Judge(None if overridden else _marked(item).get("judge"))


def budget_for(item: pytest.Item) -> Budget:
    return Budget(scope.test or Scorecard(item.path))


def _marked(item: pytest.Item) -> dict[str, Any]:
    """The `evals` marks' arguments, the nearest mark winning."""
    marks = list(item.iter_markers("evals"))
    given = {key: value for mark in reversed(marks) for key, value in mark.kwargs.items()}
    problem = None
    if any(mark.args for mark in marks):
        problem = "Name its arguments: judge=..., budget=..."
    for key in given.keys() - set(_MARK_KEYS):
        problem = f"Unknown argument {key!r}. {suggest(key, _MARK_KEYS)}"
    cap = given.get("budget")
    if cap is not None and not (isinstance(cap, int | float) and cap >= 0):
        problem = f"budget is {cap!r}. Give an amount of dollars, 0 or more."
    if problem:
        pytest.fail(f"@pytest.mark.evals: {problem}", pytrace=False)
    return given


class PlainTests:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._outer = scope.test
        self._is_calling = self._skipped_subtest = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        scope.test, self._skipped_subtest = None, False
        if not isinstance(item, CaseItem):
            cap = _marked(item).get("budget")
            scope.test = Scorecard(item.path, () if cap is None else (Cap(item.nodeid, cap),))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        __tracebackhide__ = True
        self._is_calling = True
        try:
            return (yield)
        finally:
            self._is_calling = False

    def pytest_unconfigure(self) -> None:
        scope.test = self._outer

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> list[str] | None:
        score = next((side for side in (left, right) if isinstance(side, Score)), None)
        if score is None or not (score.reason or score.claims):
            return None
        if scope.test:
            scope.test.explained = True
        # The sentences come first, since pytest cuts an explanation short after eight lines.
        faulty = [quoted_claim(claim, 200) for claim in faulty_claims(score)]
        detail = list(explain_claims(score)) if len(faulty) == 1 else faulty
        return [f"{left!r} {op} {right!r}: {one_line(score.reason, 200)}", *detail]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        card = scope.test
        if card is None or (call.when == "setup" and report.passed):
            return report
        error = call.excinfo.value if call.excinfo else None
        if self._is_calling and not _is_dry_run(error):
            # A subtest. Its scores stay on the card, for the report of the whole test.
            self._skipped_subtest |= report.skipped
            if isinstance(error, FatalError):
                item.session.shouldfail = STOPPED
            return report
        item_result = ItemResult(suite=item.nodeid.partition("::")[0], metrics=card.metrics)
        if isinstance(error, FatalError):
            item_result.fatal = printable(str(error))
            item.session.shouldfail = STOPPED
        elif _is_dry_run(error):
            mark_skipped(report, "dry run")
        elif report.passed and (unscored := self._unscored(item, card, report)):
            # Whatever the test made of it, an error is no evidence.
            report.outcome, report.longrepr, card.explained = "failed", explain(unscored), True
        # A test that skips has not been judged, whatever it had scored by then.
        skipped = self._skipped_subtest or (report.skipped and not hasattr(report, "wasxfail"))
        if call.when != "teardown" and not skipped:
            item_result.results = self._results(item, card, report)
        if report.passed and card.not_applicable and call.when == "call":
            mark_xfail(report, card.not_applicable)
        item_result.usage, item_result.notes = card.usage, list(card.notes)
        for result in item_result.results:
            add_properties(item, result.scores)
            if call.excinfo and not (card.explained and result.margin < 0):
                result.failure = printable(call.excinfo.exconly(tryshort=True)[:_LONGEST_FAILURE])
            if report.failed and not card.explained and result.margin < 0:
                report.sections.append(("eval scores", explain(result)))
        if item_result.results or item_result.fatal or card.usage.calls or card.usage.cached:
            item_result.attach(report, item.config)
        # Whatever fixtures spend in teardown goes on a card of its own.
        scope.test = None if call.when == "teardown" else Scorecard(card.path, card.caps)
        return report

    def _unscored(
        self, item: pytest.Item, card: Scorecard, report: pytest.TestReport
    ) -> CaseResult | None:
        return next((r for r in self._results(item, card, report) if r.outcome == "error"), None)

    def _results(
        self, item: pytest.Item, card: Scorecard, report: pytest.TestReport
    ) -> list[CaseResult]:
        name = item.nodeid.partition("::")[2]
        here = Origin(str(item.path), (report.location[1] or 0) + 1)
        return [
            CaseResult.of(
                case,
                id=name if len(card.cases) == 1 else f"{name} ({number})",
                origin=relative(here, self._runtime.settings.root),
                scores=scores,
                calls=sorted(calls),
                outcome=_outcome(report, card, scores),
            )
            for number, (case, scores, calls) in enumerate(card.cases, 1)
        ]


def _is_dry_run(error: BaseException | None) -> bool:
    return isinstance(error, VerdictError) and error.reason == "dry_run"


def _outcome(report: pytest.TestReport, card: Scorecard, scores: dict[str, Score]) -> Outcome:
    """The test's own assertions decide: it may well expect a low score, or none."""
    statuses = {score.status for score in scores.values()}
    if "error" in statuses:
        return "error"
    # An xfail excuses a test in the exit status, but not in the verdict.
    if not report.passed:
        return "failed"
    return "not_applicable" if card.not_applicable and statuses == {"not_applicable"} else "passed"
