"""The commands that serve: `dashboard` and `mcp`."""

import argparse
import gc
import os
from dataclasses import replace
from pathlib import Path

from pytest_verdict.cli.options import JUDGING, Commands, add_settings, find_project, whole_number
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable
from pytest_verdict.mcp.config import FLAGS, read_config, with_retrieval_settings


def add_commands(commands: Commands) -> None:
    _add_dashboard(commands)
    _add_mcp(commands)


def _add_dashboard(commands: Commands) -> None:
    parser = commands.add_parser("dashboard", help="browse trends, leaderboards and saved runs")
    parser.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs EVALS_DASHBOARD_TOKEN"
    )
    parser.add_argument(
        "--port", type=whole_number(0), default=8377, help="0 is any free one (default: 8377)"
    )
    parser.add_argument("--static", type=Path, metavar="FOLDER", help="write the site as files")
    add_settings(parser, "store")
    parser.set_defaults(run=_run_dashboard)


def _run_dashboard(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.static:
        _write(arguments.static, settings)
    else:
        _serve(arguments.host.strip("[]"), arguments.port, settings)
    return 0


def _write(folder: Path, settings: Settings) -> None:
    from pytest_verdict.dashboard.site import Site
    from pytest_verdict.storage.history import History

    with History(settings) as history:
        runs = Site(history, is_served=False).write(folder)
    print(printable(f"Wrote {folder / 'index.html'} with {count(runs, 'run')}."))


def _serve(host: str, port: int, settings: Settings) -> None:
    import uvicorn

    from pytest_verdict.dashboard.app import TOKEN_VARIABLE, dashboard_app, is_loopback, listen

    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not is_loopback(host):
        raise InputError(
            f"On {host!r}, other machines could read every saved question and answer.",
            remedy=f"Set {TOKEN_VARIABLE} to a long secret, which they must then give.",
        )
    server = uvicorn.Server(
        uvicorn.Config(dashboard_app(settings, token=token), log_level="warning")
    )
    with listen(host, port) as listener:
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(f"The dashboard is at http://{address}/ until Ctrl-C.", flush=True)
        server.run([listener])


def _add_mcp(commands: Commands) -> None:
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
    parser.set_defaults(run=_run_mcp)


def _run_mcp(arguments: argparse.Namespace, settings: Settings) -> int:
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
    serve(config, with_retrieval_settings(settings, os.environ))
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
