"""From a path to bytes, and from bytes to text."""

import gzip
import io
import zlib
from difflib import get_close_matches
from pathlib import Path
from stat import S_ISREG

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError

GZIP_MARK = b"\x1f\x8b"
_CHUNK = 2**20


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


def unpacked(content: bytes, where: object) -> bytes:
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
