"""`verdict dashboard`."""

import argparse
import os
from pathlib import Path
from typing import Any

from pytest_verdict.cli.options import add_settings, whole_number
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("dashboard", help="browse trends, leaderboards and saved runs")
    parser.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs EVALS_DASHBOARD_TOKEN"
    )
    parser.add_argument(
        "--port", type=whole_number(0), default=8377, help="0 is any free one (default: 8377)"
    )
    parser.add_argument("--static", type=Path, metavar="FOLDER", help="write the site as files")
    add_settings(parser, "store")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace, settings: Settings) -> int:
    if arguments.static:
        _write(arguments.static, settings)
    else:
        _serve(arguments.host.strip("[]"), arguments.port, settings)
    return 0


def _write(folder: Path, settings: Settings) -> None:
    from pytest_verdict.reports.dashboard.site import Site
    from pytest_verdict.storage.history import History

    with History(settings) as history:
        runs = Site(history, is_served=False).write(folder)
    print(printable(f"Wrote {folder / 'index.html'} with {count(runs, 'run')}."))


def _serve(host: str, port: int, settings: Settings) -> None:
    import uvicorn

    from pytest_verdict.reports.dashboard.access import TOKEN_VARIABLE, is_loopback, listen
    from pytest_verdict.reports.dashboard.app import dashboard_app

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
