"""Removing an earlier run's reports, so that none passes for that of a run cut short."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pytest_verdict.core.settings import Settings

KINDS = ("json", "html", "markdown")


def withdraw_reports(settings: Settings, inputs: Iterable[Path] = ()) -> None:
    """Never a file that the run is to read."""
    kept = [*inputs, *files_read(settings), baseline_file(settings)]
    for path in filter(None, (getattr(settings, kind) for kind in KINDS)):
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


def is_same_file(path: Path, other: Path | None) -> bool:
    try:
        return other is not None and path.samefile(other)
    except OSError:
        return other is not None and path.resolve() == other.resolve()
