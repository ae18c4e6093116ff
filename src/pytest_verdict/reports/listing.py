"""Saved runs as lines of plain text."""

from collections.abc import Iterator, Sequence

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.run import Run
from pytest_verdict.core.text import count, one_line
from pytest_verdict.reports.terminal import baseline_lines, summary_lines, table
from pytest_verdict.reports.wording import dollars
from pytest_verdict.suites.explanation import explain
from pytest_verdict.suites.history import compare_runs
from pytest_verdict.suites.ranking import worst_first


def run_table(runs: Sequence[Run]) -> list[str]:
    rows = [["run", "label", "verdict", "commit", "cases", "cost", "generator", "judge"]]
    for run in runs:
        plans = [suite.plan for suite in run.suites if suite.plan.selection != "skipped"]
        generators = dict.fromkeys(plan.generator for plan in plans if plan.generator)
        judges = dict.fromkeys(plan.judge for plan in plans if plan.judge)
        cases = sum(suite.size for suite in run.suites if suite.plan.selection != "skipped")
        cells = [run.run_id, run.label, run.verdict, (run.commit or "")[:8], f"{cases:,}"]
        cells += [dollars(run.usage.cost_usd), ", ".join(generators), ", ".join(judges)]
        rows.append([one_line(cell or "-", 40) for cell in cells])
    return table(rows, "")


def case_page(run: Run, metric: str | None, *, page: int, size: int) -> Iterator[str]:
    rows = worst_first(run, metric)
    pages = max(1, -(-len(rows) // size))
    if page > pages:
        raise InputError(f"There is no page {page}.", remedy=f"The last is page {pages}.")
    if page == 1:
        yield f"Run {_title(run)}, {run.started_at:%Y-%m-%d %H:%M} UTC\n"
        yield from (line.text for line in summary_lines(run))
    for suite, case in rows[(page - 1) * size : page * size]:
        yield f"\n{suite.name}::{case.name} ({case.outcome.replace('_', ' ')})"
        if all(score.status == "passed" for score in case.scores.values()):
            yield ", ".join(f"{name} {float(score):.2f}" for name, score in case.scores.items())
        else:
            yield explain(case)
    onward = f" For more, add --page {page + 1}." if page < pages else ""
    yield f"\nPage {page} of {pages}; {count(len(rows), 'case')} in all.{onward}"


def change_lines(before: Run, after: Run) -> Iterator[str]:
    yield f"From {_title(before)} to {_title(after)}"
    changes = compare_runs(before, after)
    for name, change in changes.items():
        yield f"\n{name}"
        yield from baseline_lines(change)
    for suite in before.suites:
        if suite.cases and suite.name not in changes:
            yield f"\n{suite.name} is only in the earlier run."


def _title(run: Run) -> str:
    return run.run_id + (f" ({one_line(run.label, 40)})" if run.label else "")
