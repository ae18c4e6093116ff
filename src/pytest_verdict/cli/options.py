"""Giving a subcommand the flags of some settings."""

import argparse
from collections.abc import Callable
from typing import Any

from pytest_verdict.core.settings import Settings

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
