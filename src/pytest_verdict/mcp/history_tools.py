"""The tools that look back: at runs, and at what they cost."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Image
from pydantic import BaseModel, Field

from pytest_verdict.analysis.baseline import compare_runs
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.run import Run
from pytest_verdict.core.statistics import SIGNIFICANCE
from pytest_verdict.core.summary import BaselineChange, MetricChange
from pytest_verdict.core.text import one_line
from pytest_verdict.mcp.defining_tools import golden_set_names, suite_name_of
from pytest_verdict.mcp.replies import CasePage, PageSize, RunRow
from pytest_verdict.mcp.workspace import Workspace
from pytest_verdict.reports.terminal import change_lines
from pytest_verdict.storage.history import History
from pytest_verdict.storage.ledger import Ledger

_RunId = Annotated[str, Field(description="A run's id, its label, or `latest` for the last saved")]
_SetName = Annotated[str | None, Field(description="A golden set's name, or any suite's")]
_LastN = Annotated[int, Field(ge=1, le=500, description="How many of the newest runs")]
_Direction = Literal["better", "worse", "cannot_tell", "not_comparable"]
_MOST_NAMES = 20


class RunList(BaseModel):
    runs: list[RunRow]
    truncated: bool


class Changes(BaseModel):
    """`verdicts` is by suite and metric. Lists of cases stop at 20; the summary counts them all."""

    verdicts: dict[str, dict[str, _Direction]]
    before: str
    after: str
    suites: dict[str, BaselineChange]
    summary: str


class Spend(BaseModel):
    """`cap_usd` is over all runs since the last reset, and `run_cap_usd` on each one."""

    spent_usd: float
    cap_usd: float | None
    remaining_usd: float | None
    run_cap_usd: float | None
    calls: int
    unpriced_calls: int
    usd_by_model: dict[str, float | None]


class Reset(Spend):
    cleared_usd: float


@dataclass
class HistoryTools:
    workspace: Workspace

    def show_run_cases(
        self,
        run_id: _RunId,
        offset: Annotated[int, Field(ge=0)] = 0,
        limit: PageSize = 10,
        metric: str | None = None,
    ) -> CasePage:
        """Page through a run's cases, the lowest first, on all its metrics or on one."""
        return CasePage.of(self.workspace.find_run(run_id), offset, limit, metric)

    def list_runs(self, golden_set: _SetName = None, last_n: _LastN = 10) -> RunList:
        """List saved runs, from this server and from pytest, the newest first."""
        runs = self._runs(golden_set, last_n + 1)
        return RunList(runs=list(map(RunRow.of, runs[:last_n])), truncated=len(runs) > last_n)

    def compare_runs(
        self,
        run_ids: Annotated[
            list[_RunId], Field(min_length=2, max_length=2, description="[before, after]")
        ],
    ) -> Changes:
        """Say which cases broke or were fixed between two runs, and whether it is beyond noise."""
        before, after = map(self.workspace.find_run, run_ids)
        changes, undone = compare_runs(before, after), compare_runs(after, before)
        verdicts = {
            suite: {
                name: _direction(
                    metric, undone[suite].metrics.get(name) if suite in undone else None
                )
                for name, metric in change.metrics.items()
            }
            for suite, change in changes.items()
        }
        for change in changes.values():
            lists: list[list[Any]] = [change.added, change.removed, change.changed, change.moved]
            lists += [names for m in change.metrics.values() for names in (m.broke, m.fixed)]
            for names in lists:
                del names[_MOST_NAMES:]
        summary = "\n".join(change_lines(before, after))
        return Changes(
            verdicts=verdicts,
            before=before.run_id,
            after=after.run_id,
            suites=changes,
            summary=summary,
        )

    def plot_run(self, run_id: _RunId, metric: str | None = None) -> Image:
        """Draw how a run's scores are spread, with each metric's mean and threshold."""
        from pytest_verdict.reports.plots import plot_run

        return Image(data=plot_run(self.workspace.find_run(run_id), metric), format="png")

    def plot_metric_trend(
        self, metric: str, golden_set: _SetName = None, last_n: _LastN = 60
    ) -> Image:
        """Draw a metric's mean over the saved runs, with a line for each generator model."""
        from pytest_verdict.reports.plots import plot_trend

        return Image(data=plot_trend(self._runs(golden_set, last_n), metric), format="png")

    def get_budget(self) -> Spend:
        """Show what judges have cost since the last reset, against the cap."""
        with Ledger(self.workspace.settings) as ledger:
            return Spend(**self._spend(ledger))

    def reset_budget(self) -> Reset:
        """Set the recorded spend back to zero. Do so only when the user asks for it."""
        config = self.workspace.config
        if config.http and not config.allow_budget_reset:
            raise InputError(
                "This server does not let clients reset the budget.",
                remedy="The operator can run `verdict budget reset` or set MCP_ALLOW_BUDGET_RESET.",
                reason="reset_not_allowed",
            )
        with Ledger(self.workspace.settings) as ledger:
            cleared = sum(row.usd for row in ledger.reset())
            return Reset(**self._spend(ledger), cleared_usd=cleared)

    def _spend(self, ledger: Ledger) -> dict[str, Any]:
        settings, rows = self.workspace.settings, ledger.spending()
        cap, spent, held = settings.total_budget, sum(r.usd for r in rows), ledger.held_by_batches()
        return {
            "spent_usd": spent,
            "cap_usd": cap,
            "remaining_usd": None if cap is None else max(0, cap - spent - held),
            "run_cap_usd": settings.budget,
            "calls": sum(row.calls for row in rows),
            "unpriced_calls": sum(row.unpriced_calls for row in rows),
            "usd_by_model": {r.model: None if r.unpriced_calls == r.calls else r.usd for r in rows},
        }

    def _runs(self, golden_set: str | None, most: int) -> list[Run]:
        """Outlines of the newest runs; given a set, with only its suite."""
        with History(self.workspace.settings) as history:
            runs = history.runs(None if golden_set else most)
        if not golden_set:
            return runs
        known = {suite.name for run in runs for suite in run.suites}
        name = golden_set
        if name in golden_set_names(self.workspace.settings):
            name = suite_name_of(name)
        elif name not in known:
            raise InputError(
                f"There is no golden set or suite {one_line(golden_set)!r}.",
                remedy=suggest(golden_set[:100], known) if known else "There are no runs yet.",
                reason="not_found",
            )
        for run in runs:
            run.suites = [s for s in run.suites if s.name == name and s.plan.selection != "skipped"]
        return [run for run in runs if run.suites][:most]


def _direction(change: MetricChange, undone: MetricChange | None) -> _Direction:
    """A baseline gate tests only for a drop, so a gain is a drop the other way round."""
    if change.problem or undone is None:
        return "not_comparable"
    if _dropped(change):
        return "worse"
    return "better" if _dropped(undone) else "cannot_tell"


def _dropped(change: MetricChange) -> bool:
    return change.p_value is not None and change.p_value < SIGNIFICANCE
