"""The rows of an Excel workbook."""

import datetime
import io
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.fields import Columns, listed
from pytest_verdict.datasets.survey import SheetSurvey, Survey
from pytest_verdict.datasets.tables import (
    HEADER_SEARCH_ROWS,
    Record,
    filled,
    find_header,
    table_rows,
)
from pytest_verdict.datasets.values import Row

_DAMAGED = (
    BadZipFile,
    CalamineError,
    EOFError,
    ExpatError,
    LookupError,
    OSError,
    RuntimeError,  # A password, or a compression method that zipfile lacks.
    ValueError,
    zlib.error,
)


class _Sheet(NamedTuple):
    cells: CalamineSheet
    survey: SheetSurvey


def xlsx_rows(content: bytes, where: str, columns: Columns, sheet: str | None) -> Iterator[Row]:
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            survey = Survey(archive, where)
            with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
                names = [_named(book, sheet, where)] if sheet else _visible(book)
                sheets = (_open(book, survey, name) for name in names)
                chosen = _with_cases(sheets, columns, where)
    except _DAMAGED:
        raise InputError(
            "This is not an xlsx workbook, or it is damaged or has a password.",
            remedy="Open it in a spreadsheet and save it as .xlsx or as CSV.",
            where=where,
        ) from None
    if chosen is None:
        return iter(())
    if row := chosen.survey.uncalculated_row:
        raise InputError(
            "A formula in this row has never been calculated, so it has no value.",
            remedy="Open the workbook in a spreadsheet and save it, or store the cell as text.",
            where=f"{where}:{row}",
        )
    return table_rows(_records(chosen), where, columns)


def _named(book: CalamineWorkbook, wanted: str, where: str) -> str:
    for name in book.sheet_names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    raise InputError(
        f"There is no sheet called {wanted!r}.",
        remedy=f"The sheets are: {listed(book.sheet_names)}.",
        where=where,
    )


def _visible(book: CalamineWorkbook) -> list[str]:
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def _open(book: CalamineWorkbook, survey: Survey, name: str) -> _Sheet:
    found = survey.sheet(name)  # First, since it refuses what the reader could not survive.
    return _Sheet(book.get_sheet_by_name(name), found)


def _with_cases(sheets: Iterator[_Sheet], columns: Columns, where: str) -> _Sheet | None:
    """The one sheet that has a header. Notes and look-up lists are passed over."""
    best, best_rank = None, -1
    rivals: list[str] = []
    for sheet in sheets:
        if top := list(islice(filled(_records(sheet)), HEADER_SEARCH_ROWS)):
            # One known word, such as "Name" on a sheet of notes, does not rival a real header.
            rank = min(header.known, 2) if (header := find_header(top, columns)) else 0
            if rank > best_rank:
                best, best_rank, rivals = sheet, rank, []
            if rank == best_rank > 0:
                rivals.append(sheet.cells.name)
    if len(rivals) > 1:
        raise InputError(
            f"Several sheets hold cases: {listed(rivals)}.",
            remedy=f"Choose one with `sheet: {rivals[0]}`.",
            where=where,
        )
    return best


def _records(sheet: _Sheet) -> Iterator[Record]:
    """Each row as the sheet shows it. Cells that are merged downwards repeat their value."""
    if sheet.cells.start is None:
        return
    left = sheet.cells.start[1]  # The reader leaves out empty columns before it, but no rows.
    merges: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.cells.merged_cell_ranges or ():
        if bottom > top and 0 <= column - left < sheet.cells.width:
            merges.setdefault(top + 1, []).append((column - left, bottom + 1))
    repeats: dict[int, tuple[int, str]] = {}
    for number, values in enumerate(sheet.cells.iter_rows(), 1):
        cells = [value if isinstance(value, str) else _shown(value) for value in values]
        for column, error in sheet.survey.errors.get(number, {}).items():
            if error:
                cells[column - 1 - left] = error
        if any(cells):
            for column, (last, value) in repeats.items():
                if number <= last:
                    cells[column] = value
            repeats |= {column: (last, cells[column]) for column, last in merges.get(number, ())}
            yield number, cells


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
