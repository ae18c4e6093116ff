"""The judge as tests and scripts use it."""

import asyncio
import logging
import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pytest_verdict.analysis.explain import explain, headline
from pytest_verdict.analysis.outcomes import decide_outcome
from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.usage import Usage, charging
from pytest_verdict.core.validation import SuiteSource
from pytest_verdict.datasets.web_pages import page_case
from pytest_verdict.engine.authored import Authored, author_metric
from pytest_verdict.engine.evaluate import Evaluator, plan_metric
from pytest_verdict.engine.find_metric import MetricFinder, MetricsSection, require_ability
from pytest_verdict.engine.runtime import Runtime, Scorecard, scope
from pytest_verdict.engine.threads import PausableClock, host
from pytest_verdict.judges.backend import Backend
from pytest_verdict.judges.panel import Panel
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.models.spec import ModelSpec

T = TypeVar("T")
MetricName = str | Callable[..., Any]
Scores = dict[str, Score]


class _Place(NamedTuple):
    """Where a judge works: the `card` takes its scores, and metrics are sought from `caller`."""

    runtime: Runtime
    card: Scorecard | None
    caller: Path


class Judge:
    """Scores cases. `spec` is `local`, `jev` or `PROVIDER:MODEL`; by default, the run's judge.

    Under `pytest --evals` it shares the run's cache and budget, and its scores reach the reports.
    """

    _own_place: _Place | None = None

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
        metrics = _called(partial(self._metrics, {metric: options}))
        return self._wait(case, metrics).scores[metrics[0].name]

    async def ascore(self, metric: MetricName, case: Case, /, **options: Any) -> Score:
        """Like `score`, without blocking the caller's event loop."""
        __tracebackhide__ = True
        result = await _on_any_loop(self._start(case, self._metrics({metric: options})))
        return next(iter(result.scores.values()))

    def check(
        self, case: Case, metrics: Mapping[MetricName, Any] | None = None, /, **thresholds: Any
    ) -> Scores:
        """Fail, as a suite's case would, unless `case` reaches each metric's threshold."""
        __tracebackhide__ = True
        entries: dict[Any, Any] = dict(metrics or {}, **thresholds)
        if not (asked := _called(partial(self._metrics, entries, case))):
            raise InputError("There is nothing to check.", remedy="Add, say, faithfulness=0.8.")
        result = self._wait(case, asked)
        idle = Score.not_applicable("This case does not call for the metric.")
        scores = {metric.name: result.scores.get(metric.name, idle) for metric in asked}
        if result.outcome == "passed":
            return scores
        if card := self._place.card:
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
        case = _called(partial(page_case, url, output, question))
        return self.score("faithfulness", case, threshold=threshold)

    @property
    def _place(self) -> _Place:
        """By default, the run and the test that are under way."""
        if self._own_place:
            return self._own_place
        card = scope.test
        return _Place(scope.current_runtime(), card, card.path if card else Path.cwd() / "script")

    def _backend(self) -> Backend:
        runtime, card, _ = self._place
        settings = runtime.settings
        decomposer = self._decomposer or settings.decomposer
        return runtime.backend(
            self._source({}).parse(ModelSpec, self._spec or settings.judge),
            decomposer=ModelSpec(model=decomposer) if decomposer else None,
            prompts=settings.prompts,
            capped=bool(card and card.caps),
        )

    def _wait(self, case: Case, metrics: Sequence[Metric]) -> CaseResult:
        __tracebackhide__ = True
        return _called(lambda: self._place.runtime.wait(self._start(case, metrics)))

    def _start(self, case: Case, metrics: Sequence[Metric]) -> Future[CaseResult]:
        if not isinstance(case, Case):
            remedy = "Pass Case(input=..., actual_output=..., retrieval_context=[...])."
            raise InputError(f"A {type(case).__name__} is not a case.", remedy=remedy)
        backend, card = self._backend(), self._place.card
        _vet(metrics, case, backend, card)
        return self._submit(partial(_evaluate, case, metrics, backend, card))

    def _source(self, entries: Mapping[Any, Any]) -> SuiteSource:
        data = {"metrics": dict(entries)}
        return SuiteSource("", self._place.caller, data, points_at_lines=False)

    def _metrics(self, entries: Mapping[Any, Any], case: Any = None) -> list[Metric]:
        """Those of `entries`, and with a `case`, its own checks."""
        source, runtime = self._source(entries), self._place.runtime
        finder = metric_finder(source, runtime, runtime.settings.timeout)
        specs = source.parse(MetricsSection, source.data).metrics
        metrics = [finder.resolve(key, spec) for key, spec in specs.items()]
        checks = finder.row_checks([case]) if isinstance(case, Case) and case.checks else None
        if not checks:
            return metrics
        _vet(checks.metrics, case, self._backend(), self._place.card)
        return [*metrics, checks.as_metric()]

    def _submit(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        return self._place.runtime.submit(work)


def _vet(metrics: Sequence[Metric], case: Case, backend: Backend, card: Scorecard | None) -> None:
    """Refuse, or warn of, what a suite would before its run."""
    for metric in metrics:
        require_ability(metric, backend)
        if "tools_called" in metric.needs:
            from pytest_verdict.metrics.tools import idle_patterns

            for warning in idle_patterns(metric, [case]):
                if card:
                    card.notes[warning] = None
                else:
                    logging.getLogger(__name__).warning(warning.removeprefix("Warning: "))


async def _evaluate(
    case: Case, metrics: Sequence[Metric], backend: Backend, card: Scorecard | None
) -> CaseResult:
    evaluator = Evaluator({metric.name: metric for metric in metrics}, Panel.of(backend))
    charged = {"usage": card.usage, "caps": card.caps} if card else {}
    with charging(**charged, call_keys=set()) as account:
        result = await evaluator.evaluate(case)
    result.calls = sorted(account.call_keys)
    if any(score.error == "dry_run" for score in result.scores.values()):
        raise VerdictError("Nothing is judged in a dry run.", reason="dry_run")
    result.id = case.id or ""
    result.outcome = decide_outcome(result, SuitePlan(name=""))
    if card:
        card.record(case, result.scores, result.calls)
        for metric in metrics:
            card.metrics[metric.name] = plan = plan_metric(metric, backend)
            if plan.judge and backend.caveat:
                card.notes[backend.caveat] = None
    return result


def _called(function: Callable[[], T]) -> T:
    """A `VerdictError` is the user's to fix, so its traceback ends in their code."""
    __tracebackhide__ = True
    try:
        return function()
    except VerdictError as error:
        raise error.with_traceback(None) from None


def with_backend(judge: Judge, work: Callable[[Backend], Coroutine[Any, Any, T]]) -> T:
    """Do other work than scoring with `judge`'s model, through its cache and budget."""
    return judge._place.runtime.wait(judge._submit(partial(work, judge._backend())))


def metric_finder(source: SuiteSource, runtime: Runtime, timeout: float | None) -> MetricFinder:
    return MetricFinder(source, runtime, timeout, partial(InnerJudge, runtime, source.path))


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


class BoundJudge(Judge):
    """For one request to a command or a server, which has its own `runtime`. Its methods block.

    Authored metrics are looked for from `folder`, by default the root.
    """

    def __init__(
        self,
        runtime: Runtime,
        spec: str | Mapping[str, Any] | None = None,
        *,
        decomposer: str | None = None,
        folder: Path | None = None,
    ) -> None:
        super().__init__(spec, decomposer=decomposer)
        self._scorecard = Scorecard((folder or runtime.settings.root) / "request")
        self._own_place = _Place(runtime, self._scorecard, self._scorecard.path)

    @property
    def notes(self) -> list[str]:
        """What a reader of the scores so far should know about the judge."""
        return list(self._scorecard.notes)

    def evaluate(self, case: Case, metrics: Mapping[str, Any]) -> CaseResult:
        """Score `case`, with `metrics` as a suite has them. A missing field is refused at once."""
        asked = self._metrics(metrics, case)
        for metric in asked:
            metric.require_fields(case)
        self._scorecard.usage = usage = Usage()
        result = self._wait(case, asked)
        result.usage = usage
        return result

    def author(self, name: str, keys: Mapping[str, Any], *, overwrite: bool = False) -> Authored:
        """See `author_metric`."""
        folder = self._place.caller.parent
        return with_backend(
            self, lambda backend: author_metric(name, keys, backend, folder, overwrite=overwrite)
        )


class InnerJudge(Judge):
    """What a custom metric is given. Its calls are part of the case that is being scored."""

    def __init__(
        self, runtime: Runtime, caller: Path, backend: Backend, clock: PausableClock
    ) -> None:
        super().__init__(backend.name)
        self._own_place = _Place(runtime, None, caller)
        self._lent, self._clock = backend, clock

    def _backend(self) -> Backend:
        return self._lent

    def _submit(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        async def off_the_clock() -> T:
            # The judge's calls have deadlines of their own, and may wait long for their turn.
            with self._clock.paused():
                # pytest's own thread may be the one that waits for this.
                host.set(None)
                return await work()

        # Straight to the loop, as the case already has its turn.
        return self._place.runtime.loop.submit(off_the_clock())
