"""The summary at the end of a run, and what changed between two, as lines of plain text."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from pytest_verdict.analysis import differences
from pytest_verdict.analysis.agreement import disagreement_lines
from pytest_verdict.analysis.baseline import compare_runs
from pytest_verdict.analysis.explain import caption, first_fault, headline, left_over
from pytest_verdict.analysis.gates import placed_ids
from pytest_verdict.analysis.outcomes import is_control
from pytest_verdict.core.plan import GateRule
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.summary import Agreement, BaselineChange, Tally, with_interval
from pytest_verdict.core.text import at_most, count, decimals, one_line, printable, some
from pytest_verdict.reports import wording
from pytest_verdict.reports.wording import Placed, estimate, most_urgent_first, usage_line

# Without -v.
_MOST_CASES = 3
_SHORTEST_CUT = 30
_MOST_TO_LOOK_AT = 4
_MOST_TAGS = 6
_WIDTH = 120


class Line(NamedTuple):
    """`tone` is a verdict or gate status, `title`, or nothing. It never carries meaning alone."""

    text: str
    tone: str = ""


def summary_lines(run: Run, *, verbose: bool = False, cases: bool = True) -> list[Line]:
    """It ends on the `cases` to look at. Only a `verbose` one has all that there is to say."""
    if run.dry_run:
        return [
            Line(f"Dry run: about {usage_line(run.usage)}. Nothing was spent or judged.", "title"),
            Line("Where a target has yet to answer, an output of a usual size was assumed."),
        ]
    lines = [*_summary(run, verbose), *(_to_look_at(run, verbose) if cases else ())]
    return [Line(printable(line.text).rstrip(), line.tone) for line in lines]


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    cells = [[(text, _width(text)) for text in map(printable, row)] for row in rows]
    widths = [max(width for _, width in column) for column in zip(*cells, strict=True)]
    padded = (
        [text + " " * (most - width) for (text, width), most in zip(row, widths, strict=True)]
        for row in cells
    )
    return [indent + "  ".join(row).rstrip() for row in padded]


def _width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two and an accent none."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return max(wcswidth(text), 0)


def _summary(run: Run, verbose: bool) -> Iterator[Line]:
    suites = [suite for suite in run.suites if suite.plan.selection != "skipped"]
    for suite in suites:
        if not verbose and _has_nothing_to_show(suite):
            yield Line(_in_one_line(suite), "passed")
    for suite in suites:
        if verbose or not _has_nothing_to_show(suite):
            yield from _suite(suite, verbose)
            yield from [Line("")] if verbose else []
    yield from (Line(f"Note: {note}") for note in [*wording.ungated(run), *wording.notes(run)])
    if run.only_in_baseline:
        yield Line(f"Note: The baseline also has {some(run.only_in_baseline)}, which did not run.")
    for interruption in run.interruptions:
        yield Line(f"Stopped: {interruption}", "incomplete")
    yield Line(f"Verdict: {run.verdict.upper()} ({usage_line(run.usage)})", run.verdict)


def _has_nothing_to_show(suite: SuiteResult) -> bool:
    change = suite.baseline
    return (
        suite.verdict == "passed"
        and not (suite.comparison or suite.mutations)
        and not suite.plan.known
        and not (change and (change.moved or differences.unpaired(change)))
        and all(m.passed == m.scored and not m.agreement for m in suite.metrics.values())
        and all(m.pass_all_k[k].value == 1 for m in suite.metrics.values() for k in m.pass_all_k)
    )


def _in_one_line(suite: SuiteResult) -> str:
    parts = [
        f"{name} {'-' if metric.mean is None else decimals(metric.mean)}"
        + (f" ({metric.not_applicable:,} n/a)" if metric.not_applicable else "")
        for name, metric in suite.metrics.items()
    ]
    parts = at_most(parts) + ([count(len(suite.gates), "gate")] if suite.gates else [])
    parts += ["no change since the baseline"] if suite.baseline else []
    return f"{_heading(suite)} passed: {', '.join(parts)}"


def _heading(suite: SuiteResult) -> str:
    judge = f", judge {suite.plan.judge}" if suite.plan.judge else ""
    return f"{suite.name} ({wording.suite_size(suite.plan, with_share=False)}{judge})"


def _suite(suite: SuiteResult, verbose: bool) -> Iterator[Line]:
    plan = suite.plan
    yield Line(_heading(suite), "title")
    if plan.selection != "whole":
        later = "left to `verdict merge`" if plan.selection == "shard" else "skipped"
        share = wording.selected_share(plan)
        yield Line(f"  {plan.selection}: {share} selected, so gates are {later}", "partial")
    in_table = {} if verbose or plan.comparison else _bars_met(suite)
    if plan.comparison:
        yield from _comparison(suite, verbose)
    elif suite.metrics:
        yield from _metrics(suite, list(in_table.values()), verbose)
    for gate in suite.gates:
        if gate.status != "skipped" and gate.id not in in_table:
            yield Line(f"  gate[{gate.id}] {gate.status}: {gate.finding}", gate.status)
    for name, metric in () if plan.comparison else suite.metrics.items():
        if metric.pass_at_k:
            yield Line(f"  {wording.repeats(name, metric)}")
        if metric.agreement:
            yield from map(Line, _agreement(suite, name, metric.agreement, verbose))
    if change := suite.baseline:
        yield Line(f"  against baseline {change.label or change.run_id}:")
        lines = _change(suite, change, None if verbose else _MOST_CASES, "-v")
        yield from (Line(f"    {line}") for line in lines)
    if verbose or suite.verdict != "passed":
        most = None if verbose else 1
        for part, meaning, cases in wording.blamed(suite):
            names = ", ".join(caption(case, 30) for case in cases[:most])
            yield Line(" ".join([f"  {part} ({meaning}): {names}", *left_over(cases, most)]))
    if suite.mutations:
        yield from _planted_faults(suite, verbose)


def _planted_faults(suite: SuiteResult, verbose: bool) -> Iterator[Line]:
    from pytest_verdict.analysis import mutations

    yield Line(f"  {mutations.fault_heading(suite)}", "title")
    lines = table(mutations.fault_table(suite), "")
    survivors = mutations.survivors(suite, 300 if verbose else _WIDTH - 20)
    most = None if verbose else _MOST_CASES
    for each in survivors[:most]:
        lines += [f"{each.fault.capitalize()} got through in {each.caption}"]
        lines += differences.marked_lines(each.sides)
    lines += left_over(survivors, most, "and {} more, which -v shows")
    yield from (Line(f"    {line}") for line in [*lines, *mutations.fault_remarks(suite)])


def _comparison(suite: SuiteResult, verbose: bool) -> Iterator[Line]:
    from pytest_verdict.reports.comparison_tables import (
        comparison_line,
        comparison_tables,
        conclusions,
    )

    assert suite.plan.comparison is not None
    said = conclusions(suite)
    yield from (Line(f"  {line}") for line in said[: None if verbose else _MOST_CASES])
    yield Line(f"  {comparison_line(suite.plan.comparison)}")
    most = None if verbose else 0
    for title, (header, *rows) in comparison_tables(suite, most_failures=most, brief=not verbose):
        # The title heads the first column, which saves a line for each table.
        first, *rest = table([[title, *header[1:]], *([f"  {row[0]}", *row[1:]] for row in rows)])
        yield from (Line(first, "title"), *map(Line, rest))


def _bars_met(suite: SuiteResult) -> dict[str, GateRule]:
    """By id, the passed gates that a metric's row can state in a few words."""
    passed = {gate.id for gate in suite.gates if gate.status == "passed"}
    rules = (rule for rule in suite.plan.rules if rule.kind in ("mean", "pass_rate"))
    return {rule.id: rule for rule in rules if rule.id in passed and not rule.tag}


