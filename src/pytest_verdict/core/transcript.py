"""A conversation or an agent's run as typed turns, with what each took.

`core.messages` reads one from any shape.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel

Role = Literal["system", "user", "assistant"]


class ToolCall(BaseModel, defer_build=True):
    """A call together with what came back."""

    name: str
    # JSON data, or the text that the model wrote if that is not JSON. `None` when not recorded.
    arguments: Any = None
    id: str | None = None
    # `None` when no result was recorded.
    result: str | None = None
    # Whether the result was marked as an error.
    failed: bool = False

    def __str__(self) -> str:
        return f"{self.name}({'' if self.arguments is None else self.arguments_text})"

    @property
    def arguments_text(self) -> str:
        given = {} if self.arguments is None else self.arguments
        return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


class TurnUsage(BaseModel, defer_build=True):
    """What the system under test says that a turn took. `None` is unknown, never zero."""

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Turn(BaseModel, defer_build=True):
    """One message. A tool's result is not a turn: it is kept with its call."""

    role: Role
    content: str = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    # What was retrieved for this turn.
    passages: list[str] = Field(default_factory=list)
    # The kinds of media, such as `image`, for which `content` holds only a placeholder.
    unread: list[str] = Field(default_factory=list)
    usage: TurnUsage | None = None

    @property
    def is_reply(self) -> bool:
        """Whether the assistant says something here, and does not only call tools."""
        return self.role == "assistant" and bool(self.content.strip())


def calls_in(turns: Sequence[Turn]) -> list[ToolCall]:
    return [call for turn in turns for call in turn.tool_calls]


def last_exchange(turns: Sequence[Turn]) -> tuple[str | None, str | None]:
    """The assistant's last reply, and before it, what the user had last said."""
    replies = [index for index, turn in enumerate(turns) if turn.is_reply]
    before = turns[: replies[-1]] if replies else turns
    asked = next((turn.content for turn in reversed(before) if turn.role == "user"), None)
    return asked, turns[replies[-1]].content if replies else None


def turn_lines(turn: Turn) -> Iterator[str]:
    """A turn as a judge or a reader sees it."""
    for passage in turn.passages:
        yield f"retrieved: {passage}"
    if turn.content or not turn.tool_calls:
        yield f"{turn.role}: {turn.content}"
    for call in turn.tool_calls:
        yield f"assistant calls {call}"
        if call.result is not None or call.failed:
            yield f"{call.name} {'failed' if call.failed else 'returned'}: {call.result or ''}"


def transcript_text(turns: Sequence[Turn]) -> str:
    return "\n".join(line for turn in turns for line in turn_lines(turn))


def chat_messages(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """The turns in the shape of OpenAI's Chat API, in which every call has an id and a result."""
    messages: list[dict[str, Any]] = []
    for turn in turns:
        message: dict[str, Any] = {"role": turn.role, "content": turn.content}
        results = []
        for number, call in enumerate(turn.tool_calls):
            id = call.id or f"call_{len(messages)}_{number}"
            function = {"name": call.name, "arguments": call.arguments_text}
            message.setdefault("tool_calls", []).append(
                {"id": id, "type": "function", "function": function}
            )
            results.append({"role": "tool", "tool_call_id": id, "content": call.result or ""})
        messages += [message, *results]
    return messages


def read_usage(source: object) -> TurnUsage | None:
    """The tokens and dollars that a message or a response reports."""
    if (usage := field(source, "usage", "usage_metadata")) is None:
        return None

    def total(*names: str, beside: tuple[str, ...] = ()) -> int | None:
        counts = [field(usage, *names), *(field(usage, name) or 0 for name in beside)]
        return sum(counts) if all(isinstance(each, int) for each in counts) else None

    about = (usage, source, field(source, "response_metadata"))
    models = (field(each, "model_name", "model", "model_version") for each in about)
    cost = field(usage, "cost_usd", "cost", "total_cost")
    # Anthropic counts cached input, and Gemini thinking, apart from the rest.
    cached = ("cache_read_input_tokens", "cache_creation_input_tokens")
    outputs = ("output_tokens", "completion_tokens", "candidates_token_count")
    return TurnUsage(
        model=next((model for model in models if isinstance(model, str)), None),
        input_tokens=total("input_tokens", "prompt_tokens", "prompt_token_count", beside=cached),
        output_tokens=total(*outputs, beside=("thoughts_token_count",)),
        cost_usd=float(cost) if isinstance(cost, int | float | Decimal) and cost >= 0 else None,
    )


def field(source: Any, *names: str) -> Any:
    """The first of these fields that `source` has a value for, as a key or an attribute."""
    if isinstance(source, str | list | tuple | None):
        return None
    is_mapping = isinstance(source, Mapping)
    for name in _spellings(names):
        value = source.get(name) if is_mapping else getattr(source, name, None)
        if value is not None and (isinstance(value, str) or not callable(value)):
            return value.value if isinstance(value, Enum) else value
    return None


@cache
def _spellings(names: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(each for name in names for each in (name, to_camel(name))))
