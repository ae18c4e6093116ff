"""From a row to the fields of a case, whichever tool wrote it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import answers, cells, shapes
from pytest_verdict.datasets.added import (
    CONVERSATIONS,
    fill_added,
    fill_transcript,
    script_in,
    set_script,
)
from pytest_verdict.datasets.assertions import (
    Assertion,
    as_checks,
    is_assertion,
    read_assertions,
)
from pytest_verdict.datasets.paths import steps
from pytest_verdict.datasets.reading import Reading, RowReader
from pytest_verdict.datasets.scalars import typed
from pytest_verdict.datasets.shapes import Route, fold_name

_PASSAGES = ("context", "retrieval_context")
_LISTS = (*_PASSAGES, "retrieved_ids", "relevant_ids", "tags", "expected_tools", "tools_called")
_DEEPEVAL = {"sourcefile", "customcolumnkeyvalues", "expectedoutcome"}
_MARKDOWN_TABLE = re.compile(r"^\s*\||-{3}:? ?\||\| ?:?-{3}", re.MULTILINE)
_LOOKS_LIKE_DATA = re.compile(r"\s*(\[|\{|\.?nan\s*$)", re.IGNORECASE)


def read_row(reader: RowReader, row: Mapping[Any, Any]) -> Reading:
    fields = reader.layout.fields(row)
    reading = Reading(reader, row, fields)
    if "input" in fields or "actual_output" in fields:
        reading.identity = fields.get("input"), fields.get("expected_output")
    gold = fields.get("expected_output")
    if reader.table and "expectedOutput" in row:
        _unquote(fields)
    _reread_gold(reading)
    _reread_output(reading)
    if reader.routes:
        _fill_gold(reading)
        _fill_exchange(reading)
        _fill_lists(reading)
        fill_added(reading)
    if reader.choice_columns and "choices" not in fields:
        options = [row[column] for column in reader.choice_columns]
        if choices := answers.texts_in(options):
            fields["choices"] = choices
    if reader.assertion_columns:
        _add_assertions(reading)
    if isinstance(given := fields.get("input"), (dict, list)):
        _reread_input(reading)
    elif reader.table and given and given[0] == "{":
        _reread_json_cell(reading)
    _reread_passages(reading)
    if reading.identity is None and gold is not None and fields.keys().isdisjoint(CONVERSATIONS):
        reading.identity = None, gold
    if "instruction" in reader.folded and "input" in reader.layout.sources:
        _doubt_instruction(reading)
    if "metrics" in reader.folded and cells.data(reading.row.get("metrics")):
        reading.doubts.append("A row's `metrics` are not run. To run them, rename them `checks`.")
    return reading


def _unquote(fields: dict[str, Any]) -> None:
    """Langfuse's table has every value as JSON, plain text too."""
    for name in ("input", "expected_output"):
        with suppress(ValueError):
            if str(fields.get(name)).startswith('"'):
                fields[name] = cells.JSON.decode(fields[name])


def _reread_gold(reading: Reading) -> None:
    if (text := reading.fields.get("expected_output")) is None:
        return
    column, raw = reading.source("expected_output")
    reading.gold_route = (column,)
    # Text under the field's own name is how we save any gold, so it stays as it is.
    is_literal = column == "expected_output" and type(raw) is str
    reading.gold_may_be_index = not is_literal
    if is_assertion(raw) and column not in reading.reader.assertion_columns:
        del reading.fields["expected_output"]
        _check(reading, read_assertions(raw))
    elif text.startswith(("[", "{")) and not (isinstance(raw, str) and not reading.reader.table):
        value, name = reading.spelt(raw), steps(str(column))[-1]
        if isinstance(value, str) or column in reading.reader.assertion_columns:
            return
        if is_literal or not _reads_text(reading, name):
            found = None
        else:
            found = answers.gold_fields(value, name)
        if found is not None and "turns" not in reading.reader.folded:
            del reading.fields["expected_output"]
            reading.fill(found)
        elif not reading.keeps_data and "turns" not in reading.reader.folded:
            _doubt_data(reading, "expected_output", str(column), value)


