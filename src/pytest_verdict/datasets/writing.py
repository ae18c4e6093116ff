"""Saving cases as a golden set that loads back as the same cases."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TextIO

from pytest_verdict.core.case import Case, told_by
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import write_whole
from pytest_verdict.datasets.assertions import assertion_columns
from pytest_verdict.datasets.cells import guarded, prompt_cell
from pytest_verdict.datasets.names import (
    ADDED,
    ALIASES,
    CHOICE_COLUMN,
    INPUT_JSON,
    LABEL_PREFIX,
    field_named,
    fold_name,
    is_listed,
)
from pytest_verdict.datasets.values import Unquoted, typed


def write_cases(cases: Iterable[Case], path: Path | str, format: Literal["jsonl", "csv"]) -> None:
    """Write `cases` to `path`. A file that is there is replaced only once the new one is whole."""
    if format not in _WRITERS:
        raise InputError(f"Cases cannot be saved as {format!r}.", remedy=suggest(format, _WRITERS))
    text = io.StringIO(newline="")
    _WRITERS[format]([row_of(case) for case in cases], text)
    write_whole(Path(path), text.getvalue().encode("utf-8", "replace"))


def row_of(case: Case) -> dict[str, Any]:
    row = {field: value for field in ALIASES if (value := getattr(case, field)) is not None}
    row |= {LABEL_PREFIX + metric: label for metric, label in case.metric_labels.items()}
    row["metadata"] = case.metadata
    if case.transcript:
        for field, told in told_by(case.transcript).items():
            if row.get(field) == told:
                row.pop(field, None)
        row["transcript"] = [turn.model_dump(exclude_defaults=True) for turn in case.transcript]
    if case.turns and row.keys() & {"input", "actual_output"}:
        # Beside these, a list of plain texts would not be read as a script.
        row["turns"] = [{"user": step} if isinstance(step, str) else step for step in case.turns]
    row |= {field: _as_typed(row[field]) for field in ("checks", "turns") if field in row}
    # The loader copies these columns into the metadata again.
    own = {field for field in ADDED if row.get(field)}
    row["metadata"] = {key: value for key, value in case.metadata.items() if key not in own}
    for field in ("tags", "critical", "unanswerable", "metadata"):
        if not row[field]:
            del row[field]
    return row


def _as_typed(value: object) -> object:
    """Unquoted scalars as numbers and booleans, unless that would change their spelling."""
    if isinstance(value, dict):
        return {key: _as_typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    is_kept = isinstance(value, Unquoted) and _json(typed(value)) == value.lower()
    return typed(value) if is_kept else value


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _write_jsonl(rows: list[dict[str, Any]], file: TextIO) -> None:
    file.writelines(_json(row) + "\n" for row in rows)


def _write_csv(rows: list[dict[str, Any]], file: TextIO) -> None:
    inputs_are_text = all(_is_plain_input(row.get("input", "")) for row in rows)
    flat = [_flat(row, inputs_are_text) for row in rows]
    used = dict.fromkeys(name for row in flat for name in row)
    order = ["id", "input", INPUT_JSON, *ALIASES]
    # A header needs a known name, even when no case has a value for one.
    names = list(dict.fromkeys(["id", *(name for name in order if name in used), *used]))
    file.write("\ufeff")  # Without the mark, Excel takes the file for the system's code page.
    # Rows end in LF: that tells the reader that any CRLF belongs to a cell's text.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([guarded(row[name]) if name in row else "" for name in names] for row in flat)


def _is_plain_input(value: object) -> bool:
    return isinstance(value, str) and prompt_cell(value) == value


def _has_meaning(column: str) -> bool:
    is_choice = bool(CHOICE_COLUMN.fullmatch(fold_name(column)))
    return bool(
        field_named(column) or is_listed(column) or is_choice or assertion_columns([column])
    )


def _flat(row: dict[str, Any], inputs_are_text: bool) -> dict[str, str]:
    """The row as text cells. Metadata gets columns of its own where they load back unchanged."""
    if not inputs_are_text and "input" in row:
        row[INPUT_JSON] = _json(row.pop("input"))
    if "tags" in row and all(tag.replace("-", "_").isidentifier() for tag in row["tags"]):
        row["tags"] = ", ".join(row["tags"])
    nested = {}
    for key, value in row.pop("metadata", {}).items():
        if isinstance(value, str) and key.isidentifier() and not _has_meaning(key):
            row[key] = value
        else:
            nested[key] = value
    if nested:
        row["metadata"] = nested
    return {name: value if isinstance(value, str) else _json(value) for name, value in row.items()}


_WRITERS = {"jsonl": _write_jsonl, "csv": _write_csv}
