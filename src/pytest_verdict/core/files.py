"""The files that we write: whole after a crash, and never taken for inputs or a later run's."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings

REPORT_KINDS = ("json", "html", "markdown")
LABELS_SUFFIX = ".labels.jsonl"
# The key that holds the format's version on each line of such a file.
LABELS_MARK = "verdict_labels"
_MOST_READ = 1 << 16


def make_home(home: Path) -> Path:
    """Create the state folder, which keeps itself out of git."""
    home.mkdir(parents=True, exist_ok=True)
    if not (ignore := home / ".gitignore").exists():
        ignore.write_text("*\n", encoding="utf-8")
    return home


def write_whole(path: Path, content: bytes | Iterable[bytes]) -> None:
    """After a crash, `path` holds either all of `content` or what it held before."""
    unfinished = unfinished_beside(path)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with unfinished.open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)


def unfinished_beside(path: Path) -> Path:
    return path.parent / f".{path.name}.{os.urandom(4).hex()}.part"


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


def withdraw_reports(settings: Settings, inputs: Iterable[Path] = ()) -> None:
    """Remove an earlier run's reports, lest they pass for this one's. Its inputs stay."""
    kept = [*inputs, *files_read(settings), baseline_file(settings)]
    for path in filter(None, (getattr(settings, kind) for kind in REPORT_KINDS)):
        if not any(is_same_file(path, other) for other in kept):
            withdraw(path)


def withdraw(path: Path) -> None:
    # /dev/stdout may lead to a file, which holds the run's own output.
    if path.parts[1:2] in (("dev",), ("proc",)) and path.parts[2:3] != ("shm",):
        return
    with suppress(OSError):
        if path.is_file():
            if not path.is_symlink():
                with suppress(OSError):
                    path.unlink()
                    return
            # A link has to stay, and a mounted file cannot go.
            path.write_bytes(b"")


def files_read(settings: Settings) -> list[Path]:
    return [path for path in (settings.cassette, settings.env_file) if path]


def baseline_file(settings: Settings) -> Path | None:
    places = (Path(settings.baseline or ""), settings.root / (settings.baseline or ""))
    with suppress(OSError):
        return next(filter(Path.is_file, places), None)
    return None


def is_labels_file(path: Path) -> bool:
    """By content too, since a golden set may have such a name."""
    if not path.name.endswith(LABELS_SUFFIX):
        return False
    try:
        with path.open("rb") as file:
            return f'"{LABELS_MARK}"'.encode() in file.read(_MOST_READ)
    except OSError:
        return False


def is_same_file(path: Path, other: Path | None) -> bool:
    try:
        return other is not None and path.samefile(other)
    except OSError:
        return other is not None and path.resolve() == other.resolve()
