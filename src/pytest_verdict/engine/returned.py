"""Reading what a target returned, whatever made it, into the fields of a case.

As in `core.messages`, no framework is imported: its objects are known by their fields.
"""

import dataclasses
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel

from pytest_verdict.core.case import Case, told_by
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages, passage_text, read_call, read_transcript
from pytest_verdict.core.text import one_line
from pytest_verdict.core.transcript import Turn, TurnUsage, field, read_usage
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.columns import fields_from
from pytest_verdict.datasets.names import field_named, fold_name
from pytest_verdict.engine.target_output import (
    CALLS_FROM_METADATA,
    OUTPUTS,
    UNREAD_LISTS,
    new_turns,
)


def _folded(words: str) -> tuple[str, ...]:
    return tuple(map(fold_name, words.split()))


# Beside the names that a golden set's columns may have, and in order of preference.
_ANSWER_KEYS = _folded("final_output final_answer output_text result reply text content completion")
_CALL_KEYS = _folded("tool_calls intermediate_steps")
_PASSAGE_KEYS = _folded(
    "source_nodes source_documents retrieved_documents retrieved_docs retrieved_chunks"
    " retrieved_passages documents docs chunks sources search_results hits"
)
# These have other uses too, so an empty one does not say that nothing was retrieved.
_VAGUE_PASSAGE_KEYS = _folded("nodes snippets citations references evidence matches results")
# An id, an address or a file's name says where a passage is, and not what it says.
_POINTER = re.compile(r"[!-~]*[!-\-/-~]|\w+://\S+|.{1,200}\.(pdf|md|txt|html?|docx?|csv|json)")
_PASSAGE_FIELDS = ("context", "retrieval_context")
_COST_KEYS = ("cost_usd", "cost", "total_cost")
_STATUS = re.compile("ok|success(ful)?|error|fail(ed|ure)?", re.IGNORECASE)
_REMEDY = "Return text, messages, or a mapping such as {'answer': ..., 'contexts': [...]}."


def read_returned(returned: object, case: Case) -> dict[str, Any]:
    """The fields that `returned` gives to `case`. Raises `InputError`, worded to follow a name."""
    if isinstance(returned, float) and not math.isfinite(returned):
        raise InputError(f"returned {returned}, which is not an answer.", remedy=_REMEDY)
    if isinstance(returned, str | bytes | int | float):
        return {"actual_output": _data(returned)}
    if isinstance(returned, Case):
        return _from_case(returned, case)
    keys = keys_of(returned)
    if (messages := _as_messages(returned, keys)) is not None:
        # The rest of a response is its envelope.
        keys = {
            key: value
            for key, value in (keys or {}).items()
            if _is_evidence(key) or field_named(str(key)) == "latency"
        }
    elif keys is None:
        raise InputError(f"returned {a_kind(returned)}.", remedy=_REMEDY)
    try:
        fields = _read_keys(keys, returned, messages, case)
    except InputError as error:
        problem = f"returned {a_kind(returned)} that cannot be read. {error.problem}"
        raise InputError(problem, remedy=error.remedy) from None
    if not _has_output(fields):
        what = "" if isinstance(returned, Mapping) else f" in its {type(returned).__name__}"
        failure = f" Its error: {one_line(str(keys['error']), 300)}" if keys.get("error") else ""
        raise InputError(
            f"returned no answer{what}. Its keys: {', '.join(map(str, keys)) or 'none'}.{failure}",
            remedy="Put the text or data under 'answer', and any passages under 'contexts'.",
        )
    return fields


def a_kind(value: object) -> str:
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


def keys_of(given: Any) -> dict[Any, Any] | None:
    """The public fields of a mapping or a record. `None` for what has none."""
    if isinstance(given, Mapping):
        return dict(given)
    # A case that is yielded, or stands for an answer, would bring the row's own answers along.
    if isinstance(given, BaseException | type | Case):
        return None
    if isinstance(given, BaseModel):
        names = [*type(given).model_fields, *type(given).model_computed_fields]
        names += given.model_extra or ()
    elif dataclasses.is_dataclass(given):
        names = [each.name for each in dataclasses.fields(given)]
    else:
        names = list(getattr(given, "_fields", None) or getattr(given, "__dict__", ()))
        own = (name for name in dir(type(given)) if field_named(name) == "actual_output")
        names += (name for name in own if field(given, name) is not None)
        names += (name for name in dir(type(given)) if _is_evidence(name) and field(given, name))
    return {name: getattr(given, name, None) for name in names if name[0] != "_"} or None


