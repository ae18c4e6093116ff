"""Conversations and the rest of `fields.ADDED`, whose names older files may use otherwise."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages
from pytest_verdict.core.transcript import Turn
from pytest_verdict.datasets import answers, cells, shapes
from pytest_verdict.datasets.fields import field_named
from pytest_verdict.datasets.reading import Reading
from pytest_verdict.datasets.scalars import Unquoted, typed
from pytest_verdict.datasets.shapes import Route

CONVERSATIONS = ("transcript", "turns", "simulate")
_SHAPES = {
    "transcript": "a list of messages",
    "turns": "a list of the user's turns",
    "simulate": "a mapping with a goal",
    "checks": "a mapping or list of metrics",
    "acceptable": "a list of answers",
    "unanswerable": "true or false",
}
# Older releases of DeepEval save a conversation as one line.
_JOINED_TURN = re.compile(r"(?:^|\|)(user|assistant): ")
_JOINED_PASSAGES = re.compile(r" \[retrieval_context: (.*)\]$", re.DOTALL)


def fill_added(reading: Reading) -> None:
    fields = reading.fields
    for route, value in reading.candidates("transcript"):
        is_named = (
            field_named(str(route[0])) == "transcript"
            or "transcript" in reading.reader.layout.added
        )
        # Under any other name, messages beside a recorded answer are only what led to it.
        if is_named or reading.identity is None:
            fill_transcript(reading, value, needs_reply=not is_named)
    for route, value in reading.candidates("turns"):
        _read_script(reading, route, value)
    for _, value in reading.candidates("simulate"):
        if isinstance(found := cells.data(value), Mapping) and "goal" in found:
            fields["simulate"] = typed(found)
    for _, value in reading.candidates("checks"):
        if isinstance(found := cells.data(value), dict | list) and found:
            fields["checks"] = found
    _fill_acceptable(reading)
    for _, value in reading.candidates("unanswerable"):
        with suppress(InputError):
            fields["unanswerable"] = cells.flag(value)
    _fill_from_conversation(reading)
    for name, column in reading.reader.layout.added.items():
        is_read = name in fields or (name == "turns" and "transcript" in fields)
        if not is_read and reading.row[column] not in (None, "", [], {}):
            raise InputError(
                f"In {column!r}: this cannot be read as the {name}.",
                remedy=f"Write {_SHAPES[name]}.",
            )


def fill_transcript(reading: Reading, value: object, *, needs_reply: bool) -> None:
    try:
        reading.fill({"transcript": _recorded(value, needs_reply=needs_reply)})
    except InputError as error:
        if reading.identity is None:
            raise
        reading.doubts.append(f"The transcript is not read. {error.problem}")


def _read_script(reading: Reading, route: Route, value: object) -> None:
    fields = reading.fields
    if (script := script_in(value)) is None:
        return
    is_chosen = "turns" in reading.reader.layout.added
    is_marked = all(isinstance(step, Mapping) and "user" in step for step in value)  # type: ignore[attr-defined]
    if len(route) > 1:  # Bedrock calls even one question a conversation.
        if len(script) == 1 or "actual_output" in fields:
            return
        fields.pop("input", None)
    elif not (is_chosen or is_marked) and reading.identity is not None:
        return
    set_script(reading, script)


def set_script(reading: Reading, script: list[Any]) -> None:
    fields = reading.fields
    references = cells.data(fields.get("expected_output"))
    if (checked := _with_references(script, references)) is not None:
        script = checked
        del fields["expected_output"]
        if isinstance(last := script[-1], dict) and "expected_output" in last:
            fields["expected_output"] = last["expected_output"]
    fields["turns"] = script


def _fill_acceptable(reading: Reading) -> None:
    separator = reading.reader.columns.list_separator
    for route in reading.reader.routes.get("acceptable", ()):
        value = reading.spelt(shapes.value_at(reading.row, route))
        if isinstance(value, str):
            is_chosen = "acceptable" in reading.reader.layout.added
            if is_chosen or (separator and separator in value) or cells.data(value):
                value = cells.passages(value, separator)
            elif not cells.is_flag(value) and not isinstance(value, Unquoted):
                reading.doubts.append(
                    f'{route[0]!r} is not read, as it is no list. Write ["a", "b"].'
                )
        if texts := answers.texts_in(value):
            reading.fields["acceptable"] = texts


def _fill_from_conversation(reading: Reading) -> None:
    """What is left of a row that has still no input: a chat to answer, or a scenario."""
    fields = reading.fields
    if fields.keys() & {"input", *CONVERSATIONS}:
        return
    for route in reading.reader.routes.get("transcript", ()):
        chat = reading.spelt(shapes.value_at(reading.row, route))
        if isinstance(chat, list) and holds_messages(chat):
            reading.fill({"input": {"messages": typed(chat)}})
    if "expectedoutcome" in reading.reader.folded and (scenario := reading.row.get("scenario")):
        reading.fill({"simulate": {"goal": cells.text(scenario)}})


def _recorded(value: object, *, needs_reply: bool) -> list[Turn] | None:
    """The transcript that `value` holds, if it does."""
    if isinstance(value, str) and needs_reply and _JOINED_TURN.match(value):
        value = _split(value)
    items = cells.data(value)
    if isinstance(items, list) and items and all(_is_exchange(item) for item in items):
        roles = ("user", "assistant")
        value = [{"role": role, "content": item[role]} for item in items for role in roles]
    turns = cells.transcript(value)
    has_reply = any(turn.role == "assistant" for turn in turns or ())
    return turns if has_reply or not needs_reply else None


def _is_exchange(item: object) -> bool:
    return isinstance(item, Mapping) and item.keys() >= {"user", "assistant"}


def _split(line: str) -> list[dict[str, Any]]:
    _, *parts = _JOINED_TURN.split(line)
    messages = []
    for role, said in zip(parts[::2], parts[1::2], strict=True):
        content, *passages = _JOINED_PASSAGES.split(said)
        messages.append({"role": role, "content": content, "passages": passages[:1]})
    return messages


def script_in(value: object) -> list[Any] | None:
    """Each of the user's turns: text, or `{user, expected_output, checks}`."""
    items = cells.data(value)
    if not isinstance(items, list | tuple) or not items:
        return None
    steps = [_step(item) for item in items]
    return None if None in steps else steps


def _step(item: object) -> object:
    if isinstance(item, str):
        return cells.text(item)
    if not isinstance(item, Mapping):
        return None
    if item.get("role") == "user" and isinstance(item.get("content"), str):
        return cells.text(item["content"])
    step = {}
    for key, value in item.items():
        name = {"input": "user"}.get(field := field_named(str(key)) or key, field)
        if value is not None:
            step[name] = cells.text(value) if name in ("user", "expected_output") else value
    if "user" not in step or "actual_output" in step:
        return None
    return step if len(step) > 1 else step["user"]


def _with_references(steps: list[Any], references: object) -> list[Any] | None:
    """The script with a reference for each turn, as MT-Bench lists them. A blank one is none."""
    if not isinstance(references, list) or len(references) != len(steps):
        return None
    golds = ["" if each is None else cells.text(each) for each in references]
    return [
        {"expected_output": gold, **({"user": step} if isinstance(step, str) else step)}
        if gold.strip()
        else step
        for step, gold in zip(steps, golds, strict=True)
    ]
