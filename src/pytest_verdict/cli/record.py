"""`verdict record`: author, list and export eval records."""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_verdict.cli.options import JUDGING, Commands, add_settings, whole_number
from pytest_verdict.core.errors import InputError, VerdictError, suggest
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, one_line, printable

if TYPE_CHECKING:
    from pytest_verdict.records import responses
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

_REFUSED = 2
_DATA = "JSON, a JSON or YAML file, or - for standard input"


def add_commands(commands: Commands) -> None:
    record = commands.add_parser("record", help="author, list and export eval records")
    actions = record.add_subparsers(metavar="ACTION", required=True)

    def add(action: str, help: str, *, takes_id: bool = False) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = actions.add_parser(action, help=help)
        if takes_id:
            parser.add_argument("id", metavar="ID")
        parser.add_argument("--folder", help="default: EVALS_DATA_DIR, or ./evals-data")
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        parser.set_defaults(run=_run_record, action=action)
        return parser

    add("schema", "show what a draft needs").add_argument("task_type", metavar="TASK_TYPE")
    add("create", "save a draft").add_argument("draft", metavar="DRAFT", help=_DATA)
    add("show", "print a record", takes_id=True)

    revise = add("revise", "change a draft's fields by dotted path", takes_id=True)
    value = "the value is JSON if it parses as such, and otherwise text"
    many: dict[str, Any] = {"action": "append", "default": []}
    revise.add_argument("--set", metavar="PATH=VALUE", help=value, **many)
    revise.add_argument("--append", metavar="PATH=ITEM", help="add one item to a list", **many)
    revise.add_argument("--unset", metavar="PATH", help="remove an optional field", **many)
    revise.add_argument("--patch", help=f"set, append and unset together, as {_DATA}")

    add("discard", "delete a draft", takes_id=True)

    check = add("check", "try a grader on some answers")
    check.add_argument("grader", metavar="GRADER", help=f"a record's id, or a grader as {_DATA}")
    dashed = "put -- before the answers if one starts with a dash, as -1/2 does"
    check.add_argument("candidates", metavar="ANSWER", nargs="+", help=dashed)
    check.add_argument("--gold", help="for exact_match")
    check.add_argument("--choice", dest="choices", help="for mcq; repeatable", **many)

    submit = add("submit", "freeze a draft that passes the gate", takes_id=True)
    submit.add_argument("--confirm", action="store_true", help="show the draft, and ask first")
    add_settings(submit, *JUDGING)

    listing = add("list", "list the records, the newest first")
    listing.add_argument("--status", choices=["draft", "submitted"])
    listing.add_argument("--limit", type=whole_number(1), default=50, help="default: 50")
    export = add("export", "export the submitted records")
    export.add_argument("format", metavar="FORMAT", help="jsonl, csv, inspect or lm-eval")
    export.add_argument(
        "--output", type=Path, metavar="PATH", help="default: a new one in exports/"
    )
    for parser in (listing, export):
        for flag in ("--domain", "--task-type", "--tag"):
            parser.add_argument(flag)


