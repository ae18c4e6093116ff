"""A comparison as titled tables of plain text, which every report draws in its own way."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_verdict.analysis.explain import caption
from pytest_verdict.core.comparison import (
    CONSISTENCY,
    OVERALL,
    RUBRIC,
    Comparison,
    ComparisonPlan,
    Difference,
    Record,
    Standing,
)
from pytest_verdict.core.run import SuiteResult
from pytest_verdict.core.summary import Estimate, Tally, with_interval
from pytest_verdict.core.text import count, odds, one_line
from pytest_verdict.reports.wording import dollars

_MOST_SLICES = 6


class Table(NamedTuple):
    """The first row is the header. Cells hold users' and models' text, and are not escaped."""

    title: str
    rows: list[list[str]]


def comparison_line(plan: ComparisonPlan) -> str:
    parts = [f"{plan.mode} comparison", f"a case is won on {plan.decided_by}"]
    if plan.rubric:
        parts.append(f"rubric {plan.rubric} ({plan.rubric_hash}), shown from 1 to 5")
    return "; ".join(parts)


def conclusions(suite: SuiteResult) -> list[str]:
    """Who won and how sure that is, in plain words, on the metric that decides."""
    found, plan = suite.comparison, suite.plan.comparison
    if found is None or plan is None:
        return []
    tested = [each for each in found.differences if each.metric == plan.decided_by and each.mean]
    wins = Counter(_leader(each) for each in tested if each.conclusion != "cannot tell")
    lines = [conclusion(each) for each in sorted(tested, key=lambda d: d.corrected_p_value or 0)]
    if tested[1:]:
        best = [name for name in wins if wins[name] == len(plan.candidates) - 1]
        lines.insert(0, f"{best[0]} beats every other." if best else "No one beats every other.")
    return lines


def conclusion(found: Difference) -> str:
    ahead = _leader(found)
    behind, won, lost = found.rival, found.wins, found.losses
    if ahead == found.rival:
        behind, won, lost = found.candidate, lost, won
    record = f"won {won:,} and lost {lost:,} of {count(found.paired, 'case')}"
    if found.conclusion == "cannot tell" or found.corrected_p_value is None:
        more = f" About {found.cases_needed:,} cases would settle it." if found.cases_needed else ""
        doubt = f"No clear winner between {ahead} and {behind} on {found.metric}"
        return f"{doubt}: {ahead} {record}, which could be chance.{more}"
    return (
        f"{ahead} is better than {behind} on {found.metric}: it {record}."
        f" Chance would do that {odds(found.corrected_p_value)}."
    )


def _leader(found: Difference) -> str:
    return found.rival if found.mean and found.mean.value < 0 else found.candidate


def comparison_tables(
    suite: SuiteResult, *, most_failures: int | None = None, brief: bool = False
) -> list[Table]:
    """Empty for a suite that has no candidates. The `brief` ones fit on a screen."""
    found, plan = suite.comparison, suite.plan.comparison
    if found is None or plan is None:
        return []
    notable = {failure.case for failure in found.notable_failures}
    cases = {case.id: case for case in suite.cases if case.id in notable}
    named = {id: caption(c.model_copy(update={"candidate": None}), 40) for id, c in cases.items()}
    failures = [
        [named[failure.case], failure.candidate, failure.kind, one_line(failure.reason, 160)]
        for failure in found.notable_failures[:most_failures]
    ]
    if brief:
        differences = _main_differences(found.differences, {r.metric for r in suite.plan.rules})
        slices = [_brief_slices(found, plan)]
    else:
        differences = [_difference(each) for each in found.differences]
        slices = [
            Table("By task type", _slices("task", found.by_task, plan)),
            Table("By input length", _slices("length", found.by_length, plan)),
        ]
    tables = [
        Table("Candidates", _standings(found.candidates, plan, tokens=not brief)),
        Table("Means [95% interval]", _means(found.candidates)),
        Table("Differences", [_DIFFERENCE, *differences]),
        *slices,
        Table("Judging", [["check", "finding"], *_judging(found, _in_both_orders(suite))]),
        Table("Notable failures", [["case", "candidate", "kind", "reason"], *failures]),
    ]
    return [Table(title, _without_empty_columns(rows)) for title, rows in tables if rows[1:]]


def as_shown(metric: str, value: float) -> float:
    return 1 + 4 * value if metric.startswith(RUBRIC) else value


def _without_empty_columns(rows: list[list[str]]) -> list[list[str]]:
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) - {"-", ""}]
    return [list(row) for row in zip(*columns, strict=True)]


def _standings(
    standings: Mapping[str, Standing], plan: ComparisonPlan, *, tokens: bool
) -> list[list[str]]:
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
                f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"
                if usage and tokens
                else "-",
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
        figures = with_interval(as_shown(metric, counts.mean), (low, high))
        if metric.startswith(RUBRIC):
            figures = figures.replace(" [", " of 5 [")
        parts = [f"{figures} {parts[0]}"]
    parts += [count(counts.errors, "error")] if counts.errors else []
    parts += [f"{counts.not_applicable} n/a"] if counts.not_applicable else []
    return ", ".join(parts)


_DIFFERENCE = ["metric", "candidates", "difference", "win/loss/tie", "by chance", "conclusion"]


def _difference(found: Difference) -> list[str]:
    gap, conclusion = "-", str(found.conclusion)
    if found.mean is not None:
        scale = 4 if found.metric.startswith(RUBRIC) else 1
        figures = (scale * figure for figure in (found.mean.value, *found.mean.interval))
        gap = "{} [{}, {}]".format(*map(signed, figures))
    if found.cases_needed:
        conclusion += f" (about {found.cases_needed:,} cases would settle it)"
    if found.errors:
        conclusion += f"; leaves out {count(found.errors, 'case')} with an error"
    if found.unpaired:
        conclusion += f"; leaves out {count(found.unpaired, 'case')} in which only one has a score"
    return [
        found.metric,
        f"{found.candidate} vs {found.rival}",
        gap,
        f"{found.wins} / {found.losses} / {found.ties}",
        "-" if found.corrected_p_value is None else odds(found.corrected_p_value),
        conclusion,
    ]


def signed(figure: float) -> str:
    """Never rounded to zero, as the side of zero on which an interval ends is the conclusion."""
    if abs(figure) < 1e-9:
        return "0.00"
    return f"{figure:+.2f}" if round(figure, 2) else f"{figure:+.1g}"


def _main_differences(differences: Sequence[Difference], gated: set[str]) -> list[list[str]]:
    """The rubric's single metrics share a row for each two candidates, unless they are gated."""
    minor = {each.metric for each in differences if each.metric.startswith(RUBRIC)}
    minor -= {OVERALL, CONSISTENCY, *gated}
    if len(minor) < 2:
        return [_difference(each) for each in differences]
    rows = [_difference(each) for each in differences if each.metric not in minor]
    groups: dict[str, dict[str, list[str]]] = {}
    for each in (each for each in differences if each.metric in minor):
        group = groups.setdefault(f"{each.candidate} vs {each.rival}", {})
        group.setdefault(each.conclusion, []).append(each.metric.removeprefix(RUBRIC))
    for pair, group in groups.items():
        said = [
            f"{word} on {', '.join(group[word]) if word != 'cannot tell' else len(group[word])}"
            for word in ("worse", "better", "cannot tell")
            if word in group
        ]
        text = "; ".join(said) if said[1:] else f"{next(iter(group))} on all"
        rows.append([f"{len(minor)} more (see -v)", pair, "", "", "", text])
    return rows


