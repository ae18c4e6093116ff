"""Parsing the command line, and printing errors as messages."""

import argparse
import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from pytest_verdict.cli import record, runs, scoring, serve, start, state
from pytest_verdict.cli.options import find_project
from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import printable

_BAD_INPUT = 2
_INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="verdict", description="Tools around `pytest --evals`.")
    parser.add_argument("--version", action="version", version=version("pytest-verdict"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for group in (start, scoring, runs, record, serve, state):
        group.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        # The process is ours. Python's last search for garbage is a quarter of a short command.
        atexit.register(gc.freeze)
    parsed = build_parser().parse_args(arguments)
    # What a model wrote may not fit the terminal's encoding, which is no reason to fail.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("pytest_verdict"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        root, ini = find_project(Path.cwd())
        flags = {o.name: getattr(parsed, o.ini_key, None) for o in Settings.options()}
        return int(parsed.run(parsed, Settings.resolve(root, flags, ini)))
    except VerdictError as error:
        print(f"verdict: {printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    finally:
        logger.removeHandler(handler)
