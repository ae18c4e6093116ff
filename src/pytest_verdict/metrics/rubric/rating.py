"""A rubric's criteria as metrics: putting a layer to a judge, and the arithmetic on its marks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from pytest_verdict.core.case import Case, passages_seen
from pytest_verdict.core.comparison import CONSISTENCY, CRITICAL_ISSUE, OVERALL, RUBRIC
from pytest_verdict.core.concurrency import Once, ask_each
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.usage import current_account
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.prompting import TEXT, one_of, record
from pytest_verdict.metrics.metric import Metric, is_blank
from pytest_verdict.metrics.rubric.constraints import (
    ConstraintReader,
    check_format,
    stated_constraints,
)
from pytest_verdict.metrics.rubric.reading import Criterion, Layer, Rubric
from pytest_verdict.metrics.verdicts import is_conversation, numbered_turns, turns_to_judge

_LEVEL = {"type": "integer", "enum": [1, 2, 3, 4, 5]}
_MARK = record(why=TEXT, score=_LEVEL)
_MARKS = record(why=TEXT, score_a=_LEVEL, score_b=_LEVEL)
_ISSUE = record(why=TEXT, found=one_of("no", "yes"))
_BETTER = record(why=TEXT, answer=one_of("A", "B", "tie"))
_TOKENS_FOR_A_REASON = 140


class Mark(NamedTuple):
    level: int
    why: str

    @property
    def value(self) -> float:
        return as_fraction(self.level)


def as_fraction(level: float) -> float:
    return (level - 1) / 4


@dataclass(frozen=True)
class Rating:
    """One answer's marks, by metric, from one layer or several."""

    marks: Mapping[str, Mark]
    critical_issue: str | None = None

    @classmethod
    def joined(cls, layers: Sequence["Rating"]) -> "Rating":
        marks = {name: mark for layer in layers for name, mark in layer.marks.items()}
        return cls(marks, next(filter(None, (layer.critical_issue for layer in layers)), None))

    def score(self, name: str) -> Score:
        mark = self.marks[name]
        return Score(mark.value, f"Rated {mark.level} of 5. {mark.why}", details=self._details)

    def overall(self, weights: Mapping[str, float], cap: int) -> Score:
        """The weighted mean of the metrics in `weights`, held down by a critical issue."""
        marks = {name: mark for name, mark in self.marks.items() if name in weights}
        shares = [weights[name] for name in marks]
        level = fmean([mark.level for mark in marks.values()], shares if any(shares) else None)
        reason = f"Rated {level:.1f} of 5."
        if self.critical_issue:
            level = min(level, cap)
            reason = f"Rated {level:.1f} of 5, with a critical issue: {self.critical_issue}"
        claims = tuple(
            Claim(name, f"{mark.level} of 5", justification=mark.why, faulty=mark.level < 4)
            for name, mark in sorted(marks.items(), key=lambda item: item[1].level)
        )
        return Score(as_fraction(level), reason, claims=claims, details=self._details)

    @property
    def _details(self) -> dict[str, str]:
        return {CRITICAL_ISSUE: self.critical_issue} if self.critical_issue else {}


class PairRating(NamedTuple):
    """`lean` is 1 when the judge found the first answer better, -1 the second, and 0 neither."""

    first: Rating
    second: Rating
    lean: int
    why: str


def is_called_for(criterion: Criterion, case: Case) -> bool:
    if criterion.applies == "with citations":
        policy = stated_constraints(case).citation_policy
        return policy.required or bool(policy.allowed_sources)
    if criterion.applies == "with context":
        turns = case.transcript if case.transcript and is_conversation(case) else []
        has_sources = any(turn.passages or turn.tool_calls for turn in turns)
        return bool(case.retrieval_context or case.context or has_sources)
    return criterion.applies == "always" or case.expected_output is not None


