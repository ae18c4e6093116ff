"""`verdict ground`: check a text against a web page."""

import argparse
from contextlib import closing

from pytest_verdict.cli.check import show, text_or_stdin
from pytest_verdict.cli.options import JUDGING, add_settings
from pytest_verdict.core.settings import Settings


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("ground", help="check that a web page supports a text")
    add = parser.add_argument
    add("url", metavar="URL")
    add(
        "--output", required=True, metavar="TEXT", help="the text to check, or - for standard input"
    )
    add("--question", metavar="TEXT", help="what the text answers")
    add("--threshold", metavar="SHARE", help="the share of claims that must hold (default: 1)")
    add("--json", action="store_true", help="print the result as JSON")
    add_settings(parser, *JUDGING)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.suites.grounding import page_case
    from pytest_verdict.suites.judge import BoundJudge
    from pytest_verdict.suites.runtime import Runtime

    case = page_case(args.url, text_or_stdin(args.output) or "", args.question)
    with closing(Runtime(settings)) as runtime:
        judge = BoundJudge(runtime)
        result = judge.evaluate(case, {"faithfulness": args.threshold})
        return show(result, judge.notes, as_json=args.json)
