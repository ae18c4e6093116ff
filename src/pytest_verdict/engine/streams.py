"""Joining the pieces of a streamed answer, from a generator or from an endpoint's events."""

import codecs
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages, read_transcript
from pytest_verdict.core.text import one_line
from pytest_verdict.core.transcript import field, read_usage
from pytest_verdict.engine.returned import a_kind, is_answer_key, keys_of

_NOT_THE_ANSWER = re.compile("think|thought|reason|status|progress|ping|heartbeat|tool|log$")
# The SDKs' stream helpers follow each chunk with events that say the same again.
_RESTATED = ("content.", "refusal.", "tool_calls.", "logprobs.", "input_json", "signature")
_TEXT_KEYS = ("delta", "token", "chunk", "data", "message")


def join(pieces: list[Any]) -> object:
    """What a target that does not stream would have returned. Raises `InputError`."""
    joiner = _Joiner()
    for piece in pieces:
        joiner.add(piece)
    return joiner.result()


def join_text(texts: list[str]) -> str:
    """Some streams send all the text so far each time, or all of it once more at the end."""
    texts = [text for text in texts if text]
    is_telling = len(texts) > 2 or (len(texts) == 2 and " " in texts[0].lstrip())
    grows = all(later.startswith(text) for text, later in pairwise(texts))
    if is_telling and grows and len(set(texts)) > 1:
        return texts[-1]
    return texts[-1] if texts[2:] and "".join(texts[:-1]) == texts[-1] else "".join(texts)


def refuse_failure(piece: object) -> None:
    """A stream that breaks off has still begun as a success."""
    if field(piece, "error") or _kind_of(piece) in ("error", "response.failed"):
        said = field(piece, "error", "message", "data") or field(field(piece, "response"), "error")
        raise InputError(f"streamed an error: {one_line(str(said or piece), 300)}")


def _kind_of(piece: object) -> str:
    return str(field(piece, "type", "event") or "").lower()


class _Joiner:
    def __init__(self) -> None:
        self._messages: list[object] = []
        self._others: dict[Any, Any] = {}
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._start_message()

    def _start_message(self) -> None:
        self._texts: list[str] = []
        self._calls: dict[object, dict[str, Any]] = {}
        self._usage: dict[str, Any] = {}
        # Whether the pieces are a model's, of which it is known that no call is left unsaid.
        self._is_message = False

    def result(self) -> object:
        if not (self._messages or self._is_message):
            has_answer = self._texts or not self._others
            return {**self._others, **({"answer": join_text(self._texts)} if has_answer else {})}
        self._end_message()
        return {**self._others, "messages": self._messages}

    def _end_message(self) -> None:
        if self._texts or self._calls or (self._is_message and not self._messages):
            calls = [{**c, "arguments": "".join(c["arguments"])} for c in self._calls.values()]
            message = {"role": "assistant", "content": "".join(self._texts), "tool_calls": calls}
            self._messages.append({**message, "usage": self._usage or None})
        self._start_message()

    def add(self, piece: Any) -> None:
        if isinstance(piece, tuple) and piece and holds_messages(piece[0]):
            piece = piece[0]  # LangGraph pairs each with its metadata.
        if isinstance(piece, str | bytes | None):
            self._texts.append(self._decode(piece) if isinstance(piece, bytes) else piece or "")
            return
        kind = _kind_of(piece)
        if kind != "tool" and field(piece, "role") != "tool":
            refuse_failure(piece)
        if isinstance(field(chunk := field(piece, "chunk"), "choices"), list):
            self.add(chunk)
        elif self._is_message and (kind.startswith(_RESTATED) or field(piece, "snapshot")):
            return
        elif kind.startswith("response."):
            self._add_responses_event(kind, piece)
        elif kind.startswith(("message_", "content_block_")):
            self._add_anthropic_event(kind, piece)
        elif isinstance(choices := field(piece, "choices"), list):
            self._add_openai_chunk(piece, choices)
        elif (calls := field(piece, "tool_call_chunks")) is not None:
            self._add_delta(piece, field(piece, "text"), calls)
        elif isinstance(delta := field(piece, "delta"), str) and not _NOT_THE_ANSWER.search(kind):
            self._texts.append(delta)
        elif not self._add_message(piece):
            self._add_keys(kind, piece)

    def _add_responses_event(self, kind: str, event: object) -> None:
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._texts.append(field(event, "delta"))
        elif field(response := field(event, "response"), "output"):
            self._start_message()
            self._messages.append(response)

    def _add_anthropic_event(self, kind: str, event: object) -> None:
        block, delta = field(event, "content_block"), field(event, "delta")
        index, calls = field(event, "index"), []
        if kind == "content_block_start" and _kind_of(block).endswith("tool_use"):
            calls = [{"index": index, "id": field(block, "id"), "name": field(block, "name")}]
        elif arguments := field(delta, "partial_json"):
            calls = [{"index": index, "arguments": arguments}]
        source = field(event, "message") if kind == "message_start" else event
        self._add_delta(source, field(delta, "text"), calls)

    def _add_openai_chunk(self, chunk: object, choices: list[Any]) -> None:
        choice = next((each for each in choices if not field(each, "index")), None)
        delta = field(choice, "delta", "message") or choice
        text = field(delta, "content") or field(delta, "refusal", "text")
        self._add_delta(chunk, text, field(delta, "tool_calls") or ())

    def _add_delta(self, source: object, text: object, calls: Iterable[object]) -> None:
        self._is_message = True
        self._texts += [text] if text and isinstance(text, str) else []
        if usage := read_usage(source):
            self._usage |= {name: value for name, value in usage.model_dump().items() if value}
        for part in calls:
            function, id = field(part, "function") or part, field(part, "id")
            key = field(part, "index")
            key = (id or len(self._calls)) if key is None else key
            call = self._calls.setdefault(key, {"name": "", "arguments": [], "id": id})
            call["name"] = call["name"] or field(function, "name")
            call["arguments"].append(field(function, "arguments", "args") or "")

    def _add_message(self, piece: object) -> bool:
        """A whole message, or one of the partial ones that Gemini and Ollama send."""
        if isinstance(piece, Case) or field(piece, "messages") is not None:
            return False
        given = next((e for e in (piece, field(piece, "message")) if holds_messages(e)), None)
        if given is None:
            return False
        first, *rest = read_transcript([given, {"role": "user", "content": ""}])
        if rest[1:] or not first.is_reply or first.tool_calls:
            is_blank = first.role == "assistant" and not first.tool_calls
            if not is_blank:
                self._end_message()
                self._messages.append(given)
                return True
        self._add_delta(piece, first.content, ())
        return True

    def _add_keys(self, kind: str, piece: object) -> None:
        if (keys := keys_of(piece)) is None:
            raise InputError(
                f"yielded {a_kind(piece)}.",
                remedy="Yield text, a model's chunks, or mappings such as {'contexts': [...]}.",
            )
        if _NOT_THE_ANSWER.search(kind):
            return
        for key, value in keys.items():
            is_body = is_answer_key(key) or key in _TEXT_KEYS
            text = field(value, "text", "content") if key in ("delta", "token") else None
            if is_body and isinstance(text := text or value, str):
                self._texts.append(text)
            elif isinstance(value, list) and key != "messages":
                known = self._others.get(name := kind if is_body and kind else key)
                self._others[name] = known = known if isinstance(known, list) else []
                known += value
            elif key not in ("type", "event") and (value is not None or key not in self._others):
                self._others[key] = value
