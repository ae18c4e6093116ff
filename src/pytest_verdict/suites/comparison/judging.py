"""How far a comparison's judges can be trusted: against the order, one another and people."""

from collections import Counter, defaultdict
from itertools import combinations

from pytest_verdict.core.comparison import (
    BY_JUDGE,
    CRITICAL_ISSUE,
    OVERALL,
    PREFERENCE,
    ComparisonPlan,
    JudgeAgreement,
    LabelAgreement,
    Pair,
    PositionBias,
    Vote,
)
from pytest_verdict.core.score import reaches
from pytest_verdict.core.statistics import estimate_mean
from pytest_verdict.suites.comparison.scorecards import Scorecards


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
