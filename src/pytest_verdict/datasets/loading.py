"""From a source (files, URLs, text or inline rows) to cases, each with an id and its place."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.case import Case, Origin
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.labels import is_labels_file
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets.drafts import Batch, Draft, assign_ids, drafts_of, letting_go
from pytest_verdict.datasets.fetch import fetch, public_url
from pytest_verdict.datasets.fields import Columns
from pytest_verdict.datasets.json_yaml_rows import (
    json_rows,
    jsonl_rows,
    line_of,
    rows_of,
    yaml_rows,
)
from pytest_verdict.datasets.scalars import Row, too_many
from pytest_verdict.datasets.tables import csv_rows, tsv_rows
from pytest_verdict.datasets.text_files import check_size, decode, read_bytes, unpacked

Source = str | os.PathLike[str] | Mapping[str, Any] | Case | Iterable[Any]

FORMATS = ("csv", "json", "jsonl", "parquet", "tsv", "xlsx", "yaml")
_OTHER_NAMES = {"yml": "yaml", "ndjson": "jsonl", "xlsm": "xlsx"}
_MEDIA_TYPES = {
    "csv": "csv",
    "tab-separated-values": "tsv",
    "json": "json",
    "jsonl": "jsonl",
    "jsonlines": "jsonl",
    "ndjson": "jsonl",
    "yaml": "yaml",
    "vnd.apache.parquet": "parquet",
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
_BINARY = ("parquet", "xlsx")
# Parquet stores a value that many rows share once, so its unpacked size is counted as rows come.
_ROWS_AT_ONCE = 32


class FormatUnknown(InputError):
    """Neither the source's name nor the caller says which format it has."""


class Document(NamedTuple):
    where: str
    format: str
    content: bytes | str  # Bytes only for a workbook or Parquet.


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
                    yield _document(
                        str(path), read_bytes(path), chosen or suffix_of(path), encoding
                    )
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
    files = (path for path in paths if path.is_file() and not path.name.startswith("~$"))
    return [path for path in files if not is_labels_file(path)]


def _text(text: str, format: str | None) -> Document:
    if format in (None, *_BINARY):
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
    suffixes = [suffix_of(PurePosixPath(public_url(name))) for name in (url, got.url)]
    hints = [format, *map(_known_format, suffixes), _MEDIA_TYPES.get(subtype.removeprefix("x-"))]
    return _document(where, got.content, next(filter(None, hints), ""), encoding)


def suffix_of(path: PurePath) -> str:
    """The suffix that shows the format, which is `.jsonl` for `a.jsonl.gz`."""
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).suffix.lower()


def _known_format(name: str) -> str | None:
    name = name.lower().removeprefix(".")
    return name if name in FORMATS else _OTHER_NAMES.get(name)


def _chosen_format(name: str) -> str:
    if format := _known_format(name):
        return format
    raise InputError(f"There is no format called {name!r}.", remedy=suggest(name, FORMATS))


def _document(where: str, content: bytes, suffix: str, encoding: str | None) -> Document:
    if format := _known_format(suffix):
        content, is_binary = unpacked(content, where), format in _BINARY
        return Document(where, format, content if is_binary else decode(content, where, encoding))
    raise FormatUnknown(
        "The name does not show a format that can be read.",
        remedy=f"Save the file as one of {', '.join(FORMATS)}; if it is one already, set `format`.",
        where=where,
    )


def load_cases(
    source: Source,
    *,
    columns: Mapping[str, Any] | None = None,
    list_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
    base: Path | None = None,
    origin: Origin | None = None,
    as_data: bool = False,
    notes: list[str] | None = None,
) -> list[Case]:
    """Read a golden set. Whatever cannot be read is an `InputError` that names the file and line.

    `source` is a path, a glob or an http(s) URL; an iterable of those, or of mappings or `Case`
    objects; or the text of a file, with its `format`. A string is text when it has a line break or
    starts like JSON. Relative paths start from `base`, and `origin` is where inline rows stand.

    `columns` maps a field to the column or path that holds it. `list_separator` splits a cell of
    passages. `as_data` keeps answers that are lists or mappings whole, for metrics that read JSON.
    Whatever may have been misread is added to `notes`.
    """
    mapping = Columns(columns, list_separator)
    inline = origin or Origin("<inline>")
    drafts: list[Draft] = []
    for are_locations, items in groupby(_items(source, mapping, inline), is_location):
        batches: Iterable[Batch] = (
            (batch_of(found, mapping, sheet) for found in documents(items, base, format, encoding))
            if are_locations
            else [Batch(inline, (Row(line_of(item), item) for item in items))]
        )
        for batch in batches:
            drafts += drafts_of(batch, mapping, as_data, room=limits.MAX_CASES - len(drafts))
    if not drafts:
        raise InputError("The list of cases is empty.", remedy="Add a case.", where=origin)
    assign_ids(drafts)
    if notes is not None:
        notes += [note for note in dict.fromkeys(mapping.notes) if note not in notes]
    return [Case(**draft.fields) for draft in letting_go(drafts)]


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


def batch_of(document: Document, columns: Columns, sheet: str | None) -> Batch:
    where, format, content = document
    if isinstance(content, bytes):
        if format == "parquet":
            return Batch(Origin(where), _parquet_rows(content, where), format)
        from pytest_verdict.datasets.xlsx import xlsx_rows

        return Batch(Origin(where), xlsx_rows(content, where, columns, sheet), format)
    if content.startswith("```"):
        raise InputError(
            "The file starts with a Markdown code fence.",
            remedy="Remove the ``` lines around the cases.",
            where=f"{where}:1",
        )
    return Batch(Origin(where), _TEXT_READERS[format](content, where, columns), format)


def _parquet_rows(content: bytes, where: str) -> Iterator[Row]:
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
            yield from (Row(None, row) for row in batch.to_pylist(maps_as_pydicts="lossy"))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"This cannot be read as Parquet ({one_line(str(error))}).",
            remedy="Save it again. If it comes from Git LFS, fetch the file itself.",
            where=where,
        ) from None
