"""From a source (files, URLs, text or inline rows) to cases, each with an id and its place."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pytest_verdict.core import limits
from pytest_verdict.core.case import Case, Origin
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import count, one_line, plain, printable
from pytest_verdict.datasets.columns import Columns, Layout
from pytest_verdict.datasets.json_yaml_rows import (
    json_rows,
    jsonl_rows,
    line_of,
    rows_of,
    yaml_rows,
)
from pytest_verdict.datasets.names import no_known_column
from pytest_verdict.datasets.rows import Reading, name_choices
from pytest_verdict.datasets.sources import Document, documents, is_location
from pytest_verdict.datasets.tables import csv_rows, parquet_rows, tsv_rows
from pytest_verdict.datasets.values import Row, leaves, too_many

T = TypeVar("T")
Source = str | os.PathLike[str] | Mapping[str, Any] | Case | Iterable[Any]

_TEXT_READERS = {
    "csv": csv_rows,
    "tsv": tsv_rows,
    "json": json_rows,
    "jsonl": jsonl_rows,
    "yaml": yaml_rows,
}
# Among 100,000 different rows, the chance that any two share an id is under 1%.
_ID_BYTES = 5
_canonical = json.JSONEncoder(sort_keys=True).encode


class Batch(NamedTuple):
    """The rows of one file or inline list. `format` is None for the latter."""

    origin: Origin
    rows: Iterable[Row]
    format: str | None = None

    @property
    def is_table(self) -> bool:
        return self.format in ("csv", "tsv", "xlsx")


@dataclass(slots=True)
class _Draft:
    """The fields of a case that may lack an id. `number` is given if it has no line of its own."""

    fields: dict[str, Any]
    number: int | None
    identity: tuple[Any, Any] | None = None

    @property
    def place(self) -> str:
        return _place(self.fields["origin"], self.number)


def load_cases(
    source: Source,
    *,
    columns: Mapping[str, Any] | None = None,
    list_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
    base: Path | None = None,
    origin: Origin | None = None,
    as_data: bool = False,
    notes: list[str] | None = None,
) -> list[Case]:
    """Read a golden set. Whatever cannot be read is an `InputError` that names the file and line.

    `source` is a path, a glob or an http(s) URL; an iterable of those, or of mappings or `Case`
    objects; or the text of a file, with its `format`. A string is text when it has a line break or
    starts like JSON. Relative paths start from `base`, and `origin` is where inline rows stand.

    `columns` maps a field to the column or path that holds it. `list_separator` splits a cell of
    passages. `as_data` keeps answers that are lists or mappings whole, for metrics that read JSON.
    Whatever may have been misread is added to `notes`.
    """
    mapping = Columns(columns, list_separator, as_data=as_data)
    inline = origin or Origin("<inline>")
    drafts: list[_Draft] = []
    for are_locations, items in groupby(_items(source, mapping, inline), is_location):
        batches: Iterable[Batch] = (
            (batch_of(found, mapping, sheet) for found in documents(items, base, format, encoding))
            if are_locations
            else [Batch(inline, ((line_of(item), item) for item in items))]
        )
        for batch in batches:
            drafts += _drafts(batch, mapping, room=limits.MAX_CASES - len(drafts))
    if not drafts:
        raise InputError("The list of cases is empty.", remedy="Add a case.", where=origin)
    _assign_ids(drafts)
    if notes is not None:
        notes += [note for note in dict.fromkeys(mapping.notes) if note not in notes]
    return [Case.model_validate(draft.fields) for draft in _letting_go(drafts)]


def _items(source: Any, columns: Columns, origin: Origin) -> Iterable[Any]:
    if is_location(source) or isinstance(source, Case):
        return [source]
    if isinstance(source, Mapping):
        return [row for _, row in rows_of(source, columns, None)]
    if hasattr(source, "iterrows"):  # Iterating over a data frame gives the names of its columns.
        return list(source.to_dict("records"))
    if isinstance(source, Iterable) and not isinstance(source, bytes):
        return source
    raise InputError(
        f"Cases cannot be read from a value of type {type(source).__name__}.",
        remedy="Give a path, a URL or a list of cases.",
        where=origin,
    )


def batch_of(document: Document, columns: Columns, sheet: str | None) -> Batch:
    where, format, content = document
    if isinstance(content, bytes):
        if format == "parquet":
            return Batch(Origin(where), parquet_rows(content, where), format)
        from pytest_verdict.datasets.xlsx import xlsx_rows

        return Batch(Origin(where), xlsx_rows(content, where, columns, sheet), format)
    if content.startswith("```"):
        raise InputError(
            "The file starts with a Markdown code fence.",
            remedy="Remove the ``` lines around the cases.",
            where=f"{where}:1",
        )
    return Batch(Origin(where), _TEXT_READERS[format](content, where, columns), format)


def _drafts(batch: Batch, columns: Columns, room: int) -> Iterator[_Draft]:
    start, is_table = batch.origin, batch.is_table
    shown: dict[Layout, tuple[str, ...]] = {}  # The columns that messages list.
    doubts: dict[str, list[str]] = {}
    with_choices: list[Reading] = []
    sample: Mapping[Any, Any] = {}
    is_known = False
    for number, (line, row) in enumerate(_letting_go(_rows(batch, room)), 1):
        position = None if line else number
        line = line or start.line
        is_dict = type(row) is dict  # Much quicker than the two checks that it stands in for.
        if not is_dict and isinstance(row, Case):
            origin = row.origin or Origin(start.path, line, tuple(sorted(row.model_fields_set)))
            yield _Draft({**dict(row), "origin": origin}, None if row.origin else position)
            continue
        try:
            if not (is_dict or isinstance(row, Mapping)) or not row:
                raise InputError(
                    f"A case must be a mapping with fields, not {one_line(repr(row), 60)}.",
                    remedy='Write it as {"input": ..., "actual_output": ...}.',
                )
            reading = Reading(row, columns, is_table)
        except InputError as error:
            error.where = _place(Origin(start.path, line), position)
            raise
        fields, layout, sample = reading.fields, reading.layout, sample or row
        if layout not in shown:
            # Someone whose input was not found needs to see the paths.
            shown[layout] = tuple(map(str, row) if "input" in fields else dict(leaves(row)))
        is_known = is_known or bool(layout.sources or layout.added or fields.keys() - {"metadata"})
        fields["origin"] = Origin(start.path, line, shown[layout])
        for doubt in reading.doubts:
            place = _place(Origin(Path(start.path).name, line), position)
            doubts.setdefault(doubt, []).append(place)
        if reading.gold_may_be_position:
            with_choices.append(reading)
        yield _Draft(fields, position, reading.identity)
    if shown:
        columns.check_chosen((name for each in shown for name in each.names), start, sample)
        if batch.format and not is_known:
            raise no_known_column(sample, start)
    if unsure := name_choices(with_choices):
        doubts[unsure] = [Path(start.path).name]
    for doubt, (place, *others) in doubts.items():
        more = f" and {count(len(others), 'more row')}" if others else ""
        columns.notes.append(printable(f"{place}{more}: {doubt}"))


def _letting_go(items: list[T]) -> Iterator[T]:
    """Empties the list as it goes, which spares memory and the garbage collector's time."""
    items.reverse()
    while items:
        yield items.pop()


