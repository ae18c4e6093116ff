"""Data written as text: JSON, and the lists and dicts that Python and NumPy print."""

import ast
import json
import re
import warnings
from collections import Counter
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.values import Unquoted, too_deep


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"The key {key!r} is given twice in one object.", remedy="Remove one.")
    return mapping


# Numbers stay as typed. NaN is how pandas writes a missing value.
JSON = json.JSONDecoder(
    object_pairs_hook=_unique_keys,
    parse_float=Unquoted,
    parse_int=Unquoted,
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)

_ITEM = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|\.\.\."""
_ITEMS = re.compile(_ITEM, re.DOTALL)
_QUOTED_LIST = re.compile(
    rf"(?:array\()?\[\s*+((?:(?:{_ITEM})\s*+,?\s*+)*+)\](?:,\s*dtype=[^()]*\)|\))?", re.DOTALL
)
# Python's parser takes some hundred bytes of memory for each character.
_LONGEST_PYTHON_LITERAL = 1_000_000


def parse_literal(cell: str) -> list[Any] | dict[str, Any] | None:
    """The list or mapping that a cell spells out, or None when it is just text."""
    text = cell.strip()
    if not (text.startswith(("[", "{", "array([")) and text.endswith(("]", "}", ")"))):
        return None
    try:
        value = JSON.decode(text)
    except json.JSONDecodeError:
        value = _python_literal(text)
    except RecursionError:
        raise too_deep() from None
    return value if isinstance(value, list | dict) else None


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
