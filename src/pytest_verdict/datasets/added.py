"""Reading the fields in `fields.ADDED`, whose names older files may use for something else."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages
from pytest_verdict.datasets import answers, cells, shapes, turns
from pytest_verdict.datasets.fields import field_named
from pytest_verdict.datasets.reading import Reading
from pytest_verdict.datasets.scalars import Unquoted, typed
from pytest_verdict.datasets.shapes import Route

_SHAPES = {
    "transcript": "a list of messages",
    "turns": "a list of the user's turns",
    "simulate": "a mapping with a goal",
    "checks": "a mapping or list of metrics",
    "acceptable": "a list of answers",
    "unanswerable": "true or false",
}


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
        reading.fill({"transcript": turns.recorded(value, needs_reply=needs_reply)})
    except InputError as error:
        if reading.identity is None:
            raise
        reading.doubts.append(f"The transcript is not read. {error.problem}")


def _read_script(reading: Reading, route: Route, value: object) -> None:
    fields = reading.fields
    if (script := turns.script(value)) is None:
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
    if (checked := turns.with_references(script, references)) is not None:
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
    if fields.keys() & {"input", "transcript", "turns", "simulate"}:
        return
    for route in reading.reader.routes.get("transcript", ()):
        chat = reading.spelt(shapes.value_at(reading.row, route))
        if isinstance(chat, list) and holds_messages(chat):
            reading.fill({"input": {"messages": typed(chat)}})
    if "expectedoutcome" in reading.reader.folded and (scenario := reading.row.get("scenario")):
        reading.fill({"simulate": {"goal": cells.text(scenario)}})
