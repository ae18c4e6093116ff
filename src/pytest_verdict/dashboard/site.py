"""The dashboard's pages. Their links are relative, so they work under any prefix and from disk."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pytest_verdict.analysis.saved_runs import compare_runs
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.run import Run
from pytest_verdict.reports.charts import find_trends
from pytest_verdict.reports.html import render_html
from pytest_verdict.reports.html.pages import render_page
from pytest_verdict.storage.history import History

_RUNS_A_PAGE = 100


class Site:
    """The history as it is now. One that `is_served` can compare any two runs."""

    def __init__(self, history: History, *, is_served: bool) -> None:
        self._history = history
        self._is_served = is_served

    def overview(self) -> str:
        trends = find_trends(self._runs)
        return render_page(
            "overview.html", root="", runs=self._runs, earlier=self._earlier, trends=trends
        )

    def run_list(self, page: int) -> str:
        if not 1 <= page <= self._pages:
            raise InputError(f"The list of runs has no page {page}.", reason="not_found")
        return render_page(
            "runs.html",
            root="",
            runs=self._runs[(page - 1) * _RUNS_A_PAGE : page * _RUNS_A_PAGE],
            earlier=self._earlier,
            page=page,
            pages=self._pages,
            choices=self._runs if self._is_served else [],
        )

    def report(self, reference: str) -> str:
        return render_html(self._history.load(reference), dashboard="../")

    def changes(self, run_id: str) -> str:
        if run_id not in self._earlier:
            raise InputError(f"There is no run before {run_id!r} to compare.", reason="not_found")
        return self.comparison(self._earlier[run_id], run_id, root="../")

    def comparison(self, first: str, second: str, *, root: str = "") -> str:
        before, after = self._history.load(first), self._history.load(second)
        return render_page(
            "compare.html",
            root=root,
            before=before,
            after=after,
            changes=compare_runs(before, after),
            # The test is one-sided, so a gain is a drop on the way back.
            reverse=compare_runs(after, before),
        )

    def write(self, folder: Path) -> int:
        """Write every page, and return how many runs there are."""
        try:
            for name, page in self._files():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(page, encoding="utf-8")
        except OSError as error:
            problem = f"Cannot write the site to {folder} ({error.strerror})."
            raise InputError(problem, remedy="Choose another folder.") from None
        return len(self._runs)

    def _files(self) -> Iterator[tuple[str, str]]:
        yield "index.html", self.overview()
        for page in range(1, self._pages + 1):
            yield f"runs-{page}.html", self.run_list(page)
        for run in self._runs:
            # Anyone who shares the store can put an id in it.
            if not re.fullmatch(r"[\w-]+", run.run_id):
                raise InputError(f"The run id {run.run_id!r} is not safe as a file's name.")
            yield f"runs/{run.run_id}.html", self.report(run.run_id)
            if run.run_id in self._earlier:
                yield f"changes/{run.run_id}.html", self.changes(run.run_id)

    @cached_property
    def _runs(self) -> list[Run]:
        return self._history.runs()

    @property
    def _pages(self) -> int:
        return max(1, -(-len(self._runs) // _RUNS_A_PAGE))

    @cached_property
    def _earlier(self) -> dict[str, str]:
        """For each run, the latest one before it that judged the whole of one of its suites."""
        earlier, latest = {}, dict[str, tuple[int, str]]()
        for place, run in enumerate(reversed(self._runs)):
            plans = [suite.plan for suite in run.suites if suite.plan.selection != "skipped"]
            if found := [latest[plan.name] for plan in plans if plan.name in latest]:
                earlier[run.run_id] = max(found)[1]
            latest |= {
                plan.name: (place, run.run_id) for plan in plans if plan.selection == "whole"
            }
        return earlier
