"""The rows of JSON, JSON Lines and YAML."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.cells import names
from pytest_verdict.datasets.columns import Columns
from pytest_verdict.datasets.values import JSON, Lined, Row, too_deep
from pytest_verdict.datasets.yaml import parse_yaml

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_TRAILING_COMMA = re.compile(r",\s*([\]}]|$)")
_SHAPE = json.JSONDecoder(object_hook=len, parse_int=str, strict=False)  # Keeps no object.
_WRAPPER_KEYS = ("cases", "test_cases", "goldens", "examples", "tests", "rows", "data", "items")
_SHARED_CHECKS = ("evaluators", "defaultTest")
# A file of cases can have these too, so they do not show that an object is itself a case.
_DESCRIPTIVE = (None, "id", "tags", "label", "metadata")


def jsonl_rows(text: str, where: str, columns: Columns) -> Iterator[Row]:
    is_array = text.startswith("[", _skip(text, 0))
    return json_rows(text, where, columns) if is_array else _line_rows(text, where)


def _line_rows(text: str, where: str) -> Iterator[Row]:
    for number, written in enumerate(_lines(text), 1):
        # Files that were joined end to end each bring their byte order mark.
        if line := written.lstrip("\ufeff").strip():
            try:
                yield number, JSON.decode(line)
            except json.JSONDecodeError as error:
                remedy = "Write one whole JSON object on each line, or name the file .json."
                raise _invalid(error, f"{where}:{number}", remedy) from None
            except InputError as error:
                error.where = f"{where}:{number}"
                raise


def _lines(text: str) -> Iterator[str]:
    # Not str.splitlines: it copies the file, and JSON strings may hold U+2028 as it is.
    line_break = "\n" if "\n" in text else "\r"
    start = 0
    while (end := text.find(line_break, start)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]


def json_rows(text: str, where: str, columns: Columns) -> Iterator[Row]:
    if not text.strip():
        return
    start = _skip(text, 0)
    try:
        shape = _outline(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and "\n" not in text[start : error.pos].rstrip():
            # What pandas and Hugging Face datasets save as .json has one object on each line.
            yield from _line_rows(text, where)
            return
        remedy = "Look for a missing or extra comma, quote or bracket just before it."
        raise _invalid(error, f"{where}:{error.lineno}", remedy) from None
    except RecursionError:
        raise too_deep(where) from None
    is_list, key = isinstance(shape, list), _wrapper_key(shape, columns)
    del shape
    if key is not None:
        position = _member(text, start, key, where)
        if _holds_cases(key, (row for _, row in _array_rows(text, position, where)), columns):
            is_list, start = True, position
    if is_list:
        yield from _array_rows(text, start, where)
    else:
        line = text.count("\n", 0, start) + 1
        yield from rows_of(_value(text, start, f"{where}:{line}")[0], columns, line)


def _outline(text: str) -> Any:
    """The outermost value, with all objects inside it empty, since they may be too many to hold."""
    empty: dict[str, Any] = {}
    last = empty

    def forget(found: dict[str, Any]) -> dict[str, Any]:
        nonlocal last
        last = found
        return empty

    outermost = json.loads(text, object_hook=forget, parse_int=str, strict=False)
    return last if outermost is empty else outermost


def yaml_rows(text: str, where: str, columns: Columns) -> Iterator[Row]:
    data = parse_yaml(text, where)
    key = _wrapper_key(data, columns)
    if key is not None and _holds_cases(key, iter(data[key]), columns):
        data = data[key]
    if isinstance(data, list):
        yield from ((line_of(item), item) for item in data)
    elif data is not None:
        yield from rows_of(data, columns, line_of(data))


def _holds_cases(key: str, items: Iterator[Any], columns: Columns) -> bool:
    """Whether the list under `key` has cases, and not the messages or other parts of one."""
    if key in _WRAPPER_KEYS or not (columns.knows(key) or key == "assert"):
        return True
    first: Any = next(items, {})
    is_turn = "role" in first or "user" in first or key == "conversationTurns"
    return not (is_turn or columns.leads_into(key)) and any(map(columns.field_for, first))


def line_of(value: object) -> int | None:
    return value.line if isinstance(value, Lined) else None


def rows_of(data: Any, columns: Columns, line: int | None) -> list[Row]:
    """An object is one case, unless it holds whole columns, as data frames are saved."""
    if not isinstance(data, dict):
        return [(line, data)]
    if all(isinstance(data.get(key), dict) for key in ("queries", "corpus", "relevant_docs")):
        return [(None, row) for row in _retrieval_rows(data)]
    first = next(iter(data.values()), None)
    if isinstance(first, dict) and first and all(str(key).isdigit() for key in first):
        if all(isinstance(cells, dict) and cells.keys() == first.keys() for cells in data.values()):
            return [(None, {name: data[name][index] for name in data}) for index in first]
    elif all(isinstance(cells, list) for cells in data.values()) and any(
        columns.field_for(name) in ("input", "actual_output")
        and cells
        and isinstance(cells[0], str)
        for name, cells in data.items()
    ):
        if len({len(cells) for cells in data.values()}) > 1:
            sizes = ", ".join(f"{name} has {len(cells)}" for name, cells in data.items())
            raise InputError(
                f"The columns differ in length: {sizes}.", remedy="Give each one a value per case."
            )
        rows = zip(*data.values(), strict=True)
        return [(None, dict(zip(data, row, strict=True))) for row in rows]
    return [(line, data)]


def _retrieval_rows(data: dict[str, dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """LlamaIndex keeps a retriever's test set as three tables that are joined by ids."""
    for name, query in data["queries"].items():
        ids = names(data["relevant_docs"].get(name) or [])
        passages = [data["corpus"][each] for each in ids if each in data["corpus"]]
        yield {"id": name, "input": query, "relevant_ids": ids, "context": passages}


