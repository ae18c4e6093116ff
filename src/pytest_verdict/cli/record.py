"""`verdict record`: author, list and export eval records."""

import argparse
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_verdict.cli import record_input, record_output
from pytest_verdict.cli.options import JUDGING, add_settings, whole_number
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import printable

if TYPE_CHECKING:
    from pytest_verdict.records.results import Result
    from pytest_verdict.records.store import RecordStore

Action = Callable[["RecordStore", argparse.Namespace, Settings], "Result"]
_REFUSED = 2
_DATA = "JSON, a JSON or YAML file, or - for standard input"


def add_parser(commands: Any) -> None:
    record = commands.add_parser("record", help="author, list and export eval records")
    actions = record.add_subparsers(metavar="ACTION", required=True)

    def add(action: Action, help: str, *, takes_id: bool = False) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = actions.add_parser(action.__name__[1:], help=help)
        if takes_id:
            parser.add_argument("id", metavar="ID")
        parser.add_argument("--folder", help="default: EVALS_DATA_DIR, or ./evals-data")
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        parser.set_defaults(run=partial(_run, action))
        return parser

    add(_schema, "show what a draft needs").add_argument("task_type", metavar="TASK_TYPE")
    add(_create, "save a draft").add_argument("draft", metavar="DRAFT", help=_DATA)
    add(_show, "print a record", takes_id=True)

    revise = add(_revise, "change a draft's fields by dotted path", takes_id=True)
    value = "the value is JSON if it parses as such, and otherwise text"
    many: dict[str, Any] = {"action": "append", "default": []}
    revise.add_argument("--set", metavar="PATH=VALUE", help=value, **many)
    revise.add_argument("--append", metavar="PATH=ITEM", help="add one item to a list", **many)
    revise.add_argument("--unset", metavar="PATH", help="remove an optional field", **many)
    revise.add_argument("--patch", help=f"set, append and unset together, as {_DATA}")

    add(_discard, "delete a draft", takes_id=True)

    check = add(_check, "try a grader on some answers")
    check.add_argument("grader", metavar="GRADER", help=f"a record's id, or a grader as {_DATA}")
    dashed = "put -- before the answers if one starts with a dash, as -1/2 does"
    check.add_argument("candidates", metavar="ANSWER", nargs="+", help=dashed)
    check.add_argument("--gold", help="for exact_match")
    check.add_argument("--choice", dest="choices", help="for mcq; repeatable", **many)

    submit = add(_submit, "freeze a draft that passes the gate", takes_id=True)
    submit.add_argument("--confirm", action="store_true", help="show the draft, and ask first")
    add_settings(submit, *JUDGING)

    listing = add(_list, "list the records, the newest first")
    listing.add_argument("--status", choices=["draft", "submitted"])
    listing.add_argument("--limit", type=whole_number(1), default=50, help="default: 50")
    export = add(_export, "export the submitted records")
    export.add_argument("format", metavar="FORMAT", help="jsonl, csv, inspect or lm-eval")
    export.add_argument(
        "--output", type=Path, metavar="PATH", help="default: a new one in exports/"
    )
    for parser in (listing, export):
        for flag in ("--domain", "--task-type", "--tag"):
            parser.add_argument(flag)


def _run(action: Action, arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.records.store import RecordStore

    try:
        result = action(RecordStore(arguments.folder), arguments, settings)
    except VerdictError as error:
        if not arguments.json:
            if error.reason != InputError.reason:
                error.remedy = f"{error.remedy} ({error.reason})".lstrip()
            raise
        refusal = {"reason": error.reason, "message": str(error), "hint": error.remedy}
        print(json.dumps({"error": refusal}, indent=2))
        return _REFUSED
    if arguments.json:
        print(json.dumps(result.model_dump(), indent=2))
    else:
        print(printable("\n".join(record_output.lines(result))))
    return 0


def _schema(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    return store.schema(arguments.task_type)


def _create(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    try:
        return store.create(**record_input.mapping(arguments.draft))
    except VerdictError as error:
        error.where = error.where or record_input.place_of(arguments.draft)
        raise


def _show(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    return store.get(arguments.id)


def _revise(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    return store.revise(
        arguments.id, **record_input.patch(arguments, store.get(arguments.id).record)
    )


def _discard(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    return store.discard(arguments.id)


def _check(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    if arguments.grader.startswith("ev_") and "." not in arguments.grader:
        record = store.get(arguments.grader).record
    else:
        record = {"grader": record_input.mapping(arguments.grader)}
    return store.check(
        record["grader"],
        [record_input.answer(text, record["grader"]) for text in arguments.candidates],
        gold=record.get("gold") if arguments.gold is None else arguments.gold,
        choices=arguments.choices or record.get("choices"),
    )


def _submit(store: "RecordStore", arguments: argparse.Namespace, settings: Settings) -> "Result":
    with record_input.judge_for(store.get(arguments.id).record, settings) as judge:
        if not (arguments.confirm or store.requires_confirmation):
            return store.submit(arguments.id, judge=judge)
        prepared = store.prepare(arguments.id, judge=judge)
        print(f"{printable(prepared.summary)}\nSubmit? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            remedy = "Answer y to submit it."
            raise InputError("It was not confirmed.", remedy=remedy, reason="submit_declined")
        return store.submit(arguments.id, judge=judge, confirmed=prepared.draft_hash)


def _list(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    return store.list(status=arguments.status, limit=arguments.limit, **_filters(arguments))


def _export(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    return store.export(arguments.format, path=arguments.output, **_filters(arguments))


def _filters(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("domain", "task_type", "tag")}