def _metrics(suite: SuiteResult, met: Sequence[GateRule], verbose: bool) -> Iterator[Line]:
    header = ["metric", "mean [95% interval]", "passed", "errors", "n/a", "verdict"]
    rows = [[*header, "gate met" if met else ""]]
    for name, metric in suite.metrics.items():
        verdict = wording.metric_verdict(suite, name)
        bars = ", ".join(f"{rule.kind} {rule.value:g}" for rule in met if rule.metric == name)
        rows.append([name, *_counts(metric), verdict, bars])
        most = None if verbose else 1 if verdict == "passed" else _MOST_TAGS
        tags = wording.tags(metric, only_short=not verbose)[:most]
        rows += [[f"  @{one_line(tag, 30)}", *_counts(part), "", ""] for tag, part in tags]
    for row, text in zip(rows, table(rows), strict=True):
        yield Line(text, row[-2] if row[-2] in ("failed", "incomplete") else "")


def _counts(tally: Tally) -> list[str]:
    mean = with_interval(tally.mean, tally.interval)
    return [mean, f"{tally.passed}/{tally.scored}", str(tally.errors), str(tally.not_applicable)]


def _agreement(suite: SuiteResult, name: str, agreement: Agreement, verbose: bool) -> Iterator[str]:
    places, threshold = placed_ids(suite), suite.metrics[name].threshold
    title = f"  {name} against {agreement.basis}"
    if agreement.problem:
        yield f"{title}: {agreement.problem}"
        yield from (f"    {line}" for line in disagreement_lines(agreement, places) if verbose)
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
    if agreement.suggested_threshold not in (None, threshold):
        expected = f"cross-validated balanced accuracy {agreement.suggested_accuracy:.2f}"
        advice = f"{agreement.suggested_threshold:g} (now {threshold:g}; {expected})"
        rows.append(["suggested threshold", advice])
    for label, what in ((True, "failed, labelled pass"), (False, "passed, labelled fail")):
        if ids := [row.title(places) for row in agreement.disagreements if row.label == label]:
            first, *rest = ids if verbose else at_most(ids)
            rows += [[what, first], *(["", each] for each in rest)]
    yield from table(rows, "    ")


