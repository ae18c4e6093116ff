"""A conversation or an agent's run, as typed turns. `core.messages` reads one from any shape."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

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
