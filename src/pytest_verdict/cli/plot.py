"""`verdict plot`."""

import argparse
import logging
from pathlib import Path
from typing import Any

from pytest_verdict.cli.options import add_settings
from pytest_verdict.cli.report import RUN_HELP
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import printable


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("plot", help="draw a run, or a metric's trend, as an image")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("reference", metavar="RUN", nargs="?", help=RUN_HELP)
    what.add_argument("--trend", metavar="METRIC", help="this metric over the saved runs")
    parser.add_argument("--metric", help="of a run, only this metric")
    parser.add_argument("--label", help="for a trend, only the runs with this label")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("plot.png"), help="a .png, .svg or .pdf file"
    )
    add_settings(parser, "store")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace, settings: Settings) -> int:
    path: Path = arguments.output
    format = path.suffix.lower().removeprefix(".")
    if format not in ("png", "svg", "pdf"):
        raise InputError(
            "Unknown kind of image.", remedy="End it in .png, .svg or .pdf.", where=path
        )
    if arguments.metric if arguments.trend else arguments.label:
        raise InputError("--metric goes with a run, and --label with --trend.")
    # It would warn of each weight that a fallback font lacks.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    image = _draw(arguments, settings, format)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image)
    except OSError as error:
        problem = f"Cannot write {path} ({error.strerror})."
        raise InputError(problem, remedy="Choose another path.") from None
    print(printable(f"Wrote {path}"))
    return 0


def _draw(arguments: argparse.Namespace, settings: Settings, format: str) -> bytes:
    from pytest_verdict.reports.plots import plot_run, plot_trend
    from pytest_verdict.storage.history import History
    from pytest_verdict.suites.history import find_run

    if arguments.trend:
        with History(settings) as history:
            return plot_trend(history.runs(label=arguments.label), arguments.trend, format=format)
    run = find_run(arguments.reference or "latest", settings)
    return plot_run(run, arguments.metric, format=format)
