"""Each candidate's scores on each case, and how far the judges behind them can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from pytest_verdict.core.comparison import (
    BY_JUDGE,
    CRITICAL_ISSUE,
    OVERALL,
    PREFERENCE,
    RUBRIC,
    ComparisonPlan,
    JudgeAgreement,
    LabelAgreement,
    Pair,
    PositionBias,
    Side,
    Vote,
)
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Score, reaches
from pytest_verdict.core.statistics import estimate_mean
from pytest_verdict.judges.panel import reduce_scores, with_any_issue


class Paired(NamedTuple):
    """By case: one candidate's score less another's, or the error that left none."""

    differences: dict[str, float]
    errors: dict[str, str]
    # The cases in which only one of them has a score.
    unpaired: list[str]


class Scorecards:
    def __init__(self, plan: SuitePlan, results: Sequence[CaseResult]) -> None:
        assert plan.comparison is not None
        self.pairs = [result for result in results if result.pair]
        # By candidate, then by case.
        self.answers: dict[str, dict[str, CaseResult]] = {n: {} for n in plan.comparison.candidates}
        for result in results:
            if result.candidate in self.answers:
                self.answers[result.candidate][result.id] = result
        self.split_cases: dict[str, None] = {}
        sides: dict[tuple[str, str], list[tuple[CaseResult, Side]]] = defaultdict(list)
        for result in self.pairs:
            for name, side in result.pair.sides.items() if result.pair else ():
                sides[name, result.id].append((result, side))
        for (name, _), found in sides.items():
            self._add(name, found[0][0], [side for _, side in found], plan)

    @property
    def metrics(self) -> list[str]:
        cards = (card for own in self.answers.values() for card in own.values())
        return list(dict.fromkeys(name for card in cards for name in card.scores))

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
        for result in self.pairs:
            if result.pair and result.pair.sides.keys() == {name, rival}:
                score = result.scores[PREFERENCE]
                both = [score] if score.value is None else [score, Score(1 - score.value)]
                yield result.id, both if result.pair.candidate == name else both[::-1]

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


def position_bias(cards: Scorecards) -> dict[str, PositionBias]:
    leans: dict[str, list[int]] = defaultdict(list)
    for pair in _judged(cards).values():
        for vote in pair.votes:
            leans[vote.judge].append(_lean(vote))
    return {
        judge: PositionBias(
            verdicts=len(own),
            towards_first=sum(lean > 0 for lean in own),
            towards_second=sum(lean < 0 for lean in own),
        )
        for judge, own in leans.items()
    }


def tied_by_order(cards: Scorecards, name: str, rival: str) -> int:
    """The pairs of unlike answers that are ties because most verdicts changed with the order."""
    return sum(
        pair.winner is None
        and pair.sides[name].actual_output != pair.sides[rival].actual_output
        and sum(len(set(vote.chosen)) > 1 for vote in pair.votes) > len(pair.votes) / 2
        for pair in _judged(cards).values()
        if pair.sides.keys() == {name, rival}
    )


def lean_in_one_order(cards: Scorecards, name: str, rival: str) -> float:
    """The position bias over these two's pairs of unlike answers, if each was shown only once."""
    leans = [
        _lean(vote) if len({side.actual_output for side in pair.sides.values()}) > 1 else 0
        for pair in _judged(cards).values()
        if pair.sides.keys() == {name, rival}
        for vote in pair.votes
        if len(vote.chosen) == 1
    ]
    return abs(sum(leans)) / len(leans) if leans else 0.0


def spared_losses(cards: Scorecards, name: str, rival: str) -> set[str]:
    """The cases in which both have a critical issue, and which are ties though `rival` led."""

    def has_issue(who: str, case: str) -> bool:
        return CRITICAL_ISSUE in cards.answers[who][case].scores[OVERALL].details

    return {
        result.id
        for result in cards.pairs
        if (pair := result.pair) and pair.sides.keys() == {name, rival} and pair.winner is None
        if (wins := Counter(vote.winner for vote in pair.votes))[rival] > wins[name]
        if pair.sides[name].actual_output != pair.sides[rival].actual_output
        if has_issue(name, result.id) and has_issue(rival, result.id)
    }


def judge_agreement(cards: Scorecards, design: ComparisonPlan) -> list[JudgeAgreement]:
    """For each two judges: on the pairs, and on passing the overall score or else each metric."""
    verdicts: dict[str, list[dict[str, object]]] = defaultdict(list)
    for pair in _judged(cards).values():
        verdicts[PREFERENCE].append({judge: _usual_winner(pair, judge) for judge in design.judges})
    for card in (card for own in cards.answers.values() for card in own.values()):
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


def label_agreement(cards: Scorecards) -> LabelAgreement | None:
    if not (labelled := {name: pair for name, pair in _judged(cards).items() if pair.label}):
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


def _judged(cards: Scorecards) -> dict[str, Pair]:
    return {result.name: result.pair for result in cards.pairs if result.pair and result.pair.votes}


def _lean(vote: Vote) -> int:
    """A verdict on the merits cancels out: over both orders, or over the cases' drawn orders."""
    orders = zip(vote.chosen, vote.shown_first, strict=True)
    return sum(1 if chosen == first else -1 for chosen, first in orders if chosen)


def _usual_winner(pair: Pair, judge: str) -> str | None:
    wins = Counter(vote.winner for vote in pair.votes if vote.judge == judge)
    lead = wins[pair.candidate] - wins[pair.rival]
    return None if lead == 0 else pair.candidate if lead > 0 else pair.rival