def _rows(batch: Batch, room: int) -> list[Row]:
    """All rows before any is converted, so that too many are refused early."""
    try:
        rows = list(islice(batch.rows, room + 1))
    except InputError as error:
        error.where = error.where or batch.origin
        raise
    if len(rows) > room:
        raise too_many(batch.origin)
    if not rows:
        raise InputError(
            "The file has no cases.", remedy="Add a row for each case.", where=batch.origin
        )
    return rows


def _place(origin: Origin, number: int | None) -> str:
    return str(origin) if number is None else f"{origin} (case {number})"


def _assign_ids(drafts: list[_Draft]) -> None:
    taken: dict[str, _Draft] = {}
    for draft in drafts:
        if (name := draft.fields.get("id")) and taken.setdefault(name, draft) is not draft:
            raise InputError(
                f"The id {one_line(name)!r} is already used at {taken[name].place}.",
                remedy="Give each case its own id. If the column does not hold ids, set "
                "`columns: {id: null}`.",
                where=draft.place,
            )
    used = dict.fromkeys(taken, 1)
    for draft in drafts:
        if not draft.fields.get("id"):
            draft.fields["id"] = numbered(default_id(draft.fields, draft.identity), used)


def numbered(given: str, used: dict[str, int]) -> str:
    """The id, with a number after it if it is among those `used`, where its repeats are counted."""
    name = given
    while name in used:
        used[given] += 1
        name = f"{given}-{used[given]}"
    used[name] = 1
    return name


def default_id(fields: Mapping[str, Any], identity: tuple[Any, Any] | None = None) -> str:
    """Histories and baselines are keyed by this, so it can never change."""
    given, gold = identity or (fields.get("input"), fields.get("expected_output"))
    if given is None and identity is None:
        if script := fields.get("turns"):
            given = [
                step["user"] if isinstance(step, Mapping) and "user" in step else step
                for step in script
            ]
        elif "goal" in (fields.get("simulate") or ()):
            given = {"goal": fields["simulate"]["goal"]}
        elif fields.get("transcript"):
            given = [turn.content for turn in fields["transcript"] if turn.role == "user"]
    # The JSON of a list of the two. Text on its own takes the encoder's short cut.
    asked = f"[{_canonical(plain(given))}, {_canonical(plain(gold))}]"
    return hashlib.sha256(asked.encode("ascii")).digest()[:_ID_BYTES].hex()
