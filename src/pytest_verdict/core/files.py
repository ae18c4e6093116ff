"""Writing files so that a crash leaves either the old content or the new."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_verdict.core.errors import InputError


def make_home(home: Path) -> Path:
    """Create the state folder, which keeps itself out of git."""
    home.mkdir(parents=True, exist_ok=True)
    if not (ignore := home / ".gitignore").exists():
        ignore.write_text("*\n", encoding="utf-8")
    return home


def write_whole(path: Path, content: bytes) -> None:
    """After a crash, `path` holds either all of `content` or what it held before."""
    unfinished = unfinished_beside(path)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with unfinished.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)


def unfinished_beside(path: Path) -> Path:
    return path.parent / f".{path.name}.{secrets.token_hex(4)}.part"


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"This cannot be written: {error.strerror or error}.",
            remedy="Check the path, its permissions and the free space, and close it elsewhere.",
            where=path,
        ) from None


def shown_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
