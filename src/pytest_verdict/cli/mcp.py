"""`verdict mcp`: serve the evals to agents."""

import argparse
import gc
import os
from importlib.util import find_spec
from pathlib import Path

from pytest_verdict.cli.options import JUDGING, add_settings
from pytest_verdict.cli.project import find_project
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.mcp.config import FLAGS, read_config


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("mcp", help="serve the evals to agents over MCP")
    parser.add_argument(
        "--project", type=Path, metavar="FOLDER", help="the folder to serve (default: this project)"
    )
    for flag in FLAGS:
        help = f"{flag.help}; or {flag.variable}"
        if flag.metavar:
            parser.add_argument(
                flag.name, dest=flag.variable, action="append", metavar=flag.metavar, help=help
            )
        else:
            parser.add_argument(
                flag.name, dest=flag.variable, action="append_const", const="true", help=help
            )
    add_settings(parser, *JUDGING, "concurrency", "total_budget", "store")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.project:
        settings = _enter_project(arguments)
    elif settings.root == settings.root.parent:
        # Desktop clients start their servers here, and every file would be "in the project".
        raise InputError(
            "The server was started in the root of the file system.",
            remedy="Name the project with --project FOLDER.",
        )
    config = read_config(vars(arguments), os.environ)
    if find_spec("mcp") is None:
        raise InputError(
            "The MCP SDK is not installed.", remedy="Run: pip install 'pytest-verdict[mcp]'"
        )
    # The SDK's thousands of classes are no garbage, and searching them is a sixth of the start.
    gc.disable()
    try:
        from pytest_verdict.mcp.serving import serve
    finally:
        gc.freeze()
        gc.enable()
    serve(config, settings)
    return 0


def _enter_project(arguments: argparse.Namespace) -> Settings:
    try:
        os.chdir(arguments.project.expanduser())
    except OSError as error:
        raise InputError(
            f"{error.strerror}: {arguments.project}.", remedy="Name a folder.", where="--project"
        ) from None
    # The folder itself is the limit, even if a project around it holds the ini file.
    flags = {option.name: getattr(arguments, option.ini_key, None) for option in Settings.options()}
    return Settings.resolve(Path.cwd(), flags, find_project(Path.cwd())[1])
