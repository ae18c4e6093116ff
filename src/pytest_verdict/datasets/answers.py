"""Right answers and recorded outputs that are not plain text, and golds inside inputs."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pytest_verdict.core.case import told_by
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages, read_transcript
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.names import ANSWER_NAMES, GOLD_NAMES, field_named, fold_name
from pytest_verdict.datasets.values import Unquoted, typed

# A list under one of these names means that any one of its items is right.
_ANY_OF = re.compile(r"ideal|groundtruths|answers?$|^targets?$|^text$|acceptable")
# What may stand beside an answer without being part of it.
_BESIDE = {"modelidentifier", "model", "usage", "sources", "sourcedocuments", "answerstart"}
_ERROR_KEYS = {"error", "errors", "exception", "traceback", "errormessage"}
_DETAIL_KEYS = {"status", "statuscode", "code", "message", "detail", "type", "requestid", "success"}
_INDEX = re.compile(r"[0-9]{1,2}(\.0)?")


def texts_in(value: object) -> list[str] | None:
    """The items of a list of plain values, without the blank ones."""
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, list | tuple) or any(isinstance(i, Mapping | list) for i in items):
        return None
    texts = [cells.text(item) for item in items if not cells.is_missing(item)]
    return [text for text in texts if text.strip()]


def gold_fields(value: object, name: str, *, any_key: bool = False) -> dict[str, Any] | None:
    """The right answers in what stands under `name`, or `None` if it is data of another kind."""
    if isinstance(value, Mapping):
        if value.get("text") == [] and "answer_start" in value:
            return {"unanswerable": True}  # As SQuAD 2 says it.
        alone = next(iter(value.values())) if any_key and len(value) == 1 else None
        if isinstance(alone, str):
            return {"expected_output": cells.text(alone)}
        if said := _reply_in(value) or _reply_in(alone):
            return {"expected_output": said["actual_output"]}
        key = _answer_key(value, "expected_output", beside_anything=any_key)
        return None if key is None else gold_fields(value[key], key)
    if (texts := texts_in(value)) is None:
        if not isinstance(value, list):
            return {"expected_output": cells.text(value)}
        return {"expected_output": said["actual_output"]} if (said := _reply_in(value)) else None
    if _ANY_OF.search(fold_name(name)):
        return {"expected_output": texts[0], "acceptable": texts} if texts else {}
    if texts and (len(texts) == 1 or fold_name(name).endswith("facts")):
        return {"expected_output": "\n".join(texts)}
    return None


def output_fields(value: object, *, any_key: bool = False) -> dict[str, Any] | None:
    """What the system said, if that is wrapped in a response, in messages or under a usual key."""
    if said := _reply_in(value):
        return said
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Mapping):
        value = value[0]
    if not isinstance(value, Mapping):
        return None
    key = _answer_key(value, "actual_output", beside_anything=any_key)
    if key is None:
        return None
    if not isinstance(value[key], str):
        return output_fields(value[key])
    found: dict[str, Any] = {"actual_output": cells.text(value[key])}
    for name, passages in value.items():
        if field_named(str(name)) in ("context", "retrieval_context") and passages is not None:
            found["retrieval_context"] = cells.passages(passages)
    return found


def _reply_in(value: object) -> dict[str, Any] | None:
    """The last reply and the calls, if `value` is messages or a model's response."""
    with suppress(InputError):
        if holds_messages(value):
            told = told_by(read_transcript(typed(value)))
            if told["actual_output"] is not None:
                return {
                    name: told[name] for name in ("actual_output", "tools_called") if told[name]
                }
    return None


def _answer_key(value: Mapping[Any, Any], field: str, *, beside_anything: bool) -> str | None:
    names = (*ANSWER_NAMES, *(GOLD_NAMES if field == "expected_output" else ()))
    keys = [k for k in map(str, value) if fold_name(k) in names or field_named(k) == field]
    others = [k for k in map(str, value) if k not in keys and fold_name(k) not in _BESIDE]
    is_alone = all(field_named(k) in ("input", "context", "retrieval_context") for k in others)
    return keys[0] if len(keys) == 1 and (is_alone or beside_anything) else None


def is_no_answer(value: object) -> bool:
    """Whether a recorded output is only the trace of a call that failed."""
    if isinstance(value, str):
        return value.strip().lower() in ("nan", ".nan")
    if not isinstance(value, Mapping):
        return value == []
    filled = {fold_name(str(key)) for key, item in value.items() if item}
    return not value or (bool(filled & _ERROR_KEYS) and filled <= _ERROR_KEYS | _DETAIL_KEYS)


def take_gold_out(fields: dict[str, Any], gold_name: str) -> None:
    """Remove the right answer from an input that is data, and keep it if it is nowhere else."""
    given, gold = fields["input"], fields.get("expected_output")
    turns = given.get("messages") if isinstance(given, dict) else given
    if gold and isinstance(turns, list) and turns[1:]:
        if (said := _reply_in(turns[-1])) and said["actual_output"] == gold:
            fields["input"] = turns[:-1] if turns is given else {**given, "messages": turns[:-1]}
    elif isinstance(given, dict):
        fields["input"] = _without_gold(given, fields, fold_name(gold_name))


def _without_gold(given: dict[Any, Any], fields: dict[str, Any], gold_name: str) -> dict[Any, Any]:
    kept = {}
    for key, value in given.items():
        name = fold_name(str(key))
        may_be = (
            name in (*GOLD_NAMES, gold_name, "answer") or field_named(name) == "expected_output"
        )
        if may_be and value is not None:
            found = gold_fields(value, name) or {"expected_output": cells.text(value)}
            if name in GOLD_NAMES and "expected_output" not in fields:
                fields.update(found)
            gold = fields.get("expected_output")
            # A number in an input has lost its spelling, and the gold has not.
            if gold is not None and (
                found["expected_output"] == gold or typed(Unquoted(gold)) == value
            ):
                continue
        kept[key] = _without_gold(value, fields, gold_name) if isinstance(value, dict) else value
    return kept


def positions_to_choices(rows: Sequence[dict[str, Any]], first: int | None) -> str | None:
    """Replace golds that are positions among the choices by those choices.

    One row cannot tell if `2` is a position or a choice, nor where counting starts, but a file
    mostly can. `first` is the number of the first choice's column. Returns any doubt that is left.
    """
    if not all(_INDEX.fullmatch(row["expected_output"].strip()) for row in rows):
        return None
    if all(row["expected_output"].strip() in row["choices"] for row in rows):
        return None
    if all((row.get("actual_output") or "").strip().isdecimal() for row in rows):
        return None  # The system answers with positions too.
    positions = [(int(float(row["expected_output"])), len(row["choices"])) for row in rows]
    starts = [s for s in (0, 1) if all(s <= position < size + s for position, size in positions)]
    if not starts:
        return None
    start = first if first in starts else starts[0]
    for row, (position, _) in zip(rows, positions, strict=True):
        row["expected_output"] = row["choices"][position - start]
    if starts[1:] and first is None:
        return (
            "The expected outputs are read as positions among the choices, counted from 0. If they"
            " count from 1, write letters or the choices themselves."
        )
    return None


def with_references(steps: list[Any], references: object) -> list[Any] | None:
    """The script with a reference for each turn, as MT-Bench lists them. A blank one is none."""
    if not isinstance(references, list) or len(references) != len(steps):
        return None
    golds = ["" if each is None else cells.text(each) for each in references]
    return [
        {"expected_output": gold, **({"user": step} if isinstance(step, str) else step)}
        if gold.strip()
        else step
        for step, gold in zip(steps, golds, strict=True)
    ]
