"""Reading the messages of any usual API or framework, as dicts or as its objects, into turns.

The shapes differ mostly in their words, so those are in tables and one walk reads them all. No
package is imported: a field is a key or an attribute, in snake_case or camelCase.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.core.transcript import Role, ToolCall, Turn, field, read_usage


def _table(**words: str) -> dict[str, str]:
    return {word: meaning for meaning, spellings in words.items() for word in spellings.split()}


_ROLES = _table(
    system="system developer",
    user="user human customer",
    assistant="assistant ai model agent bot chatbot gpt aimessagechunk",
    tool="tool function",
    # In pydantic-ai only a message's parts say who speaks.
    mixed="request",
) | {"response": "assistant"}
# What a part of a message is, by its type. `_kind_of` adds the types of hosted tools.
_PARTS = _table(
    text="text input_text output_text refusal text_plain",
    system="system_prompt",
    user="user_prompt",
    call="tool_use server_tool_use mcp_tool_use function custom",
    result="tool_return builtin_tool_return tool_call_response retry_prompt",
    passage="search_result",
    thinking="thinking redacted_thinking reasoning cache_point compaction mcp_list_tools",
    image="image image_url input_image output_image",
    audio="audio audio_url input_audio output_audio",
    video="video video_url",
    file="file input_file document document_url binary blob uri media",
)
# Gemini and Bedrock give a part no type, and put its content under one of these keys.
_WRAPPED_PARTS = _table(
    call="function_call tool_call tool_use",
    result="function_response tool_response tool_result",
    thinking="reasoning_content executable_code code_execution_result",
    image="image",
    file="inline_data file_data document",
)
_MEDIA = ("image", "audio", "video", "file")
_ARGUMENTS = "arguments args input input_parameters tool_kwargs tool_input raw_input parameters"
_CALLS = ("tool_calls", "tools_called", "tool_invocations", "function_call", "tool_call")
_BODIES = ("parts", "blocks", "content", "text", "value", "message")
_PASSAGE_TEXTS = ("text", "content", "page_content", "chunk", "passage", "snippet")
_CALL_IDS = ("tool_call_id", "call_id", "tool_use_id", "id")
_FAILED = ("error", "failed", "denied", "interrupted", "retried", "skipped")
_FAILED_OUTPUTS = ("error_text", "error_json", "execution_denied")
_REMEDY = (
    'Give messages such as {"role": "assistant", "content": ...}, in the shape of OpenAI,'
    " Anthropic, Gemini, LangChain, pydantic-ai, ragas or DeepEval."
)


def holds_messages(given: object) -> bool:
    """Whether `given` sets out to be messages. `read_transcript` may still find fault with it."""
    return any(_is_message(item) or _is_bare_item(item) for item, _ in _messages_in(given))


def read_transcript(given: object) -> list[Turn]:
    """The turns of a list of messages, of one message, or of a request, response or run.

    Raises `InputError`, which names the type that cannot be read.
    """
    reader = _Reader()
    for message, response in _messages_in(given):
        reader.add(message)
        if response is not None and reader.turns:
            reader.turns[-1].usage = read_usage(response) or reader.turns[-1].usage
    if not reader.turns:
        raise InputError("The transcript has no messages.", remedy=_REMEDY)
    return reader.turns


def read_call(given: object) -> ToolCall:
    """A tool call in any shape, with its result if that is kept on it. A bare name will do."""
    if isinstance(given, str):
        return ToolCall(name=given.strip())
    if isinstance(given, tuple) and len(given) == 2:  # A step of LangChain's AgentExecutor.
        return read_call(given[0]).model_copy(update={"result": _result_text(given[1], [])})
    call = field(given, "function", "function_call", "custom") or given
    kind = _type_of(given)
    # A hosted tool, such as `web_search_call`, is named by its type.
    hosted = kind.removesuffix("_call") if kind not in ("function_call", "tool_call") else ""
    name = field(call, "name", "tool_name", "tool", "tool_type") or (hosted != kind and hosted)
    if not name or not isinstance(name, str):
        raise _unreadable(given, "a tool call, as it has no name")
    arguments = _data(field(call, *_ARGUMENTS.split(), "queries", "action"))
    if isinstance(arguments, str):
        # What a model wrote need not be JSON. It then stays as it is.
        with suppress(ValueError, RecursionError):
            arguments = plain(json.loads(arguments.strip() or "{}"))
    # LlamaIndex has an object for a result, which may stand for the call too.
    output = given if field(given, "raw_input") is not None else field(given, "tool_output")
    result = field(output, "content") if output else field(given, "result", "output", "error")
    return ToolCall(
        name=plain(name),
        arguments=arguments,
        id=_text_or_none(field(given, *_CALL_IDS)),
        result=None if result is None else _result_text(result, []),
        failed=_has_failed(given) or _has_failed(output),
    )


def passage_text(item: object) -> str | None:
    """The text of a retriever's document, or of a pair of a document and its score."""
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], float):
        item = item[0]
    holders = (item, field(item, "node", "document", "payload", "_source"))
    texts = (field(holder, name) for holder in holders for name in _PASSAGE_TEXTS)
    return next((text for text in (item, *texts) if isinstance(text, str)), None)


