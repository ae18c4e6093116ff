"""From the results of a comparison's items to its figures and conclusions."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import permutations
from statistics import fmean

from pytest_verdict.analysis.explain import faulty_claims
from pytest_verdict.analysis.outcomes import tally
from pytest_verdict.analysis.scorecards import (
    Scorecards,
    judge_agreement,
    label_agreement,
    position_bias,
)
from pytest_verdict.analysis.significance import conclude
from pytest_verdict.core.comparison import (
    CRITICAL_ISSUE,
    PREFERENCE,
    Comparison,
    ComparisonPlan,
    Difference,
    Failure,
    Record,
    Standing,
)
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.usage import Usage

_MOST_FAILURES = 20
# When the cases name no bucket, an input goes in the first that it has fewer characters than.
_LENGTHS = {"S": 500, "M": 2000, "L": math.inf}


def compare_candidates(plan: SuitePlan, results: Sequence[CaseResult]) -> Comparison:
    assert plan.comparison is not None
    cards, design = Scorecards(plan, results), plan.comparison
    metrics = cards.metrics
    # By candidate and case, how far ahead of each rival it was.
    leads: dict[tuple[str, str], list[float]] = defaultdict(list)
    for name, rival in permutations(design.candidates, 2):
        for case, lead in cards.paired(design.decided_by, name, rival).differences.items():
            leads[name, case].append(lead)

    def standings(ids: Set[str]) -> dict[str, Standing]:
        return {
            name: _standing(
                [own[case] for case in sorted(ids) if case in own],
                metrics,
                _record(lead for case in ids for lead in leads[name, case]),
            )
            for name, own in cards.answers.items()
        }

    cases = list({result.id: result for result in results}.values())
    tasks = _grouped(cases, lambda case: case.metadata.get("task_type"))
    return Comparison(
        candidates=standings({case.id for case in cases}),
        differences=_differences(cards, design),
        by_task={task: standings(tasks[task]) for task in sorted(tasks)},
        by_length={bucket: standings(ids) for bucket, ids in _by_length(cases).items()},
        position_bias=position_bias(cards),
        judge_agreement=judge_agreement(cards, design),
        label_agreement=label_agreement(cards),
        split_cases=list(cards.split_cases),
        notable_failures=_notable(cards, design),
    )


def _record(differences: Iterable[float]) -> Record:
    signs = [(difference > 0) - (difference < 0) for difference in differences]
    return Record(wins=signs.count(1), losses=signs.count(-1), ties=signs.count(0))


def _standing(cards: Sequence[CaseResult], metrics: Sequence[str], record: Record) -> Standing:
    inferences = [card.inference for card in cards if card.inference]
    standing = Standing(
        **dict(record),
        cases=len(cards),
        failed_inferences=sum(each.error is not None for each in inferences),
        cut_off_answers=sum(each.cut_off for each in inferences),
        critical_issues=sum(_critical_issue(card) is not None for card in cards),
        metrics={m: tally(m, cards) for m in metrics if any(m in card.scores for card in cards)},
    )
    if latencies := sorted(each.latency for each in inferences if each.latency is not None):
        standing.mean_latency = fmean(latencies)
        standing.p95_latency = latencies[math.ceil(0.95 * len(latencies)) - 1]
    for usage in (each.usage for each in inferences if each.usage):
        standing.usage = standing.usage or Usage()
        standing.usage.add(usage)
    return standing


def _critical_issue(card: CaseResult) -> str | None:
    attempts = [card.scores, *(attempt.scores for attempt in card.repeats)]
    found = (score.details.get(CRITICAL_ISSUE) for own in attempts for score in own.values())
    empty = card.actual_output is not None and not card.actual_output.strip()
    return next(filter(None, found), "The output is empty." if empty else None)


def _differences(cards: Scorecards, design: ComparisonPlan) -> list[Difference]:
    found, tested = [], []
    for metric in [PREFERENCE, *cards.metrics] if cards.pairs else cards.metrics:
        for name, rival in design.pairs:
            paired = cards.paired(metric, name, rival)
            values = list(paired.differences.values())
            difference = Difference(
                **dict(_record(values)),
                metric=metric,
                candidate=name,
                rival=rival,
                paired=len(values),
                errors=len(paired.errors),
                unpaired=len(paired.unpaired),
            )
            found.append(difference)
            if values:
                tested.append((difference, values))
    outcomes = conclude([values for _, values in tested])
    for (difference, _), outcome in zip(tested, outcomes, strict=True):
        for field, value in outcome._asdict().items():
            setattr(difference, field, value)
    return found


def _grouped(
    cases: Iterable[CaseResult], by: Callable[[CaseResult], object]
) -> dict[str, set[str]]:
    groups, spellings = defaultdict(set), dict[str, str]()
    for case in cases:
        if name := str(by(case) or "").strip():
            groups[spellings.setdefault(name.casefold(), name)].add(case.id)
    return groups


def _by_length(cases: Sequence[CaseResult]) -> Mapping[str, set[str]]:
    def measured(case: CaseResult) -> str:
        return next(name for name, most in _LENGTHS.items() if len(case.question) < most)

    groups = _grouped(
        cases, lambda case: str(case.metadata.get("input_length_bucket") or "").upper()
    )
    if not groups and len(groups := _grouped(cases, measured)) < 2:
        return {}
    return {name: groups[name] for name in [*_LENGTHS, *sorted(groups)] if name in groups}


def _notable(cards: Scorecards, design: ComparisonPlan) -> list[Failure]:
    def rank(found: tuple[float, Failure]) -> tuple[bool, float]:
        # A control is expected to fall short, which must not crowd out the faults of the others.
        return found[1].kind != "error" and found[1].candidate in design.controls, found[0]

    answers = (card for own in cards.answers.values() for card in own.values())
    ranked = sorted((found for card in answers for found in _faults(card)), key=rank)
    return [failure for _, failure in ranked[:_MOST_FAILURES]]


def _faults(card: CaseResult) -> Iterator[tuple[float, Failure]]:
    """What is most wrong with this answer, if anything, with a number that puts the worst first."""
    case, name = card.id, card.candidate or ""
    failed = {metric: score for metric, score in card.scores.items() if score.status == "failed"}
    if errors := [score.reason for score in card.scores.values() if score.error]:
        yield -2, Failure(case=case, candidate=name, kind="error", reason=errors[0])
    elif issue := _critical_issue(card):
        yield -1, Failure(case=case, candidate=name, kind="critical issue", reason=issue)
    elif failed:
        metric, score = min(failed.items(), key=lambda item: float(item[1]))
        faulty = (f'"{c.text}" {c.justification or ""}' for c in faulty_claims(score))
        fault = next(faulty, "")
        reason = f"{metric}: {score.reason} {fault}".strip()
        yield float(score), Failure(case=case, candidate=name, kind="low score", reason=reason)
