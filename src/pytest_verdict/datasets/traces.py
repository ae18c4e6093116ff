"""The steps of a run, as each tracing tool records them, and the one case that they make."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from pytest_verdict.core.case import told_by
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages, passage_text, read_transcript
from pytest_verdict.core.transcript import ToolCall, Turn, calls_in, field, last_exchange
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.answers import is_no_answer, output_fields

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
_ASKED = ("input", "question", "query", "prompt", "user_input", "message", "text", "args")
_BODIES = ("body", "json", "input_body_json", "output_body_json", "output", "message")
FAILED = "The call failed."
NO_REPLY = "It has no reply."


@dataclass
class Step:
    """`kind` is a value of `_KINDS`, or `chain` for a step that holds others.

    A log's line that is one `message` of a chat, or one `half` of a call, is a step too.
    """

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
    if "attributes" in entry and _trace_of(entry):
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
    # A chat model takes a batch of chats.
    match _listed(field(given, "messages")):
        case [[first, *_] as chat] if not isinstance(first, str):
            given = {"messages": chat}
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


def _trace_of(span: Mapping[str, Any]) -> object:
    return field(span, "trace_id") or field(span.get("context"), "trace_id")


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
    status = field(span.get("status"), "code", "status_code")
    return Step(
        str(_trace_of(span)),
        kind,
        given,
        result,
        start=str(field(span, "start_time_unix_nano", "start_time") or "").zfill(20),
        depth=2 if field(span, "parent_span_id", "parent_id") else 1,
        name=first("gen_ai.tool.name", "tool.name") or span.get("name"),
        call_id=first("gen_ai.tool.call.id", "tool.id", "tool_call.id"),
        failed=status in (2, "STATUS_CODE_ERROR", "ERROR"),
    )


def joined(steps: Sequence[Step]) -> dict[str, Any]:
    """The fields for one trace, whose steps are in the order of their start."""
    if steps[0].kind == "message":
        return case_fields(read_transcript([step.given for step in steps]))
    if steps[0].kind == "half":
        if any(step.failed for step in steps):
            raise InputError(FAILED)
        given = next((step.given for step in steps if step.given is not None), None)
        return case_fields(exchange(given, next((s.result for s in steps if s.result), None)))
    calls = [step for step in steps if step.kind == "model" and step.given is not None]
    outer = [step for step in steps if step.kind == "chain" and step.given is not None]
    root = min(outer, key=lambda step: step.depth, default=None)
    if not (root or calls):
        raise InputError("The trace has no messages. Turn on your tracer's capture of content.")
    # An agent may recover from a step that failed, but not from its last.
    if (root and root.failed) or (calls and calls[-1].failed and not (root and root.result)):
        raise InputError(FAILED)
    whole = exchange(root.given, root.result) if root and (root.depth < 2 or not calls) else []
    turns = _conversation(whole, [call for call in calls if not call.failed], steps)
    _add_tool_calls(turns, [step for step in steps if step.kind == "tool"])
    return case_fields(turns, _documents(steps))


def _conversation(whole: list[Turn], calls: Sequence[Step], steps: Sequence[Step]) -> list[Turn]:
    """The last call to the model has the history. The outermost step has what the user saw."""
    question, answer = last_exchange(whole)
    chats = [exchange(call.given, call.result) for call in calls]
    # A later call may only have checked the answer.
    turns = next((chat for chat in reversed(chats) if last_exchange(chat)[1] == answer), None)
    if turns is None or answer is None:
        if answer is not None or not chats:
            return whole
        turns = chats[-1]
    if len(whole) > len(turns):
        return whole
    prompt = next((turn for turn in reversed(turns) if turn.role == "user"), None)
    if prompt and question is None:
        queries = (last_exchange(_asked_turns(s.given))[0] for s in steps if s.kind == "retriever")
        passages = filter(None, map(passage_text, _documents(steps) or ()))
        if any(passage in prompt.content for passage in passages):
            question = next((each for each in queries if each and each in prompt.content), None)
    if prompt and question:
        prompt.content = question  # In place of the prompt that was built around it.
    if whole and whole[-1].passages:
        turns[-1].passages = whole[-1].passages
    return turns


def _add_tool_calls(turns: list[Turn], tools: Sequence[Step]) -> None:
    asked = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=0)
    known, missing = calls_in(turns[asked:]), []
    for step in tools:
        fitting = [call for call in known if step.call_id and call.id == step.call_id]
        fitting = fitting or [call for call in known if call.name == step.name]
        if fitting:
            known = [call for call in known if call is not fitting[0]]
        else:
            missing.append(ToolCall(name=str(step.name), arguments=step.given, id=step.call_id))
        call = (fitting or missing[-1:])[0]
        if call.result is None and step.result is not None:
            result = field(step.result, "output") or step.result
            call.result = cells.text(field(result, "content") or result)
        call.failed = call.failed or step.failed
    if missing and turns:
        # A turn each, since the calls of one turn count as made at once.
        end = len(turns) - turns[-1].is_reply
        turns[end:end] = [Turn(role="assistant", tool_calls=[call]) for call in missing]


def _documents(steps: Sequence[Step]) -> list[Any] | None:
    for kind in ("reranker", "retriever"):
        results = [step.result for step in steps if step.kind == kind and step.result is not None]
        if results:
            lists = (field(each, "documents", "output") or each for each in results)
            return [each for found in lists if isinstance(found, list) for each in found]
    return None


def exchange(given: Any, result: Any) -> list[Turn]:
    asked, answered = _asked_turns(given), _answer_turns(result)
    # A graph returns its whole state, the question included.
    return answered if any(turn.role == "user" for turn in answered) else asked + answered


def _asked_turns(given: Any) -> list[Turn]:
    """What was sent: messages, a request, a function's arguments, or text."""
    given = unwrapped(given)
    if isinstance(given, str):
        return [Turn(role="user", content=given)] if given.strip() else []
    if holds_messages(given):
        return read_transcript(given)
    if isinstance(given, list) and len(given) == 1:
        return _asked_turns(given[0])
    if not isinstance(given, Mapping):
        return []
    inner = field(given, *_ASKED, *_BODIES, "kwargs", "prompts")
    turns = _asked_turns(next(iter(given.values())) if len(given) == 1 else inner)
    if turns and isinstance(system := given.get("instructions"), str):
        turns.insert(0, Turn(role="system", content=system))
    return turns or _asked_turns(given.get("kwargs"))


