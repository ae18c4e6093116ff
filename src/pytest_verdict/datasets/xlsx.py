"""The rows of an Excel workbook, after a streaming check of its XML.

The reader unpacks without bound, holds a sheet as one block of rows times columns (so a stray value
in a far corner ends the process), and gives `#N/A` and formulas never calculated as empty cells.
"""

import datetime
import io
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.columns import Columns
from pytest_verdict.datasets.names import listed
from pytest_verdict.datasets.sources import check_size
from pytest_verdict.datasets.tables import (
    HEADER_SEARCH_ROWS,
    Record,
    filled,
    find_header,
    table_rows,
)
from pytest_verdict.datasets.values import Row, too_long

_REFERENCE = re.compile(r"([A-Za-z]+)([0-9]+)")
# Of a cell's value, only the number of a shared string or the name of an error is needed.
_LONGEST_CODE = 100
_Attributes = dict[str, str]

_DAMAGED = (
    BadZipFile,
    CalamineError,
    EOFError,
    expat.ExpatError,
    LookupError,
    OSError,
    RuntimeError,  # A password, or a compression method that zipfile lacks.
    ValueError,
    zlib.error,
)


class _Sheet(NamedTuple):
    survey: "_Survey"
    cells: CalamineSheet


def xlsx_rows(content: bytes, where: str, columns: Columns, sheet: str | None) -> Iterator[Row]:
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            check = _Check(archive, where)
            with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
                names = [_named(book, sheet, where)] if sheet else _visible(book)
                # The check comes first, since it refuses what the reader could not survive.
                sheets = (_Sheet(check.sheet(name), book.get_sheet_by_name(name)) for name in names)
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


def _with_cases(sheets: Iterator[_Sheet], columns: Columns, where: str) -> _Sheet | None:
    """The one sheet that has a header. Notes and look-up lists are passed over."""
    best, best_rank = None, -1
    rivals: list[str] = []
    for sheet in sheets:
        if top := list(islice(filled(_records(sheet)), HEADER_SEARCH_ROWS)):
            # One known word, such as "Name" on a sheet of notes, does not rival a real header.
            names = top[header.position][1] if (header := find_header(top, columns)) else []
            rank = min(sum(map(columns.knows, names)), 2)
            rank += len(list(filter(columns.field_for, names))) > 1  # Our own names come first.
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


class _Check:
    """Refuses a workbook that is too large or damaged, and surveys its sheets."""

    def __init__(self, archive: ZipFile, where: str) -> None:
        self._archive = archive
        self._where = where
        check_size(sum(part.file_size for part in archive.infolist()), where, "Unpacked, the file")
        # Reading each part to its stated size shows that the sizes are true.
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} is damaged")
        self._parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        targets = {
            link["Id"]: link["Target"]
            for link in self._elements("xl/_rels/workbook.xml.rels", "Relationship")
        }
        self._sheets = {
            sheet["name"]: str(PurePosixPath("/xl", targets[value])).removeprefix("/")
            for sheet in self._elements("xl/workbook.xml", "sheet")
            for key, value in sheet.items()
            if key.endswith(":id")
        }
        self._string_sizes = self._shared_string_sizes()

    def sheet(self, name: str) -> "_Survey":
        """Refuse a sheet that would not fit in memory, and note its cells that have no value."""
        survey = _Survey(name, self._string_sizes, self._where)
        self._parse(self._sheets[name], survey.start, survey.text)
        survey.finish_cell()
        check_size(survey.characters, self._where, f"The text of sheet {name!r}")
        return survey

    def _elements(self, part: str, wanted: str) -> list[_Attributes]:
        found = []

        def start(tag: str, attributes: _Attributes) -> None:
            if tag.rpartition(":")[2] == wanted:
                found.append(attributes)

        self._parse(part, start)
        return found

    def _shared_string_sizes(self) -> list[int]:
        sizes: list[int] = []

        def start(tag: str, _attributes: _Attributes) -> None:
            if tag.rpartition(":")[2] == "si":
                sizes.append(0)

        def text(data: str) -> None:
            if sizes:
                sizes[-1] += len(data)
                if sizes[-1] > limits.MAX_CELL_CHARS:
                    raise too_long(self._where)

        if "xl/sharedstrings.xml" in self._parts:
            self._parse("xl/sharedstrings.xml", start, text)
        return sizes

    def _parse(
        self,
        part: str,
        start: Callable[[str, _Attributes], None],
        text: Callable[[str], None] | None = None,
    ) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = start
        parser.CharacterDataHandler = text
        with self._archive.open(self._parts[part.lower()]) as file:
            parser.ParseFile(file)


class _Survey:
    """Follows the XML of one sheet, cell by cell."""

    def __init__(self, name: str, string_sizes: list[int], where: str) -> None:
        self.errors: dict[int, dict[int, str]] = {}  # Such as #N/A, by row and column from 1.
        self.uncalculated_row: int | None = None
        self.characters = 0
        self._name = name
        self._string_sizes = string_sizes
        self._where = where
        self._row = self._column = self._height = self._width = self._length = 0
        self._tag = self._value = ""
        self._cell: _Attributes | None = None
        self._has_content = self._has_formula = False

    def start(self, tag: str, attributes: _Attributes) -> None:
        self._tag = tag = tag.rpartition(":")[2]
        if tag == "c":
            self.finish_cell()
            self._cell = attributes
            self._column += 1
            if reference := _REFERENCE.fullmatch(attributes.get("r", "")):
                self._row, self._column = int(reference[2]), _column_number(reference[1])
        elif tag == "row":
            self.finish_cell()
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif tag in ("v", "is"):
            self._has_content = True
        elif tag == "f" and self._cell is not None:
            self._has_formula = True
        elif tag == "extLst":  # Its rules hold formulas that belong to no cell.
            self.finish_cell()

    def text(self, data: str) -> None:
        if self._tag in ("v", "t"):
            self._length += len(data)
            if self._length > limits.MAX_CELL_CHARS:
                raise too_long(f"{self._where}:{self._row}")
        if self._tag == "v" and len(self._value) < _LONGEST_CODE:
            self._value += data.strip()

    def finish_cell(self) -> None:
        if self._cell is None:
            return
        kind = self._cell.get("t")
        if kind == "s" and self._value:
            # Stored once, but the reader makes a copy for each cell.
            self.characters += self._string_sizes[int(self._value)]
        elif kind == "e":
            self.errors.setdefault(self._row, {})[self._column] = self._value
        elif self._has_formula and not self._value and kind != "str":
            self.uncalculated_row = self.uncalculated_row or self._row
        if self._has_content and (self._row > self._height or self._column > self._width):
            self._grow(self._cell.get("r", ""))
        self._cell, self._value, self._length = None, "", 0
        self._has_content = self._has_formula = False

    def _grow(self, reference: str) -> None:
        self._height, self._width = max(self._height, self._row), max(self._width, self._column)
        if self._height * self._width > limits.MAX_TABLE_CELLS:
            raise InputError(
                f"With the cell {reference or 'in this row'}, sheet {self._name!r} spans "
                f"{self._height:,} rows by {self._width:,} columns, past the limit of "
                f"{limits.MAX_TABLE_CELLS:,} cells.",
                remedy="Delete any stray values far below or to the right of the table.",
                where=f"{self._where}:{self._row}",
            )


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number
