"""`verdict check`: score one case."""

import argparse
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_verdict.cli.options import JUDGING, add_settings
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, one_line, printable

if TYPE_CHECKING:
    from pytest_verdict.core.case import Case
    from pytest_verdict.core.results import CaseResult


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("check", help="score one case; exit 0 only if it passes")
    add = parser.add_argument
    add("--input", "--question", metavar="TEXT", help="what was asked")
    add("--output", "--answer", metavar="TEXT", help="the text to judge, or - for standard input")
    add("--expected", metavar="TEXT", help="the reference answer")
    add("--context", action="append", default=[], metavar="TEXT", help="a passage; repeatable")
    add(
        "--context-file",
        action="append",
        dest="context",
        type=Path,
        metavar="PATH",
        help="a passage from a file; repeatable",
    )
    add("--case", metavar="FILE_OR_JSON", help="a golden set of one row, for any other field")
    add(
        "--metric",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="repeatable (default: faithfulness and answer_relevancy, where the case allows)",
    )
    add("--criteria", metavar="TEXT", help="also judge by these criteria, in plain words")
    add("--json", action="store_true", help="print the result as JSON")
    add_settings(parser, *JUDGING)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.suites.judge import BoundJudge
    from pytest_verdict.suites.runtime import Runtime

    case = _case(args)
    with closing(Runtime(settings)) as runtime:
        judge = BoundJudge(runtime, folder=Path.cwd())
        result = judge.evaluate(case, _metrics(args, case))
        return show(result, judge.notes, as_json=args.json)


def _case(args: argparse.Namespace) -> "Case":
    from pytest_verdict.core.case import Case
    from pytest_verdict.datasets import load_cases
    from pytest_verdict.datasets.files import decode, read_bytes

    inline = "json" if (args.case or "").lstrip().startswith(("{", "[")) else None
    case, *others = load_cases(args.case, format=inline) if args.case else [Case()]
    if others:
        problem = f"--case holds {count(len(others) + 1, 'case')}."
        raise InputError(problem, remedy="Give one, or run them all with `pytest --evals`.")
    passages = [decode(read_bytes(p), p) if isinstance(p, Path) else p for p in args.context]
    given = {
        "input": args.input,
        "actual_output": text_or_stdin(args.output),
        "expected_output": args.expected,
        "retrieval_context": passages or None,
    }
    return case.replace(**{name: value for name, value in given.items() if value is not None})


def _metrics(args: argparse.Namespace, case: "Case") -> dict[str, Any]:
    from pytest_verdict.datasets.values import Unquoted
    from pytest_verdict.metrics.checks import spelt_out
    from pytest_verdict.metrics.registry import find_metric

    values: dict[str, list[str]] = {}
    for text in args.metric:
        name, equals, value = text.partition("=")
        values.setdefault(name.strip(), []).extend([Unquoted(value)] if equals else [])
    # A check that is named twice looks for both texts.
    entries: dict[str, Any] = {
        name: spelt_out(name, given if given[1:] else next(iter(given), None))
        for name, given in values.items()
    }
    if args.criteria is not None:
        entries["criteria"] = {"criteria": args.criteria, "threshold": entries.get("criteria")}
    if entries:
        return entries
    usual = map(
        find_metric, ["faithfulness", "answer_relevancy", *(["grader"] * bool(case.grader))]
    )
    if fitting := [metric.name for metric in usual if metric and metric.has_fields(case)]:
        return dict.fromkeys(fitting)
    remedy = "Give --output, with --context, --input or --metric."
    raise InputError("There is nothing to check.", remedy=remedy)


def text_or_stdin(given: str | None) -> str | None:
    from pytest_verdict.datasets.files import decode

    return decode(sys.stdin.buffer.read(), "standard input") if given == "-" else given


def show(result: "CaseResult", notes: list[str], *, as_json: bool) -> int:
    """Print the result, and return the exit status: 0 only for a case that passed."""
    from pytest_verdict.reports.wording import usage_line

    if as_json:
        print(result.model_dump_json(indent=2, ensure_ascii=True))
        return int(result.outcome != "passed")
    lines = []
    for name, score in result.scores.items():
        figure = "" if score.value is None else f" {score.value:.2f} (needs {score.threshold:g})"
        lines.append(f"{name} {score.status.replace('_', ' ')}{figure}: {score.reason}")
        for claim in (claim for claim in score.claims if claim.faulty):
            lines.append(f'  {claim.verdict}: "{one_line(claim.text, 250)}"')
            reasons = (("because", claim.justification), ("evidence", claim.evidence))
            lines += [f"    {label}: {one_line(text, 250)}" for label, text in reasons if text]
    if result.blame:
        from pytest_verdict.suites.blame import EXPLANATIONS

        lines.append(f"Cause: {result.blame} ({EXPLANATIONS[result.blame]})")
    lines += [f"Note: {note}" for note in notes]
    lines.append(
        f"Verdict: {result.outcome.replace('_', ' ').upper()} ({usage_line(result.usage)})"
    )
    print(printable("\n".join(lines)))
    return int(result.outcome != "passed")
