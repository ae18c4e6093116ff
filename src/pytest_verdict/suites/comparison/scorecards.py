"""Each candidate's scores on each case, whichever kind of item they came from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_verdict.core.comparison import OVERALL, PREFERENCE, RUBRIC, Side
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.suites.comparison.panel import with_any_issue
from pytest_verdict.suites.repeats import reduce_scores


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
