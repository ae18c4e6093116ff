"""Runs as lines of plain text: the summary at the end of one, and listings of saved ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_verdict.analysis.baseline import difference
from pytest_verdict.analysis.explain import explain, first_fault, headline
from pytest_verdict.analysis.gates import placed_ids
from pytest_verdict.analysis.outcomes import EXPLANATIONS
from pytest_verdict.analysis.saved_runs import compare_runs, worst_first
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.summary import Agreement, BaselineChange, MetricSummary, Tally
from pytest_verdict.core.text import count, one_line, printable, some
from pytest_verdict.reports.comparison_tables import comparison_line, comparison_tables
from pytest_verdict.reports.wording import (
    dollars,
    estimate,
    metric_verdict,
    suite_size,
    unit,
    usage_line,
    with_interval,
)

_LOWEST = 3
_MOST_TAGS = 6


class Line(NamedTuple):
    """`tone` is a verdict or gate status, `title`, or nothing. It never carries meaning alone."""

    text: str
    tone: str = ""


def summary_lines(run: Run, *, verbose: bool = False) -> list[Line]:
    lines = _estimate(run) if run.dry_run else _summary(run, verbose)
    return [Line(printable(line.text).rstrip(), line.tone) for line in lines]


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _estimate(run: Run) -> Iterator[Line]:
    yield Line(f"Dry run: about {usage_line(run.usage)}. Nothing was spent or judged.", "title")
    yield Line("Where a target has yet to answer, an output of a usual size was assumed.")


def _summary(run: Run, verbose: bool) -> Iterator[Line]:
    suites = [suite for suite in run.suites if suite.plan.selection != "skipped"]
    for suite in suites:
        yield from _suite(suite, verbose)
        yield Line("")
    for note in dict.fromkeys(note for suite in suites for note in suite.plan.notes):
        yield Line(f"Note: {note}")
    if run.only_in_baseline:
        yield Line(f"Note: The baseline also has {some(run.only_in_baseline)}, which did not run.")
    for interruption in run.interruptions:
        yield Line(f"Stopped: {interruption}", "incomplete")
    yield Line(f"Verdict: {run.verdict.upper()} ({usage_line(run.usage)})", run.verdict)


def _suite(suite: SuiteResult, verbose: bool) -> Iterator[Line]:
    plan = suite.plan
    size = count(len(plan.all_items), unit(plan))
    judge = f", judge {plan.judge}" if plan.judge else ""
    yield Line(f"{suite.name} ({suite_size(plan, with_share=False)}{judge})", "title")
    if plan.selection != "whole":
        later = "left to `verdict merge`" if plan.selection == "shard" else "skipped"
        share = f"{len(plan.expected_items):,} of {size} selected"
        yield Line(f"  {plan.selection}: {share}, so gates are {later}", "partial")
    yield from (_comparison if plan.comparison else _metrics)(suite, verbose)
    for gate in suite.gates:
        if gate.status != "skipped":
            text = gate.finding
            yield Line(f"  gate[{gate.id}] {gate.status}: {text}", gate.status)
    if not plan.comparison:
        yield from _repeats_and_labels(suite)
    if suite.baseline:
        yield from map(Line, baseline_lines(suite.baseline))
    if not plan.comparison:
        yield from _lowest(suite)
    for blame, meaning in EXPLANATIONS.items():
        if names := [case.name for case in suite.cases if case.blame == blame]:
            yield Line(f"  {blame} ({meaning}): {', '.join(names) if verbose else some(names)}")


def _comparison(suite: SuiteResult, verbose: bool) -> Iterator[Line]:
    assert suite.plan.comparison is not None
    yield Line(f"  {comparison_line(suite.plan.comparison)}")
    most = None if verbose else _LOWEST
    for title, (header, *rows) in comparison_tables(suite, most_failures=most, brief=not verbose):
        # The title heads the first column, which saves a line for each table.
        first, *rest = table([[title, *header[1:]], *([f"  {row[0]}", *row[1:]] for row in rows)])
        yield from (Line(first, "title"), *map(Line, rest))


def _repeats_and_labels(suite: SuiteResult) -> Iterator[Line]:
    for name, metric in suite.metrics.items():
        if k := max(metric.pass_at_k, default=0):
            either, every = estimate(metric.pass_at_k[k]), estimate(metric.pass_all_k[k])
            yield Line(f"  {name} over {k} repeats: pass@{k} {either}, pass^{k} {every}")
        if metric.agreement:
            yield from map(Line, _agreement(name, metric, metric.agreement, placed_ids(suite)))


def _metrics(suite: SuiteResult, verbose: bool) -> Iterator[Line]:
    rows = [["metric", "mean [95% interval]", "passed", "errors", "n/a", "verdict"]]
    for name, metric in suite.metrics.items():
        rows.append([name, *_counts(metric), metric_verdict(suite, name)])
        # Without -v, slices are shown only when there is a shortfall to find in them.
        if verbose or metric.passed < metric.scored:
            tags = sorted(metric.by_tag.items(), key=lambda tag: tag[1].mean or 0)
            shown = tags if verbose else tags[:_MOST_TAGS]
            rows += [[f"  @{one_line(tag, 30)}", *_counts(part), ""] for tag, part in shown]
    for row, text in zip(rows, table(rows), strict=True):
        yield Line(text, row[-1] if row[-1] in ("failed", "incomplete") else "")


def _counts(counts: Tally) -> list[str]:
    mean = with_interval(counts.mean, counts.interval)
    return [
        mean,
        f"{counts.passed}/{counts.scored}",
        str(counts.errors),
        str(counts.not_applicable),
    ]


def _agreement(
    name: str, metric: MetricSummary, agreement: Agreement, places: dict[str, str]
) -> Iterator[str]:
    title = f"  {name} against {count(agreement.labelled, 'label')}"
    if agreement.problem:
        yield f"{title}: {agreement.problem}"
        return
    yield f"{title}:"
    rows = [
        ["balanced accuracy", estimate(agreement.balanced_accuracy)],
        ["Cohen's kappa", estimate(agreement.kappa)],
        ["false alarms", estimate(agreement.false_alarms)],
        ["misses", estimate(agreement.misses)],
    ]
    if agreement.corrected_pass_rate:
        caution = ", if the labelled rows are a random sample"
        rows.append(["corrected pass rate", estimate(agreement.corrected_pass_rate) + caution])
    if agreement.suggested_threshold is not None:
        expected = f"cross-validated balanced accuracy {agreement.suggested_accuracy:.2f}"
        advice = f"{agreement.suggested_threshold:g} (now {metric.threshold:g}; {expected})"
        rows.append(["suggested threshold", advice])
    for label, what in ((True, "failed, labelled pass"), (False, "passed, labelled fail")):
        if ids := [places[row.id] for row in agreement.disagreements if row.label == label]:
            rows.append([what, some(ids)])
    yield from table(rows, "    ")


def baseline_lines(change: BaselineChange) -> Iterator[str]:
    yield f"  against baseline {change.label or change.run_id}:"
    rows = []
    for name, metric in change.metrics.items():
        rows.append([name, metric.problem or difference(metric)])
        moved = (("  broke", metric.broke), ("  fixed", metric.fixed))
        rows += [[what, some(names)] for what, names in moved if names]
    unpaired = (("added", change.added), ("removed", change.removed), ("changed", change.changed))
    rows += [[what, f"{some(names)} (not paired)"] for what, names in unpaired if names]
    yield from table(rows, "    ")


def _lowest(suite: SuiteResult) -> Iterator[Line]:
    low = [case for case in suite.cases if case.margin < -1e-9 and case.outcome != "passed"]
    if low:
        share = f"{_LOWEST} of {len(low):,} that fell short" if len(low) > _LOWEST else "cases"
        yield Line(f"  lowest {share}:")
    for case in sorted(low, key=lambda case: case.margin)[:_LOWEST]:
        yield Line(f"    {case.name} ({case.outcome}): {one_line(headline(case), 120)}")
        if fault := first_fault(case):
            yield Line(f"      {fault}")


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
