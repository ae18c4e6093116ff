"""One thing to evaluate: an input, what the system said, and what to hold that against."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import read_transcript
from pytest_verdict.core.text import plain
from pytest_verdict.core.transcript import Turn, TurnUsage, calls_in, last_exchange, transcript_text

FROM_A_TARGET = {"retrieval_context", "retrieved_ids", "tools_called"}


def _as_text(value: object) -> str | None:
    data = plain(value)
    return data if data is None or isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _as_texts(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    # A lone string is one passage, never a list of its characters.
    return [plain(value)] if isinstance(value, str) else value


def _as_turns(value: object) -> object:
    return None if value is None else read_transcript(value)


_Plain = BeforeValidator(plain)
_Text = BeforeValidator(_as_text)
_Texts = BeforeValidator(_as_texts)


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a case was written. `line` counts from 1, and is the row in a spreadsheet."""

    path: str
    line: int | None = None
    columns: Annotated[tuple[str, ...], Field(exclude=True)] = ()

    def __str__(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"


class Case(BaseModel):
    """A row of a golden set. `None` means that a field is absent, which is not the same as empty.

    `input` is text, a mapping, or a chat as `{"messages": [{"role": ..., "content": ...}]}`.
    A `transcript` may be in any usual message shape. It fills `input`, `actual_output` and
    `tools_called` where they are absent.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    id: Annotated[str | None, _Text] = None
    input: Annotated[str | dict[str, Any] | list[Any] | None, _Plain] = None
    actual_output: Annotated[str | None, _Text] = None
    expected_output: Annotated[str | None, _Text] = None
    context: Annotated[list[str] | None, _Texts] = None
    retrieval_context: Annotated[list[str] | None, _Texts] = None
    tags: Annotated[list[str], _Texts] = Field(default_factory=list)
    critical: bool = False
    label: Annotated[str | None, _Text] = None
    metric_labels: dict[str, Annotated[str, _Text]] = Field(default_factory=dict)
    grader: Annotated[dict[str, Any] | None, _Plain] = None
    choices: Annotated[list[str] | None, _Texts] = None
    constraints: Annotated[dict[str, Any] | None, _Plain] = None
    tools_called: Annotated[list[str | dict[str, Any]] | None, _Plain] = None
    expected_tools: Annotated[list[str | dict[str, Any]] | None, _Plain] = None
    retrieved_ids: Annotated[list[str] | None, _Texts] = None
    relevant_ids: Annotated[list[str] | None, _Texts] = None
    latency: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    transcript: Annotated[list[Turn] | None, BeforeValidator(_as_turns)] = None
    # A row with its own answer and passages is judged on those, whatever transcript is beside them.
    transcript_is_aside: bool = Field(default=False, exclude=True, repr=False)
    # A conversation to hold with the target: by a script of the user's turns, or by a goal.
    turns: Annotated[list[Any] | None, _Plain] = None
    simulate: Annotated[dict[str, Any] | None, _Plain] = None
    # Metrics for this row alone, as a suite writes them.
    checks: Annotated[dict[str, Any] | list[Any] | None, _Plain] = None
    # Any one of these is as right as the expected output.
    acceptable: Annotated[list[str] | None, _Texts] = None
    # Whether the right reply is to say that there is no answer.
    unanswerable: bool = False
    # What the system under test says that each of its model calls took.
    target_usage: list[TurnUsage] | None = None
    metadata: Annotated[dict[str, Any], _Plain] = Field(default_factory=dict)
    origin: Origin | None = Field(default=None, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _fill_from_transcript(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("transcript") is None:
            return given
        turns = read_transcript(given["transcript"])
        told = {name: value for name, value in told_by(turns).items() if given.get(name) is None}
        passages = given.get("retrieval_context"), given.get("context")
        is_whole = given.get("actual_output") is not None and passages != (None, None)
        if aside := given.get("transcript_is_aside", is_whole):
            told.pop("input", None)
        return {**given, **told, "transcript": turns, "transcript_is_aside": aside}

    @property
    def messages(self) -> list[dict[str, Any]] | None:
        """The turns of the input, when it is a chat."""
        turns = self.input.get("messages") if isinstance(self.input, dict) else self.input
        if not isinstance(turns, list) or not turns:
            return None
        is_chat = all(isinstance(turn, dict) and "role" in turn for turn in turns)
        return turns if is_chat else None

    @property
    def question(self) -> str:
        """The input as text for a judge or a reader. A chat is one line for each turn."""
        if turns := self.messages:
            with suppress(InputError):
                if _needs_reading(turns):
                    return transcript_text(read_transcript(turns))
            return "\n".join(f"{turn['role']}: {_as_text(turn.get('content'))}" for turn in turns)
        return _as_text(self.input) or ""

    def replace(self, **changes: object) -> Self:
        """A copy with some fields changed, checked as a new case would be."""
        if "transcript" in changes:
            changes.setdefault("transcript_is_aside", False)
        copy = type(self)(**{**self.__dict__, **changes})
        # As after `model_copy`. A target that returns its case is credited only with these.
        copy.model_fields_set.intersection_update({*self.model_fields_set, *changes})
        return copy


def told_by(turns: list[Turn]) -> dict[str, Any]:
    """The fields of a case that a transcript holds."""
    asked, answer = last_exchange(turns)
    calls = [call.model_dump(exclude={"id"}, exclude_defaults=True) for call in calls_in(turns)]
    usage = [turn.usage for turn in turns if turn.usage] or None
    return {"input": asked, "actual_output": answer, "tools_called": calls, "target_usage": usage}


def _needs_reading(messages: list[dict[str, Any]]) -> bool:
    """Whether calls or media would be lost otherwise. Other chats keep their cached wording."""
    if any(m.get("content") is None or m.get("tool_calls") for m in messages):
        return True
    has_parts = not all(isinstance(message["content"], str) for message in messages)
    return has_parts and any(turn.unread for turn in read_transcript(messages))


def missing_field(needer: str, names: list[str], case: Case) -> InputError:
    """The refusal of a case that has none of these fields, most often for a column's name."""
    columns = case.origin.columns if case.origin else ()
    found = f" Columns found: {', '.join(columns)}." if columns else ""
    remedy = f"Add it, or name its column in the suite with `columns: {{{names[0]}: COLUMN}}`."
    for name in set(names) & FROM_A_TARGET:
        remedy += f' A target returns it as {{"answer": ..., "{name}": [...]}}.'
    if names == ["target_usage"]:
        remedy = 'Return the model\'s own response, or {"answer": ..., "cost": DOLLARS}.'
    problem = f"{needer} needs {' or '.join(names)}, which this case lacks.{found}"
    return InputError(problem, remedy=remedy, reason="missing_field")


def passages_seen(case: Case) -> list[str]:
    """What the system had to answer from: the passages that it retrieved, or else the context."""
    return (case.context if case.retrieval_context is None else case.retrieval_context) or []
