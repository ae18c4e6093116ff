"""A comparison as titled tables of plain text, which every report draws in its own way."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pytest_verdict.core.comparison import (
    OVERALL,
    RUBRIC,
    Comparison,
    ComparisonPlan,
    Difference,
    Record,
    Standing,
)
from pytest_verdict.core.run import SuiteResult
from pytest_verdict.core.summary import Estimate, Tally
from pytest_verdict.core.text import count, one_line
from pytest_verdict.reports.wording import dollars, with_interval


class Table(NamedTuple):
    """The first row is the header. Cells hold users' and models' text, and are not escaped."""

    title: str
    rows: list[list[str]]


def comparison_line(plan: ComparisonPlan) -> str:
    parts = [f"{plan.mode} comparison", f"a case is won on {plan.decided_by}"]
    if plan.rubric:
        parts.append(f"rubric {plan.rubric} ({plan.rubric_hash}), shown from 1 to 5")
    return "; ".join(parts)


def comparison_tables(suite: SuiteResult, *, most_failures: int | None = None) -> list[Table]:
    """Empty for a suite that has no candidates."""
    found, plan = suite.comparison, suite.plan.comparison
    if found is None or plan is None:
        return []
    failures = [
        [failure.case, failure.candidate, failure.kind, one_line(failure.reason, 160)]
        for failure in found.notable_failures[:most_failures]
    ]
    tables = [
        Table("Candidates", _standings(found.candidates, plan)),
        Table("Means [95% interval]", _means(found.candidates)),
        Table("Differences", [_DIFFERENCE, *map(_difference, found.differences)]),
        Table("By task type", _slices("task", found.by_task, plan)),
        Table("By input length", _slices("length", found.by_length, plan)),
        Table("Judging", [["check", "finding"], *_judging(found)]),
        Table("Notable failures", [["case", "candidate", "kind", "reason"], *failures]),
    ]
    return [Table(title, _without_empty_columns(rows)) for title, rows in tables if rows[1:]]


def as_shown(metric: str, value: float) -> float:
    return 1 + 4 * value if metric.startswith(RUBRIC) else value


def _without_empty_columns(rows: list[list[str]]) -> list[list[str]]:
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    return [list(row) for row in zip(*columns, strict=True)]


def _standings(standings: Mapping[str, Standing], plan: ComparisonPlan) -> list[list[str]]:
    header = ["candidate", "win/loss/tie", "critical", "failed", "latency (p95)", "tokens", "cost"]
    rows = [[*header, "source"]]
    for name, standing in standings.items():
        usage, latency = standing.usage, standing.mean_latency
        rows.append(
            [
                f"{name} (control)" if name in plan.controls else name,
                _rates(standing),
                str(standing.critical_issues) if plan.rubric else "-",
                str(standing.failed_inferences),
                "-" if latency is None else f"{latency:.2f} s ({standing.p95_latency:.2f})",
                f"{usage.input_tokens:,} in, {usage.output_tokens:,} out" if usage else "-",
                dollars(usage.cost_usd).removeprefix("cost ") if usage else "-",
                plan.candidates[name],
            ]
        )
    return rows


def _rates(record: Record) -> str:
    if record.win_rate is None:
        return "-"
    return f"{record.win_rate:.0%} / {record.loss_rate:.0%} / {record.tie_rate:.0%}"


def _means(standings: Mapping[str, Standing]) -> list[list[str]]:
    metrics = dict.fromkeys(name for standing in standings.values() for name in standing.metrics)
    rows = [["metric", *standings]]
    for name in metrics:
        rows.append([name, *(_mean(name, each.metrics.get(name)) for each in standings.values())])
    return rows


def _mean(metric: str, counts: Tally | None) -> str:
    if counts is None:
        return "-"
    parts = [f"n={counts.scored}"]
    if counts.mean is not None and counts.interval is not None:
        low, high = (as_shown(metric, end) for end in counts.interval)
        parts = [f"{with_interval(as_shown(metric, counts.mean), (low, high))} {parts[0]}"]
    parts += [count(counts.errors, "error")] if counts.errors else []
    parts += [f"{counts.not_applicable} n/a"] if counts.not_applicable else []
    return ", ".join(parts)


_DIFFERENCE = ["metric", "candidates", "difference", "win/loss/tie", "corrected p", "conclusion"]


def _difference(found: Difference) -> list[str]:
    gap, conclusion = "-", str(found.conclusion)
    if found.mean is not None:
        scale = 4 if found.metric.startswith(RUBRIC) else 1
        value, low, high = (scale * figure for figure in (found.mean.value, *found.mean.interval))
        gap = f"{value:+.2f} [{low:+.2f}, {high:+.2f}]"
    if found.cases_needed:
        conclusion += f" (about {found.cases_needed:,} cases would settle it)"
    if found.errors:
        conclusion += f"; leaves out {count(found.errors, 'case')} with an error"
    return [
        found.metric,
        f"{found.candidate} vs {found.rival}",
        gap,
        f"{found.wins} / {found.losses} / {found.ties}",
        "-" if found.corrected_p_value is None else f"{found.corrected_p_value:.2g}",
        conclusion,
    ]


def _slices(
    what: str, slices: Mapping[str, Mapping[str, Standing]], plan: ComparisonPlan
) -> list[list[str]]:
    metric = OVERALL if plan.rubric else plan.decided_by
    rows = [[what, "candidate", metric, "win/loss/tie", "critical"]]
    for key, standings in slices.items():
        for name, standing in standings.items():
            mean = _mean(metric, standing.metrics.get(metric))
            critical = str(standing.critical_issues) if plan.rubric else "-"
            rows.append([one_line(key, 40), name, mean, _rates(standing), critical])
    return rows


def _judging(found: Comparison) -> Iterator[list[str]]:
    for judge, position in found.position_bias.items():
        first, second = position.towards_first, position.towards_second
        lean = f" towards the {'first' if first > second else 'second'}" if first != second else ""
        changed = f"{first + second} of {count(position.verdicts, 'verdict')}"
        finding = f"{position.bias:.0%}{lean} ({changed} changed with the order)"
        yield [f"position bias of {judge}", finding]
    for agreement in found.judge_agreement:
        finding = f"{_percent(agreement.rate)} of {agreement.compared:,} on {agreement.metric}"
        yield ["agreement of {} and {}".format(*agreement.judges), finding]
    if labels := found.label_agreement:
        finding = f"{_percent(labels.rate)} of {count(labels.labelled, 'pair')}"
        if labels.ties and labels.rate_when_decided:
            finding += f"; {_percent(labels.rate_when_decided)} without {count(labels.ties, 'tie')}"
        yield ["agreement with labels", finding]
    if split := len(found.split_cases):
        cause = "their items ran apart; xdist keeps them together under --dist load"
        yield ["warning", f"a candidate answered {count(split, 'case')} twice, as {cause}"]


def _percent(share: Estimate) -> str:
    return "{:.0%} [{:.0%}, {:.0%}]".format(share.value, *share.interval)