@dataclass(frozen=True)
class Rater:
    """A call asks about all of a layer, so that it never depends on which metrics were chosen."""

    rubric: Rubric
    constraints: ConstraintReader
    # A layer's metrics are scored side by side. An entry lasts while one of them waits for it.
    _under_way: "WeakValueDictionary[object, Once[Rating]]" = field(
        default_factory=WeakValueDictionary, compare=False
    )

    def layers_for(self, names: Mapping[str, object], case: Case) -> list[Layer]:
        return [
            layer
            for layer in self.rubric.layers
            if any(each.name in names and is_called_for(each, case) for each in layer.criteria)
        ]

    async def rate(self, case: Case, judge: Backend, layer: Layer) -> Rating:
        async def ask() -> Rating:
            criteria = _called_for(layer, case)
            fixed = await self._automatic(case)
            schema = record(metrics=_for_each(criteria, _MARK), critical_issue=_ISSUE)
            material = {**self._task(case), **_sources(case), "answer": case.actual_output or ""}
            question = self._question("rubric", layer, criteria, material, schema)
            return await judge.ask(question, lambda reply: _rating(reply, "", criteria, fixed))

        key = (id(case), id(judge), layer, current_account().repeat)
        return await self._under_way.setdefault(key, Once()).get(ask)

    async def rate_pair(
        self, first: Case, second: Case, judge: Backend, layer: Layer
    ) -> PairRating:
        """`first` and `second` are one case with two answers, which the judge knows as A and B."""
        criteria = [c for c in _called_for(layer, first) if is_called_for(c, second)]
        fixed = await self._automatic(first), await self._automatic(second)
        material = self._task(first)
        if _sources(first) == _sources(second):
            material |= _sources(first)
        else:
            material |= _sources(first, " of A") | _sources(second, " of B")
        material |= {"answer A": first.actual_output or "", "answer B": second.actual_output or ""}
        schema = record(
            metrics=_for_each(criteria, _MARKS),
            critical_issue_a=_ISSUE,
            critical_issue_b=_ISSUE,
            better=_BETTER,
        )

        def read(reply: Any) -> PairRating:
            return PairRating(
                _rating(reply, "_a", criteria, fixed[0]),
                _rating(reply, "_b", criteria, fixed[1]),
                {"A": 1, "B": -1, "tie": 0}[reply["better"]["answer"]],
                reply["better"]["why"],
            )

        return await judge.ask(
            self._question("rubric_pair", layer, criteria, material, schema), read
        )

    async def rate_consistency(
        self, case: Case, judge: Backend, criterion: Criterion, outputs: Sequence[str]
    ) -> Score:
        if any(map(is_blank, outputs)):
            return Score(0.0, "One of the answers is empty.")
        if len({output.strip() for output in outputs}) == 1:
            return Score(1.0, f"All {len(outputs)} answers are the same.")
        answers = {f"answer {number}": output for number, output in enumerate(outputs, 1)}
        material, variables = {"task": case.question, **answers}, {"guidance": criterion.text}
        question = Question("consistency", material, _MARK, 2 * _TOKENS_FOR_A_REASON, variables)
        mark = await judge.ask(question, lambda reply: Mark(int(reply["score"]), reply["why"]))
        return Rating({criterion.name: mark}).score(criterion.name)

    async def _automatic(self, case: Case) -> Rating:
        """What is settled before the judge is asked, and stands whatever it says."""
        if is_blank(output := case.actual_output or ""):
            empty = Mark(1, "The output is empty.")
            return Rating(dict.fromkeys(self.rubric.criteria, empty), empty.why)
        if fault := await check_format(output, self.constraints.read(case).output_format):
            marks = {"format_compliance": Mark(1, fault.reason)}
            return Rating(marks, fault.reason if fault.unusable else None)
        return Rating({})

    def _task(self, case: Case) -> dict[str, str]:
        parts = {
            "task type": str(case.metadata.get("task_type") or ""),
            "task": case.question,
            "choices": "\n".join(case.choices or ()),
            "requirements": self.constraints.read(case).for_judge(),
            "reference answer": case.expected_output or "",
        }
        return {heading: text for heading, text in parts.items() if text}

    def _question(
        self,
        prompt: str,
        layer: Layer,
        criteria: Sequence[Criterion],
        material: Mapping[str, str],
        schema: Mapping[str, Any],
    ) -> Question:
        parts = [self.rubric.guidance, layer.text, *(criterion.text for criterion in criteria)]
        tokens = _TOKENS_FOR_A_REASON * (len(criteria) + len(schema["required"]))
        return Question(prompt, material, schema, tokens, {"guidance": "\n\n".join(parts).strip()})


