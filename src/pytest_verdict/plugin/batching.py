"""What `--evals-batch` adds to a run: a scheduler, and an ending for batches still out."""

import time
from collections.abc import Generator

import pytest

from pytest_verdict.core.text import count
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.models.batch.scheduler import BatchScheduler
from pytest_verdict.models.batch.sender import WAITING
from pytest_verdict.plugin.results import ItemResult, ResultCollector
from pytest_verdict.reports.saving import current_commit
from pytest_verdict.storage.cache import cache_key


class Batching:
    """In the process that reports."""

    def __init__(self, runtime: Runtime, collector: ResultCollector, *, workers: bool) -> None:
        settings = runtime.settings
        # A later job of CI has the same commit and shard, though not always the same folder.
        job = cache_key(current_commit(settings.root), settings.shard)
        self._scheduler = runtime.coordinator.scheduler = BatchScheduler(
            settings, job, runtime.coordinator.caps
        )
        if workers:
            # Otherwise a line would wait for a test to end.
            self._scheduler.say = collector.say
        self._collector = collector
        self._is_interrupted = True
        runtime.on_close(self._scheduler.aclose)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        self._is_interrupted = False
        try:
            return (yield)
        except KeyboardInterrupt as interrupt:
            # xdist raises a subclass for -x.
            self._is_interrupted = type(interrupt) is KeyboardInterrupt
            raise
        finally:
            self._scheduler.may_submit = False
            if batches := list(self._scheduler.waiting.values()):
                requests = count(sum(batch.size for batch in batches), "request")
                names = ", ".join(batch.name for batch in batches[:3]) + ", ..." * bool(batches[3:])
                news = (
                    f"Waiting for a batch to answer {requests} ({names})."
                    " Run the same command again to collect, or `verdict batch cancel`."
                )
                self._collector.interrupt(news)
                # There is then no summary to show it.
                if not self._collector.has_started:
                    self._collector.say(news)

    def close(self) -> None:
        """After the runtime, so that the replies are in the cache before they are forgotten."""
        self._scheduler.close(interrupted=self._is_interrupted)


class WaitingCases:
    """In each process that evaluates."""

    def __init__(self, config: pytest.Config) -> None:
        self._is_queue_filling = hasattr(config, "workerinput")

    def pytest_runtest_logstart(self) -> None:
        # A worker starts on its first test while the others, which belong in its batch, arrive.
        if self._is_queue_filling:
            self._is_queue_filling = False
            time.sleep(0.25)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """A case that only waits has not failed. The run is incomplete all the same."""
        report = yield
        found = ItemResult.on(report) if report.failed else None
        scores = [s for result in (found.results if found else ()) for s in result.scores.values()]
        unmet = {score.error for score in scores if score.status in ("failed", "error")}
        raised = call.excinfo and getattr(call.excinfo.value, "reason", None)
        if report.failed and (unmet == {WAITING} or (not unmet and raised == WAITING)):
            report.outcome = "skipped"
            path, line, _ = report.location
            report.longrepr = (path, (line or 0) + 1, "waiting for its batch")
        return report
