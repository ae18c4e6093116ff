"""JSON that Python and JavaScript read alike, and files that are whole or absent."""

import json
import os
import secrets
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.limits import MAX_NESTING
from pytest_verdict.core.text import one_line
from pytest_verdict.records.hashing import canonical

# Room for a prompt that fills the longest context window several times over.
MAX_RECORD_BYTES = 50_000_000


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
        data = json.loads(content, object_pairs_hook=_unique_keys)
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


def write_whole(path: Path, content: bytes) -> None:
    """After a crash, `path` holds either all of `content` or what it held before."""
    unfinished = unfinished_beside(path)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with unfinished.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)


def unfinished_beside(path: Path) -> Path:
    return path.parent / f".{path.name}.{secrets.token_hex(4)}.part"


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"This cannot be written: {error.strerror or error}.",
            remedy="Check the path, its permissions and the free space.",
            where=path,
        ) from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {one_line(key)!r} is given twice in one object")
    return mapping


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
