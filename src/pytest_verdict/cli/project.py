"""Finding the root folder and the ini settings that pytest would use, without importing it."""

import configparser
import tomllib
from pathlib import Path
from typing import Any

from pytest_verdict.core.errors import InputError

# In pytest's order, each with the section that makes it count. The first four count even if empty.
_FILES = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": None,
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


def find_project(start: Path) -> tuple[Path, dict[str, Any]]:
    """The root, and its `evals_*` ini values by setting name."""
    folders = [start, *start.parents]
    for folder in folders:
        for name in _FILES:
            if (folder / name).is_file() and (keys := _read(folder / name)) is not None:
                ours = {key: value for key, value in keys.items() if key.startswith("evals_")}
                return folder, {key.removeprefix("evals_"): value for key, value in ours.items()}
    marked = (f for f in folders if (f / ".evals").is_dir() or (f / "pyproject.toml").is_file())
    return next(marked, start), {}


def _read(path: Path) -> dict[str, Any] | None:
    section = _FILES[path.name]
    empty: dict[str, Any] | None = {} if "pytest" in path.name else None
    try:
        text = path.read_text(encoding="utf-8")
        if path.suffix != ".toml":
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            return dict(parser[section]) if section and section in parser else empty
        data = tomllib.loads(text)
    except (OSError, ValueError, configparser.Error) as error:
        raise InputError(f"Cannot read this file ({error}).", where=path) from None
    table = data.get(section) if section else data.get("tool", {}).get("pytest")
    return empty if table is None else dict(table.get("ini_options", table))
