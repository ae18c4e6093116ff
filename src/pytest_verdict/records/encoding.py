"""JSON that Python and JavaScript read and write alike, and a record's hashes over it."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.limits import MAX_NESTING
from pytest_verdict.core.text import one_line, unique_keys

_CONTENT = ("task_type", "prompt", "context", "gold", "grader", "choices")
_OUTSIDE_CHECKSUM = ("submitted_at", "checksum")
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_encode = json.JSONEncoder(ensure_ascii=False).encode


# Room for a prompt that fills the longest context window several times over.
MAX_RECORD_BYTES = 50_000_000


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


def read_file(path: Path | str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  A Path costs as much again.
            check_size(os.fstat(file.fileno()).st_size, path)
            return file.readall()
    except OSError as error:
        reason = "not_found" if isinstance(error, FileNotFoundError) else None
        problem = f"The file cannot be read: {error.strerror}."
        raise InputError(problem, where=path, reason=reason) from None


def check_size(size: int, where: object = None) -> None:
    if size > MAX_RECORD_BYTES:
        raise InputError(
            f"A record may take up to {MAX_RECORD_BYTES:,} bytes, and this takes {size:,}.",
            remedy="Shorten its context or its captures.",
            where=where,
        )


def parse(content: bytes | str, where: object = None) -> Any:
    try:
        data = json.loads(content, object_pairs_hook=unique_keys)
        _check_values(data, MAX_NESTING)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        raise InputError(f"This is not valid JSON: {cause}.", where=where) from None
    except UnicodeError:
        raise InputError(
            "This is not UTF-8 text.", remedy="Save it as such.", where=where
        ) from None
    except RecursionError:
        raise _too_deep(where) from None
    except ValueError as error:
        raise InputError(f"This JSON cannot be used: {error}.", where=where) from None
    return data


def as_data(value: object) -> Any:
    """A copy of `value` as it would come back from a file."""
    try:
        text = json.dumps(value)
    except RecursionError:
        raise _too_deep(None) from None
    except (TypeError, ValueError) as error:
        raise InputError(f"A record holds only JSON data: {error}.") from None
    return parse(text)


def encoded(data: object, indent: int | None = None) -> bytes:
    text = json.dumps(data, ensure_ascii=False, indent=indent)
    return f"{text}\n".encode("utf-8", "backslashreplace")


def _check_values(data: object, levels_left: int) -> None:
    if isinstance(data, dict | list):
        if not levels_left:
            raise RecursionError
        for item in data.values() if isinstance(data, dict) else data:
            _check_values(item, levels_left - 1)
    elif isinstance(data, int | float) and not _survives_javascript(data):
        number = one_line(json.dumps(data), 40)
        raise ValueError(f"JSON numbers cannot hold {number} exactly, so put it in quotes")


def _survives_javascript(number: float) -> bool:
    """If it were rounded, two different answers would have one hash."""
    if abs(number) <= 2**53:
        return True
    return abs(number) <= sys.float_info.max and Decimal(canonical(number)) == Decimal(repr(number))


def _too_deep(where: object) -> InputError:
    problem = f"Lists and mappings are nested deeper than the limit of {MAX_NESTING}."
    return InputError(problem, remedy="Flatten the data.", where=where)
