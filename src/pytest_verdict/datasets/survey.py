"""A streaming look at a workbook's XML, for what the reader does not guard against or report.

The reader unpacks without bound, holds a sheet as one block of rows times columns (so a stray value
in a far corner ends the process), and gives `#N/A` and formulas never calculated as empty cells.
"""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from xml.parsers import expat
from zipfile import ZipFile

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.files import check_size
from pytest_verdict.datasets.values import too_long

_REFERENCE = re.compile(r"([A-Za-z]+)([0-9]+)")
# Of a cell's value, only the number of a shared string or the name of an error is needed.
_LONGEST_CODE = 100
_Attributes = dict[str, str]


class Survey:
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

    def sheet(self, name: str) -> "SheetSurvey":
        """Refuse a sheet that would not fit in memory, and note its cells that have no value."""
        survey = SheetSurvey(name, self._string_sizes, self._where)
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


class SheetSurvey:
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
