"""The commands that score and describe metrics: `check`, `ground`, `metric` and `schema`."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_verdict.cli.options import JUDGING, Commands, add_settings
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, one_line, printable

if TYPE_CHECKING:
    from pytest_verdict.core.case import Case
    from pytest_verdict.core.run import CaseResult
    from pytest_verdict.engine.judge import BoundJudge


def add_commands(commands: Commands) -> None:
    _add_check(commands)
    _add_ground(commands)
    _add_metric(commands)
    schema = commands.add_parser("schema", help="print the JSON Schema of suite files")
    schema.set_defaults(run=_run_schema)


@contextmanager
def _judge(settings: Settings, folder: Path | None = None) -> "Iterator[BoundJudge]":
    from pytest_verdict.engine.judge import BoundJudge
    from pytest_verdict.engine.runtime import Runtime

    with closing(Runtime(settings)) as runtime:
        yield BoundJudge(runtime, folder=folder)


def _add_check(commands: Commands) -> None:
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
    add("--transcript", metavar="FILE_OR_JSON", help="a conversation or an agent's run, as JSON")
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
    parser.set_defaults(run=_run_check)


def _run_check(args: argparse.Namespace, settings: Settings) -> int:
    case = _case(args)
    with _judge(settings, Path.cwd()) as judge:
        return _show(judge.evaluate(case, _metrics(args, case)), judge.notes, as_json=args.json)


def _case(args: argparse.Namespace) -> "Case":
    from pytest_verdict.core.case import Case
    from pytest_verdict.datasets import load_cases
    from pytest_verdict.datasets.sources import decode, read_bytes

    inline = "json" if (args.case or "").lstrip().startswith(("{", "[")) else None
    case, *others = load_cases(args.case, format=inline) if args.case else [Case()]
    if others:
        problem = f"--case holds {count(len(others) + 1, 'case')}."
        raise InputError(problem, remedy="Give one, or run them all with `pytest --evals`.")
    passages = [decode(read_bytes(p), p) if isinstance(p, Path) else p for p in args.context]
    given = {
        "input": args.input,
        "actual_output": _text_or_stdin(args.output),
        "expected_output": args.expected,
        "retrieval_context": passages or None,
        "transcript": _transcript(args.transcript) if args.transcript else None,
    }
    return case.replace(**{name: value for name, value in given.items() if value is not None})


def _transcript(given: str) -> object:
    from pytest_verdict.datasets.sources import decode, read_bytes

    is_inline = given.lstrip().startswith(("{", "["))
    text = given if is_inline else _text_or_stdin(given) if given == "-" else None
    try:
        return json.loads(text or decode(read_bytes(Path(given)), given))
    except (ValueError, RecursionError) as error:
        where = "--transcript" if is_inline else given
        remedy = "Give a JSON list of messages."
        raise InputError(f"This is not JSON ({error}).", remedy=remedy, where=where) from None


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
    usual = ["faithfulness", "answer_relevancy", *(["grader"] if case.grader else [])]
    fitting = [name for name in usual if (metric := find_metric(name)) and metric.has_fields(case)]
    if fitting or case.checks:
        return dict.fromkeys(fitting)
    remedy = "Give --output, with --context, --input or --metric."
    raise InputError("There is nothing to check.", remedy=remedy)


def _text_or_stdin(given: str | None) -> str | None:
    from pytest_verdict.datasets.sources import decode

    return decode(sys.stdin.buffer.read(), "standard input") if given == "-" else given


def _show(result: "CaseResult", notes: list[str], *, as_json: bool) -> int:
    """Print the result, and return the exit status: 0 only for a case that passed."""
    from pytest_verdict.analysis.explain import faulty_claims, grounds, quoted_claim
    from pytest_verdict.analysis.outcomes import EXPLANATIONS
    from pytest_verdict.reports.wording import usage_line

    if as_json:
        print(result.model_dump_json(indent=2, ensure_ascii=True))
        return int(result.outcome != "passed")
    lines = []
    for name, score in result.scores.items():
        figure = "" if score.value is None else f" {score.value:.2f} (needs {score.threshold:g})"
        lines.append(f"{name} {score.status.replace('_', ' ')}{figure}: {score.reason}")
        for claim in faulty_claims(score):
            lines.append(f"  {quoted_claim(claim, 250)}")
            lines += [f"    {label}: {one_line(text, 250)}" for label, text in grounds(claim)]
    if result.blame:
        lines.append(f"Cause: {result.blame} ({EXPLANATIONS[result.blame]})")
    lines += [f"Note: {note}" for note in notes]
    lines.append(
        f"Verdict: {result.outcome.replace('_', ' ').upper()} ({usage_line(result.usage)})"
    )
    print(printable("\n".join(lines)))
    return int(result.outcome != "passed")


def _add_ground(commands: Commands) -> None:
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
    parser.set_defaults(run=_run_ground)


def _run_ground(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.datasets.web_pages import page_case

    case = page_case(args.url, _text_or_stdin(args.output) or "", args.question)
    with _judge(settings) as judge:
        result = judge.evaluate(case, {"faithfulness": args.threshold})
        return _show(result, judge.notes, as_json=args.json)


def _add_metric(commands: Commands) -> None:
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
    from pytest_verdict.engine.authored import list_metrics
    from pytest_verdict.reports.terminal import table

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
    rated = [{"output": text, "score": 1} for text in args.good]
    rated += [{"output": text, "score": 0} for text in args.bad]
    keys = {
        "criteria": args.criteria,
        "examples": [*(args.example or ()), *rated],
        "steps": args.step,
        "fields": args.field,
        "threshold": args.threshold,
    }
    with _judge(settings) as judge:
        name, path, definition = judge.author(args.name, keys, overwrite=args.overwrite)
    print(f"Saved {name}, version {definition.version}, in {os.path.relpath(path)}:")
    for number, step in enumerate(definition.steps or (), 1):
        print(f"  {number}. {one_line(step, 1000)}")
    print(f"Review and commit it. A suite uses it with `metrics: [{name}]`.")
    return 0


def _run_schema(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.suites.keys import SuiteSpec

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps({**dialect, **SuiteSpec.model_json_schema()}, indent=2))
    return 0
