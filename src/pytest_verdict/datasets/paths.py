"""The one spelling of a place inside data, for `columns:` and for a target's `receive:`.

`a.b` goes into a mapping. `a[0]` and `a.0` take a list's item, `a[-1]` its last, and `a[*].b`
takes `b` from every item. A key with a dot or bracket in it is quoted: `a["b.c"]`.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

EVERY = "*"
_STEP = re.compile(r"""\[\s*(?:"([^"]*)"|'([^']*)'|(-?\d+|\*))\s*\]|([^.\[]+|\[)""")
_PLAIN_KEY = re.compile(r"[^.\[\]]+")
_DEEPEST_LISTED = 6


def steps(path: str) -> list[str]:
    """The keys and indexes that a path spells. JSONPath's leading `$.` is allowed."""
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
        elif isinstance(data, list | tuple) and step == EVERY:
            return [follow(item, route[position + 1 :]) for item in data]
        elif isinstance(data, list | tuple) and step.removeprefix("-").isdecimal():
            data = data[int(step)]
        else:
            raise LookupError(step)
    return data


def leaves(data: object, path: str = "", _depth: int = 0) -> Iterator[tuple[str, object]]:
    """Each path that leads to a plain value or a list of them, going by a list's first item."""
    if _depth < _DEEPEST_LISTED and isinstance(data, Mapping) and data:
        for key, value in data.items():
            yield from leaves(value, _joined(path, str(key)), _depth + 1)
    elif _depth < _DEEPEST_LISTED and isinstance(data, list) and data and _is_nested(data[0]):
        yield from leaves(data[0], f"{path}[0]", _depth + 1)
    else:
        yield path, data


def _is_nested(value: object) -> bool:
    return isinstance(value, Mapping | list)


def _joined(path: str, key: str) -> str:
    if not _PLAIN_KEY.fullmatch(key):
        return f"{path}[{json.dumps(key, ensure_ascii=False)}]"
    return f"{path}.{key}" if path else key


def quoted(path: str) -> str:
    """The path as it must be written between the braces of a YAML mapping."""
    return path if re.fullmatch(r"[^\W\d][\w.]*", path) else json.dumps(path, ensure_ascii=False)
