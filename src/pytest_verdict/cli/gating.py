"""The commands that decide what passes: `merge`."""

import argparse
from pathlib import Path

from pytest_verdict.cli.options import Commands, add_settings
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import printable


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("merge", help="join the result files of shards, and apply gates")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    add_settings(parser, "json", "html", "markdown", "label", "baseline", "store")
    parser.set_defaults(run=_run_merge)


def _run_merge(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.analysis.shards import merge_runs
    from pytest_verdict.core.run import Run
    from pytest_verdict.reports.terminal import summary_lines
    from pytest_verdict.reports.write import Outputs

    outputs = Outputs(settings)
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
    return 0 if run.verdict == "passed" and not problems else 1