def _brief_slices(found: Comparison, plan: ComparisonPlan) -> Table:
    """One row for each task type and length, with the candidates side by side."""
    metric = OVERALL if plan.rubric else plan.decided_by

    def cell(standing: Standing) -> str:
        mean = standing.metrics[metric].mean if metric in standing.metrics else None
        won = "" if standing.win_rate is None else f", won {standing.win_rate:.0%}"
        return "-" if mean is None else f"{as_shown(metric, mean):.2f}{won}"

    rows = [["slice", "cases", *found.candidates]]
    for what, slices in (("task", found.by_task), ("length", found.by_length)):
        own = []
        for key, standings in slices.items():
            size = max(standing.cases for standing in standings.values())
            own.append([f"{what} {one_line(key, 30)}", f"{size:,}", *map(cell, standings.values())])
        if more := len(own[_MOST_SLICES:]):
            own[_MOST_SLICES:] = [[f"{more:,} more (see -v)", *[""] * (len(rows[0]) - 1)]]
        rows += own if own[1:] else []
    return Table(f"Slices of {metric}", rows)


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


def _in_both_orders(suite: SuiteResult) -> bool:
    return any(vote.chosen[1:] for case in suite.cases if case.pair for vote in case.pair.votes)


def _judging(found: Comparison, both_orders: bool) -> Iterator[list[str]]:
    for judge, position in found.position_bias.items():
        first, second = position.towards_first, position.towards_second
        lean = f" towards the {'first' if first > second else 'second'}" if first != second else ""
        verdicts = count(position.verdicts, "verdict")
        if both_orders:
            basis = f"{first + second} of {verdicts} changed with the order"
        else:
            basis = f"in one order, {first} of {verdicts} went to the first, {second} to the second"
        yield [f"position bias of {judge}", f"{position.bias:.0%}{lean} ({basis})"]
    for agreement in found.judge_agreement:
        finding = f"{_percent(agreement.rate)} of {agreement.compared:,} on {agreement.metric}"
        yield ["agreement of {} and {}".format(*agreement.judges), finding]
    if labels := found.label_agreement:
        finding = f"{_percent(labels.rate)} of {count(labels.labelled, 'pair')}"
        if labels.ties and labels.rate_when_decided:
            finding += f"; {_percent(labels.rate_when_decided)} without {count(labels.ties, 'tie')}"
        yield ["agreement with labels", finding]
    for name, standing in found.candidates.items():
        if cut := standing.cut_off_answers:
            yield ["warning", f"max_tokens cut off {name} in {count(cut, 'case')}"]
    if split := len(found.split_cases):
        cause = "their items ran apart; xdist keeps them together under --dist load"
        yield ["warning", f"a candidate answered {count(split, 'case')} twice, as {cause}"]


def _percent(share: Estimate) -> str:
    return "{:.0%} [{:.0%}, {:.0%}]".format(share.value, *share.interval)
