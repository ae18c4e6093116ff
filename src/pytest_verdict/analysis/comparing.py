"""From the results of a comparison's items to its figures and conclusions."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import combinations, permutations
from statistics import fmean
from typing import NamedTuple

from pytest_verdict.analysis.explain import faulty_claims
from pytest_verdict.analysis.outcomes import tally
from pytest_verdict.core.comparison import (
    BY_JUDGE,
    CRITICAL_ISSUE,
    OVERALL,
    PREFERENCE,
    RUBRIC,
    Comparison,
    ComparisonPlan,
    Difference,
    Failure,
    JudgeAgreement,
    LabelAgreement,
    PositionBias,
    Record,
    Side,
    Standing,
)
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Score, reaches
from pytest_verdict.core.statistics import conclude, estimate_mean
from pytest_verdict.core.usage import Usage
from pytest_verdict.judges.panel import reduce_scores, with_any_issue

_MOST_FAILURES = 20
# When the cases name no bucket, an input goes in the first that it has fewer characters than.
_LENGTHS = {"S": 500, "M": 2000, "L": math.inf}


class Paired(NamedTuple):
    """By case: one candidate's score less another's, or the error that left none."""

    differences: dict[str, float]
    errors: dict[str, str]
    # The cases in which only one of them has a score.
    unpaired: list[str]


class Scorecards:
    """Each candidate's scores on each case, whether it was judged alone or in pairs."""

    def __init__(self, plan: SuitePlan, results: Sequence[CaseResult]) -> None:
        assert plan.comparison is not None
        self.pairs = [(result, result.pair) for result in results if result.pair]
        # By item name, the pairs that have a verdict.
        self.judged = {result.name: pair for result, pair in self.pairs if pair.votes}
        # By candidate, then by case.
        self.answers = {
            name: {result.id: result for result in results if result.candidate == name}
            for name in plan.comparison.candidates
        }
        self.split_cases: dict[str, None] = {}
        sides: dict[tuple[str, str], list[tuple[CaseResult, Side]]] = defaultdict(list)
        for result, pair in self.pairs:
            for name, side in pair.sides.items():
                sides[name, result.id].append((result, side))
        for (name, _), found in sides.items():
            self._add(name, found[0][0], [side for _, side in found], plan)
        self.cards = [card for own in self.answers.values() for card in own.values()]
        self.metrics = list(dict.fromkeys(name for card in self.cards for name in card.scores))

    def paired(self, metric: str, name: str, rival: str) -> Paired:
        paired = Paired({}, {}, [])
        for case, scores in self._both(metric, name, rival):
            values = [score.value for score in scores if score.value is not None]
            if faults := [score.reason for score in scores if score.error]:
                paired.errors[case] = faults[0]
            elif len(values) == 2:
                paired.differences[case] = round(values[0] - values[1], 9)
            elif values:
                paired.unpaired.append(case)
        return paired

    def _both(self, metric: str, name: str, rival: str) -> Iterator[tuple[str, list[Score]]]:
        if metric != PREFERENCE:
            for case in self.answers[name] | self.answers[rival]:
                cards = (self.answers[each].get(case) for each in (name, rival))
                found = (_score_on(card, metric) for card in cards if card)
                yield case, [score for score in found if score is not None]
            return
        for result, pair in self.pairs:
            if pair.sides.keys() == {name, rival}:
                score = result.scores[PREFERENCE]
                both = [score] if score.value is None else [score, Score(1 - score.value)]
                yield result.id, both if pair.candidate == name else both[::-1]

    def _add(self, name: str, pair: CaseResult, sides: list[Side], plan: SuitePlan) -> None:
        own = self.answers[name].get(pair.id)
        outputs = {side.actual_output for side in sides}
        if own:
            outputs.add(own.repeats[0].actual_output if own.repeats else own.actual_output)
        if len(outputs) > 1:
            self.split_cases[pair.id] = None
        scores = dict(own.scores) if own else {}
        # What was judged with the answer alone is never mixed with what was judged in a pair.
        for metric in dict.fromkeys(metric for side in sides for metric in side.scores):
            if metric not in plan.metrics:
                found = [side.scores[metric] for side in sides if metric in side.scores]
                scores[metric] = with_any_issue(reduce_scores(found, "mean"), found)
        first = {"actual_output": sides[0].actual_output, "inference": sides[0].inference}
        changes = {"scores": scores, "candidate": name, "pair": None, **({} if own else first)}
        self.answers[name][pair.id] = (own or pair).model_copy(update=changes)


