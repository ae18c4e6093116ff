"""Finding the header in a grid of cells, and the rows under it. CSV and xlsx both end up here."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import count
from pytest_verdict.datasets.fields import Columns, no_known_column
from pytest_verdict.datasets.formulas import unguarded
from pytest_verdict.datasets.values import Row

# How far down a title and notes may push the header, not counting empty rows.
HEADER_SEARCH_ROWS = 50
_LONGEST_NAME = 200
_PANDAS_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_FIGURE = re.compile(r"-?[0-9][0-9., ]*%?")

Record = tuple[int, list[str]]  # A line number and the cells that start there.


class Header(NamedTuple):
    position: int
    known: int
    width: int


def filled(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if any(map(str.strip, record[1])))


def find_header(top: Sequence[Record], columns: Columns) -> Header | None:
    """The first row that names a field, unless a wider one below it names more."""
    best = None
    widest = 0
    for position, (_, cells) in enumerate(top):
        names = [cell for cell in cells if cell.strip()]
        known = sum(len(name) < _LONGEST_NAME and bool(columns.field_for(name)) for name in names)
        if best is None:
            # Under a row as wide as this, a lone "answer" is a value in a table of unknown names.
            if known > 1 or (known and (len(names) > widest or widest == 1)):
                best = Header(position, known, len(names))
        elif known > best.known and len(names) > best.width:
            best = Header(position, known, len(names))
        widest = max(widest, len(names))
    return best


def table_rows(records: Iterable[Record], where: str, columns: Columns) -> Iterator[Row]:
    rest = filled(records)
    top = list(islice(rest, HEADER_SEARCH_ROWS))
    if not top:
        return
    if (header := find_header(top, columns)) is None:
        line, cells = max(top[:5], key=lambda record: sum(map(bool, record[1])))
        columns.check_chosen(filter(None, cells), f"{where}:{line}")
        raise no_known_column(filter(None, cells), f"{where}:{line}")
    header_line, titles = top[header.position]
    body = top[header.position + 1 :]
    names = _names(titles, f"{where}:{header_line}")
    try:
        layout = columns.layout(tuple(filter(None, names)), table=True)
    except InputError as error:
        error.where = f"{where}:{header_line}"
        raise
    input_column = layout.sources.get("input")
    essential = (input_column, layout.sources.get("actual_output"))
    shortest = max((names.index(source[0]) + 1 for source in essential if source), default=0)
    unnamed = [position for position, name in enumerate(names) if not name]
    first_named = names.index(layout.names[0])
    for number, (line, cells) in enumerate(chain(body, rest), 1):
        if number * len(names) > limits.MAX_TABLE_CELLS:
            raise InputError(
                f"With {len(names):,} columns, the table passes the limit of "
                f"{limits.MAX_TABLE_CELLS:,} cells at this row.",
                remedy="Delete the columns that are not used, or split the file.",
                where=f"{where}:{line}",
            )
        if cells == titles:  # Exports that were joined end to end.
            continue
        if len(cells) != len(names):
            cells = _fitted(cells, len(names), shortest, f"{where}:{line}")
        row = {
            name: unguarded(cell) if cell.strip() else None
            for name, cell in zip(names, cells, strict=True)
            if name
        }
        for position in unnamed:
            cell = cells[position].strip()
            is_row_number = cell.isdigit() and position < first_named
            if cell and not is_row_number:
                row[f"column {position + 1}"] = cell
        if _is_totals(cells):
            question = row[input_column[0]] if input_column else ""
            if question is None:
                continue
            if _TOTAL.fullmatch(question.strip()):
                raise InputError(
                    "This row looks like the totals of the table.",
                    remedy="Delete it. If it is a case, give it an id that is not a number.",
                    where=f"{where}:{line}",
                )
        if not unnamed or any(value is not None for value in row.values()):
            yield Row(line, row)


def _is_totals(cells: list[str]) -> bool:
    values = filter(None, map(str.strip, cells))
    if not _TOTAL.fullmatch(next(values, "")):
        return False
    figures = list(values)
    return bool(figures) and all(map(_FIGURE.fullmatch, figures))


def _names(titles: list[str], where: str) -> list[str]:
    """The name of each column, or "" if it has none."""
    names = ["" if _PANDAS_UNNAMED.fullmatch(name) else name for name in map(str.strip, titles)]
    positions: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and positions.setdefault(name, position) != position:
            raise InputError(
                f"Columns {positions[name]} and {position} are both called {name!r}.",
                remedy="Rename or remove one.",
                where=where,
            )
    return names


def _fitted(cells: list[str], width: int, shortest: int, where: str) -> list[str]:
    """People leave off empty cells at the end. Any other difference means that cells have moved."""
    if len(cells) < shortest or any(map(str.strip, cells[width:])):
        raise InputError(
            f"This row has {count(len(cells), 'cell')}, but the header has {width}.",
            remedy="Give it one cell for each column, with double quotes around any cell that "
            "holds the separator or a line break.",
            where=where,
        )
    return cells[:width] + [""] * (width - len(cells))
