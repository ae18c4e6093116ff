"""The commands that decide what passes: `merge` and `accept`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_verdict.cli.options import Commands, add_settings
from pytest_verdict.cli.runs import RUN_HELP
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import shown_path, withdraw_reports
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import at_most, count, printable, some

if TYPE_CHECKING:
    from pytest_verdict.core.plan import KnownFailures


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("merge", help="join the result files of shards, and apply gates")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    add_settings(
        parser, "json", "html", "markdown", "label", "baseline", "accept_baseline", "store"
    )
    parser.set_defaults(run=_run_merge)

    parser = commands.add_parser("accept", help="tolerate a run's failures, and fail on any other")
    parser.add_argument("reference", metavar="RUN", nargs="?", default="latest", help=RUN_HELP)
    add_settings(parser, "store")
    parser.set_defaults(run=_run_accept)


def _run_merge(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.analysis.shards import merge_runs
    from pytest_verdict.core.run import Run
    from pytest_verdict.reports.terminal import summary_lines
    from pytest_verdict.reports.write import Outputs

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
    print(printable("\n".join([*details, *failures, *summary, *written, *problems])))
    is_cut = any(suite.plan.selection == "partial" for suite in run.suites)
    return 0 if run.is_green and not (is_cut or problems) else 1


def _run_accept(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.analysis.known import accept
    from pytest_verdict.analysis.saved_runs import find_run
    from pytest_verdict.suites.known_file import known_path, read_known, write_known

    run = find_run(arguments.reference, settings)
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
            print(printable(f"{suite.name} has no failures to accept."))
            continue
        if done.entries != before:
            write_known(paths[suite.name], done.entries)
        print(printable(f"{shown_path(paths[suite.name])}: {_changes(before or {}, done.entries)}"))
        for gate in suite.gates:
            if gate.status == "failed" and gate.kind in ("mean", "pass_rate"):
                still = f"gate[{gate.id}] counts known failures too, and will still fail"
                print(printable(f"  {still}: {gate.headline}. Lower or remove it."))
    for line in at_most(refused):
        print(printable(f"Not accepted: {line}"))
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