def _score_on(card: CaseResult, metric: str) -> Score | None:
    """A side of a pair that was not judged has only an overall score, with every metric's error."""
    overall = card.scores.get(OVERALL)
    unanswered = card.inference is not None and card.inference.error is not None
    lost = overall is not None and overall.error and (unanswered or metric.startswith(RUBRIC))
    return card.scores.get(metric, overall if lost else None)


def compare_candidates(plan: SuitePlan, results: Sequence[CaseResult]) -> Comparison:
    assert plan.comparison is not None
    cards, design = Scorecards(plan, results), plan.comparison
    # By candidate and case, how far ahead of each rival it was.
    leads: dict[tuple[str, str], list[float]] = defaultdict(list)
    for name, rival in permutations(design.candidates, 2):
        for case, lead in cards.paired(design.decided_by, name, rival).differences.items():
            leads[name, case].append(lead)

    def standings(ids: Set[str]) -> dict[str, Standing]:
        return {
            name: _standing(
                [own[case] for case in sorted(ids) if case in own],
                cards.metrics,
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
        position_bias=_position_bias(cards),
        judge_agreement=_judge_agreement(cards, design),
        label_agreement=_label_agreement(cards),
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
    metrics = [PREFERENCE, *cards.metrics] if cards.pairs else cards.metrics
    asked = [(metric, name, rival) for metric in metrics for name, rival in design.pairs]
    paired = {key: cards.paired(*key) for key in asked}
    # They are tested together, as each one more makes a false winner likelier.
    tested = {key: list(it.differences.values()) for key, it in paired.items() if it.differences}
    outcomes = dict(zip(tested, conclude(list(tested.values())), strict=True))
    return [
        Difference(
            **dict(_record(found.differences.values())),
            **(outcomes[metric, name, rival]._asdict() if found.differences else {}),
            metric=metric,
            candidate=name,
            rival=rival,
            paired=len(found.differences),
            errors=len(found.errors),
            unpaired=len(found.unpaired),
        )
        for (metric, name, rival), found in paired.items()
    ]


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


def _position_bias(cards: Scorecards) -> dict[str, PositionBias]:
    leans: dict[str, list[int]] = defaultdict(list)
    for pair in cards.judged.values():
        for vote in pair.votes:
            leans[vote.judge].append(vote.lean)
    return {
        judge: PositionBias(
            verdicts=len(own),
            towards_first=sum(lean > 0 for lean in own),
            towards_second=sum(lean < 0 for lean in own),
        )
        for judge, own in leans.items()
    }


def _judge_agreement(cards: Scorecards, design: ComparisonPlan) -> list[JudgeAgreement]:
    """For each two judges: on the pairs, and on passing the overall score or else each metric."""
    verdicts: dict[str, list[dict[str, object]]] = defaultdict(list)
    for pair in cards.judged.values():
        verdicts[PREFERENCE].append({judge: pair.favourite(judge) for judge in design.judges})
    for card in cards.cards:
        for scores in [attempt.scores for attempt in card.repeats] or [card.scores]:
            for metric in [OVERALL] if OVERALL in scores else scores:
                values = scores[metric].details.get(BY_JUDGE, {})
                bar = scores[metric].threshold
                verdicts[metric].append({judge: reaches(it, bar) for judge, it in values.items()})
    return [
        JudgeAgreement(judges=(a, b), metric=metric, compared=len(same), rate=estimate_mean(same))
        for a, b in combinations(design.judges, 2)
        for metric, rows in verdicts.items()
        if (same := [row[a] == row[b] for row in rows if a in row and b in row])
    ]


def _label_agreement(cards: Scorecards) -> LabelAgreement | None:
    if not (labelled := {name: pair for name, pair in cards.judged.items() if pair.label}):
        return None
    agrees = {name: (pair.winner or "tie") == pair.label for name, pair in labelled.items()}
    decided = [agrees[name] for name, pair in labelled.items() if pair.winner]
    return LabelAgreement(
        labelled=len(labelled),
        rate=estimate_mean(list(agrees.values())),
        ties=len(labelled) - len(decided),
        rate_when_decided=estimate_mean(decided) if decided else None,
        disagreements=[name for name, agreed in agrees.items() if not agreed],
    )


def _notable(cards: Scorecards, design: ComparisonPlan) -> list[Failure]:
    def rank(found: tuple[float, Failure]) -> tuple[bool, float]:
        # A control is expected to fall short, which must not crowd out the faults of the others.
        return found[1].kind != "error" and found[1].candidate in design.controls, found[0]

    ranked = sorted((found for card in cards.cards for found in _faults(card)), key=rank)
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