def _run_record(arguments: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.records.store import RecordStore

    try:
        result = _act(RecordStore(arguments.folder), arguments, settings)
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
        print(printable("\n".join(_lines(result))))
    return 0


def _act(
    store: "RecordStore", arguments: argparse.Namespace, settings: Settings
) -> "responses.Result":
    filters = {name: getattr(arguments, name, None) for name in ("domain", "task_type", "tag")}
    match arguments.action:
        case "schema":
            return store.schema(arguments.task_type)
        case "create":
            try:
                return store.create(**_mapping(arguments.draft))
            except VerdictError as error:
                error.where = error.where or _place_of(arguments.draft)
                raise
        case "show":
            return store.get(arguments.id)
        case "revise":
            return store.revise(arguments.id, **_patch(arguments, store.get(arguments.id).record))
        case "discard":
            return store.discard(arguments.id)
        case "check":
            return _check(store, arguments)
        case "submit":
            return _submit(store, arguments, settings)
        case "list":
            return store.list(status=arguments.status, limit=arguments.limit, **filters)
    return store.export(arguments.format, path=arguments.output, **filters)


def _check(store: "RecordStore", arguments: argparse.Namespace) -> "responses.Result":
    if arguments.grader.startswith("ev_") and "." not in arguments.grader:
        record = store.get(arguments.grader).record
    else:
        record = {"grader": _mapping(arguments.grader)}
    return store.check(
        record["grader"],
        [_answer(text, record["grader"]) for text in arguments.candidates],
        gold=record.get("gold") if arguments.gold is None else arguments.gold,
        choices=arguments.choices or record.get("choices"),
    )


def _submit(
    store: "RecordStore", arguments: argparse.Namespace, settings: Settings
) -> "responses.Result":
    from pytest_verdict.records.verify import needs_judge

    with ExitStack() as stack:
        judge = confirmed = None
        if needs_judge(store.get(arguments.id).record):
            from pytest_verdict.engine.judge import BoundJudge
            from pytest_verdict.engine.runtime import Runtime

            judge = BoundJudge(stack.enter_context(closing(Runtime(settings))))
        if arguments.confirm or store.requires_confirmation:
            draft = store.prepare(arguments.id, judge=judge)
            question = f"{printable(draft.summary)}\nSubmit? [y/N] "
            print(question, end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                remedy = "Answer y to submit it."
                raise InputError("It was not confirmed.", remedy=remedy, reason="submit_declined")
            confirmed = draft.draft_hash
        return store.submit(arguments.id, judge=judge, confirmed=confirmed)


def _mapping(given: str, grader: object = None) -> dict[str, Any]:
    """JSON itself, the path of a JSON or YAML file, or `-` for standard input.

    `grader` is that of the draft, if this is a patch.
    """
    from pytest_verdict.records.encoding import MAX_RECORD_BYTES, check_size, parse, read_file

    where = _place_of(given)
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
    from pytest_verdict.datasets.values import typed

    if isinstance(value, dict):
        prefix = "" if path in ("", *_OPERATIONS) else f"{path}."
        return {key: _typed(item, prefix + key, text_fields) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, path, text_fields) for item in value]
    return str(value) if isinstance(value, str) and path in text_fields else typed(value)


def _place_of(given: str) -> str | None:
    return "standard input" if given == "-" else None if given.lstrip()[:1] == "{" else given


def _patch(arguments: argparse.Namespace, draft: Mapping[str, Any]) -> dict[str, Any]:
    given = _mapping(arguments.patch, draft["grader"]) if arguments.patch else {}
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
        return path, _answer(value, draft["grader"])
    data = _json_or_text(value)
    if isinstance(data, str) and value[:1] in ("{", "[") and path in _DATA_FIELDS:
        raise InputError(
            f"The value for {path} is not valid JSON.",
            remedy='Put names and text in double quotes, as in {"type": "note"}.',
        )
    is_list = isinstance(data, list) and not item and path.endswith("s")
    return path, value if path in _TEXT_FIELDS and not (is_list or value[:1] == '"') else data


def _answer(text: str, grader: Mapping[str, Any]) -> Any:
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


def _lines(result: "responses.Result") -> Iterator[str]:
    """The result for a person."""
    from pytest_verdict.records import responses

    match result:
        case responses.Schema():
            yield f"{result.task_type}: {result.summary}\n"
            yield f"gold      {result.gold_shape}"
            yield f"grader    {', '.join(result.grader_kinds)}. {result.notes}"
            yield f"required  {', '.join(result.required_fields)}"
            yield f"optional  {', '.join(result.optional_fields)}"
            yield f"\nFor example:\n{_json(result.example, indent=2)}"
        case responses.Created():
            yield f"Created the draft {result.draft_id}."
            yield from _feedback(result, result.normalized_record)
            yield f"\nTo review it:\n{result.review_protocol}"
            yield f"\nFor an independent verifier:\n{result.suggested_subagent_prompt}"
        case responses.Revised():
            yield f"Revised the draft {result.record['id']}."
            for change in result.changed:
                before, after = _short(change.before), _short(change.after)
                yield f"  {change.op} {change.path}: {before} -> {after}"
            yield from _feedback(result, result.record)
        case responses.Found():
            yield _json(result.record, indent=2)
            if result.problem:
                yield f"Not to be trusted: {result.problem}"
        case responses.Discarded():
            yield f"Discarded the draft {result.id}."
        case responses.CheckResults():
            for one in result.results:
                yield f"{'pass' if one.passed else 'fail'}  {_short(one.candidate)}  {one.detail}"
            yield f"{result.pass_count} of {len(result.results)} pass."
        case responses.Submitted():
            yield from _submitted(result)
        case responses.Listing():
            yield from _listing(result)
        case responses.Exported():
            size = f"{count(result.record_count, 'record')} ({count(result.bytes, 'byte')})"
            yield f"Exported {size} to {result.path}"
            yield from (f"  {line}" for line in result.preview.splitlines())
            if result.left_out:
                yield f"Left out {count(len(result.left_out), 'record')}:"
                yield from (f"  {one.id}: {one.why}" for one in result.left_out)


def _feedback(result: "responses.Feedback", record: Mapping[str, Any]) -> Iterator[str]:
    checks, cases = result.server_checks, record["discrimination"]
    if record["grader"]["kind"] != "llm_rubric":
        trials = [("gold", record["gold"], checks.gold_passes_grader)]
        for role, held in (
            ("positive", checks.positives_pass),
            ("negative", checks.negatives_rejected),
        ):
            trials += [(role, case, holds) for case, holds in zip(cases[role], held, strict=False)]
        for role, case, holds in trials:
            yield f"  {'ok' if holds else 'WRONG':<6}{role:<9}{_short(case)}"
    yield from (f"Warning: {warning}" for warning in result.warnings)
    yield "It is ready to submit." if checks.ready_to_submit else "Before it can be submitted:"
    yield from (f"  - {needed}" for needed in result.required_before_submit)
    if not record["verification"]["evidence"]:
        note = _json({"type": "note", "text": "HOW IT WAS CHECKED"})
        yield f"    verdict record revise {record['id']} --append 'verification.evidence={note}'"


def _submitted(result: "responses.Submitted") -> Iterator[str]:
    run = result.grader_run
    yield f"Submitted {result.id} as {result.path}"
    if run.server_verified:
        yield f"  gold {run.gold}, positives {run.positives}, negatives {run.negatives}"
    else:
        yield "  Its rubric was not run, for want of a chat judge, so it rests on its verification."
    yield f"  verified by {result.verification.decorrelated_by}"
    yield from (f"Warning: {warning}" for warning in result.warnings)


def _listing(result: "responses.Listing") -> Iterator[str]:
    rows = [["id", "status", "task type", "created", "domain", "tags"]]
    for row in result.records:
        cells = (row.id, row.status, row.task_type, row.created_at[:10], row.domain)
        rows.append([one_line(cell, 50) for cell in (*cells, ", ".join(row.tags))])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells_of_row in rows if result.records else []:
        yield "  ".join(map(str.ljust, cells_of_row, widths)).rstrip()
    total = count(result.total_count, "record")
    yield (
        f"The newest {result.shown} of {total}; --limit shows more." if result.truncated else total
    )
    yield from (f"Unreadable: {one.why}" for one in result.unreadable)


def _short(value: object) -> str:
    return one_line(_json(value), 60)


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
