"""People's labels: their file, and the judge's verdict on each answer that has one.

`NAME.labels.jsonl` has a line for each label. It holds the answer that the label is about, so that
this can be judged whether or not the system still gives it.
"""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from pytest_verdict.analysis.explain import short_question
from pytest_verdict.core.case import Case, Origin
from pytest_verdict.core.concurrency import together
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import LABELS_MARK, shown_path, write_whole
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.summary import JudgedLabel
from pytest_verdict.core.text import one_line
from pytest_verdict.core.usage import charging
from pytest_verdict.core.validation import Section, keys_of, violations
from pytest_verdict.datasets.sources import decode, read_bytes
from pytest_verdict.engine.evaluate import Evaluator
from pytest_verdict.engine.target_output import Answer

FORMAT = 1
_REMEDY = "Mend or delete the line. Nothing is written to the file until then."
# All that a metric may ask of a case. Its id stands beside it.
_KEPT = Case.model_fields.keys() - {"id", "label", "metric_labels", "origin"}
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


class NotLabels(InputError):
    """A file of the user's own, such as a golden set, has the name of the labels file."""


class _Line(Section):
    verdict_labels: int = Field(ge=1)
    id: str = Field(min_length=1)
    metric: str = Field(min_length=1)
    # A note may come before its label.
    label: Literal["pass", "fail"] | None
    note: str = ""
    case: dict[str, Any] = Field(min_length=1)


def read_labels(path: Path) -> list[Label]:
    """Empty if there is no such file."""
    if not path.exists():
        return []
    where = shown_path(path)
    text = decode(read_bytes(path), where)
    labels: dict[tuple[str, str], Label] = {}
    # Not splitlines, which also cuts at separators that JSON allows in a string.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        origin = Origin(where, number)
        data = _object_in(line, origin)
        if LABELS_MARK not in text and "case" not in data:
            problem = "This file holds something other than labels from `verdict label`."
            raise NotLabels(problem, remedy="Give it another name.", where=origin)
        label = _label_in(data, origin)
        # Merging two branches may bring the same label twice.
        first = labels.setdefault(label.key, label)
        if (first.passed, first.note) != (label.passed, label.note):
            problem = f"This answer to {label.id} has another label or note at {first.case.origin}."
            raise InputError(problem, remedy="Delete one of the two.", where=origin)
    return list(labels.values())


def _object_in(line: str, origin: Origin) -> dict[str, Any]:
    try:
        data = json.loads(line)
        json.dumps(data, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        is_conflict = line.startswith(("<<<<<<<", "=======", ">>>>>>>"))
        cause = "it is left from a merge conflict" if is_conflict else getattr(error, "msg", error)
        raise InputError(f"This is not JSON ({cause}).", remedy=_REMEDY, where=origin) from None
    if not isinstance(data, dict):
        raise InputError("This is not a JSON object.", remedy=_REMEDY, where=origin)
    return data


def _label_in(data: dict[str, Any], origin: Origin) -> Label:
    if isinstance(version := data.get(LABELS_MARK), int) and version > FORMAT:
        raise InputError(
            f"This label is in format {version}, and this version reads up to {FORMAT}.",
            remedy="Upgrade pytest-verdict.",
            where=origin,
        )
    try:
        line = _Line.model_validate(data)
        for key in sorted(line.case.keys() - _KEPT):
            raise InputError(f"Unknown key {key!r} in `case`.", remedy=suggest(key, _KEPT))
        # As a result, which takes its fields as they were and fills in none.
        result = CaseResult.model_validate({**line.case, "id": line.id, "origin": origin})
    except ValidationError as invalid:
        wrong = violations(invalid)[0]
        problem, remedy = f"`{wrong.dotted()}` is not valid: {wrong.message}.", _REMEDY
        if wrong.is_missing:
            problem = f"`{wrong.dotted()}` is missing."
        elif wrong.is_unknown_key:
            problem = f"Unknown key {wrong.dotted()!r}."
            remedy = suggest(wrong.dotted(), keys_of(_Line))
        raise InputError(problem, remedy=remedy, where=origin) from None
    except InputError as error:
        error.where = origin
        raise
    case = Case.model_construct(**{name: getattr(result, name) for name in Case.model_fields})
    return Label(case, line.metric, None if line.label is None else line.label == "pass", line.note)


def write_labels(path: Path, labels: list[Label]) -> None:
    """In the order of their ids, so that two people's additions seldom touch the same lines."""
    ordered = sorted(labels, key=lambda label: (label.id, label.key))
    # Through a link, which would otherwise be replaced by a copy.
    write_whole(path.resolve(), "".join(map(_line_of, ordered)).encode())


def _line_of(label: Label) -> str:
    case = label.case.model_dump(mode="json", include=set(_KEPT), exclude_defaults=True)
    if label.case.transcript_is_aside:
        case["transcript_is_aside"] = True
    word = None if label.passed is None else "pass" if label.passed else "fail"
    line = {LABELS_MARK: FORMAT, "id": label.id, "metric": label.metric, "label": word}
    line |= {"note": label.note} if label.note else {}
    return json.dumps({**line, "case": case}, ensure_ascii=False) + "\n"
