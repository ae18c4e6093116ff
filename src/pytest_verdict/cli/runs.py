"""The commands on saved runs: `runs`, `show`, `compare`, `prune`, `report` and `plot`."""

import argparse
import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from pytest_verdict.cli.options import Commands, add_settings, whole_number
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable

_RUN = "a run's id or its start, a label, `latest`, or a result file"

RUN_HELP = "a run's id or its start, a label, or a result file (default: latest)"


def add_commands(commands: Commands) -> None:
    _add_runs(commands)
    _add_report(commands)
    _add_plot(commands)


def _add_runs(commands: Commands) -> None:
    runs = commands.add_parser("runs", help="list the saved runs")
    runs.add_argument("--limit", type=whole_number(1), default=20, help="how many (default: 20)")
    runs.add_argument("--label", help="only the runs with this label")

    show = commands.add_parser("show", help="show a run, and a page of its cases, the worst first")
    show.add_argument("reference", metavar="RUN", help=_RUN)
    show.add_argument("--case", metavar="ID", help="show this case in full")
    show.add_argument(
        "--calls", action="store_true", help="with --case, the judge's exact prompts and replies"
    )
    show.add_argument("--metric", help="only this metric")
    show.add_argument("--page", type=whole_number(1), default=1)
    show.add_argument(
        "--limit", type=whole_number(1), default=10, help="cases a page (default: 10)"
    )

    compare = commands.add_parser("compare", help="show what changed between two runs")
    compare.add_argument("before", metavar="A", help=_RUN)
    compare.add_argument("after", metavar="B", help="the later run")
    compare.add_argument(
        "--limit", type=whole_number(0), default=50, help="moved cases a suite (default: 50)"
    )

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
    from pytest_verdict.reports.listings import run_table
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
    from pytest_verdict.analysis.attention import find_cases
    from pytest_verdict.analysis.saved_runs import find_run
    from pytest_verdict.reports.listings import call_lines, case_page, whole_case
    from pytest_verdict.storage.cache import stored_calls

    if arguments.calls and arguments.case is None:
        raise InputError("--calls shows the calls of one case.", remedy="Add --case ID.")
    run = find_run(arguments.reference, settings)
    if arguments.case is None:
        return _print(case_page(run, arguments.metric, page=arguments.page, size=arguments.limit))
    for number, row in enumerate(find_cases(run, arguments.case)):
        _print([*([""] if number else []), *whole_case(row)])
        if arguments.calls:
            _print(call_lines(row.case, stored_calls(settings, row.case.calls)))
    return 0


def _compare(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.analysis.saved_runs import find_run
    from pytest_verdict.reports.terminal import change_lines

    before, after = (find_run(name, settings) for name in (arguments.before, arguments.after))
    return _print(change_lines(before, after, most=arguments.limit))


def _prune(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.storage.history import History

    days = arguments.older_than
    if arguments.keep is None and days is None:
        raise InputError("Say which runs to delete.", remedy="Give --keep N or --older-than DAYS.")
    before = None if days is None else datetime.now(UTC) - timedelta(days=min(days, 36_500))
    with History(settings) as history:
        deleted = history.prune(keep=arguments.keep or 0, before=before)
        return _print([f"Deleted {count(deleted, 'run')}, and kept {history.count():,}."])


def _add_report(commands: Commands) -> None:
    parser = commands.add_parser("report", help="write the reports of a saved run")
    parser.add_argument("reference", metavar="RUN", nargs="?", default="latest", help=RUN_HELP)
    add_settings(parser, "html", "markdown", "json", "store")
    parser.set_defaults(run=_run_report)


def _run_report(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.analysis.saved_runs import find_run
    from pytest_verdict.reports.write import check_report_paths, write_reports

    run = find_run(arguments.reference, settings)
    # Paths in the ini file are for new runs, whose reports an old run must not replace.
    kinds = ("html", "markdown", "json")
    paths: dict[str, Any] = {
        kind: getattr(arguments, f"evals_{kind}") and getattr(settings, kind) for kind in kinds
    }
    if not any(paths.values()):
        paths["html"] = Path.cwd() / "report.html"
    settings = replace(settings, **paths)
    check_report_paths(settings, [Path(arguments.reference), settings.root / arguments.reference])
    for line in write_reports(run, settings):
        print(printable(line))
    return 0


def _add_plot(commands: Commands) -> None:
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
    parser.set_defaults(run=_run_plot)


def _run_plot(arguments: argparse.Namespace, settings: Settings) -> int:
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
    from pytest_verdict.analysis.saved_runs import find_run
    from pytest_verdict.reports.plots import plot_run, plot_trend
    from pytest_verdict.storage.history import History

    if arguments.trend:
        with History(settings) as history:
            return plot_trend(history.runs(label=arguments.label), arguments.trend, format=format)
    run = find_run(arguments.reference or "latest", settings)
    return plot_run(run, arguments.metric, format=format)
