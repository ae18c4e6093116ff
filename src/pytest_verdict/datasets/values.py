"""Data as it was typed: its scalars, the lists that text spells out, and the paths into it.

A scalar keeps its spelling until a field says whether it wants text or a number.
"""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import RepeatedKey, unique_keys

# Python refuses to read much longer integers, so those stay text.
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,3999})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_BOOLEANS = {
    spelling: value
    for word, value in (("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_ITEM = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|\.\.\."""
_ITEMS = re.compile(_ITEM, re.DOTALL)
_QUOTED_LIST = re.compile(
    rf"(?:array\()?\[\s*+((?:(?:{_ITEM})\s*+,?\s*+)*+)\](?:,\s*dtype=[^()]*\)|\))?", re.DOTALL
)
# Python's parser takes some hundred bytes of memory for each character.
_LONGEST_PYTHON_LITERAL = 1_000_000
_STEP = re.compile(r"""\[\s*(?:"([^"]*)"|'([^']*)'|(-?\d+|\*))\s*\]|([^.\[]+|\[)""")
_PLAIN_KEY = re.compile(r"[^.\[\]]+")
_DEEPEST_LISTED = 6


class Unquoted(str):
    """A scalar written without quotes: `1.10` in an answer, but the number 1.1 in a grader."""

    __slots__ = ()


class Lined(dict[str, Any]):
    """A mapping that knows the line on which it starts, and the line of each key."""

    __slots__ = ("key_lines", "line")

    def __init__(self, line: int) -> None:
        super().__init__()
        self.line = line
        self.key_lines: dict[str, int] = {}


# A line, and what a reader found there for one case. Nobody has checked yet that it is a mapping.
Row = tuple[int | None, Any]


def typed(value: object, _depth: int = 0) -> Any:
    """`value` as JSON would have it: unquoted numbers and booleans become such, at any depth."""
    if isinstance(value, str):
        return _scalar(value) if isinstance(value, Unquoted) else within_limit(value)
    if not isinstance(value, (list, tuple, Mapping)):
        return value
    if _depth >= limits.MAX_NESTING:
        raise too_deep()
    if isinstance(value, Mapping):
        return {key: typed(item, _depth + 1) for key, item in value.items()}
    return [typed(item, _depth + 1) for item in value]


def _scalar(value: Unquoted) -> object:
    if number := _JSON_NUMBER.fullmatch(value):
        if number.lastindex is None:
            return int(value)
        if math.isfinite(real := float(value)):
            return real
    return _BOOLEANS.get(value, within_limit(str(value)))


def within_limit(text: str) -> str:
    if len(text) > limits.MAX_CELL_CHARS:
        raise too_long()
    return text


def too_long(where: object = None) -> InputError:
    return InputError(
        f"A value is longer than the limit of {limits.MAX_CELL_CHARS:,} characters.",
        remedy="Shorten it, or look for a quote that is never closed.",
        where=where,
    )


def too_deep(where: object = None) -> InputError:
    return InputError(
        f"Lists and mappings are nested deeper than the limit of {limits.MAX_NESTING}.",
        remedy="Flatten the data.",
        where=where,
    )


def too_many(where: object) -> InputError:
    return InputError(
        f"There are more cases than the limit of {limits.MAX_CASES:,}.",
        remedy="Split them over several suites.",
        where=where,
    )


class _Decoder(json.JSONDecoder):
    def raw_decode(self, s: str, idx: int = 0) -> tuple[Any, int]:
        try:
            return super().raw_decode(s, idx)
        except RepeatedKey as error:
            raise InputError(f"This JSON cannot be used: {error}.", remedy="Remove one.") from None
        except RecursionError:
            raise too_deep() from None


# Numbers stay as typed. NaN is how pandas writes a missing value.
JSON = _Decoder(
    object_pairs_hook=unique_keys,
    parse_float=Unquoted,
    parse_int=Unquoted,
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)


def data_in(value: object) -> object:
    """The list or mapping that text spells out, or else `None`. Other values are data already."""
    if not isinstance(value, str):
        return value
    try:
        return parse_literal(within_limit(value))
    except InputError:
        return None


def parse_literal(cell: str) -> list[Any] | dict[str, Any] | None:
    """The list or mapping that a cell spells out, or None when it is just text."""
    text = cell.strip()
    if not (text.startswith(("[", "{", "array([")) and text.endswith(("]", "}", ")"))):
        return None
    try:
        value = JSON.decode(text)
    except json.JSONDecodeError:
        value = _python_literal(text)
    return value if isinstance(value, (list, dict)) else None


def _python_literal(text: str) -> object:
    try:
        # NumPy prints no commas, and Python would join `['a' 'b']` into one string.
        if quoted := _QUOTED_LIST.fullmatch(text):
            items = _ITEMS.findall(quoted[1])
            if "..." in items and len(items) > 1:
                raise InputError(
                    "The list was cut short with '...' when it was saved.",
                    remedy="Export it again as JSON, or call .tolist() on the array first.",
                )
            return None if "..." in items else [_python_string(item) for item in items]
        return _evaluate(text) if len(text) <= _LONGEST_PYTHON_LITERAL else None
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None


def _python_string(literal: str) -> object:
    return _evaluate(literal.replace("\n", "\\n")) if "\\" in literal else literal[1:-1]


def _evaluate(literal: str) -> object:
    # A backslash that escapes nothing, as in C:\docs, is a warning and stays in the text.
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(literal)


def steps(path: str) -> list[str]:
    """The keys and indexes that a path spells, in `columns:` or in a target's `receive:`.

    `a.b` goes into a mapping. `a[0]` and `a.0` take a list's item, `a[-1]` its last, and `a[*].b`
    takes `b` from every item. A key with a dot or bracket in it is quoted: `a["b.c"]`.
    JSONPath's leading `$.` is allowed.
    """
    return [found[found.lastindex or 0] for found in _STEP.finditer(path.removeprefix("$."))]


def pick(data: object, path: str) -> object:
    """What `data` holds at `path`. It is a `LookupError` if there is no such place."""
    try:
        return follow(data, steps(path) or [path])
    except LookupError:
        return follow(data, path.split("."))  # Keys may themselves hold brackets.


def follow(data: object, route: Sequence[str]) -> object:
    for position, step in enumerate(route):
        if isinstance(data, Mapping):
            data = data[step]
        elif isinstance(data, list | tuple) and step == "*":
            return [follow(item, route[position + 1 :]) for item in data]
        elif isinstance(data, list | tuple) and step.removeprefix("-").isdecimal():
            data = data[int(step)]
        else:
            raise LookupError(step)
    return data


def leaves(data: object, path: str = "", _depth: int = 0) -> Iterator[tuple[str, object]]:
    """Each path that leads to a plain value or a list of them, going by a list's first item."""
    first = data[0] if isinstance(data, list) and data else None
    if _depth < _DEEPEST_LISTED and isinstance(data, Mapping) and data:
        for key, value in data.items():
            yield from leaves(value, _joined(path, str(key)), _depth + 1)
    elif _depth < _DEEPEST_LISTED and isinstance(first, Mapping | list):
        yield from leaves(first, f"{path}[0]", _depth + 1)
    else:
        yield path, data


def _joined(path: str, key: str) -> str:
    if not _PLAIN_KEY.fullmatch(key):
        return f"{path}[{json.dumps(key, ensure_ascii=False)}]"
    return f"{path}.{key}" if path else key


def quoted(path: str) -> str:
    """The path as it must be written between the braces of a YAML mapping."""
    return path if re.fullmatch(r"[^\W\d][\w.]*", path) else json.dumps(path, ensure_ascii=False)
