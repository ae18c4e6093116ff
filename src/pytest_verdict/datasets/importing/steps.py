"""What each tracing tool records of one step of a run, in common terms."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_verdict.core.messages import field

_KINDS = {
    word: kind
    for kind, words in {
        "model": "llm chat generate_content text_completion generation",
        "tool": "tool execute_tool",
        "retriever": "retriever retrieval",
        "reranker": "reranker",
        "other": "embedding embeddings guardrail evaluator event prompt parser",
    }.items()
    for word in words.split()
}
_SESSION_KEYS = ("conversation_id", "session_id", "thread_id", "chat_id", "session")


@dataclass
class Step:
    """`kind` is a value of `_KINDS`, `message`, or `chain` for a step that holds others."""

    trace: str
    kind: str
    given: Any = None
    result: Any = None
    start: str = ""
    # How far the step is from the user: 0 for the trace itself, and 1 for a step with no parent.
    depth: int = 2
    name: str | None = None
    call_id: str | None = None
    failed: bool = False


def unwrapped(value: object) -> Any:
    """Tracers save data as JSON text, and sometimes save that as JSON again."""
    with suppress(ValueError, RecursionError):
        while isinstance(value, str) and value.startswith(("{", "[", '"')):
            value = json.loads(value)
    return value


def steps_in(entry: Mapping[str, Any]) -> list[Step] | None:
    """`None` for an entry that is not part of a trace."""
    if entry.keys() & {"resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "batches"}:
        return list(map(_span, _spans(entry)))
    if "attributes" in entry and (
        field(entry, "trace_id") or field(entry.get("context"), "trace_id")
    ):
        return [_span(entry)]
    if "run_type" in entry:
        return list(_langsmith(entry, str(field(entry, "trace_id", "id")), is_child=False))
    if field(entry, "trace_id") and field(entry, "start_time") and "type" in entry:
        return [_langfuse(entry, str(field(entry, "trace_id")))]
    if "id" in entry and entry.keys() & {"observations", "htmlPath", "bookmarked", "projectId"}:
        trace = str(entry["id"])
        inner = [each for each in _listed(entry.get("observations")) if isinstance(each, Mapping)]
        given, result = unwrapped(entry.get("input")), unwrapped(entry.get("output"))
        if not entry.keys() & {"expectedOutput", "expected_output"}:
            whole = Step(trace, "chain", given, result, depth=0)
            return [whole, *(_langfuse(each, trace) for each in inner)]
    return None


def session_of(message: Mapping[str, Any]) -> str | None:
    return None if (found := field(message, *_SESSION_KEYS)) is None else str(found)


def _listed(value: object) -> list[Any]:
    return found if isinstance(found := unwrapped(value), list) else []


def _kind(word: object) -> str:
    return _KINDS.get(str(word).lower(), "chain")


def _langsmith(run: Mapping[str, Any], trace: str, *, is_child: bool) -> Iterator[Step]:
    result = unwrapped(run.get("outputs"))
    if generations := field(result, "generations"):
        first = generations[0][0] if isinstance(generations[0], list) else generations[0]
        result = field(first, "message", "text")
    given = unwrapped(run.get("inputs"))
    if (
        (chats := _listed(field(given, "messages")))
        and len(chats) == 1
        and isinstance(chats[0], list)
    ):
        given = {"messages": chats[0]} if not isinstance(chats[0][0], str) else given
    yield Step(
        trace,
        _kind(run.get("run_type")),
        given,
        result,
        start=str(field(run, "start_time", "dotted_order") or ""),
        depth=2 if is_child or run.get("parent_run_id") else 1,
        name=run.get("name"),
        failed=bool(run.get("error")),
    )
    for child in _listed(run.get("child_runs")):
        yield from _langsmith(child, trace, is_child=True)


def _langfuse(observation: Mapping[str, Any], trace: str) -> Step:
    kind, name = _kind(observation.get("type")), observation.get("name")
    # Before it had a type for retrievers, only the name told.
    if kind == "chain" and re.search("retriev", str(name), re.IGNORECASE):
        kind = "retriever" if _listed(observation.get("output")) else kind
    return Step(
        trace,
        kind,
        unwrapped(observation.get("input")),
        unwrapped(observation.get("output")),
        start=str(field(observation, "start_time") or ""),
        depth=2 if field(observation, "parent_observation_id") else 1,
        name=name,
        failed=observation.get("level") == "ERROR",
    )


def _spans(holder: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    for inner in _listed(field(holder, "resource_spans", "batches", "scope_spans")):
        yield from _spans(inner)
    yield from _listed(holder.get("spans"))


def _attributes(given: object) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    return {pair["key"]: _any_value(pair.get("value") or {}) for pair in _listed(given)}


def _any_value(value: Mapping[str, Any]) -> Any:
    if (array := field(value, "array_value")) is not None:
        return [_any_value(item) for item in array.get("values", ())]
    if (pairs := field(value, "kvlist_value")) is not None:
        return _attributes(pairs.get("values"))
    if (number := field(value, "int_value")) is not None:
        return int(number)
    return next(iter(value.values()), None)


def _numbered(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The items of a list that was flattened into keys such as `PREFIX.0.role`."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        number, _, rest = key.removeprefix(f"{prefix}.").partition(".")
        if key.startswith(prefix) and number.isdecimal():
            name = re.sub(r"^(message|message_content|tool_call|document)\.(function\.)?", "", rest)
            items.setdefault(int(number), {})[name] = value
    return [items[number] for number in sorted(items)]


def _flat_messages(attributes: Mapping[str, Any], *prefixes: str) -> list[dict[str, Any]]:
    messages = [each for prefix in prefixes for each in _numbered(attributes, prefix)]
    for message in messages:
        if parts := _numbered(message, "contents"):
            message["content"] = parts
        message["tool_calls"] = _numbered(message, "tool_calls")
        message.setdefault("role", "assistant")
    return messages


def _span(span: Mapping[str, Any]) -> Step:
    found: dict[str, Any] = {}
    for holder in (*_listed(span.get("events")), span):
        found |= _attributes(holder.get("attributes"))

    def first(*names: str) -> Any:
        return next((unwrapped(found[name]) for name in names if name in found), None)

    kind = _kind(first("openinference.span.kind", "gen_ai.operation.name", "llm.request.type"))
    given = _flat_messages(found, "llm.input_messages", "gen_ai.prompt") or first(
        "gen_ai.input.messages",
        "gen_ai.prompt",
        "gen_ai.tool.call.arguments",
        "gen_ai.retrieval.query.text",
        "input.value",
    )
    result = (
        _flat_messages(found, "llm.output_messages", "gen_ai.completion")
        or _numbered(found, "retrieval.documents")
        or _numbered(found, "reranker.output_documents")
        or first(
            "gen_ai.output.messages",
            "gen_ai.completion",
            "gen_ai.tool.call.result",
            "gen_ai.retrieval.documents",
            "output.value",
        )
    )
    if (system := first("gen_ai.system_instructions")) and isinstance(given, list):
        given = [{"role": "system", "parts": system}, *given]
    if kind == "chain" and "gen_ai.request.model" in found and "gen_ai.operation.name" not in found:
        kind = "model"
    return Step(
        str(field(span, "trace_id") or field(span.get("context"), "trace_id")),
        kind,
        given,
        result,
        start=str(field(span, "start_time_unix_nano", "start_time") or "").zfill(20),
        depth=2 if field(span, "parent_span_id", "parent_id") else 1,
        name=first("gen_ai.tool.name", "tool.name") or span.get("name"),
        call_id=first("gen_ai.tool.call.id", "tool.id", "tool_call.id"),
        failed=field(span.get("status"), "code", "status_code")
        in (2, "STATUS_CODE_ERROR", "ERROR"),
    )
