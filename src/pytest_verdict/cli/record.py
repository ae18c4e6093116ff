"""`verdict record`: author, list and export eval records."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_verdict.cli import record_output
from pytest_verdict.cli.options import JUDGING, Commands, add_settings, whole_number
from pytest_verdict.core.errors import InputError, VerdictError, suggest
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import printable

if TYPE_CHECKING:
    from pytest_verdict.engine.judge import Judge
    from pytest_verdict.records.responses import Result
    from pytest_verdict.records.store import RecordStore


_OPERATIONS = {"set": dict, "append": dict, "unset": list}
# Text whatever it looks like, so that `--append metadata.tags=2024` does as it says.
_TEXT_FIELDS = (
    *("prompt", "context", "choices", "captures", "metadata.domain", "metadata.tags"),
    *("grader.correct", "grader.pattern"),
)
_DATA_FIELDS = (
    *("grader", "metadata", "metadata.source_provenance", "verification", "verification.evidence"),
    *("discrimination", "discrimination.positive", "discrimination.negative"),
)
_ANSWER_FIELDS = (
    *("gold", "discrimination.positive", "discrimination.negative", "grader.expected"),
    "verification.evidence.computed",
)

Action = Callable[["RecordStore", argparse.Namespace, Settings], "Result"]
_REFUSED = 2
_DATA = "JSON, a JSON or YAML file, or - for standard input"


def mapping(given: str, grader: object = None) -> dict[str, Any]:
    """JSON itself, the path of a JSON or YAML file, or `-` for standard input.

    `grader` is that of the draft, if this is a patch.
    """
    from pytest_verdict.records.encoding import MAX_RECORD_BYTES, check_size, parse, read_file

    where = place_of(given)
    if given == "-":
        check_size(len(content := sys.stdin.buffer.read(MAX_RECORD_BYTES + 1)), where)
        data = parse(content, where)
    elif where is None:
        data = parse(given)
    elif given.lower().endswith((".yaml", ".yml")):
        from pytest_verdict.datasets.yaml import read_yaml

        data = read_yaml(Path(given))
        if isinstance(data, dict):
            data = _typed(data, "", _text_fields(data.get("grader", grader)))
    else:
        data = parse(read_file(given), where)
    if not isinstance(data, dict):
        raise InputError("This is not one mapping of fields.", remedy="Give one.", where=where)
    return data


def _text_fields(grader: object) -> tuple[str, ...]:
    takes_data = isinstance(grader, dict) and grader.get("kind") in ("numeric", "json_match")
    return _TEXT_FIELDS if takes_data else _TEXT_FIELDS + _ANSWER_FIELDS


def _typed(value: Any, path: str, text_fields: tuple[str, ...]) -> Any:
    """YAML's numbers and booleans, except where text is meant: the version 3.10 is not 3.1."""
    from pytest_verdict.datasets.yaml import typed

    if isinstance(value, dict):
        prefix = "" if path in ("", *_OPERATIONS) else f"{path}."
        return {key: _typed(item, prefix + key, text_fields) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, path, text_fields) for item in value]
    return str(value) if isinstance(value, str) and path in text_fields else typed(value)


def place_of(given: str) -> str | None:
    return "standard input" if given == "-" else None if given.lstrip()[:1] == "{" else given


def patch(arguments: argparse.Namespace, draft: Mapping[str, Any]) -> dict[str, Any]:
    given = mapping(arguments.patch, draft["grader"]) if arguments.patch else {}
    for name, value in given.items():
        if name not in _OPERATIONS:
            raise InputError(f"A patch has no {name!r}.", remedy=suggest(name, _OPERATIONS))
        if not isinstance(value, _OPERATIONS[name]):
            raise InputError("A patch is `set` and `append` as mappings, and `unset` as a list.")
    whole = {name: given.get(name, kind()) for name, kind in _OPERATIONS.items()}
    whole["set"].update(_assignment(text, draft, item=False) for text in arguments.set)
    for path, item in (_assignment(text, draft, item=True) for text in arguments.append):
        before = whole["append"].get(path, [])
        whole["append"][path] = [*before, item] if isinstance(before, list) else before
    whole["unset"] += arguments.unset
    return whole


