"""Mutation testing: spoiling passing cases in ways that are surely wrong, and scoring them anew."""

from collections.abc import Sequence
from random import Random

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import CONSISTENCY
from pytest_verdict.core.concurrency import together
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.summary import MutationPlan, PlantedFault, Planting
from pytest_verdict.core.usage import charging
from pytest_verdict.engine.evaluate import Evaluator
from pytest_verdict.engine.target_output import Answer
from pytest_verdict.mutation.faults import SPOILERS, Spoilt, Subject, Unfit


class Mutator:
    """Evaluates as its evaluator does, and then plants faults in the sampled cases that passed.

    The faults are shared out before anything runs, from the ids and the seed alone. So workers and
    shards agree on them without a word, and the total keeps to its limit.
    """

    def __init__(self, evaluator: Evaluator, cases: Sequence[Case], plan: MutationPlan) -> None:
        self._evaluator, self._cases, self._seed = evaluator, cases, plan.seed
        drawn = sorted(cases, key=lambda case: self._random(case).random())[: plan.most_faults]
        each, over = divmod(plan.most_faults, len(drawn) or 1)
        self._shares = {case.id: each + (place < over) for place, case in enumerate(drawn)}

    async def evaluate(self, case: Case) -> CaseResult:
        given = await self._evaluator.answer(case)
        result = await self._evaluator.score(given)
        if (most := self._shares.get(case.id)) and _has_passed(result):
            spoilt, skipped = self.spoil(given[0].case)
            kinds = self._random(case).sample(list(spoilt), min(most, len(spoilt)))
            # Their calls are paid for with the case's, but are not what its own verdict rests on.
            with charging(call_keys=set()):
                work = [self._score(k, spoilt[k], given[0]) for k in spoilt if k in kinds]
                result.planted = Planting(faults=await together(work), skipped=skipped)
        return result

    def spoil(self, case: Case) -> tuple[dict[str, Spoilt], dict[str, str]]:
        """Each kind of fault that can be planted in this case, and why the others cannot."""
        subject = Subject(case, self._evaluator.language, self._cases)
        spoilt, skipped = {}, {}
        for kind, spoiler in SPOILERS.items():
            try:
                spoilt[kind] = spoiler(subject, self._random(case, kind))
            except Unfit as reason:
                skipped[kind] = str(reason)
            except InputError:
                skipped[kind] = "has calls that cannot be read"
        return spoilt, skipped

    def _random(self, case: Case, kind: str = "") -> Random:
        return Random(f"{self._seed} {kind} {case.id}")

    async def _score(self, kind: str, spoilt: Spoilt, answer: Answer) -> PlantedFault:
        result = await self._evaluator.score_one(answer._replace(case=spoilt.case), but=CONSISTENCY)
        # A critical row also fails for giving a metric nothing to judge.
        is_strict = result.critical and not result.unanswerable
        failing = ("failed", "not_applicable") if is_strict else ("failed",)
        caught_by = [name for name, score in result.scores.items() if score.status in failing]
        errors = (f"{name}: {s.reason}" for name, s in result.scores.items() if s.error)
        return PlantedFault(
            kind=kind,
            before=spoilt.before,
            after=spoilt.after,
            caught_by=caught_by,
            error=None if caught_by else next(errors, None),
        )


def _has_passed(result: CaseResult) -> bool:
    """A dry run takes it that what it could not score would pass."""
    statuses = {"passed" if s.error == "dry_run" else s.status for s in result.scores.values()}
    is_silent = result.critical and not result.unanswerable and "not_applicable" in statuses
    return statuses - {"not_applicable"} == {"passed"} and not is_silent
