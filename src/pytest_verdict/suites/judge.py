"""The judge as tests and scripts use it."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pytest_verdict.core.account import charging
from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.usage import Usage
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.models.spec import ModelSpec
from pytest_verdict.suites.authored_metrics import Authored, author_metric
from pytest_verdict.suites.blame import assign_blame
from pytest_verdict.suites.clock import PausableClock
from pytest_verdict.suites.evaluation import together
from pytest_verdict.suites.explanation import explain, headline
from pytest_verdict.suites.grounding import page_case
from pytest_verdict.suites.loading import plan_metric
from pytest_verdict.suites.metric_lookup import require_ability, resolve_metric
from pytest_verdict.suites.outcomes import decide_outcome
from pytest_verdict.suites.runtime import Runtime
from pytest_verdict.suites.scope import Scorecard, scope
from pytest_verdict.suites.source import SuiteSource
from pytest_verdict.suites.spec import SuiteSpec
from pytest_verdict.suites.threads import host

T = TypeVar("T")
MetricName = str | Callable[..., Any]
Scores = dict[str, Score]


class Judge:
    """Scores cases. `spec` is `local`, `jev` or `PROVIDER:MODEL`; by default, the run's judge.

    Under `pytest --evals` it shares the run's cache and budget, and its scores reach the reports.
    """

    def __init__(
        self, spec: str | Mapping[str, Any] | None = None, *, decomposer: str | None = None
    ) -> None:
        self._spec = spec
        self._decomposer = decomposer

    def __repr__(self) -> str:
        return f"Judge({self._spec!r})" if isinstance(self._spec, str) else "Judge()"

    def score(self, metric: MetricName, case: Case, /, **options: Any) -> Score:
        """Score `case` on one metric. `options` are the metric's own, and `threshold`."""
        __tracebackhide__ = True
        return next(iter(self._wait(case, {metric: options}).values()))

    async def ascore(self, metric: MetricName, case: Case, /, **options: Any) -> Score:
        """Like `score`, without blocking the caller's event loop."""
        __tracebackhide__ = True
        scores = await _on_any_loop(self._start(case, {metric: options}))
        return next(iter(scores.values()))

    def check(
        self, case: Case, metrics: Mapping[MetricName, Any] | None = None, /, **thresholds: Any
    ) -> Scores:
        """Fail, as a suite's case would, unless `case` reaches each metric's threshold."""
        __tracebackhide__ = True
        entries: dict[Any, Any] = dict(metrics or {}, **thresholds)
        if not entries:
            raise InputError("There is nothing to check.", remedy="Add, say, faithfulness=0.8.")
        scores = self._wait(case, entries)
        result = _result_of(case, scores)
        if result.outcome == "passed":
            return scores
        if card := self._card:
            if result.outcome == "not_applicable":
                card.not_applicable = headline(result)
                return scores
            card.explained = True
        raise AssertionError(explain(result))

    def ground(
        self, url: str, output: str, question: str | None = None, *, threshold: float = 1.0
    ) -> Score:
        """The faithfulness of `output` to the main text of the web page at `url`."""
        __tracebackhide__ = True
        try:
            case = page_case(url, output, question)
        except VerdictError as error:
            raise error.with_traceback(None) from None
        return self.score("faithfulness", case, threshold=threshold)

    @property
    def _caller(self) -> Path:
        """The file from which metrics are looked for."""
        return self._card.path if self._card else Path.cwd() / "script"

    @property
    def _runtime(self) -> Runtime:
        return scope.current_runtime()

    @property
    def _card(self) -> Scorecard | None:
        return scope.test

    def _backend(self, source: SuiteSource) -> Backend:
        settings = self._runtime.settings
        decomposer = self._decomposer or settings.decomposer
        return self._runtime.backend(
            source.parse(ModelSpec, self._spec or settings.judge),
            decomposer=ModelSpec(model=decomposer) if decomposer else None,
            prompts=settings.prompts,
            capped=bool(self._card and self._card.caps),
        )

    def _wait(self, case: Case, entries: Mapping[Any, Any]) -> Scores:
        __tracebackhide__ = True
        try:
            return self._runtime.wait(self._start(case, entries))
        except VerdictError as error:
            raise error.with_traceback(None) from None

    def _start(self, case: Case, entries: Mapping[Any, Any]) -> Future[Scores]:
        if not isinstance(case, Case):
            remedy = "Pass Case(input=..., actual_output=..., retrieval_context=[...])."
            raise InputError(f"A {type(case).__name__} is not a case.", remedy=remedy)
        source = self._source(entries)
        backend = self._backend(source)
        metrics = self._metrics(source, case)
        for metric in metrics:
            require_ability(metric, backend)
        return self._submit(partial(self._score, case, metrics, backend, self._card))

    def _source(self, entries: Mapping[Any, Any]) -> SuiteSource:
        data = {"cases": [], "metrics": dict(entries)}
        return SuiteSource("", self._caller, data, points_at_lines=False)

    def _metrics(self, source: SuiteSource, case: Case) -> list[Metric]:
        runtime = self._runtime
        return [
            resolve_metric(key, entry, source, runtime, runtime.settings.timeout)
            for key, entry in source.parse(SuiteSpec, source.data).metrics.items()
        ]

    def _submit(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        return self._runtime.submit(work)

    async def _score(
        self, case: Case, metrics: list[Metric], backend: Backend, card: Scorecard | None
    ) -> Scores:
        with charging(**({"usage": card.usage, "caps": card.caps} if card else {})):
            results = await together([metric.score(case, backend) for metric in metrics])
        if any(score.error == "dry_run" for score in results):
            raise VerdictError("Nothing is judged in a dry run.", reason="dry_run")
        scores = {metric.name: score for metric, score in zip(metrics, results, strict=True)}
        if card:
            card.record(case, scores)
            for metric in metrics:
                card.metrics[metric.name] = plan = plan_metric(metric, backend)
                if plan.judge and backend.caveat:
                    card.notes[backend.caveat] = None
        return scores


async def _on_any_loop(future: Future[T]) -> T:
    """anyio runs a test on Trio too, where asyncio's futures cannot be awaited."""
    trio = sys.modules.get("trio")
    if trio is None or asyncio._get_running_loop():
        return await asyncio.wrap_future(future)
    try:
        result: T = await trio.to_thread.run_sync(future.result, abandon_on_cancel=True)
        return result
    finally:
        future.cancel()


def _result_of(case: Case, scores: Scores) -> CaseResult:
    result = CaseResult.of(case, id=case.id or "", scores=scores, blame=assign_blame(scores))
    result.outcome = decide_outcome(result, SuitePlan(name=""))
    return result


class BoundJudge(Judge):
    """For one request to a command or a server, which has its own `runtime`. Its methods block.

    Authored metrics are looked for from `folder`, by default the root. A server that takes names
    from a client sets `imports=False`, so that `module:function` cannot run code.
    """

    def __init__(
        self,
        runtime: Runtime,
        spec: str | Mapping[str, Any] | None = None,
        *,
        decomposer: str | None = None,
        folder: Path | None = None,
        imports: bool = True,
    ) -> None:
        super().__init__(spec, decomposer=decomposer)
        self._bound, self._imports = runtime, imports
        self._scorecard = Scorecard((folder or runtime.settings.root) / "request")

    @property
    def notes(self) -> list[str]:
        """What a reader of the scores so far should know about the judge."""
        return list(self._scorecard.notes)

    def evaluate(self, case: Case, metrics: Mapping[str, Any]) -> CaseResult:
        """Score `case`, with `metrics` as a suite has them. A missing field is refused at once."""
        self._scorecard.usage = usage = Usage()
        result = _result_of(case, self._wait(case, metrics))
        result.usage = usage
        return result

    def author(self, name: str, keys: Mapping[str, Any], *, overwrite: bool = False) -> Authored:
        """See `author_metric`."""
        backend, folder = self._backend(self._source({})), self._caller.parent
        work = partial(author_metric, name, keys, backend, folder, overwrite=overwrite)
        return self._runtime.wait(self._submit(work))

    @property
    def _runtime(self) -> Runtime:
        return self._bound

    @property
    def _card(self) -> Scorecard:
        return self._scorecard

    def _metrics(self, source: SuiteSource, case: Case) -> list[Metric]:
        for key, entry in source.parse(SuiteSpec, source.data).metrics.items():
            if not self._imports and ":" in f"{key}{entry.metric}":
                remedy = "Name a built-in or an authored metric."
                raise InputError("A metric cannot be imported here.", remedy=remedy)
        metrics = super()._metrics(source, case)
        for metric in metrics:
            metric.require_fields(case)
        return metrics


class InnerJudge(Judge):
    """What a custom metric is given. Its calls are part of the case that is being scored."""

    clock: PausableClock

    def __init__(self, runtime: Runtime, backend: Backend, caller: Path) -> None:
        super().__init__(backend.name)
        self._given = runtime, backend, caller

    @property
    def _caller(self) -> Path:
        return self._given[2]

    @property
    def _runtime(self) -> Runtime:
        return self._given[0]

    @property
    def _card(self) -> None:
        return None

    def _backend(self, source: SuiteSource) -> Backend:
        return self._given[1]

    def _submit(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        async def off_the_clock() -> T:
            # The judge's calls have deadlines of their own, and may wait long for their turn.
            with self.clock.paused():
                # pytest's own thread may be the one that waits for this.
                host.set(None)
                return await work()

        # Straight to the loop, as the case already has its turn.
        return self._runtime.loop.submit(off_the_clock())
