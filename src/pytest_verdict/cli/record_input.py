"""Reading the arguments of `verdict record`."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.settings import Settings

if TYPE_CHECKING:
    from pytest_verdict.suites.judge import Judge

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


def mapping(given: str, grader: object = None) -> dict[str, Any]:
    """JSON itself, the path of a JSON or YAML file, or `-` for standard input.

    `grader` is that of the draft, if this is a patch.
    """
    from pytest_verdict.records.documents import MAX_RECORD_BYTES, check_size, parse, read_file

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
    from pytest_verdict.records.documents import parse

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
    from pytest_verdict.suites.judge import Judge
    from pytest_verdict.suites.runtime import Runtime
    from pytest_verdict.suites.scope import scope

    with closing(Runtime(settings)) as runtime:
        outer, scope.runtime = scope.runtime, runtime
        try:
            yield Judge()
        finally:
            scope.runtime = outer
