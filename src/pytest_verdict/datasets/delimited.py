"""The rows of CSV and TSV, whichever separator the spreadsheet chose."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.fields import Columns
from pytest_verdict.datasets.tables import (
    HEADER_SEARCH_ROWS,
    Record,
    filled,
    find_header,
    table_rows,
)
from pytest_verdict.datasets.values import Row, too_long

_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_EXCEL_HINT = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


def csv_rows(text: str, where: str, columns: Columns) -> Iterator[Row]:
    return _rows(text, where, columns, ",;\t|")


def tsv_rows(text: str, where: str, columns: Columns) -> Iterator[Row]:
    return _rows(text, where, columns, "\t,;|")


def _rows(text: str, where: str, columns: Columns, separators: str) -> Iterator[Row]:
    if "\0" in text[:4]:
        raise InputError(
            "The file is not UTF-8 text.",
            remedy="Save it as UTF-8, or set `encoding: utf-16-le`.",
            where=where,
        )
    if (first := _LINE.match(text)) and first[0].endswith("\r\n"):
        # Cells too, or a checkout on Windows would give cases other ids and cache keys.
        text = text.replace("\r\n", "\n")
    if hint := _EXCEL_HINT.match(text):
        text, separators = text[hint.end() :], hint[1]
    # The limit belongs to the process and other threads may be reading, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARS))
    dialect = _dialect(text, where, columns, separators)
    return table_rows(_records(text, where, dialect), where, columns)


def _dialect(text: str, where: str, columns: Columns, separators: str) -> dict[str, Any]:
    """The separator under which a header has the most known names."""
    # With no known name at all, the commonest one at least gives an error that lists the columns.
    dialect: dict[str, Any] = {"delimiter": max(separators, key=next(_lines(text), "").count)}
    most = 0
    for separator in separators:
        top: list[Record] = []
        with suppress(InputError):
            records = _records(text, where, {"delimiter": separator, "strict": False})
            top.extend(islice(filled(records), HEADER_SEARCH_ROWS))
        if (header := find_header(top, columns)) and header.known > most:
            most = header.known
            later_names = top[header.position][1][1:]
            spaced = bool(later_names) and all(name.startswith(" ") for name in later_names)
            dialect = {"delimiter": separator, "skipinitialspace": spaced}
    if dialect["delimiter"] == "\t" and _quotes_are_text(text, where, dialect):
        dialect["quoting"] = csv.QUOTE_NONE
    return dialect


def _quotes_are_text(text: str, where: str, dialect: dict[str, Any]) -> bool:
    """Scripts write TSV with no quoting: each line is a whole row, and its quotes need not pair."""
    if '"' not in text or len({line.count("\t") for line in _lines(text) if line.strip()}) > 1:
        return False
    try:
        return any("\n" in cell for _, cells in _records(text, where, dialect) for cell in cells)
    except InputError:
        return True


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _records(text: str, where: str, dialect: dict[str, Any]) -> Iterator[Record]:
    # Unless it is strict, the reader lets an unclosed quote swallow the rows after it.
    reader = csv.reader(_lines(text), **{"strict": True, **dialect})
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(f"{where}:{line}") from None
        raise InputError(
            "A quote that opens a cell in this row is not closed at the end of that cell.",
            remedy='Put double quotes around the whole cell, and write each quote inside it as "".',
            where=f"{where}:{line}",
        ) from None
