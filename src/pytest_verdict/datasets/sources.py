"""What a source names: files, URLs, text, or rows written inline."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.datasets.fetch import fetch, public_url
from pytest_verdict.datasets.files import check_size, decode, read_bytes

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
        raise InputError(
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
    raise InputError(
        "The name does not show a format that can be read.",
        remedy=f"Save the file as one of {', '.join(FORMATS)}; if it is one already, set `format`.",
        where=where,
    )