def is_answer_key(key: object) -> bool:
    return field_named(str(key)) == "actual_output" or fold_name(str(key)) in _ANSWER_KEYS


def _from_case(returned: Case, given: Case) -> dict[str, Any]:
    """It may be the target's own `case` argument, whose recorded fields are not the target's."""
    fields = {
        name: value
        for name in (*OUTPUTS, "metadata")
        if (value := getattr(returned, name)) is not None
        # Set by the target, or changed in place.
        and (name in returned.model_fields_set or getattr(given, name) not in (None, value))
    }
    if returned.transcript == given.transcript:
        fields.pop("transcript", None)
    if "transcript" in fields and "actual_output" not in fields:
        _add_turns(fields, fields["transcript"], given)
    has_new_passages = returned.retrieval_context not in (None, given.retrieval_context)
    if returned.context not in (None, given.context) and not has_new_passages:
        fields["retrieval_context"] = returned.context
    if not _has_output(fields):
        remedy = "Return the text, or `case.replace(actual_output=...)`."
        raise InputError("returned a case to which it gave no answer.", remedy=remedy)
    return fields


def _has_output(fields: Mapping[str, Any]) -> bool:
    return any(fields.get(name) is not None for name in OUTPUTS - {"latency", "target_usage"})


def _is_evidence(key: object) -> bool:
    """Whether it holds passages, their ids or a cost."""
    is_field = field_named(str(key)) in (*_PASSAGE_FIELDS, "retrieved_ids")
    return is_field or fold_name(str(key)) in _PASSAGE_KEYS or key in _COST_KEYS


def _as_messages(given: object, keys: Mapping[Any, Any] | None) -> object | None:
    """`given` as `read_transcript` takes it, if it is itself messages or a model's response."""
    if keys is None and isinstance(given, list | tuple):
        if holds_messages(given):
            return given
        are_parts = any(field(part, "type") in ("text", "tool_use") for part in given)
        return {"role": "assistant", "content": given} if are_parts else None
    if field(given, "object") == "response":
        return given
    if not keys or "messages" in keys or _run_messages(given):
        return None
    if any(field_named(str(key)) == "actual_output" for key in keys):
        return None
    # Ollama and LlamaIndex wrap one message.
    return next((each for each in (given, keys.get("message")) if holds_messages(each)), None)


def _run_messages(run: object) -> object:
    """Of a run of pydantic-ai or of OpenAI's Agents SDK."""
    method = getattr(run, "all_messages", None) or getattr(run, "to_input_list", None)
    return method() if callable(method) else None


def _read_keys(
    keys: dict[Any, Any], source: object, messages: object, case: Case
) -> dict[str, Any]:
    if (run := _run_messages(source)) is not None:
        keys, messages = {"answer": field(source, "output", "final_output")}, run
    sources = keys.get("sources")
    if isinstance(sources, list) and any(field(each, "raw_input") is not None for each in sources):
        keys = {"tool_calls": sources, **_without(keys, "sources")}  # So LlamaIndex calls them.
    inner: dict[str, Any] = {}
    names_calls = any(field_named(str(key)) == "tools_called" for key in keys)
    if (key := _answer_key(keys)) is not None and not cells.is_missing(answer := keys[key]):
        inner = _read_answer(answer, case)
        keys = {"actual_output": inner["actual_output"], **_without(keys, key)}
    elif messages is None and holds_messages(keys.get("messages")):
        keys, messages = _without(keys, "messages"), keys["messages"]
    fields = fields_from({key: _objects_read(key, value) for key, value in keys.items()})
    _add_passages(fields, keys)
    if (usage := _usage(source)) is not None:
        fields["target_usage"] = [usage]
    if (calls := _calls(keys)) is not None:
        fields.setdefault("tools_called", calls)
    if messages is not None or "transcript" in fields:
        turns = fields["transcript"] if messages is None else read_transcript(messages)
        _add_turns(fields, turns, case)
    elif holds_messages(keys.get("messages")):
        with suppress(InputError):
            _add_turns(fields, read_transcript(keys["messages"]), case, beside_answer=True)
    if "tools_called" in fields and not (names_calls or "transcript" in fields):
        fields[CALLS_FROM_METADATA] = True
    fields = {**inner, **fields}
    unread = [str(key) for key, value in keys.items() if _is_unread_list(key, value)]
    if unread and "retrieval_context" not in fields:
        fields[UNREAD_LISTS] = unread
    return fields