def _called_for(layer: Layer, case: Case) -> list[Criterion]:
    return [criterion for criterion in layer.criteria if is_called_for(criterion, case)]


def _for_each(criteria: Sequence[Criterion], schema: Mapping[str, Any]) -> Mapping[str, Any]:
    return record(**{criterion.name: schema for criterion in criteria})


def _sources(case: Case, whose: str = "") -> dict[str, str]:
    passages = passages_seen(case)
    sources = {f"context{whose}": "\n\n".join(passages)} if passages else {}
    if is_conversation(case):
        sources[f"transcript{whose}"] = numbered_turns(turns_to_judge(case))
    return sources


def _rating(reply: Any, side: str, criteria: Sequence[Criterion], fixed: Rating) -> Rating:
    issue, marks = reply[f"critical_issue{side}"], {}
    issues = [fixed.critical_issue]
    if issue["found"] == "yes":
        issues.append(issue["why"].strip() or "The judge did not say which.")
    for criterion in criteria:
        given = reply["metrics"][criterion.name]
        mark = fixed.marks.get(criterion.name) or Mark(int(given[f"score{side}"]), given["why"])
        marks[criterion.name] = mark
        if mark.level <= criterion.critical_at:
            issues.append(f"{criterion.name} is {mark.level}. {mark.why}")
    return Rating(marks, next(filter(None, issues), None))


def rubric_metrics(rater: Rater, consistency: Criterion) -> dict[str, Metric]:
    rubric = rater.rubric
    needs = ("input", "actual_output")
    judged = partial(Metric, needs=needs, asks="chat", version=rubric.hash)
    metrics = [
        judged(
            RUBRIC + criterion.name,
            partial(_one, rater, layer, criterion),
            condition=partial(is_called_for, criterion),
        )
        for layer in rubric.layers
        for criterion in layer.criteria
    ]
    metrics.append(judged(OVERALL, partial(_overall, rater)))
    metrics.append(judged(CONSISTENCY, partial(_consistency, rater, consistency)))
    return {metric.name: metric for metric in metrics}


async def _one(
    rater: Rater, layer: Layer, criterion: Criterion, case: Case, judge: Backend
) -> Score:
    if not is_called_for(criterion, case):
        return Score.not_applicable(f"{criterion.name} applies only {criterion.applies}.")
    return (await rater.rate(case, judge, layer)).score(criterion.name)


async def _overall(
    rater: Rater, case: Case, judge: Backend, weights: Mapping[str, float] | None = None
) -> Score:
    weights = weights or dict.fromkeys(rater.rubric.criteria, 1.0)
    ratings = await ask_each(rater.layers_for(weights, case), partial(rater.rate, case, judge))
    if not ratings:
        return Score.not_applicable("None of the rubric's metrics applies to this case.")
    return Rating.joined(ratings).overall(weights, rater.rubric.cap)


async def _consistency(
    rater: Rater, criterion: Criterion, case: Case, judge: Backend, outputs: Sequence[str] = ()
) -> Score:
    if len(outputs) < 2:
        raise InputError(
            f"{CONSISTENCY} needs several answers from one candidate.",
            remedy="Give the suite `candidates:` and `repeats: 3`.",
        )
    return await rater.rate_consistency(case, judge, criterion, outputs)