def _reads_text(reading: Reading, name: str) -> bool:
    if fold_name(name) in ("ideal", "groundtruths"):
        return True
    # Data is held against data as it stands.
    output = reading.fields.get("actual_output") or ""
    is_like = output[:1] == reading.fields["expected_output"][:1] and cells.data(output) is not None
    return not reading.keeps_data and not (is_like and output.startswith("["))


def _doubt_data(reading: Reading, name: str, column: str, value: object) -> None:
    remedy = f"Name the part that is meant, as in `columns: {{{name}: {column}.KEY}}`."
    if isinstance(value, Mapping) and value:
        remedy = remedy.replace("KEY", str(next(iter(value))))
    elif name == "expected_output" and answers.texts_in(value):
        remedy = f"If any one item is right, set `columns: {{acceptable: {column}}}`."
    elif isinstance(value, list):
        remedy = remedy.replace(f"{column}.KEY", f'"{column}[0]"')
    reading.doubts.append(f"{column!r} holds a list or mapping, read as its JSON text. {remedy}")


def _reread_output(reading: Reading) -> None:
    if not _LOOKS_LIKE_DATA.match(reading.fields.get("actual_output") or ""):
        return
    column, raw = reading.source("actual_output")
    if type(raw) is not str or reading.reader.table:
        _read_output(reading, (column,), raw)


def _read_output(reading: Reading, route: Route, raw: object, *, any_key: bool = False) -> None:
    value, fields = reading.spelt(raw), reading.fields
    gold = fields.get("expected_output") or ""
    is_data = not isinstance(value, str) and (reading.keeps_data or cells.data(gold) is not None)
    is_text = isinstance(raw, str) and not any_key  # A model may well have written this JSON.
    if answers.is_no_answer(value) and not is_data and "nan" not in re.split(r"\W", gold.lower()):
        fields.pop("actual_output", None)
        fields.setdefault("metadata", {})[str(route[0])] = typed(raw)
        reading.doubts.append("NaN, an empty list or an error is no answer, so it is not scored.")
    elif not (is_data or is_text) and (found := answers.output_fields(value, any_key=any_key)):
        fields.pop("actual_output", None)
        reading.fill(found)
    else:
        fields["actual_output"] = cells.text(raw)
        if isinstance(value, Mapping | list) and not (is_data or is_text):
            _doubt_data(reading, "actual_output", ".".join(map(str, route)), value)


def _fill_gold(reading: Reading) -> None:
    for route, value in reading.candidates("expected_output"):
        if route[0] not in reading.reader.assertion_columns:
            _take_gold(reading, route, value, str(route[-1]))
    for column in reading.reader.example_outputs:
        value = reading.spelt(reading.row[column])
        # MLflow's `outputs` is what the system said, and is text more often than not.
        is_gold = isinstance(value, Mapping) or fold_name(column) != "outputs"
        if value and is_gold and "expected_output" not in reading.fields:
            _take_gold(reading, (column,), value, column)


def _take_gold(reading: Reading, route: Route, value: object, name: str) -> None:
    is_mapping = isinstance(value, Mapping)
    found = None
    if not (is_mapping and reading.keeps_data):
        found = answers.gold_fields(value, name, any_key=True)
    if found is None and (is_mapping or reading.keeps_data) and value:
        found = {"expected_output": cells.text(value)}
        if not reading.keeps_data:
            _doubt_data(reading, "expected_output", ".".join(map(str, route)), value)
    if found:
        reading.gold_route = route
        reading.fill(found)


def _fill_exchange(reading: Reading) -> None:
    for route, value in reading.candidates("input"):
        reading.fill({"input": _asked(value, route)})
    for route, value in reading.candidates("actual_output"):
        if route[0] != reading.gold_route[0] or (
            len(reading.gold_route) > 1 and route != reading.gold_route
        ):
            _read_output(reading, route, value, any_key=True)


def _fill_lists(reading: Reading) -> None:
    for name in (*_LISTS, "choices"):
        for route, value in reading.candidates(name):
            is_list = isinstance(value, list)
            if is_list or name not in ("choices", "tools_called", "expected_tools"):
                with suppress(InputError):
                    reading.fields[name] = reading.reader.columns.converter(name, route[0])(value)


