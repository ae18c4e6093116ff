"""The commands on finished runs: to read, compare, draw, merge, accept and prune them."""

import argparse
import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_verdict.cli.options import Commands, add_settings, whole_number
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import REPORT_KINDS, shown_path, withdraw_reports
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import at_most, count, printable, some

if TYPE_CHECKING:
    from pytest_verdict.core.plan import KnownFailures
    from pytest_verdict.core.run import Run

_RUN = "a run's id or its start, a label, `latest`, or a result file"
RUN_HELP = "a run's id or its start, a label, or a result file (default: latest)"


def add_commands(commands: Commands) -> None:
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

    report = commands.add_parser("report", help="write the reports of a saved run")
    report.add_argument("reference", metavar="RUN", nargs="?", default="latest", help=RUN_HELP)
    add_settings(report, *REPORT_KINDS)

    plot = commands.add_parser("plot", help="draw a run, or a metric's trend, as an image")
    what = plot.add_mutually_exclusive_group()
    what.add_argument("reference", metavar="RUN", nargs="?", help=RUN_HELP)
    what.add_argument("--trend", metavar="METRIC", help="this metric over the saved runs")
    plot.add_argument("--metric", help="of a run, only this metric")
    plot.add_argument("--label", help="for a trend, only the runs with this label")
    plot.add_argument(
        "-o", "--output", type=Path, default=Path("plot.png"), help="a .png, .svg or .pdf file"
    )

    merge = commands.add_parser("merge", help="join the result files of shards, and apply gates")
    merge.add_argument("files", nargs="+", type=Path, metavar="FILE")
    add_settings(merge, *REPORT_KINDS, "label", "baseline", "accept_baseline")

    accept = commands.add_parser("accept", help="tolerate a run's failures, and fail on any other")
    accept.add_argument("reference", metavar="RUN", nargs="?", default="latest", help=RUN_HELP)

    parsers = (runs, show, compare, prune, report, plot, merge, accept)
    handlers = (_runs, _show, _compare, _prune, _report, _plot, _merge, _accept)
    for parser, handler in zip(parsers, handlers, strict=True):
        add_settings(parser, "store")
        parser.set_defaults(run=handler)


def _print(lines: Iterable[str]) -> int:
    for line in lines:
        print(printable(line))
    return 0


def _find(reference: str, settings: Settings) -> "Run":
    from pytest_verdict.reports.saving import find_run

    return find_run(reference, settings)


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
    from pytest_verdict.reports.listings import call_lines, case_page, find_cases, whole_case
    from pytest_verdict.storage.cache import stored_calls

    if arguments.calls and arguments.case is None:
        raise InputError("--calls shows the calls of one case.", remedy="Add --case ID.")
    run = _find(arguments.reference, settings)
    if arguments.case is None:
        return _print(case_page(run, arguments.metric, page=arguments.page, size=arguments.limit))
    for number, row in enumerate(find_cases(run, arguments.case)):
        _print([*([""] if number else []), *whole_case(row)])
        if arguments.calls:
            _print(call_lines(row.case, stored_calls(settings, row.case.calls)))
    return 0


