"""The entries of a log, one at a time, so that its size does not matter."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.cells import JSON
from pytest_verdict.datasets.fields import Columns
from pytest_verdict.datasets.loading import batch_of, documents, suffix_of
from pytest_verdict.datasets.text_files import GZIP_MARK, check_size, damaged_gzip, read_bytes

_WHOLE = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".yaml", ".yml")
_TABLES = ("csv", "tsv", "xlsx")


class Entry(NamedTuple):
    """`value` is an `InputError` for a line that cannot be read."""

    place: str
    value: Any
    in_table: bool = False


def entries(path: Path, columns: Columns, encoding: str | None) -> Iterator[Entry]:
    if not path.is_file():
        read_bytes(path)  # It says what is wrong with the path.
    try:
        if suffix_of(path) in _WHOLE:
            yield from _whole(path, columns, None, encoding)
        elif encoding:
            yield from _whole(path, columns, "json", encoding)
        else:
            with _opened(path) as file:
                is_one_value = _is_one_value(file, suffix_of(path))
                file.seek(0)
                yield from (
                    _whole(path, columns, "json", None) if is_one_value else _lines(file, path)
                )
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        # A log that is still being written ends like this, and what came before it is sound.
        yield Entry(str(path), InputError(damaged_gzip(error, path).problem))
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror}.", where=path) from None


def _opened(path: Path) -> BufferedIOBase:
    with path.open("rb") as file:
        is_packed = file.read(len(GZIP_MARK)) == GZIP_MARK
    return gzip.open(path) if is_packed else path.open("rb")


def _is_one_value(file: BufferedIOBase, suffix: str) -> bool:
    """Whatever its name, a file may hold one JSON value or one on each line."""
    first = file.readline(limits.MAX_LOG_LINE_BYTES).removeprefix(b"\xef\xbb\xbf").strip()
    second = file.readline(limits.MAX_LOG_LINE_BYTES).rstrip()
    if first in (b"[", b"{") or first[:1] + first[1:].lstrip()[:1] == b"[{":
        return first != b"{" or not second.startswith(b"{")
    return suffix == ".json" and not second.startswith(b"{") and first.startswith((b"{", b"\xff"))


def _whole(
    path: Path, columns: Columns, format: str | None, encoding: str | None
) -> Iterator[Entry]:
    for document in documents([path], None, format, encoding):
        for number, (line, value) in enumerate(batch_of(document, columns, None).rows, 1):
            place = f"{path}:{line}" if line else f"{path} (row {number})"
            yield Entry(place, value, document.format in _TABLES)


def _lines(file: BufferedIOBase, path: Path) -> Iterator[Entry]:
    longest, number, is_cut = limits.MAX_LOG_LINE_BYTES, 0, False
    while line := file.readline(longest):
        check_size(file.tell(), path, "Unpacked, the file")
        was_cut, is_cut = is_cut, len(line) == longest and not line.endswith(b"\n")
        number += not was_cut
        if is_cut and not was_cut:
            problem = f"The line is longer than the limit of {longest:,} bytes."
            yield Entry(f"{path}:{number}", InputError(problem))
        elif not was_cut:
            for extra, part in enumerate(line.splitlines()):  # Lines may end in a bare CR.
                number += bool(extra)
                if part.strip():
                    yield Entry(f"{path}:{number}", _parsed(part))


def _parsed(line: bytes) -> object:
    try:
        text = line.decode("utf-8-sig").strip()
        if not text.startswith(("{", "[{")):
            # A logger may put the time and the level before its JSON.
            with suppress(ValueError):
                text = text[text.index("{") :] if '"' not in text[: text.index("{")] else text
        return JSON.decode(text.removesuffix(","))
    except UnicodeError:
        return InputError("The line is not UTF-8 text. If none is, name the --encoding.")
    except (json.JSONDecodeError, RecursionError):
        return InputError("The line is not valid JSON.")
    except InputError as error:
        return error