def _without(keys: Mapping[Any, Any], key: object) -> dict[Any, Any]:
    return {name: value for name, value in keys.items() if name != key}


def _answer_key(keys: Mapping[Any, Any]) -> object:
    if named := [key for key in keys if field_named(str(key)) == "actual_output"]:
        exact = [key for key in named if fold_name(str(key)) == "actualoutput"]
        # Of several, `fields_from` says that it cannot choose.
        return (exact or named)[0] if exact or not named[1:] else None
    # The vaguer names may hold an error's description, a status or an envelope.
    if keys.get("error") or str(keys.get("status")).lower() in ("error", "failed"):
        return None
    folded = {
        fold_name(str(key)): key
        for key, value in keys.items()
        if (not _STATUS.fullmatch(value) if isinstance(value, str) else holds_messages(value))
    }
    return next((folded[name] for name in _ANSWER_KEYS if name in folded), None)


def _read_answer(answer: object, case: Case) -> dict[str, Any]:
    """What stands under `answer`: text, data, or what a model or a framework gave."""
    if isinstance(answer, str | int | float | Case) or _is_own_data(answer):
        return {"actual_output": _data(answer)}
    keys = keys_of(answer)
    is_message = _as_messages(answer, keys) is not None
    if is_message or _run_messages(answer) or "source_nodes" in (keys or ()):
        if not isinstance(answer, Mapping | list | tuple):
            return {"actual_output": None, **read_returned(answer, case)}
        # Plain data that only looks like a reply is the answer itself.
        with suppress(InputError):
            if (fields := read_returned(answer, case)).get("actual_output"):
                return fields
    return {"actual_output": _data(answer)}


def _is_own_data(answer: object) -> bool:
    """Data may have a `role` or a `speaker` by chance, or be a dialogue that was asked for."""
    if isinstance(answer, Mapping):
        is_reply = answer.get("role") == "assistant" or answer.get("object") == "response"
        return not (is_reply or "choices" in answer)
    items = answer if isinstance(answer, list | tuple) else ()
    return any(isinstance(each, Mapping) and each.get("type") != "text" for each in items)


