"""The rows of a table: finding the header in a grid of cells, and CSV, TSV and Parquet."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from pathlib import PurePath
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import count, one_line
from pytest_verdict.datasets.cells import unguarded
from pytest_verdict.datasets.columns import Columns
from pytest_verdict.datasets.names import no_known_column
from pytest_verdict.datasets.sources import check_size
from pytest_verdict.datasets.values import Row, too_long, too_many

# How far down a title and notes may push the header, not counting empty rows.
HEADER_SEARCH_ROWS = 50
_LONGEST_NAME = 200
_PANDAS_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_FIGURE = re.compile(r"-?[0-9][0-9., ]*%?")
# Parquet stores a value that many rows share once, so its unpacked size is counted as rows come.
_ROWS_AT_ONCE = 32

Record = tuple[int, list[str]]  # A line number and the cells that start there.

_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_EXCEL_HINT = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


class Header(NamedTuple):
    position: int
    known: int
    width: int


def filled(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if any(map(str.strip, record[1])))


def find_header(top: Sequence[Record], columns: Columns) -> Header | None:
    """The first row that names a field, unless a wider one below it names more."""
    # Other tools' names are also everyday words, so they count only where ours find no header.
    return _header(top, columns.field_for) or _header(top, columns.knows)


def _header(top: Sequence[Record], knows: Callable[[str], object]) -> Header | None:
    best = None
    widest = 0
    for position, (_, cells) in enumerate(top):
        names = [cell for cell in cells if cell.strip()]
        known = sum(len(name) < _LONGEST_NAME and bool(knows(name)) for name in names)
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
        below = next((values for number, values in top if number > line), [])
        sample = dict(zip(cells, chain(below, repeat("")), strict=False))
        sample.pop("", None)
        raise no_known_column(sample, f"{where}:{line}")
    header_line, titles = top[header.position]
    body = top[header.position + 1 :]
    names = _names(titles, f"{where}:{header_line}")
    try:
        sources = columns.sources_among(tuple(filter(None, names)))
    except InputError as error:
        error.where = f"{where}:{header_line}"
        raise
    essential = [sources[field] for field in ("input", "actual_output") if field in sources]
    shortest = max((names.index(name) + 1 for name in essential), default=0)
    unnamed = [position for position, name in enumerate(names) if not name]
    first_named = names.index(next(filter(None, names)))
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
            question = row[sources["input"]] if "input" in sources else ""
            if question is None:
                continue
            if _TOTAL.fullmatch(question.strip()):
                raise InputError(
                    "This row looks like the totals of the table.",
                    remedy="Delete it. If it is a case, give it an id that is not a number.",
                    where=f"{where}:{line}",
                )
        if not unnamed or any(value is not None for value in row.values()):
            yield line, row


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
    records = _records(text, where, dialect)
    if '"' in text:
        records = _noting_swallowed_rows(records, dialect["delimiter"], where, columns.notes)
    return table_rows(records, where, columns)


def _noting_swallowed_rows(
    records: Iterable[Record], separator: str, where: str, notes: list[str]
) -> Iterator[Record]:
    """Two stray quotes make one cell of all between them, and that is still valid CSV."""
    for line, cells in records:
        if "\n" in (joined := separator.join(cells)) and len(cells) > 1:
            lines = [each for each in joined.split("\n") if each.strip()]
            if lines[1:] and all(each.count(separator) == len(cells) - 1 for each in lines):
                notes.append(
                    f"{PurePath(where).name}:{line}: {len(lines)} lines that each look like a row"
                    ' are read as one. Look for a stray quote, and write it as in "5"" pipe".'
                )
        yield line, cells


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
    return map(re.Match.group, _LINE.finditer(text))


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


def parquet_rows(content: bytes, where: str) -> Iterator[Row]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise InputError(
            "Reading Parquet needs pyarrow.",
            remedy='Run: pip install "pytest-verdict[parquet]"',
            where=where,
        ) from None
    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(content))
        if file.metadata.num_rows > limits.MAX_CASES:
            raise too_many(where)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), where, "Unpacked, the file")
        # pandas saves its index as a column.
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        size = 0
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
            check_size(size := size + batch.nbytes, where, "Unpacked, the file")
            yield from ((None, row) for row in batch.to_pylist(maps_as_pydicts="lossy"))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"This cannot be read as Parquet ({one_line(str(error))}).",
            remedy="Save it again. If it comes from Git LFS, fetch the file itself.",
            where=where,
        ) from None