def _to_look_at(run: Run, verbose: bool) -> Iterator[Line]:
    short = most_urgent_first(run, only_short=True)
    shown = short if verbose else _varied(short)[:_MOST_TO_LOOK_AT]
    if shown:
        which = f"{len(shown)} of the {len(short):,} that" if short[len(shown) :] else "what"
        whole = "`verdict show latest --case ID` shows one in full"
        yield Line(f"Look at {which} fell short ({whole}):", "title")
    for row in shown:
        case = row.case
        standing = row.standing_in_words
        standing += f"; cause: {case.blame}" if case.blame else ""
        place = f"  {row.suite.name}::"
        room = _WIDTH - _width(f"{place} ({standing})")
        yield Line(f"{place}{_fitted(partial(caption, case), room)} ({standing})")
        said = [case.failure] if case.failure else [headline(case), first_fault(case)]
        said = list(filter(None, said))
        if not verbose and (len(said[0]) < _WIDTH / 3 or _width("; ".join(said)) <= _WIDTH - 4):
            said = ["; ".join(said)]
        for line in said:
            yield Line(f"    {_fitted(partial(one_line, line), 300 if verbose else _WIDTH - 4)}")


def _fitted(cut_to: Callable[[int], str], columns: int) -> str:
    """The longest cut that takes no more than `columns`, though never a useless stump."""
    limits = range(_SHORTEST_CUT, max(columns, _SHORTEST_CUT) + 1)
    fitting = bisect_right(limits, columns, key=lambda limit: _width(cut_to(limit)))
    return cut_to(limits[max(fitting - 1, 0)])


def _varied(rows: Sequence[Placed]) -> list[Placed]:
    """Each suite and kind of failure has its turn, before any that is tolerated.

    A control is meant to fall short.
    """
    seen, ranked = Counter[tuple[str, int]](), []
    for row in rows:
        is_tolerated = row.standing == "tolerated"
        if not (is_tolerated and is_control(row.case, row.suite.plan)):
            seen[row.standing, row.number] += 1
            ranked.append(((is_tolerated, seen[row.standing, row.number]), row))
    return [row for _, row in sorted(ranked, key=lambda pair: pair[0])]


def change_lines(before: Run, after: Run, *, most: int | None = 10) -> Iterator[str]:
    """`most` is how many of each suite's moved cases are shown."""
    yield f"From {wording.run_title(before)} to {wording.run_title(after)}"
    found = compare_runs(before, after)
    models = {suite.name: suite.plan.generator for suite in before.suites}
    for suite in (suite for suite in after.suites if suite.name in found):
        old, new = models.get(suite.name), suite.plan.generator
        yield f"\n{suite.name}" + (f" ({old} -> {new})" if old and new and old != new else "")
        yield from (f"  {line}" for line in _change(suite, found[suite.name], most, "--limit"))
    for suite in before.suites:
        if suite.cases and suite.name not in found:
            yield f"\n{suite.name} is only in the earlier run."


def _change(
    suite: SuiteResult, change: BaselineChange, most: int | None, flag: str
) -> Iterator[str]:
    yield from wording.partial_notes(suite, change)
    rows = [
        [name, f"{figures}  {conclusion} ({basis})" if figures else conclusion]
        for name, figures, conclusion, basis in differences.readings(change)
    ]
    for kind, names in differences.unpaired(change):
        listed = [change.captions.get(name, name) for name in names]
        shown = ", ".join(listed) if most is None else some(listed)
        rows.append([kind.lower(), f"{shown} (not paired)"])
    rows += [["cases", differences.movement_counts(change.moved)]] if change.moved else []
    yield from table(rows, "")
    for case in change.moved[:most]:
        yield from differences.moved_lines(case)
    yield from left_over(change.moved, most, f"and {{}} more, which {flag} shows")
