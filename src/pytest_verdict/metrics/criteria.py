"""A team's own standards: criteria in plain words, and examples of how people judged.

Criteria follow G-Eval: they become steps, and the judge follows those to a level.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, StringConstraints, model_validator

from pytest_verdict.core.case import Case, passages_seen, told_by
from pytest_verdict.core.score import Claim, Fraction, Score
from pytest_verdict.datasets.names import field_named
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.prompting import TEXT, for_each, in_order, one_of, record
from pytest_verdict.metrics.metric import Metric, Options
from pytest_verdict.metrics.verdicts import (
    is_conversation,
    numbered_turns,
    or_in_dry_run,
    turns_to_judge,
)

_LEVELS = ("5", "4", "3", "2", "1")
_STEP = record(why=TEXT, verdict=one_of("met", "partly_met", "unmet"))
_FEWEST_STEPS, _MOST_STEPS = 3, 6
_USUAL_STEPS = ["A step is a sentence of about this length, which says what to look for."] * 4
_USUAL_FIELDS = ("input", "expected_output", "context", "retrieval_context", "tools_called")

Shown = Literal[
    "input",
    "actual_output",
    "expected_output",
    "context",
    "retrieval_context",
    "tools_called",
    "expected_tools",
    "metadata",
    "transcript",
]
_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str | dict) else given)
_ByAnyName = BeforeValidator(lambda given: field_named(str(given)) or given)


def _as_line(given: object) -> object:
    """YAML reads the item `- Tone: it is polite.` as a mapping."""
    if isinstance(given, dict) and len(given) == 1:
        ((label, words),) = given.items()
        if isinstance(words, str):
            return f"{label}: {words}"
    return given


def _as_lines(given: object) -> object:
    if not isinstance(given, list | tuple):
        return given
    lines = [line for line in map(_as_line, given) if isinstance(line, str)]
    return "\n".join(lines) if len(lines) == len(given) else given


_Step = Annotated[_Words, BeforeValidator(_as_line)]


class Example(Options):
    """An output with the score that it deserves, or in `why` alone a remark in plain words."""

    input: _Words | None = Field(None, validation_alias=AliasChoices("input", "question"))
    output: _Words | None = Field(
        None, validation_alias=AliasChoices("output", "actual_output", "answer")
    )
    score: Fraction | None = None
    why: _Words | None = Field(None, validation_alias=AliasChoices("why", "reason"))

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return {"why": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _teaches_something(self) -> Self:
        if self.why is None and (self.output is None or self.score is None):
            raise ValueError("Give an example an output and its score from 0 to 1, or a why")
        return self

    def __str__(self) -> str:
        level = None if self.score is None else round(1 + 4 * self.score)
        parts = {"input": self.input, "output": self.output, "level": level, "why": self.why}
        return json.dumps({k: v for k, v in parts.items() if v is not None}, ensure_ascii=False)


def _quoted_answers(examples: Sequence[Example]) -> tuple[tuple[str | None, str], ...]:
    return tuple((each.input, each.output) for each in examples if each.output)


class Criteria(Options):
    """What defines a metric. The judge sees `fields`, or else all that a case usually has."""

    criteria: Annotated[_Words | None, BeforeValidator(_as_lines)] = None
    steps: Annotated[list[_Step], Field(min_length=1, max_length=20), _OneOrMore] | None = None
    examples: Annotated[list[Example], _OneOrMore] = Field(default_factory=list)
    fields: Annotated[list[Annotated[Shown, _ByAnyName]], _OneOrMore] | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.criteria or self.steps):
            raise ValueError("Give it `criteria`: what a good answer is like, in plain words")
        return self

    @property
    def content(self) -> dict[str, Any]:
        return self.model_dump(include=set(Criteria.model_fields), exclude_defaults=True)

    @property
    def version(self) -> str:
        return hashlib.sha256(json.dumps(self.content, sort_keys=True).encode()).hexdigest()[:8]

    @property
    def variables(self) -> dict[str, Any]:
        return {"criteria": self.criteria or "", "examples": list(map(str, self.examples))}


StepSource = Callable[[Criteria, Backend], Awaitable[Sequence[str]]]


async def write_steps(criteria: Criteria, judge: Backend) -> list[str]:
    def read(reply: Any) -> list[str]:
        steps = [step.strip() for step in in_order(reply) if step.strip()]
        if len(steps) < _FEWEST_STEPS:
            raise ValueError(f"it has {len(steps)} steps, not {_FEWEST_STEPS} to {_MOST_STEPS}")
        return steps

    material = {"fields": ", ".join(dict.fromkeys(["actual_output", *_shown(criteria)]))}
    # Not every provider can bound a list, and small models then run on.
    schema = for_each(_MOST_STEPS, TEXT)
    return await judge.ask(Question("steps", material, schema, 500, criteria.variables), read)


def criteria_metric(name: str, criteria: Criteria, steps_for: StepSource = write_steps) -> Metric:
    """`steps_for` is asked, for each case, when `criteria` has no steps of its own."""

    async def score(case: Case, judge: Backend) -> Score:
        steps: Sequence[str] = criteria.steps or ()
        steps = steps or await or_in_dry_run(steps_for(criteria, judge), _USUAL_STEPS)
        material = {
            field: _as_text(case, field)
            for field in dict.fromkeys([*_shown_of(case, criteria), "actual_output"])
            if getattr(case, field) is not None
        }
        each = for_each(len(steps), _STEP)
        shared = {"$defs": each.pop("$defs")}
        schema = record(steps=each, why=TEXT, level=one_of(*_LEVELS)) | shared
        variables = {**criteria.variables, "steps": list(steps)}
        question = Question("criteria", material, schema, 200 + 100 * len(steps), variables)
        return await judge.ask(question, lambda reply: _read(reply, steps))

    return Metric(
        name,
        score,
        criteria.criteria or " ".join(criteria.steps or ()),
        needs=tuple(dict.fromkeys(["actual_output", *(criteria.fields or ())])),
        asks="chat",
        version=criteria.version,
        example_answers=_quoted_answers(criteria.examples),
    )


def _shown(criteria: Criteria) -> Sequence[str]:
    return _USUAL_FIELDS if criteria.fields is None else criteria.fields


def _shown_of(case: Case, criteria: Criteria) -> Sequence[str]:
    if criteria.fields is not None or not case.transcript:
        return _shown(criteria)
    # Calls that come from the transcript are shown there.
    is_told = case.tools_called == told_by(case.transcript)["tools_called"]
    fields = [field for field in _USUAL_FIELDS if field != "tools_called" or not is_told]
    return [*fields, "transcript"] if is_conversation(case) else fields


def _as_text(case: Case, field: str) -> str:
    if field == "transcript":
        return numbered_turns(turns_to_judge(case))
    value = case.question if field == "input" else getattr(case, field)
    if field.endswith("context"):
        return "\n\n".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _read(reply: Any, steps: Sequence[str]) -> Score:
    level = int(reply["level"])
    claims = tuple(
        Claim(
            step,
            said["verdict"],
            justification=said["why"],
            faulty=said["verdict"] != "met" and level < len(_LEVELS),
        )
        for step, said in zip(steps, in_order(reply["steps"]), strict=True)
    )
    reason = f"Level {level} of {len(_LEVELS)}. {reply['why']}".strip()
    return Score((level - 1) / (len(_LEVELS) - 1), reason, claims=claims, details={"level": level})


def labelled_example(case: Case, passed: bool, note: str) -> str:
    """With all that the person saw, since the verdict may turn on any of it."""
    talk = numbered_turns(turns_to_judge(case)) if is_conversation(case) else None
    parts = {
        "input": None if talk else case.question,
        "transcript": talk,
        "context": passages_seen(case),
        "expected_output": case.expected_output,
        "tools_called": None if talk else case.tools_called,
    }
    shown = {name: value for name, value in parts.items() if value}
    verdict = {
        "output": case.actual_output,
        "score": int(passed),
        **({"why": note} if note else {}),
    }
    return json.dumps(shown | verdict, ensure_ascii=False)


def with_examples(
    metric: Metric, rows: Mapping[str, Sequence[str]], written: Sequence[Example] = ()
) -> Metric:
    """`rows` has the labelled examples by id. Examples change verdicts, and so the version."""
    examples = [example for own in rows.values() for example in own]
    examples += [each.model_dump_json(exclude_none=True) for each in written]
    if not examples:
        return metric
    digest = hashlib.sha256(json.dumps(examples).encode()).hexdigest()[:8]
    return replace(
        metric,
        version=f"{metric.version}+{digest}",
        examples=tuple(examples),
        example_rows=tuple(rows),
        example_answers=metric.example_answers + _quoted_answers(written),
    )
