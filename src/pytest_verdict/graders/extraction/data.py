"""Answers that are JSON. It is found and unwrapped, but never repaired."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from pytest_verdict.core.text import plain
from pytest_verdict.graders.extraction.markup import FENCE, unwrap
from pytest_verdict.graders.extraction.reply import RETRACTION, abridged, visible
from pytest_verdict.graders.extraction.statements import statements
from pytest_verdict.graders.grader import NoAnswer

MAX_DEPTH = 100
_MOST_VALUES = 10_000

_OPENING = re.compile(r"""\{\s{0,200}["'}]|\[\s{0,200}(?:["{\[\]\d-]|true|false|null)""")
_PART = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)
_OR = re.compile(r"[\s,(`*]{0,9}or(?: maybe| perhaps| possibly)?[\s,:`*]{0,9}\Z", re.IGNORECASE)
_DENIED = re.compile(r"(?:\bnot|n['’]t|\binstead of|\brather than)[ `*]{1,4}\Z", re.IGNORECASE)
_CITATION = re.compile(r"\[\d{1,3}\]")


def read_json(text: str) -> Any:
    """Strict JSON of a bounded depth, or else `ValueError`."""
    too_deep = ValueError(f"it is nested more than {MAX_DEPTH} deep")
    try:
        data = json.loads(
            text, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_unhedged
        )
    except RecursionError:
        raise too_deep from None
    level = [data]
    for _ in range(MAX_DEPTH):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [
            item for each in nested for item in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return plain(data)
    raise too_deep


def _unhedged(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs) and any(mapping[key] != value for key, value in pairs):
        raise ValueError("one key is given two values")
    return mapping


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a JSON number")
    return number


def _brackets(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The end of each bracket outside a string, and the depth there."""
    depth = 0
    for part in _PART.finditer(text, start):
        if not part[0].startswith('"'):
            depth += 1 if part[0] in "{[" else -1
            yield part.end(), depth


def find_json(reply: str) -> Any:
    """The reply itself if it is JSON, or else the last JSON that it fences, holds or states."""
    with suppress(ValueError):
        return read_json(reply)  # Thinking tags inside its strings are data.
    text = visible(reply)
    with suppress(ValueError):
        return read_json(text)
    parts = FENCE.split(text)
    # A correction after the last fence need not be fenced itself.
    taken_back = RETRACTION.search(abridged(parts[-1])) if len(parts) % 2 and parts[1:] else None
    if taken_back and _OPENING.search(taken_back.string, taken_back.end()):
        parts = [text := taken_back.string[taken_back.end() :]]
    fenced = [block.strip() for block in parts[1::2]]
    candidates = [block for block in fenced if block.startswith(("{", "["))]
    if not candidates:
        inline = list(islice(_outermost(text), _MOST_VALUES))
        if len(inline) == _MOST_VALUES:
            raise NoAnswer(f"The reply holds {_MOST_VALUES:,} or more separate JSON values.")
        candidates = [span for span in inline if not _CITATION.fullmatch(span)] or inline
    candidates = candidates or fenced
    candidates = candidates or [
        unwrap(each.text.rstrip(".")) for each in statements(abridged(text))[:1]
    ]
    if not candidates:
        raise NoAnswer("The reply holds no JSON.")
    if candidates[-1].startswith(("{", "[")):
        candidates = _offered(candidates, text)
    try:
        return read_json(candidates[-1])
    except ValueError as error:
        raise NoAnswer(f"Its JSON is cut off or not valid: {error}.") from None


def _offered(values: list[str], text: str) -> list[str]:
    """`values` without a last one that is denied. Raises `NoAnswer` if "or" joins the last two."""
    before = text.rpartition(values[-1])[0]
    if _DENIED.search(before[-20:]):
        if not values[1:]:
            raise NoAnswer("The reply only says which JSON is not the answer.")
        return values[:-1]
    if len(set(values[-2:])) > 1 and _OR.match(FENCE.sub("", before.rpartition(values[-2])[2])):
        raise NoAnswer("The reply hedges between two JSON values.")
    return values


def _outermost(text: str) -> Iterator[str]:
    """Each top-level object or array. One that never closes runs to the end, parts and all."""
    end = 0
    while opening := _OPENING.search(text, end):
        closes = (at for at, depth in _brackets(text, opening.start()) if not depth)
        end = next(closes, len(text))
        yield text[opening.start() : end]