def _compare(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.reports.terminal import change_lines

    before, after = (_find(name, settings) for name in (arguments.before, arguments.after))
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


def _report(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.reports.saving import check_report_paths, write_reports

    run = _find(arguments.reference, settings)
    # Paths in the ini file are for new runs, whose reports an old run must not replace.
    paths: dict[str, Any] = {
        kind: getattr(arguments, f"evals_{kind}") and getattr(settings, kind)
        for kind in REPORT_KINDS
    }
    if not any(paths.values()):
        paths["html"] = Path.cwd() / "report.html"
    settings = replace(settings, **paths)
    check_report_paths(settings, [Path(arguments.reference), settings.root / arguments.reference])
    return _print(write_reports(run, settings))


def _plot(arguments: argparse.Namespace, settings: Settings) -> int:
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
    return _print([f"Wrote {path}"])


def _draw(arguments: argparse.Namespace, settings: Settings, format: str) -> bytes:
    from pytest_verdict.reports.plots import plot_run, plot_trend
    from pytest_verdict.storage.history import History

    if arguments.trend:
        with History(settings) as history:
            return plot_trend(history.runs(label=arguments.label), arguments.trend, format=format)
    run = _find(arguments.reference or "latest", settings)
    return plot_run(run, arguments.metric, format=format)


def _merge(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.analysis.summaries import merge_runs
    from pytest_verdict.core.run import Run
    from pytest_verdict.reports.saving import Outputs
    from pytest_verdict.reports.terminal import summary_lines

    withdraw_reports(settings, arguments.files)
    outputs = Outputs(settings, arguments.files)
    parts = [Run.read(path) for path in arguments.files]
    run = merge_runs(parts, label=settings.label, baseline=outputs.baseline)
    written, problems = outputs.write(run)
    details = [
        f"gate[{gate.id}]: {detail}"
        for suite in run.suites
        for gate in suite.gates
        for detail in gate.details
    ]
    failures = [f"Failed: {test}" for test in run.other_failures]
    summary = [line.text for line in summary_lines(run)]
    _print([*details, *failures, *summary, *written, *problems])
    is_cut = any(suite.plan.selection == "partial" for suite in run.suites)
    return 0 if run.is_green and not (is_cut or problems) else 1


def _accept(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.analysis.known import accept
    from pytest_verdict.suites.discovery import known_path, read_known, write_known

    run = _find(arguments.reference, settings)
    suites = [s for s in run.suites if s.cases and s.plan.kind in ("cases", "comparison")]
    if not suites:
        raise InputError(
            f"Run {run.run_id} judged no suite, and only a suite's failures can be accepted.",
            remedy="Run `pytest --evals` on a suite first.",
        )
    for suite in suites:
        if not (file := settings.root / suite.name.partition("::")[0]).exists():
            remedy = "Run this in the project that made the run."
            raise InputError("This suite is not here.", remedy=remedy, where=shown_path(file))
    paths = {suite.name: known_path(suite.name, settings.root) for suite in suites}
    # All are read before any is written, so that a damaged one leaves nothing half done.
    files = {name: read_known(path) for name, path in paths.items()}
    refused = [f"{test}: it failed outside its scores" for test in run.other_failures]
    for suite in run.suites:
        if suite.name not in paths:
            red = (case for case in suite.cases if case.outcome in ("failed", "error"))
            refused += [f"{suite.name}::{case.id}: it is not a suite's case" for case in red]
            continue
        before = files[suite.name]
        done = accept(suite, before or {})
        refused += [f"{suite.name}::{name}: {why}" for name, why in done.refused.items()]
        if before is None and not done.entries:
            _print([f"{suite.name} has no failures to accept."])
            continue
        if done.entries != before:
            write_known(paths[suite.name], done.entries)
        _print([f"{shown_path(paths[suite.name])}: {_changes(before or {}, done.entries)}"])
        for gate in suite.gates:
            if gate.status == "failed" and gate.kind in ("mean", "pass_rate"):
                still = f"gate[{gate.id}] counts known failures too, and will still fail"
                _print([f"  {still}: {gate.headline}. Lower or remove it."])
    _print(f"Not accepted: {line}" for line in at_most(refused))
    return 1 if refused else 0


def _changes(before: "KnownFailures", after: "KnownFailures") -> str:
    old, new = (
        {f"{name} on {metric}": entry for name in known for metric, entry in known[name].items()}
        for known in (before, after)
    )
    changes = {
        "added": [key for key in new if key not in old],
        "updated": [key for key in new if key in old and new[key] != old[key]],
        "dropped": [key for key in old if key not in new],
    }
    said = (f"\n  {what}: {some(keys)}" for what, keys in changes.items() if keys)
    return count(len(new), "known failure") + "".join(said)
