"""`verdict runs`, `show`, `compare` and `prune`."""

import argparse
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from pytest_verdict.cli.options import add_settings, whole_number
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable

_RUN = "a run's id or its start, a label, `latest`, or a result file"


def add_parser(commands: Any) -> None:
    runs = commands.add_parser("runs", help="list the saved runs")
    runs.add_argument("--limit", type=whole_number(1), default=20, help="how many (default: 20)")
    runs.add_argument("--label", help="only the runs with this label")

    show = commands.add_parser("show", help="show a run, and a page of its cases, the worst first")
    show.add_argument("reference", metavar="RUN", help=_RUN)
    show.add_argument("--metric", help="only this metric")
    show.add_argument("--page", type=whole_number(1), default=1)
    show.add_argument(
        "--limit", type=whole_number(1), default=10, help="cases a page (default: 10)"
    )

    compare = commands.add_parser("compare", help="show what changed between two runs")
    compare.add_argument("before", metavar="A", help=_RUN)
    compare.add_argument("after", metavar="B", help="the later run")

    prune = commands.add_parser("prune", help="delete old runs, but never a label's baseline")
    prune.add_argument("--keep", type=whole_number(0), metavar="N", help="keep the newest N")
    prune.add_argument("--older-than", type=whole_number(0), metavar="DAYS")

    for parser, run in ((runs, _runs), (show, _show), (compare, _compare), (prune, _prune)):
        add_settings(parser, "store")
        parser.set_defaults(run=run)


def _print(lines: Iterable[str]) -> int:
    for line in lines:
        print(printable(line))
    return 0


def _runs(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.reports.listing import run_table
    from pytest_verdict.storage.history import History

    with History(settings) as history:
        runs = history.runs(arguments.limit + 1, label=arguments.label)
    if settings.store == "none":
        return _print([f"No runs are saved, since {settings.origins['store']} is none."])
    if not runs:
        which = f" with the label {arguments.label!r}" if arguments.label else ""
        return _print([f"There are no saved runs{which}. `pytest --evals` makes one."])
    more = ["There are older runs; --limit shows more."] if runs[arguments.limit :] else []
    return _print([*run_table(runs[: arguments.limit]), *more])


def _show(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.reports.listing import case_page
    from pytest_verdict.suites.history import find_run

    run = find_run(arguments.reference, settings)
    return _print(case_page(run, arguments.metric, page=arguments.page, size=arguments.limit))


def _compare(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.reports.listing import change_lines
    from pytest_verdict.suites.history import find_run

    before, after = (find_run(name, settings) for name in (arguments.before, arguments.after))
    return _print(change_lines(before, after))


def _prune(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.storage.history import History

    days = arguments.older_than
    if arguments.keep is None and days is None:
        raise InputError("Say which runs to delete.", remedy="Give --keep N or --older-than DAYS.")
    before = None if days is None else datetime.now(UTC) - timedelta(days=min(days, 36_500))
    with History(settings) as history:
        deleted = history.prune(keep=arguments.keep or 0, before=before)
        return _print([f"Deleted {count(deleted, 'run')}, and kept {history.count():,}."])