def _add_assertions(reading: Reading) -> None:
    found: list[Assertion] = []
    for column in reading.reader.assertion_columns:
        value = reading.row.get(column)
        if (read := read_assertions(value)) and column == reading.gold_route[0]:
            reading.fields.pop("expected_output", None)
        elif value and not read and column.removeprefix("__expected").isdecimal():
            read = [Assertion("equals", value)]
        found += read
    _check(reading, found)


def _check(reading: Reading, assertions: list[Assertion]) -> None:
    variables = reading.row.get("vars") or reading.row
    converted = as_checks(assertions, variables, judged=reading.reader.columns.judged)
    reading.fill({"checks": converted.checks or None, "expected_output": converted.reference})
    reading.doubts += [f"This assertion is not run: {each}." for each in converted.left]


def _reread_input(reading: Reading) -> None:
    fields, given = reading.fields, reading.fields["input"]
    column = reading.reader.layout.sources.get("input", ("",))[0]
    is_turns = fold_name(str(column)) == "turns"
    if is_turns and "actual_output" not in fields and (script := script_in(given)):
        del fields["input"]
        set_script(reading, script)
    elif (is_turns or _is_ragas_run(given)) and "actual_output" not in fields:
        fill_transcript(reading, given, needs_reply=True)
        if "transcript" in fields:
            del fields["input"]
    else:
        answers.take_gold_out(fields, steps(str(reading.gold_route[-1]) or "-")[-1])


def _reread_json_cell(reading: Reading) -> None:
    """JSON in a table's input is the question as it stands, but for a gold inside it."""
    fields = reading.fields
    if isinstance(given := cells.data(fields["input"]), dict):
        whole = fields["input"]
        fields["input"] = given = typed(given)
        answers.take_gold_out(fields, str(reading.gold_route[-1]))
        fields["input"] = whole if fields["input"] == given else cells.text(fields["input"])


def _doubt_instruction(reading: Reading) -> None:
    """Alpaca's rows have the task under `instruction`, and under `input` at most its material."""
    if reading.row.get("instruction") and not reading.reader.columns.chooses("input"):
        reading.doubts.append(
            "'instruction' is not part of the input. If it is the question, set"
            " `columns: {input: instruction}`."
        )


def _reread_passages(reading: Reading) -> None:
    for name in _PASSAGES:
        passages = reading.fields.get(name)
        if not (passages and ("|" in passages[0] or passages[0].startswith("{"))):
            continue
        if name not in reading.reader.layout.sources:
            continue
        column, raw = reading.source(name)
        if isinstance(raw, str) and passages == [raw]:
            if (
                "|" not in raw
                or reading.reader.columns.list_separator
                or _MARKDOWN_TABLE.search(raw)
            ):
                continue
            if reading.reader.folded & _DEEPEVAL:
                reading.fields[name] = cells.passages(raw, "|")
            else:
                reading.doubts.append(
                    f"{column!r} is read as one passage. If | joins several, set"
                    ' `list_separator: "|"` in the suite.'
                )
        elif passages[0].startswith("{") and (first := _first(raw)) and cells.data(passages[0]):
            path = f'"{column}[*].{max(first, key=lambda key: len(str(first[key])))}"'
            reading.doubts.append(
                f"The passages in {column!r} are mappings, read as their JSON text. Name"
                f" their text, as in `columns: {{{name}: {path}}}`."
            )


def _first(raw: object) -> Mapping[Any, Any]:
    items = cells.data(raw)
    return items[0] if isinstance(items, list) and isinstance(items[0], Mapping) else {}


def _is_ragas_run(given: object) -> bool:
    """ragas keeps a whole conversation, with its last reply, under the name of an input."""
    last = given[-1] if isinstance(given, list) and given else None
    return isinstance(last, dict) and last.get("type") in ("ai", "tool") and "content" in last


def _asked(value: object, route: Route) -> object:
    """A function's arguments give way to the question, if nothing else among them would be lost."""
    if isinstance(value, Mapping):
        unread = [
            key
            for key in value
            if fold_name(str(key)) not in shapes.GOLD_NAMES
            and not (key == "context" and len(value) > 1 and route[0] in ("inputs", "vars"))
        ]
        if len(unread) == 1 and isinstance(value[unread[0]], str):
            return cells.text(value[unread[0]])
    return cells.prompt(value)
