"""Scalars kept as they were typed, until a field says whether it wants text or a number."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError

# Python refuses to read much longer integers, so those stay text.
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,3999})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_BOOLEANS = {
    spelling: value
    for word, value in (("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}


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


class Row(NamedTuple):
    """What a reader found for one case. It should be a mapping, but nobody has checked yet."""

    line: int | None
    values: Any


def typed(value: object, _depth: int = 0) -> Any:
    """`value` as JSON would have it: unquoted numbers and booleans become such, at any depth."""
    if isinstance(value, str):
        return _scalar(value) if isinstance(value, Unquoted) else within_limit(value)
    if not isinstance(value, list | tuple | Mapping):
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
