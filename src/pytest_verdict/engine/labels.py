"""Getting the judge's verdict on each labelled answer, whether or not the system still gives it."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pytest_verdict.analysis.changes import short_question
from pytest_verdict.core.case import Case
from pytest_verdict.core.concurrency import together
from pytest_verdict.core.labels import JudgedLabel
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.text import one_line
from pytest_verdict.core.usage import charging
from pytest_verdict.engine.evaluate import Answer, Evaluator

# What a person goes by. How long the answer took, and the ids of its calls, differ in every run.
_SEEN = {
    *("id", "input", "actual_output", "transcript", "tools_called", "retrieval_context"),
    *("retrieved_ids", "expected_output", "acceptable", "unanswerable", "context", "choices"),
    *("relevant_ids", "expected_tools", "grader", "checks", "constraints"),
}
_CALL_IDS = {"__all__": {"id", "call_id", "tool_call_id"}}
_UNSEEN: dict[str, Any] = {
    "transcript": {"__all__": {"usage": True, "tool_calls": _CALL_IDS}},
    "tools_called": _CALL_IDS,
}


def answer_hash(case: Case) -> str:
    """The same for two cases only if a label on one is a label on the other."""
    seen = case.model_dump(mode="json", include=_SEEN, exclude=_UNSEEN, exclude_defaults=True)
    return hashlib.sha256(json.dumps(seen, sort_keys=True).encode()).hexdigest()[:16]


def own_score(result: CaseResult, metric: str) -> Score | None:
    """The score of the answer that the result shows, and not the mean of its repeats."""
    shown = (result.actual_output, result.retrieval_context)
    same = [
        each for each in result.repeats if (each.actual_output, each.retrieval_context) == shown
    ]
    scores = [each.scores[metric] for each in same if metric in each.scores]
    return min(scores, key=lambda score: score.value or 0, default=result.scores.get(metric))


@dataclass(frozen=True)
class Label:
    """What a person said of `case` on one metric. `passed` is `None` if they only left a note."""

    case: Case
    metric: str
    passed: bool | None = None
    note: str = ""

    @property
    def id(self) -> str:
        return self.case.id or ""

    @cached_property
    def key(self) -> tuple[str, str]:
        return self.metric, answer_hash(self.case)

    def judged(self, score: Score, *, is_earlier: bool = False) -> JudgedLabel:
        place = f"{one_line(self.id, 40)} (an earlier answer, {self.case.origin})"
        question = short_question(CaseResult.of(self.case), 60)
        return JudgedLabel(
            id=self.id,
            metric=self.metric,
            answer=self.key[1],
            label=bool(self.passed),
            note=self.note,
            score=replace(score, claims=(), details={}),
            earlier=place + (f' "{question}"' if question else "") if is_earlier else None,
        )


class LabelJudge:
    """Evaluates as `evaluate` does, and adds the verdicts on the labels that the case carries.

    A label is carried by its own row or, if that is gone, by one that its id picks. So workers and
    shards agree without a word, and each label is judged once.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        evaluate: Callable[[Case], Awaitable[CaseResult]],
        cases: Sequence[Case],
        labels: Sequence[Label],
    ) -> None:
        self._evaluator, self._evaluate = evaluator, evaluate
        self._carried: dict[str | None, list[Label]] = defaultdict(list)
        ids = {case.id for case in cases}
        for label in labels:
            stand_in = cases[zlib.crc32(label.id.encode()) % len(cases)]
            self._carried[label.id if label.id in ids else stand_in.id].append(label)

    async def evaluate(self, case: Case) -> CaseResult:
        result = await self._evaluate(case)
        if labels := self._carried.get(case.id):
            answer = answer_hash(result)
            # Their calls are paid for with the case's, but are not what its own verdict rests on.
            with charging(call_keys=set()):
                work = [self._judge(label, result, answer) for label in labels]
                result.labelled = await together(work)
            if self._evaluator.target is None:
                # As with a label column. A live system's bad answer is not excused by a label.
                own = (each for each in result.labelled if not each.earlier)
                words = {each.metric.lower(): "pass" if each.label else "fail" for each in own}
                result.metric_labels = {**result.metric_labels, **words}
        return result

    async def _judge(self, label: Label, result: CaseResult, answer: str) -> JudgedLabel:
        if label.key[1] == answer and (score := own_score(result, label.metric)) is not None:
            return label.judged(score)
        metrics = {label.metric: self._evaluator.metrics[label.metric]}
        again = await replace(self._evaluator, metrics=metrics).score([Answer(label.case)])
        return label.judged(again.scores[label.metric], is_earlier=True)
