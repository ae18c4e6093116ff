"""`verdict report`."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_verdict.cli.options import add_settings
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import printable

RUN_HELP = "a run's id or its start, a label, or a result file (default: latest)"


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("report", help="write the reports of a saved run")
    parser.add_argument("reference", metavar="RUN", nargs="?", default="latest", help=RUN_HELP)
    add_settings(parser, "html", "markdown", "json", "store")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.reports.files import check_report_paths, write_reports
    from pytest_verdict.suites.history import find_run

    run = find_run(arguments.reference, settings)
    # Paths in the ini file are for new runs, whose reports an old run must not replace.
    kinds = ("html", "markdown", "json")
    paths: dict[str, Any] = {
        kind: getattr(arguments, f"evals_{kind}") and getattr(settings, kind) for kind in kinds
    }
    if not any(paths.values()):
        paths["html"] = Path.cwd() / "report.html"
    settings = replace(settings, **paths)
    check_report_paths(settings)
    for line in write_reports(run, settings):
        print(printable(line))
    return 0
