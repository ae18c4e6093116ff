"""A record's hashes, over JSON exactly as JavaScript writes it."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

_CONTENT = ("task_type", "prompt", "context", "gold", "grader", "choices")
_OUTSIDE_CHECKSUM = ("submitted_at", "checksum")
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_encode = json.JSONEncoder(ensure_ascii=False).encode


def content_hash(record: Mapping[str, Any]) -> str:
    """The same for two records that set the same task."""
    return digest({name: record[name] for name in _CONTENT if name in record})


def checksum(record: Mapping[str, Any]) -> str:
    return digest({name: record[name] for name in record if name not in _OUTSIDE_CHECKSUM})


def digest(data: object) -> str:
    # JSON.stringify spells half a surrogate pair as \ud83d, and so does this error handler.
    text = canonical(data).encode("utf-8", "backslashreplace")
    return f"sha256:{hashlib.sha256(text).hexdigest()}"


def canonical(data: object) -> str:
    """RFC 8785, but for the order of keys, which is why the library writes only the numbers."""
    if isinstance(data, dict):
        members = (f"{_encode(key)}:{canonical(data[key])}" for key in sorted(data, key=_order))
        return f"{{{','.join(members)}}}"
    if isinstance(data, list):
        return f"[{','.join(map(canonical, data))}]"
    if isinstance(data, int | float) and not isinstance(data, bool):
        import rfc8785

        return rfc8785.dumps(float(data)).decode("ascii")
    return _encode(data)


def _order(key: str) -> tuple[int, int | bytes]:
    # A JavaScript object puts array indexes first, in whatever order they were added.
    if _ARRAY_INDEX.fullmatch(key) and int(key) < 2**32 - 1:
        return 0, int(key)
    return 1, key.encode("utf-16-be", "surrogatepass")
