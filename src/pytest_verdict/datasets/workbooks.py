"""The rows of an Excel workbook."""

import datetime
import io
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.fields import Columns, listed
from pytest_verdict.datasets.tables import (
    HEADER_SEARCH_ROWS,
    Record,
    filled,
    find_header,
    table_rows,
)
from pytest_verdict.datasets.values import Row

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


def xlsx_rows(content: bytes, where: str, columns: Columns, sheet: str | None) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            chosen = _named(book, sheet, where) if sheet else _with_cases(book, columns, where)
    except CalamineError as error:
        raise InputError(f"This is not an xlsx workbook: {error}.", where=where) from None
    return table_rows(_records(chosen), where, columns)


def _named(book: "CalamineWorkbook", wanted: str, where: str) -> "CalamineSheet":
    for name in book.sheet_names:
        if name.strip().casefold() == wanted.strip().casefold():
            return book.get_sheet_by_name(name)
    raise InputError(
        f"There is no sheet called {wanted!r}.",
        remedy=f"The sheets are: {listed(book.sheet_names)}.",
        where=where,
    )


def _with_cases(book: "CalamineWorkbook", columns: Columns, where: str) -> "CalamineSheet":
    """The one visible sheet that has a header. Notes and look-up lists are passed over."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    first = None
    found = []
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name)
            top = list(islice(filled(_records(sheet)), HEADER_SEARCH_ROWS))
            first = first or (sheet if top else None)
            if header := find_header(top, columns):
                found.append((header.known, sheet))
    # One known word, such as "Name" on a sheet of notes, does not rival a real header.
    sheets = [sheet for known, sheet in found if known > 1] or [sheet for _, sheet in found]
    if len(sheets) > 1:
        raise InputError(
            f"Several sheets hold cases: {listed(sheet.name for sheet in sheets)}.",
            remedy=f"Choose one with `sheet: {sheets[0].name}`.",
            where=where,
        )
    return sheets[0] if sheets else first or book.get_sheet_by_index(0)


def _records(sheet: "CalamineSheet") -> Iterator[Record]:
    if sheet.start is None:
        return
    for number, values in enumerate(sheet.iter_rows(), 1):
        yield number, [value if isinstance(value, str) else _shown(value) for value in values]


def _shown(value: object) -> str:
    """A value as Excel shows it in a cell with no format. Dates are ISO 8601."""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        # Excel stores 5 as 5.0, and shows 15 digits, which hides the noise in 0.1 + 0.2.
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