def has_error_status(response: object) -> bool:
    status = field(response, "status_code", "status")
    return isinstance(status, int) and status >= HTTPStatus.BAD_REQUEST


def _answer_turns(result: Any) -> list[Turn]:
    """What came back. Data that is no response is a structured answer."""
    result = unwrapped(result)
    if is_no_answer(result) or has_error_status(result):
        raise InputError(FAILED)
    if holds_messages(result):
        return read_transcript(result)
    if said := output_fields(result, any_key=True):
        passages = said.get("retrieval_context", [])
        return [Turn(role="assistant", content=said.get("actual_output", ""), passages=passages)]
    inner = field(result, *_BODIES, "reply", "completion", "content")
    if isinstance(result, Mapping) and inner is not None:
        return _answer_turns(inner)
    return [] if result is None else [Turn(role="assistant", content=cells.text(result))]


def case_fields(turns: list[Turn], documents: list[Any] | None = None) -> dict[str, Any]:
    told = told_by(turns)
    if not (told["input"] or "").strip():
        raise InputError("It has no words of the user's.")
    if turns[-1].role != "assistant" and told["actual_output"] is None and not told["tools_called"]:
        raise InputError(NO_REPLY)
    fields = {"input": told["input"], "actual_output": told["actual_output"]}
    last = next(turn for turn in reversed(turns) if turn.role == "assistant")
    if documents is not None:
        texts = [passage_text(field(each, "kwargs") or each) for each in documents]
        last.passages = list(dict.fromkeys(filter(None, texts)))
        ids = [field(each, "id") for each in documents]
        if ids and None not in ids:
            fields["retrieved_ids"] = list(dict.fromkeys(map(str, ids)))
    # Spans may name their documents without the text, which is not the same as finding none.
    if last.passages or documents == []:
        fields["retrieval_context"] = last.passages
    if told["tools_called"]:
        fields["tools_called"] = told["tools_called"]
    elif told["actual_output"] is None:
        raise InputError(NO_REPLY)
    if told["tools_called"] or [turn.role for turn in turns] != ["user", "assistant"]:
        fields["transcript"] = turns
    return fields