def _messages_in(given: Any) -> Iterator[tuple[object, object]]:
    """Each message, and for the last of a response, that response, which has the usage."""
    if callable(all_messages := getattr(given, "all_messages", None)):
        given = all_messages()
    if isinstance(given, list | tuple):
        for item in given:
            is_pair = isinstance(item, list | tuple) and len(item) == 2
            if is_pair and str(item[0]).lower() in _ROLES:
                yield {"role": item[0], "content": item[1]}, None
            elif isinstance(item, list | tuple | str):
                yield item, None
            else:
                yield from _messages_in(item)
    elif isinstance(choices := field(given, "choices", "candidates"), list) and choices:
        # Only the model speaks in a response, so it need not say so.
        yield field(choices[0], "message", "content") or choices[0], given
    elif field(given, "object") == "response" and (items := field(given, "output")):
        yield from ((item, given if item is items[-1] else None) for item in items)
    elif isinstance(inner := field(given, "messages", "contents", "turns", "user_input"), list):
        if system := field(given, "system", "system_instruction"):
            yield {"role": "system", "content": field(system, "parts") or system}, None
        yield from _messages_in(inner)
    elif isinstance(kwargs := field(given, "kwargs"), Mapping) and field(given, "lc"):
        kind = str(given["id"][-1]).removesuffix("Chunk").removesuffix("Message")
        yield {"type": kind, **kwargs}, None
    elif isinstance(data := field(given, "data"), Mapping) and _type_of(given) in _ROLES:
        yield {**data, "type": _type_of(given)}, None
    else:
        yield given, None