def _data(value: Any, *, nested: bool = False) -> Any:
    """An answer as text or JSON data. An object's `repr` is never an answer."""
    if isinstance(value, float | Decimal) and not nested and not math.isfinite(value):
        raise InputError(f"Its answer is {value}.", remedy=_REMEDY)
    if isinstance(value, Enum):
        return _data(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return {key: _data(item, nested=True) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [_data(item, nested=True) for item in items]
    if hasattr(value, "tolist"):
        return _data(value.tolist(), nested=nested)
    # A date or a fraction has a text of its own, where other objects have only a description.
    writer = next(kind for kind in type(value).__mro__ if "__str__" in vars(kind))
    if writer not in (object, BaseModel) and not isinstance(value, BaseException | type):
        return str(value)
    if isinstance(value, BaseModel) and not isinstance(value, Case):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return _data(keys_of(value))
    raise InputError(f"Its answer holds {a_kind(value)}.", remedy=_REMEDY)


def _objects_read(key: object, value: Any) -> object:
    """Passages and calls as data, where they are a framework's objects."""
    if field_named(str(key)) == "tools_called" and isinstance(value, list | tuple):
        return [_data(call) if dataclasses.is_dataclass(call) else call for call in value]
    if field_named(str(key)) not in _PASSAGE_FIELDS:
        return value
    if value is None or isinstance(value, str | int | float) or hasattr(value, "tolist"):
        return value
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    items = sorted(items, key=str) if isinstance(items, set | frozenset) else items
    return [_passage(item) for item in items]


def _passage(item: object) -> object:
    if not isinstance(item, Mapping) and (text := passage_text(item)) is not None:
        return text
    try:
        return _data(item, nested=True)
    except InputError:
        remedy = "Give each passage as text, or with a `text` or `page_content`."
        raise InputError(f"A passage is {a_kind(item)}.", remedy=remedy) from None


def _add_passages(fields: dict[str, Any], keys: Mapping[Any, Any]) -> None:
    """The trusted context is the golden set's. What a target calls so is what it retrieved."""
    context = fields.pop("context", None)
    folded = {fold_name(str(key)): value for key, value in keys.items()}
    named = {field_named(str(key)) for key in keys if fold_name(str(key)) != "referencecontexts"}
    if "retrieved_ids" in named:
        fields.setdefault("retrieved_ids", [])
    if context is not None and "context" in named:
        fields.setdefault("retrieval_context", context)
    for name in (*_PASSAGE_KEYS, *_VAGUE_PASSAGE_KEYS):
        if "retrieval_context" not in fields and (texts := _passages_in(folded.get(name))):
            fields["retrieval_context"] = texts
    usual = [folded[name] for name in _PASSAGE_KEYS if name in folded]
    are_empty = all(isinstance(each, list | tuple | str | None) and not each for each in usual)
    if named.intersection(_PASSAGE_FIELDS) or (usual and are_empty):
        fields.setdefault("retrieval_context", [])


def _passages_in(value: object) -> list[str] | None:
    if not isinstance(value, list | tuple):
        return None
    texts = [text for item in value if (text := passage_text(item)) is not None]
    point = all(isinstance(item, str) and _POINTER.fullmatch(item.strip()) for item in value)
    return texts if len(texts) == len(value) and not point else None


def _is_unread_list(key: object, value: object) -> bool:
    is_known = field_named(str(key)) or fold_name(str(key)) in (*_CALL_KEYS, "messages", "usage")
    return isinstance(value, list | tuple) and not is_known


def _calls(keys: Mapping[Any, Any]) -> list[Any] | None:
    for key, given in keys.items():
        if fold_name(str(key)) in _CALL_KEYS and isinstance(given, list | tuple):
            with suppress(InputError):
                turn = Turn(role="assistant", tool_calls=list(map(read_call, given)))
                return list(told_by([turn])["tools_called"])
    return None


def _usage(source: object) -> TurnUsage | None:
    """What is reported for the whole answer, under `usage` or `cost`."""
    if _run_messages(source):
        return None  # Its messages have it, each with its model.
    usage, cost = read_usage(source), field(source, *_COST_KEYS)
    if isinstance(cost, int | float | Decimal) and 0 <= float(cost) < math.inf:
        return (usage or TurnUsage()).model_copy(update={"cost_usd": float(cost)})
    return usage


def _add_turns(
    fields: dict[str, Any], turns: list[Turn], case: Case, *, beside_answer: bool = False
) -> None:
    answer = fields.get("actual_output")
    if answer is not None:
        # pydantic-ai gets a structured answer by a call that is to none of the agent's tools.
        for turn in turns:
            turn.tool_calls = [c for c in turn.tool_calls if not c.name.startswith("final_result")]
    told = told_by(new := new_turns(turns, case))
    if answer is None and not any(turn.role == "assistant" for turn in new):
        raise InputError("No message after the user's is the assistant's.", remedy=_REMEDY)
    if answer is not None and answer != told["actual_output"]:
        is_blank = new and new[-1].role == "assistant" and not new[-1].content
        last = turns.pop() if is_blank and not new[-1].tool_calls else Turn(role="assistant")
        turns = [*turns, last.model_copy(update={"content": answer})]
    fields.setdefault("actual_output", told["actual_output"] or "")
    fields.setdefault("tools_called", told["tools_called"])
    if told["target_usage"]:
        fields.setdefault("target_usage", told["target_usage"])
    # A lone answer with messages beside it is judged as an answer, by the requests in its cache.
    if not beside_answer or case.transcript is not None:
        fields["transcript"] = turns
        if passages := [passage for turn in new for passage in turn.passages]:
            fields.setdefault("retrieval_context", passages)
