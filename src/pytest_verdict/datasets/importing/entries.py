"""The entries of a log, one at a time, so that its size does not matter."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.columns import Columns
from pytest_verdict.datasets.loading import batch_of
from pytest_verdict.datasets.sources import (
    GZIP_MARK,
    check_encoding,
    check_size,
    damaged_gzip,
    documents,
    read_bytes,
    suffix_of,
)
from pytest_verdict.datasets.values import JSON

_WHOLE = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".yaml", ".yml")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class Entry(NamedTuple):
    """`value` is an `InputError` for a line that cannot be read."""

    place: str
    value: Any
    in_table: bool = False


def entries(path: Path, columns: Columns, encoding: str | None) -> Iterator[Entry]:
    if not path.is_file():
        read_bytes(path)  # It says what is wrong with the path.
    check_encoding(encoding, path)
    try:
        if suffix_of(path) in _WHOLE:
            yield from _whole(path, columns, None, encoding)
            return
        with _opened(path, encoding) as file:
            is_one_value = _is_one_value(file, suffix_of(path))
            file.seek(0)
            yield from (
                _whole(path, columns, "json", encoding) if is_one_value else _lines(file, path)
            )
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        # A log that is still being written ends like this, and what came before it is sound.
        yield Entry(str(path), InputError(damaged_gzip(error, path).problem))
    except UnicodeError:
        yield Entry(str(path), InputError(f"The rest of the file is not {encoding} text."))
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror}.", where=path) from None


def _opened(path: Path, encoding: str | None) -> TextIO:
    """Bytes that are not text become surrogates, so that they cost only their own line."""
    with path.open("rb") as file:
        is_packed = file.read(len(GZIP_MARK)) == GZIP_MARK
    if is_packed:
        return gzip.open(path, "rt", encoding=encoding or "utf-8", errors="surrogateescape")
    return path.open(encoding=encoding or "utf-8", errors="surrogateescape")


def _is_one_value(file: TextIO, suffix: str) -> bool:
    """Whatever its name, a file may hold one JSON value or one on each line."""
    lines = iter(partial(file.readline, limits.MAX_LOG_LINE_CHARS), "")
    written = filter(None, (line.lstrip("\ufeff").rstrip() for line in lines))
    first, second = next(written, "").lstrip(), next(written, "")
    if first == "[" or re.match(r"\[\s*\{", first):
        # A line that is a whole list, with more of the kind below it, is one chat.
        return not (first.endswith("]") and second.startswith("["))
    may_go_on = first == "{" or (suffix == ".json" and first.startswith("{"))
    return may_go_on and not second.startswith("{")


def _whole(
    path: Path, columns: Columns, format: str | None, encoding: str | None
) -> Iterator[Entry]:
    for document in documents([path], None, format, encoding):
        batch = batch_of(document, columns, None)
        for number, (line, value) in enumerate(batch.rows, 1):
            place = f"{path}:{line}" if line else f"{path} (row {number})"
            yield Entry(place, value, batch.is_table)


def _lines(file: TextIO, path: Path) -> Iterator[Entry]:
    longest, number, is_cut = limits.MAX_LOG_LINE_CHARS, 0, False
    while line := file.readline(longest):
        check_size(file.buffer.tell(), path, "Unpacked, the file")
        was_cut, is_cut = is_cut, len(line) == longest and not line.endswith("\n")
        number += not was_cut
        if is_cut and not was_cut:
            problem = f"The line is longer than the limit of {longest:,} characters."
            yield Entry(f"{path}:{number}", InputError(problem))
        elif not was_cut and (text := line.lstrip("\ufeff").strip()):
            yield Entry(f"{path}:{number}", _parsed(text))


def _parsed(line: str) -> object:
    if _NOT_TEXT.search(line):
        return InputError("The line is not UTF-8 text. If none is, name the --encoding.")
    # A logger may put the time and the level before its JSON.
    before, brace, rest = line.partition("{")
    if brace and '"' not in before and before.strip() != "[":
        line = brace + rest
    try:
        return JSON.decode(line.removesuffix(","))
    except json.JSONDecodeError:
        return InputError("The line is not valid JSON.")
    except InputError as error:
        return error
