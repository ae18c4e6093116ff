"""A command's settings: its flags, and the root folder and ini file as pytest finds them."""

import argparse
import configparser
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
JUDGING = (
    "judge",
    "decomposer",
    "prompts",
    "env_file",
    "budget",
    "price",
    "cache",
    "offline",
    "timeout",
)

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


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"give a whole number, {least} or more")
        return int(text)

    return parse


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add `--judge` for pytest's `--evals-judge`, and so on. They arrive in `Settings`."""
    for option in Settings.options():
        if option.name in names:
            how: dict[str, Any] = {"action": "store_const", "const": "true"}
            if option.metavar:
                how = {"action": "append" if option.repeatable else "store"}
                how["metavar"] = option.metavar
            # Both spellings, since remedies name the flag as pytest has it.
            short = option.flag.replace("--evals-", "--")
            parser.add_argument(short, option.flag, dest=option.ini_key, help=option.help, **how)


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
