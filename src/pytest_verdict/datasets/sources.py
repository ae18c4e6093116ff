"""From a path, a pattern, a URL or text to the content of each file, and its format."""

import glob
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path, PurePath, PurePosixPath
from stat import S_ISREG
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import is_labels_file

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
_BINARY = ("parquet", "xlsx")
GZIP_MARK = b"\x1f\x8b"
_CHUNK = 2**20


class FormatUnknown(InputError):
    """Neither the source's name nor the caller says which format it has."""


class Document(NamedTuple):
    where: str
    format: str
    content: bytes | str  # Bytes only for a workbook or Parquet.


def is_location(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def source_files(source: object, base: Path | None = None) -> list[Path]:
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
            for path in (path for path in paths if path not in seen):
                seen.add(path)
                yield _document(str(path), read_bytes(path), chosen or suffix_of(path), encoding)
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
    from pytest_verdict.datasets.fetch import fetch, public_url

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
        content, is_binary = _unpacked(content, where), format in _BINARY
        return Document(where, format, content if is_binary else decode(content, where, encoding))
    raise FormatUnknown(
        "The name does not show a format that can be read.",
        remedy=f"Save the file as one of {', '.join(FORMATS)}; if it is one already, set `format`.",
        where=where,
    )


def read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if not S_ISREG(status.st_mode):
            raise InputError(
                "This is a folder." if path.is_dir() else "This is not an ordinary file.",
                remedy=f"Name a file, or a pattern such as {path.name}/*.csv.",
                where=path,
            )
        check_size(status.st_size, path)
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError("There is no such file.", remedy=_nearest_file(path), where=path) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"The file cannot be read: {cause}.", where=path) from None


def read_text(path: Path, encoding: str | None = None) -> str:
    return decode(read_bytes(path), path, encoding)


def _nearest_file(path: Path) -> str:
    nearest = get_close_matches(path.name, [other.name for other in path.parent.glob("*")], n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else "Check the path."


def check_size(size: int, where: object, what: str = "The file") -> None:
    if size > limits.MAX_FILE_BYTES:
        raise InputError(
            f"{what} is larger than the limit of {limits.MAX_FILE_BYTES:,} bytes.",
            remedy="Split it into several files.",
            where=where,
        )


def _unpacked(content: bytes, where: object) -> bytes:
    """The content, out of its gzip if it has one. It is measured before any is kept."""
    if not content.startswith(GZIP_MARK):
        return content
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            while file.read(_CHUNK):
                check_size(file.tell(), where, "Unpacked, the file")
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise damaged_gzip(error, where) from None


def damaged_gzip(error: Exception, where: object) -> InputError:
    problem = f"The compressed file is damaged or cut short ({error})."
    return InputError(problem, remedy="Copy or download it again.", where=where)


def decode(content: bytes, where: object, encoding: str | None = None) -> str:
    """The text of a file, without its byte order mark."""
    check_encoding(encoding, where)
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"The file is not {encoding or 'UTF-8'} text.",
            remedy='Save it as UTF-8 ("CSV UTF-8" in Excel), or name its encoding in the suite, as'
            " in `encoding: cp1252`, `encoding: cp932` (Japanese) or `encoding: utf-16`."
            " `verdict import` and `generate` take --encoding.",
            where=f"{where}:{line}",
        ) from None


def check_encoding(encoding: str | None, where: object) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise InputError(
            f"There is no text encoding called {encoding!r}.",
            remedy="Use a name such as utf-8, utf-16, cp1252 or cp932.",
            where=where,
        ) from None
