"""From a source (files, URLs, text or inline rows) to cases, each with an id and its place."""

import glob
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.case import Case, Origin
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.datasets.fetch import fetch, public_url
from pytest_verdict.datasets.fields import Columns, Layout, no_known_column
from pytest_verdict.datasets.json_yaml_rows import (
    json_rows,
    jsonl_rows,
    line_of,
    rows_of,
    yaml_rows,
)
from pytest_verdict.datasets.scalars import Row, too_many
from pytest_verdict.datasets.tables import csv_rows, tsv_rows
from pytest_verdict.datasets.text_files import check_size, decode, read_bytes

Source = str | os.PathLike[str] | Mapping[str, Any] | Case | Iterable[Any]

FORMATS = ("csv", "json", "jsonl", "tsv", "xlsx", "yaml")
_OTHER_NAMES = {"yml": "yaml", "ndjson": "jsonl", "xlsm": "xlsx"}
_MEDIA_TYPES = {
    "csv": "csv",
    "tab-separated-values": "tsv",
    "json": "json",
    "jsonl": "jsonl",
    "jsonlines": "jsonl",
    "ndjson": "jsonl",
    "yaml": "yaml",
    "vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_TEXT = re.compile(r"[\r\n]|^\s*(\{|\[\s*[{\]])")
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)

_TEXT_READERS = {
    "csv": csv_rows,
    "tsv": tsv_rows,
    "json": json_rows,
    "jsonl": jsonl_rows,
    "yaml": yaml_rows,
}
_TABLES = ("csv", "tsv", "xlsx")
# Among 100,000 different rows, the chance that any two share an id is under 1%.
_ID_BYTES = 5


class FormatUnknown(InputError):
    """Neither the source's name nor the caller says which format it has."""


class Document(NamedTuple):
    where: str
    format: str
    content: bytes | str  # Bytes only for a workbook.


def is_location(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def source_files(source: Source, base: Path | None = None) -> list[Path]:
    """The local files that a source names, whether or not they exist. Nothing is read."""
    # Any other iterable is inline rows, and looking into it would use it up.
    items = source if isinstance(source, list | tuple) else [source]
    local = (item for item in items if is_location(item) and not is_text(item) and not is_url(item))
    return list(dict.fromkeys(path for item in local for path in _paths(item, base)))


def documents(
    locations: Iterable[Any], base: Path | None, format: str | None, encoding: str | None
) -> Iterator[Document]:
    """The content of each path, pattern, URL or text. A file that is named twice is read once."""
    chosen = _chosen_format(format) if format else None
    seen: set[Path] = set()
    for location in locations:
        if is_text(location):
            yield _text(location, chosen)
        elif is_url(location):
            yield _download(location, chosen, encoding)
        elif paths := _paths(location, base):
            for path in paths:
                if path not in seen:
                    seen.add(path)
                    yield _document(str(path), read_bytes(path), chosen or path.suffix, encoding)
        else:
            raise InputError(
                "No file matches this pattern.",
                remedy="Check the folder and the extension.",
                where=_absolute(location, base),
            )


def is_text(location: object) -> bool:
    return isinstance(location, str) and bool(_TEXT.search(location))


def is_url(location: object) -> bool:
    return isinstance(location, str) and bool(_URL.match(location))


def _absolute(location: Any, base: Path | None) -> Path:
    # Not Path.resolve: a linked file keeps the name, and so the format, that the user gave it.
    return Path(os.path.normpath(Path.cwd() / (base or "") / os.path.expanduser(location)))  # noqa: PTH111


def _paths(location: Any, base: Path | None) -> list[Path]:
    path = _absolute(location, base)
    if not any(mark in str(location) for mark in "*?[") or os.path.exists(path):  # noqa: PTH110
        return [path]
    # The folder is given apart from the pattern, since its own name may hold brackets.
    names = glob.glob(os.path.expanduser(location), root_dir=base, recursive=True)  # noqa: PTH111, PTH207
    paths = sorted(_absolute(name, base) for name in names)
    # Excel keeps a ~$ lock file beside a workbook that is open.
    return [path for path in paths if path.is_file() and not path.name.startswith("~$")]


def _text(text: str, format: str | None) -> Document:
    if format in (None, "xlsx"):
        raise FormatUnknown(
            "The cases are given as text, not as a path, so their format must be named.",
            remedy="Set `format` to csv, tsv, json, jsonl or yaml.",
        )
    check_size(len(text), "<text>", "The text")
    return Document("<text>", str(format), text.removeprefix("\ufeff"))


def _download(url: str, format: str | None, encoding: str | None) -> Document:
    where = public_url(url)
    got = fetch(url, max_bytes=limits.MAX_DOWNLOAD_BYTES, seconds=limits.MAX_DOWNLOAD_SECONDS)
    if _WEB_PAGE.match(got.content):
        raise InputError(
            "This address gives a web page, not a file of cases.",
            remedy="Use the link to the raw file or the CSV export, one that needs no sign-in.",
            where=where,
        )
    subtype = got.content_type.partition(";")[0].partition("/")[2].strip().lower()
    suffixes = [PurePosixPath(public_url(name)).suffix for name in (url, got.url)]
    hints = [format, *map(_known_format, suffixes), _MEDIA_TYPES.get(subtype.removeprefix("x-"))]
    return _document(where, got.content, next(filter(None, hints), ""), encoding)


def _known_format(name: str) -> str | None:
    name = name.lower().removeprefix(".")
    return name if name in FORMATS else _OTHER_NAMES.get(name)


def _chosen_format(name: str) -> str:
    if format := _known_format(name):
        return format
    raise InputError(f"There is no format called {name!r}.", remedy=suggest(name, FORMATS))


def _document(where: str, content: bytes, suffix: str, encoding: str | None) -> Document:
    if format := _known_format(suffix):
        is_binary = format == "xlsx"
        return Document(where, format, content if is_binary else decode(content, where, encoding))
    raise FormatUnknown(
        "The name does not show a format that can be read.",
        remedy=f"Save the file as one of {', '.join(FORMATS)}; if it is one already, set `format`.",
        where=where,
    )


class _Batch(NamedTuple):
    """The rows of one file or inline list. `format` is None for the latter."""

    origin: Origin
    rows: Iterable[Row]
    format: str | None = None


class _Draft(NamedTuple):
    """The fields of a case that may lack an id. `number` is given if it has no line of its own."""

    fields: dict[str, Any]
    number: int | None

    @property
    def place(self) -> str:
        return _place(self.fields["origin"], self.number)


def load_cases(
    source: Source,
    *,
    columns: Mapping[str, str | None] | None = None,
    list_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
    base: Path | None = None,
    origin: Origin | None = None,
) -> list[Case]:
    """Read a golden set. Whatever cannot be read is an `InputError` that names the file and line.

    `source` is a path, a glob or an http(s) URL; an iterable of those, or of mappings or `Case`
    objects; or the text of a file, with its `format`. A string is text when it has a line break or
    starts like JSON. Relative paths start from `base`, and `origin` is where inline rows stand.

    `columns` maps a field to the column that holds it. `list_separator` splits a cell of passages.
    """
    mapping = Columns(columns, list_separator)
    inline = origin or Origin("<inline>")
    drafts: list[_Draft] = []
    for are_locations, items in groupby(_items(source, mapping, inline), is_location):
        batches: Iterable[_Batch] = (
            (_batch(found, mapping, sheet) for found in documents(items, base, format, encoding))
            if are_locations
            else [_Batch(inline, (Row(line_of(item), item) for item in items))]
        )
        for batch in batches:
            drafts += _drafts(batch, mapping, room=limits.MAX_CASES - len(drafts))
    if not drafts:
        raise InputError("The list of cases is empty.", remedy="Add a case.", where=origin)
    _assign_ids(drafts)
    return [Case(**draft.fields) for draft in drafts]


def _items(source: Any, columns: Columns, origin: Origin) -> Iterable[Any]:
    if is_location(source) or isinstance(source, Case):
        return [source]
    if isinstance(source, Mapping):
        return [row.values for row in rows_of(source, columns, None)]
    if hasattr(source, "iterrows"):  # Iterating over a data frame gives the names of its columns.
        return list(source.to_dict("records"))
    if isinstance(source, Iterable) and not isinstance(source, bytes):
        return source
    raise InputError(
        f"Cases cannot be read from a value of type {type(source).__name__}.",
        remedy="Give a path, a URL or a list of cases.",
        where=origin,
    )


def _batch(document: Document, columns: Columns, sheet: str | None) -> _Batch:
    where, format, content = document
    if isinstance(content, bytes):
        from pytest_verdict.datasets.xlsx import xlsx_rows

        return _Batch(Origin(where), xlsx_rows(content, where, columns, sheet), format)
    if content.startswith("```"):
        raise InputError(
            "The file starts with a Markdown code fence.",
            remedy="Remove the ``` lines around the cases.",
            where=f"{where}:1",
        )
    return _Batch(Origin(where), _TEXT_READERS[format](content, where, columns), format)


def _drafts(batch: _Batch, columns: Columns, room: int) -> Iterator[_Draft]:
    start = batch.origin
    layouts: dict[tuple[Any, ...], Layout] = {}
    for number, (line, row) in enumerate(_rows(batch, room), 1):
        position = None if line else number
        line = line or start.line
        is_dict = type(row) is dict  # Much quicker than the two checks that it stands in for.
        if not is_dict and isinstance(row, Case):
            origin = row.origin or Origin(start.path, line, tuple(sorted(row.model_fields_set)))
            yield _Draft({**dict(row), "origin": origin}, None if row.origin else position)
            continue
        try:
            if not (is_dict or isinstance(row, Mapping)) or not row:
                raise InputError(
                    f"A case must be a mapping with fields, not {one_line(repr(row), 60)}.",
                    remedy='Write it as {"input": ..., "actual_output": ...}.',
                )
            keys = tuple(row)
            if (layout := layouts.get(keys)) is None:
                layout = layouts[keys] = columns.layout(keys, table=batch.format in _TABLES)
            fields = layout.fields(row)
        except InputError as error:
            error.where = _place(Origin(start.path, line), position)
            raise
        fields["origin"] = Origin(start.path, line, layout.names)
        yield _Draft(fields, position)
    if layouts:
        names = dict.fromkeys(name for layout in layouts.values() for name in layout.names)
        columns.check_chosen(names, start)
        if batch.format and not any(layout.sources for layout in layouts.values()):
            raise no_known_column(names, start)


def _rows(batch: _Batch, room: int) -> list[Row]:
    """All rows before any is converted, so that too many are refused early."""
    try:
        rows = list(islice(batch.rows, room + 1))
    except InputError as error:
        error.where = error.where or batch.origin
        raise
    if len(rows) > room:
        raise too_many(batch.origin)
    if not rows:
        raise InputError(
            "The file has no cases.", remedy="Add a row for each case.", where=batch.origin
        )
    return rows


def _place(origin: Origin, number: int | None) -> str:
    return str(origin) if number is None else f"{origin} (case {number})"


def _assign_ids(drafts: list[_Draft]) -> None:
    taken: dict[str, _Draft] = {}
    for draft in drafts:
        if (name := draft.fields.get("id")) and taken.setdefault(name, draft) is not draft:
            raise InputError(
                f"The id {one_line(name)!r} is already used at {taken[name].place}.",
                remedy="Give each case its own id. If the column does not hold ids, set "
                "`columns: {id: null}`.",
                where=draft.place,
            )
    repeats: Counter[str] = Counter()
    for draft in drafts:
        if not draft.fields.get("id"):
            digest = _digest(draft.fields)
            while True:
                repeats[digest] += 1
                name = digest if repeats[digest] == 1 else f"{digest}-{repeats[digest]}"
                if name not in taken:
                    break
            draft.fields["id"] = name


_canonical = json.JSONEncoder(sort_keys=True).encode


def _digest(fields: Mapping[str, Any]) -> str:
    """Histories and baselines are keyed by this, so it can never change."""
    given = fields.get("input")
    if given is None and fields.get("actual_output") is None and fields.get("transcript"):
        given = [turn.content for turn in fields["transcript"] if turn.role == "user"]
    asked = _canonical([plain(given), plain(fields.get("expected_output"))])
    return hashlib.sha256(asked.encode("ascii")).digest()[:_ID_BYTES].hex()