def _wrapper_key(data: object, columns: Columns) -> str | None:
    """The key under which an object such as `{"version": 2, "cases": [...]}` has its cases."""
    if not isinstance(data, dict):
        return None
    lists = [
        key
        for key, value in data.items()
        if isinstance(value, list)
        and columns.field_for(key) is None
        and (isinstance(value[0], dict) if value else key in _WRAPPER_KEYS)
    ]
    if any(columns.field_for(key) not in _DESCRIPTIVE for key in data):
        # A field beside a list of cases is a default that would be dropped, or else this is a case.
        if "cases" in lists:
            raise InputError(
                "The file has fields of a case beside its list of cases.",
                remedy="Move them into each case. If it is a suite, name it *.eval.yaml.",
            )
        return None
    lists = [key for key in lists if key in _WRAPPER_KEYS] or lists
    if len(lists) > 1:
        raise InputError(
            f"Both {lists[0]!r} and {lists[1]!r} could be the list of cases.",
            remedy="Keep one list in each file.",
        )
    for name in _SHARED_CHECKS:
        if lists and data.get(name) not in (None, []):
            columns.notes.append(
                f"The file's own `{name}` is not run. Put its checks under `metrics:` in a suite."
            )
    return lists[0] if lists else None


# The json module does not say where a value was. These walk text that is known to be valid.


def _array_rows(text: str, start: int, where: str) -> Iterator[Row]:
    line, counted = 1, 0
    position = _skip(text, start + 1)
    while text[position] != "]":
        line += text.count("\n", counted, position)
        counted = position
        value, end = _value(text, position, f"{where}:{line}")
        yield line, value
        position = _skip(text, end)


def _member(text: str, start: int, key: str, where: str) -> int:
    found = []
    position = _skip(text, start + 1)
    while text[position] != "}":
        name, end = _SHAPE.raw_decode(text, position)
        position = _skip(text, end)
        if name == key:
            found.append(position)
        position = _skip(text, _SHAPE.raw_decode(text, position)[1])
    if len(found) > 1:
        raise InputError(f"The key {key!r} is given twice.", remedy="Join the lists.", where=where)
    return found[0]


def _value(text: str, position: int, where: str) -> tuple[Any, int]:
    try:
        return JSON.raw_decode(text, position)
    except InputError as error:
        error.where = where
        raise


def _skip(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position


def _invalid(error: json.JSONDecodeError, where: str, remedy: str) -> InputError:
    cause = error.msg.removesuffix(" at")
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith(("//", "/*", "#")):
        remedy = "JSON has no comments: remove this one."
    elif _TRAILING_COMMA.match(before[-1:] + after) or _TRAILING_COMMA.match(after):
        remedy = "Remove the comma after the last item."
    elif after.startswith(("'", "“", "”")):
        remedy = 'JSON needs straight double quotes (") around text.'
    return InputError(
        f"This is not valid JSON: {cause} at column {error.colno}.", remedy=remedy, where=where
    )
