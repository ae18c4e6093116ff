"""Keeping users' and models' text as text."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# C0 and C1 controls but tab and newline, and the marks that reorder what a terminal shows.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_MOST_LISTED = 5


def plain(value: object) -> Any:
    """`value` as data that JSON and UTF-8 can carry. Unknown objects become their `str`."""
    if isinstance(value, str):
        return value if value.isascii() else _LONE_SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(str(value))


class RepeatedKey(ValueError):
    """JSON gives one key twice. The json module alone would keep the last value, in silence."""


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that raises `RepeatedKey`."""
    if len(mapping := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RepeatedKey(f"the key {one_line(key)!r} is given twice in one object")
    return mapping


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    spelt = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return _LONE_SURROGATE.sub("\ufffd", spelt)


def one_line(text: str, limit: int = 100) -> str:
    """A printable single line of at most `limit` characters that shows where it was cut."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 3].rstrip() + "..."


def count(number: int, noun: str, plural: str = "") -> str:
    """`3 claims`, `1 claim`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def at_most(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return lines[:_MOST_LISTED] + ([f"and {more:,} more"] if more > 0 else [])


def some(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(at_most(list(names)))


def lettered(choices: list[str]) -> str:
    return "\n".join(f"{chr(ord('A') + index)}. {choice}" for index, choice in enumerate(choices))


def decimals(value: float, *bars: float) -> str:
    """Two places, or as many as keep a score from seeming to reach 1, or a bar, that it missed."""
    missed = min((bar for bar in (1, *bars) if value < bar - 1e-9), default=math.inf)
    places = next((places for places in range(2, 10) if round(value, places) < missed), 10)
    return f"{value:.{places}f}"


def odds(p_value: float) -> str:
    """How often chance alone would give a result, as people say it: `1 time in 128`."""
    if p_value > 0.5:
        return "more often than not"
    if p_value < 1e-4:
        return "less than 1 time in 10,000"
    return f"1 time in {round(1 / p_value):,}"
