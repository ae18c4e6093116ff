"""`verdict mcp`: serve the evals to agents."""

import argparse
import gc
import os
from dataclasses import replace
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
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111 (Path.home may raise)
    if arguments.project:
        settings = _enter_project(arguments)
    elif settings.root in (settings.root.parent, home):
        # Desktop clients start their servers here, and every file would be "in the project".
        raise InputError(
            f"The server would let clients read all of {settings.root}.",
            remedy="Name the project with --project FOLDER.",
        )
    config = read_config(vars(arguments), os.environ)
    # The SDK's thousands of classes are no garbage, and searching them is a sixth of the start.
    gc.disable()
    try:
        from pytest_verdict.mcp.serving import serve

        if config.tracing:
            import opentelemetry.exporter.otlp.proto.http.trace_exporter  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"The extra `mcp` is not installed, or is out of date ({error.name} is missing).",
            remedy="Run: pip install 'pytest-verdict[mcp]'",
        ) from None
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
    root, ini = find_project(Path.cwd())
    flags = {option.name: getattr(arguments, option.ini_key, None) for option in Settings.options()}
    # The folder itself is the limit, even if a project around it holds the ini file.
    return replace(Settings.resolve(root, flags, ini), root=Path.cwd())
