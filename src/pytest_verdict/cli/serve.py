"""The commands that serve: `label`, `dashboard` and `mcp`."""

import argparse
import gc
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_verdict.cli.options import JUDGING, Commands, add_settings, find_project, whole_number
from pytest_verdict.cli.runs import RUN_HELP
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import shown_path
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable, some
from pytest_verdict.mcp.config import FLAGS, read_config, with_retrieval_settings
from pytest_verdict.web import is_loopback, listen, url_of

if TYPE_CHECKING:
    from starlette.applications import Starlette


def add_commands(commands: Commands) -> None:
    _add_label(commands)
    _add_dashboard(commands)
    _add_mcp(commands)


def _add_label(commands: Commands) -> None:
    parser = commands.add_parser("label", help="pass or fail a run's answers, to check the judge")
    parser.add_argument("reference", metavar="RUN", nargs="?", default="latest", help=RUN_HELP)
    parser.add_argument(
        "-n", dest="size", metavar="N", type=whole_number(1), default=30, help="cases (default: 30)"
    )
    parser.add_argument("--suite", help="which suite, if the run has several")
    parser.add_argument("--metric", help="which metric, if the suite has several")
    parser.add_argument("--seed", type=whole_number(0), default=0, help="which cases (default: 0)")
    parser.add_argument("--port", type=whole_number(0), default=0, help="default: any free one")
    add_settings(parser, "store")
    parser.set_defaults(run=_run_label)


def _run_label(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.reports.saving import find_run
    from pytest_verdict.web.labelling import draw_sample, labelling_app

    run = find_run(arguments.reference, settings)
    chosen = {name: getattr(arguments, name) for name in ("suite", "metric", "size", "seed")}
    sample = draw_sample(run, settings, **chosen)
    lines = [
        f"Labelling {sample.metric} in {sample.suite.name}:"
        f" {len(sample.cases):,} of {count(sample.population, 'case')} from run {run.run_id}.",
        *([f"For another, add one of: {some(sample.others)}"] if sample.others else []),
        f"Each label is saved at once to {shown_path(sample.path)}.",
    ]
    return _serve(labelling_app(sample), "127.0.0.1", arguments.port, "The page", *lines)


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
    from pytest_verdict.storage.history import History
    from pytest_verdict.web import dashboard

    if folder := arguments.static:
        with History(settings) as history:
            runs = dashboard.Site(history, is_served=False).write(folder)
        print(printable(f"Wrote {folder / 'index.html'} with {count(runs, 'run')}."))
        return 0
    host, token = arguments.host.strip("[]"), os.environ.get(dashboard.TOKEN_VARIABLE, "").strip()
    if not token and not is_loopback(host):
        raise InputError(
            f"On {host!r}, other machines could read every saved question and answer.",
            remedy=f"Set {dashboard.TOKEN_VARIABLE} to a long secret, which they must then give.",
        )
    guard = dashboard.only_with(token) if token else dashboard.only_loopback
    return _serve(dashboard.dashboard_app(settings, guard), host, arguments.port, "The dashboard")


def _serve(app: "Starlette", host: str, port: int, name: str, *introduction: str) -> int:
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with listen(host, port) as listener:
        url = url_of(host, listener.getsockname()[1])
        lines = [*introduction, f"{name} is at {url}/ until Ctrl-C."]
        print(printable("\n".join(lines)), flush=True)
        server.run([listener])
    return 0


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
