"""Joining a request with its response, or the steps of a trace, into the fields of one case."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from pytest_verdict.core.case import told_by
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import field, holds_messages, passage_text, read_transcript
from pytest_verdict.core.transcript import ToolCall, Turn, calls_in, last_exchange
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.answers import is_no_answer, output_fields
from pytest_verdict.datasets.importing.steps import Step, unwrapped

_ASKED = ("input", "question", "query", "prompt", "user_input", "message", "text", "args")
_BODIES = ("body", "json", "input_body_json", "output_body_json", "output", "message")
FAILED = "The call failed."
NO_REPLY = "It has no reply."


def asked_turns(given: Any) -> list[Turn]:
    """What was sent: messages, a request, a function's arguments, or text."""
    given = unwrapped(given)
    if isinstance(given, str):
        return [Turn(role="user", content=given)] if given.strip() else []
    if holds_messages(given):
        return read_transcript(given)
    if isinstance(given, list) and len(given) == 1:
        return asked_turns(given[0])
    if not isinstance(given, Mapping):
        return []
    inner = field(given, *_ASKED, *_BODIES, "kwargs", "prompts")
    turns = asked_turns(next(iter(given.values())) if len(given) == 1 else inner)
    if turns and isinstance(system := given.get("instructions"), str):
        turns.insert(0, Turn(role="system", content=system))
    return turns or asked_turns(given.get("kwargs"))


def has_error_status(response: object) -> bool:
    status = field(response, "status_code", "status")
    return isinstance(status, int) and status >= HTTPStatus.BAD_REQUEST


def answer_turns(result: Any) -> list[Turn]:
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
        return answer_turns(inner)
    return [] if result is None else [Turn(role="assistant", content=cells.text(result))]


def exchange(given: Any, result: Any) -> list[Turn]:
    asked, answered = asked_turns(given), answer_turns(result)
    # A graph returns its whole state, the question included.
    return answered if any(turn.role == "user" for turn in answered) else asked + answered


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
        queries = (last_exchange(asked_turns(s.given))[0] for s in steps if s.kind == "retriever")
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
        if results := [
            step.result for step in steps if step.kind == kind and step.result is not None
        ]:
            lists = (field(each, "documents", "output") or each for each in results)
            return [each for found in lists if isinstance(found, list) for each in found]
    return None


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
