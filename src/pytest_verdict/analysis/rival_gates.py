"""Holding one candidate against another. Such a gate passes only on what the cases show."""

from collections.abc import Iterable
from statistics import fmean

from pytest_verdict.analysis.comparing import Paired, Scorecards
from pytest_verdict.core.comparison import (
    CONSISTENCY,
    CRITICAL_ISSUE,
    OVERALL,
    PREFERENCE,
    RUBRIC,
    VERSUS,
    Pair,
)
from pytest_verdict.core.plan import GateRule, item_name
from pytest_verdict.core.run import Finding, SuiteResult
from pytest_verdict.core.statistics import within_margin
from pytest_verdict.core.text import at_most, count, odds, one_line

_AGAINST_ORDER = "Use another judge, or gate on rubric.overall in the absolute or hybrid mode."


def against_rival(rule: GateRule, suite: SuiteResult) -> Finding:
    name, rival, metric = rule.candidate or "", rule.rival or "", rule.metric
    assert suite.comparison is not None
    cards = Scorecards(suite.plan, suite.cases)
    paired = cards.paired(metric, name, rival)
    values = list(paired.differences.values())
    if errors := paired.errors:
        share = f"{len(errors)} of {count(len(errors) + len(values), 'case')}"
        details = at_most([f"{case}: {one_line(why, 160)}" for case, why in errors.items()])
        return Finding.incomplete(
            f"{share} could not be compared", details, _items(errors, rule, suite)
        )
    if not values:
        return Finding.incomplete(f"no case has a {metric} score for both")
    tested = next(
        found
        for found in suite.comparison.differences
        if found.metric == metric and {found.candidate, found.rival} == {name, rival}
    )
    mean = fmean(values)
    scale = " on the scale of 0 to 1," if metric.startswith(RUBRIC) else ""
    basis = f"{mean:+.2f}{scale} over {count(len(values), 'case')}"
    if paired.unpaired:
        basis += f", without {len(paired.unpaired):,} in which only one has a score"
    assert tested.corrected_p_value is not None
    holds = None if tested.conclusion == "cannot tell" else mean > 0
    needed, claim, denial = tested.cases_needed, "is better than", "is worse than"
    if rule.kind == "no_worse" and not holds:
        holds, at_worst, needed = within_margin(values, rule.value, tested.corrected_p_value)
        basis += f", at worst {at_worst:+.3f}"
        claim, denial = f"is at most {rule.value:g} behind", f"is more than {rule.value:g} behind"
        in_pairs = holds is not False and _is_judged_in_pairs(metric, suite)
        if in_pairs and (doubt := _only_looks_level(rule, cards, paired, holds=bool(holds))):
            headline = f"cannot tell whether {name} {claim} {rival} on {metric}: {doubt[0]}"
            return Finding("failed", headline, [doubt[1]])
    else:
        basis += f", by chance {odds(tested.corrected_p_value)}"
    if holds:
        return Finding("passed", f"{name} {claim} {rival} on {metric} ({basis})")
    lost = sorted((gap, case) for case, gap in paired.differences.items() if gap < 0)
    details = at_most([f"{case}: {name} is {-gap:.2f} behind" for gap, case in lost])
    causes = _items([case for _, case in lost], rule, suite)
    if holds is False:
        headline = f"{name} {denial} {rival} on {metric} ({basis})"
        return Finding("failed", headline, details, causes=causes)
    headline = (
        f"cannot tell whether {name} {claim} {rival} on {metric} ({basis});"
        f" about {needed:,} cases would settle it"
    )
    return Finding("failed", headline, details, causes=causes)


def _items(ids: Iterable[str], rule: GateRule, suite: SuiteResult) -> list[str]:
    """For these cases, the candidate's own items and those that pair it with its rival."""
    name, rival = rule.candidate, rule.rival
    items = set(suite.plan.all_items)
    whose = (name, f"{name}{VERSUS}{rival}", f"{rival}{VERSUS}{name}")
    return [item for id in ids for who in whose if (item := item_name(id, who)) in items]


def _only_looks_level(
    rule: GateRule, cards: Scorecards, paired: Paired, *, holds: bool
) -> tuple[str, str] | None:
    """Why these pairs would make any two candidates look level, and the remedy."""
    name, rival, size = rule.candidate or "", rule.rival or "", len(paired.differences)
    cases = count(size, "case")
    pairs = {result.id: pair for result, pair in cards.pairs if pair.sides.keys() == {name, rival}}
    ties = {id: pair for id, pair in pairs.items() if pair.winner is None and _answers_differ(pair)}
    if (flips := sum(map(_turns_on_order, ties.values()))) > size / 2:
        why = f"the verdict changed with the order of the answers in {flips:,} of {cases}"
        return why, _AGAINST_ORDER
    if not holds:
        return None
    if (lean := _lean_in_one_order(pairs.values())) > 1 / 2:
        return f"the position bias is {lean:.0%}", "Set `both_orders: true`, or use another judge."
    # Ties though the rival led, since an answer with a critical issue cannot win.
    spared = {
        id
        for id, pair in ties.items()
        if pair.favourite() == rival
        if all(CRITICAL_ISSUE in cards.answers[n][id].scores[OVERALL].details for n in pair.sides)
    }
    if rule.metric == PREFERENCE and spared:
        values = [-1.0 if case in spared else gap for case, gap in paired.differences.items()]
        if not within_margin(values, rule.value, corrected_p=1).holds:
            why = (
                f"{rival} was preferred in {len(spared):,} of {cases} that are ties, as both"
                " answers have a critical issue"
            )
            return why, "Mend the critical issues, or gate on rubric.overall."
    return None


def _answers_differ(pair: Pair) -> bool:
    return len({side.actual_output for side in pair.sides.values()}) > 1


def _turns_on_order(pair: Pair) -> bool:
    return sum(vote.changed_with_order for vote in pair.votes) > len(pair.votes) / 2


def _lean_in_one_order(pairs: Iterable[Pair]) -> float:
    """The position bias over the pairs of unlike answers, if each was shown only once."""
    leans = [
        vote.lean if _answers_differ(pair) else 0
        for pair in pairs
        for vote in pair.votes
        if len(vote.chosen) == 1
    ]
    return abs(fmean(leans)) if leans else 0.0


def _is_judged_in_pairs(metric: str, suite: SuiteResult) -> bool:
    by_rubric = metric.startswith(RUBRIC) and metric != CONSISTENCY
    return metric == PREFERENCE or (by_rubric and metric not in suite.plan.metrics)
