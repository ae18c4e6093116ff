"""`verdict metric`: list the metrics, or write a new one in plain words."""

import argparse
import json
import os
from contextlib import closing
from pathlib import Path

from pytest_verdict.cli.options import JUDGING, add_settings
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line, printable


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("metric", help="list the metrics, or write one in plain words")
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    listing = actions.add_parser("list", help="show every metric, its fields and its judges")
    listing.add_argument("--json", action="store_true", help="print the list as JSON")
    listing.set_defaults(run=_list)

    new = actions.add_parser("new", help="have the judge write steps, and save them for review")
    add = new.add_argument
    add("name", metavar="NAME")
    add("--criteria", required=True, metavar="TEXT", help="what a good output is like")
    add("--example", action="append", metavar="TEXT", help="an example, in words; repeatable")
    add("--good", action="append", default=[], metavar="TEXT", help="a good output; repeatable")
    add("--bad", action="append", default=[], metavar="TEXT", help="a bad output; repeatable")
    add("--step", action="append", metavar="TEXT", help="a step of your own; repeatable")
    add("--field", action="append", metavar="FIELD", help="a field for the judge; repeatable")
    add("--threshold", metavar="SCORE", help="the score at which a case passes (default: 0.7)")
    add("--overwrite", action="store_true", help="replace a metric of this name")
    add_settings(new, *JUDGING)
    new.set_defaults(run=_new)


def _list(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.reports.terminal import table
    from pytest_verdict.suites.metric_list import list_metrics

    metrics = list_metrics(settings.root, Path.cwd())
    if args.json:
        print(json.dumps([metric._asdict() for metric in metrics], indent=2))
        return 0
    rows = [["metric", "threshold", "judges", "fields"]]
    for metric in metrics:
        judges = ", ".join(metric.judges) or "none needed"
        fields = ", ".join(metric.needs).replace("|", " or ")
        rows.append([metric.name, f"{metric.threshold:g}", judges, fields])
    heading, *lines = table(rows, "")
    print(heading)
    for metric, line in zip(metrics, lines, strict=True):
        options = f" Options: {', '.join(metric.options)}." if metric.options else ""
        file = f" ({os.path.relpath(metric.path)}, version {metric.version})" if metric.path else ""
        print(printable(f"{line}\n    {one_line(metric.description, 200)}{options}{file}"))
    print("\nchat is any PROVIDER:MODEL, and jev+chat is jev with a --decomposer.")
    print(
        "Define a metric of your own (G-Eval) with `verdict metric new`, or `criteria:` in a suite."
    )
    return 0


def _new(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.suites.judge import BoundJudge
    from pytest_verdict.suites.runtime import Runtime

    rated = [{"output": text, "score": 1} for text in args.good]
    rated += [{"output": text, "score": 0} for text in args.bad]
    keys = {
        "criteria": args.criteria,
        "examples": [*(args.example or ()), *rated],
        "steps": args.step,
        "fields": args.field,
        "threshold": args.threshold,
    }
    with closing(Runtime(settings)) as runtime:
        name, path, definition = BoundJudge(runtime).author(
            args.name, keys, overwrite=args.overwrite
        )
    print(f"Saved {name}, version {definition.version}, in {os.path.relpath(path)}:")
    for number, step in enumerate(definition.steps or (), 1):
        print(f"  {number}. {one_line(step, 1000)}")
    print(f"Review and commit it. A suite uses it with `metrics: [{name}]`.")
    return 0