def _assignment(text: str, draft: Mapping[str, Any], *, item: bool) -> tuple[str, Any]:
    path, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{text!r} has no value.", remedy="Write PATH=VALUE.")
    if path == "gold" or (item and path.startswith("discrimination.")):
        return path, answer(value, draft["grader"])
    data = _json_or_text(value)
    if isinstance(data, str) and value[:1] in ("{", "[") and path in _DATA_FIELDS:
        raise InputError(
            f"The value for {path} is not valid JSON.",
            remedy='Put names and text in double quotes, as in {"type": "note"}.',
        )
    is_list = isinstance(data, list) and not item and path.endswith("s")
    return path, value if path in _TEXT_FIELDS and not (is_list or value[:1] == '"') else data


def answer(text: str, grader: Mapping[str, Any]) -> Any:
    """An answer stays as typed, so 1.10 is not 1.1, unless its grader takes data."""
    kind, data = grader.get("kind"), _json_or_text(text)
    takes_data = (
        kind == "json_match"
        or (kind == "set_match" and isinstance(data, list))
        or (kind == "numeric" and type(data) in (int, float) and repr(data) == text)
    )
    return data if takes_data or isinstance(data, str) else text


def _json_or_text(text: str) -> Any:
    from pytest_verdict.records.encoding import parse

    try:
        return parse(text)
    except InputError:
        return text


@contextmanager
def judge_for(record: Mapping[str, Any], settings: Settings) -> Iterator["Judge | None"]:
    """The judge that the settings name, if this record has a use for one."""
    from pytest_verdict.graders import needs_chat_judge

    if not needs_chat_judge(record["grader"]):
        yield None
        return
    from pytest_verdict.engine.judge import Judge
    from pytest_verdict.engine.runtime import Runtime, scope

    with closing(Runtime(settings)) as runtime:
        outer, scope.runtime = scope.runtime, runtime
        try:
            yield Judge()
        finally:
            scope.runtime = outer


def add_commands(commands: Commands) -> None:
    record = commands.add_parser("record", help="author, list and export eval records")
    actions = record.add_subparsers(metavar="ACTION", required=True)

    def add(action: Action, help: str, *, takes_id: bool = False) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = actions.add_parser(action.__name__[1:], help=help)
        if takes_id:
            parser.add_argument("id", metavar="ID")
        parser.add_argument("--folder", help="default: EVALS_DATA_DIR, or ./evals-data")
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        parser.set_defaults(run=partial(_run_record, action))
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


def _run_record(action: Action, arguments: argparse.Namespace, settings: Settings) -> int:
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
        return store.create(**mapping(arguments.draft))
    except VerdictError as error:
        error.where = error.where or place_of(arguments.draft)
        raise


def _show(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    return store.get(arguments.id)


def _revise(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    return store.revise(arguments.id, **patch(arguments, store.get(arguments.id).record))


def _discard(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    return store.discard(arguments.id)


def _check(store: "RecordStore", arguments: argparse.Namespace, _: Settings) -> "Result":
    if arguments.grader.startswith("ev_") and "." not in arguments.grader:
        record = store.get(arguments.grader).record
    else:
        record = {"grader": mapping(arguments.grader)}
    return store.check(
        record["grader"],
        [answer(text, record["grader"]) for text in arguments.candidates],
        gold=record.get("gold") if arguments.gold is None else arguments.gold,
        choices=arguments.choices or record.get("choices"),
    )


def _submit(store: "RecordStore", arguments: argparse.Namespace, settings: Settings) -> "Result":
    with judge_for(store.get(arguments.id).record, settings) as judge:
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