class _Reader:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._unanswered: list[ToolCall] = []
        self._previous: object = None

    def add(self, message: object) -> None:
        previous, self._previous = self._previous, message
        if isinstance(message, Turn):
            self.turns.append(message)
        elif _is_bare_item(message):
            self._add_bare_item(message, previous)
        elif (role := _role_of(message)) is None:
            raise _unreadable(message, "a message, as it has no role that is known")
        elif role == "tool":
            self._add_tool_message(message)
        elif role == "mixed":
            instructions = field(message, "instructions")
            if instructions and not any(turn.content == instructions for turn in self.turns):
                self._add_turn(Turn(role="system"), [instructions])
            self._add_turn(Turn(role="user"), _parts_of(message))
        else:
            turn = Turn(role=role, usage=read_usage(message))
            turn.unread = list(field(message, "unread") or ())
            passages = field(message, "passages", "retrieval_context") or ()
            turn.passages = [_result_text(each, turn.unread) for each in _as_list(passages)]
            self._add_turn(turn, _parts_of(message), _calls_of(message))

    def _add_bare_item(self, item: object, previous: object) -> None:
        # Calls that were made at once are listed one by one. A response's usage comes at its end.
        is_next_call = _type_of(previous) == _type_of(item) == "function_call"
        if is_next_call and not self.turns[-1].usage and not self.turns[-1].tool_calls[-1].result:
            self._add_calls(self.turns[-1], [item])
        else:
            self._add_turn(Turn(role="assistant"), [item])

    def _add_tool_message(self, message: object) -> None:
        parts = _parts_of(message)
        if parts and all(_kind_of(part)[0] == "result" for part in parts):
            for _, part in map(_kind_of, parts):
                self._add_result(part, field(message, "tool_call_id"))
        else:
            self._add_result(message)

    def _add_turn(self, turn: Turn, parts: list[Any], calls: Sequence[Any] = ()) -> None:
        texts, results, has_own_part = [], [], not parts
        # LangChain keeps a call both among the parts and in a list of its own.
        self._add_calls(turn, calls)
        for kind, part in map(_kind_of, parts):
            if kind in ("system", "user"):
                role: Role = "system" if kind == "system" else "user"
                self._add_turn(Turn(role=role), _parts_of(part))
            elif kind == "result":
                results.append(part)
            elif kind != "thinking":
                has_own_part = True
                if kind == "call" and not calls:
                    self._add_calls(turn, [part])
                elif kind == "passage":
                    turn.passages.append(_result_text(field(part, "content"), turn.unread))
                elif kind != "call":
                    texts.append(_text_of(kind, part, turn.unread))
        for result in results:
            self._add_result(result)
        turn.content = "\n".join(filter(None, texts))
        if has_own_part or turn.tool_calls:
            self.turns.append(turn)

    def _add_calls(self, turn: Turn, calls: Sequence[Any]) -> None:
        for given in calls:
            turn.tool_calls.append(call := read_call(given))
            found = field(given, "results") or ()
            turn.passages += [plain(text) for each in found if (text := field(each, "text"))]
            if call.result is None:
                self._unanswered.append(call)

    def _add_result(self, result: object, outer_id: object = None) -> None:
        extras = field(result, "additional_kwargs")
        id = _text_or_none(field(result, *_CALL_IDS) or field(extras, "tool_call_id") or outer_id)
        name, waiting = field(result, "name", "tool_name"), self._unanswered
        if name is None and _type_of(result) == "retry_prompt":
            return  # The framework asks the model to mend its answer. No tool was called.
        # Ids are optional, and some servers use one twice.
        fitting = [call for call in reversed(waiting) if id and call.id == id]
        fitting = fitting or [call for call in waiting if name in (None, call.name)]
        if fitting:
            call = fitting[0]
            self._unanswered = [each for each in waiting if each is not call]
        else:
            call = ToolCall(name=plain(name or "tool"), id=id)
            self.turns.append(Turn(role="assistant", tool_calls=[call]))
        unread = self.turns[-1].unread if self.turns else []
        content = field(result, "content", "output", "response", "result", "tool_result")
        call.result = _result_text("" if content is None else content, unread)
        # LangChain's retriever tools keep their documents beside the text.
        if isinstance(found := field(result, "artifact"), list) and self.turns:
            self.turns[-1].passages += filter(None, map(passage_text, found))
        call.failed = _has_failed(result)


def _role_of(message: object) -> Any:
    word = field(message, "role", "from", "speaker", "kind", "type")
    return _ROLES.get(word.lower()) if isinstance(word, str) else None


def _is_message(given: object) -> bool:
    """Any record may have a `type` such as "response" or "agent", so that needs a body too."""
    has_body = field(given, *_BODIES, *_CALLS, "role") is not None
    return has_body and _role_of(given) is not None


def _type_of(part: object) -> str:
    word = field(part, "part_kind", "type", "block_type", "kind")
    return word.lower().replace("-", "_") if isinstance(word, str) else ""


def _is_bare_item(message: object) -> bool:
    """The Responses API lists calls, results and reasoning beside messages, and not in them."""
    kind = _type_of(message)
    is_step = kind.endswith(("_call", "_call_output")) or _PARTS.get(kind) == "thinking"
    return is_step and field(message, "role") is None


def _parts_of(message: object) -> list[Any]:
    content = field(message, *_BODIES)
    return _as_list(content or field(message, "refusal") or ())


def _calls_of(message: object) -> list[Any]:
    """One call or several, perhaps as JSON text. LangChain may keep a second copy of them."""
    holders = (message, field(message, "additional_kwargs"))
    calls = next((found for each in holders for key in _CALLS if (found := field(each, key))), ())
    if isinstance(calls, str):
        with suppress(ValueError, RecursionError):
            calls = json.loads(calls) or ()
    return [*_as_list(calls), *(field(message, "invalid_tool_calls") or ())]


def _as_list(given: object) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _kind_of(part: object) -> tuple[str, Any]:
    """What a part is, and the object that holds its content. The kind is empty if not known."""
    if isinstance(part, str | int | float):
        return "text", str(part)
    if kind := _type_of(part):
        if kind not in _PARTS and kind.endswith(("_call", "_call_output", "_result")):
            return "call" if kind.endswith("_call") else "result", part
        return _PARTS.get(kind, ""), part
    if isinstance(field(part, "text"), str):
        return "thinking" if field(part, "thought") else "text", part
    for key, kind in _WRAPPED_PARTS.items():
        if (inner := field(part, key)) is not None:
            return kind, inner
    return "thinking" if field(part, "thought_signature") else "", part


def _text_of(kind: str, part: object, unread: list[str]) -> str:
    if kind in _MEDIA:
        stated = str(field(part, "mime_type", "media_type", "modality")).partition("/")[0]
        unread.append(kind := stated if stated in _MEDIA else kind)
        return f"[{kind}]"
    text = part if isinstance(part, str) else field(part, "text", "content", "refusal")
    if kind != "text" or not isinstance(text, str | None):
        raise _unreadable(part, "a part of a message")
    return str(plain(text or ""))


def _result_text(result: object, unread: list[str]) -> str:
    """Text and media are read as in a message. A tool may also return any data."""
    parts = [_kind_of(part) for part in _as_list(result)]
    typed = isinstance(result, list | tuple) and all(map(_is_content, result)) and parts
    if isinstance(result, str) or typed:
        return "\n".join(
            _result_text(field(part, "content"), unread)
            if kind == "passage"
            else _text_of(kind, part, unread)
            for kind, part in parts
        )
    return json.dumps(_data(result), ensure_ascii=False)


def _is_content(part: object) -> bool:
    """As against a tool's own data, whose rows may well have a `type` or a `text`."""
    kind, _ = _kind_of(part)
    if kind in _MEDIA:
        return field(part, "source", "image_url", "file_data", "base64", "data") is not None
    is_bare_text = isinstance(part, Mapping) and part.keys() == {"text"}
    return is_bare_text or (kind in ("text", "passage") and bool(_type_of(part)))


def _has_failed(source: object) -> bool:
    marked = field(source, "failed", "is_error") is True or bool(field(source, "error"))
    # Gemini, Vercel's AI SDK and MCP put the mark on the result itself.
    result = field(source, "response", "output", "result", "content")
    marked |= bool(field(field(source, "response"), "error")) or field(result, "is_error") is True
    marked |= _type_of(source) == "retry_prompt" or _type_of(result) in _FAILED_OUTPUTS
    return marked or field(source, "status", "outcome") in _FAILED


def _data(value: object) -> Any:
    return plain(value if isinstance(value, str) else to_jsonable_python(value, fallback=str))


def _text_or_none(value: object) -> str | None:
    return None if value is None else str(plain(value))


def _unreadable(given: object, wanted: str) -> InputError:
    if isinstance(given, Mapping):
        kind = f" of the type {one_line(_type_of(given), 40)!r}" if _type_of(given) else ""
        what = f"A mapping{kind} with the keys {one_line(', '.join(map(str, given)) or 'none')}"
    else:
        what = f"An object of the type {type(given).__name__}"
    return InputError(f"{what} cannot be read as {wanted}.", remedy=_REMEDY)
