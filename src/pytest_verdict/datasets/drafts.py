"""From the rows of one file to the fields of its cases, and from those to their ids."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pytest_verdict.core.case import Case, Origin
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import count, one_line, plain, printable
from pytest_verdict.datasets.answers import name_choices
from pytest_verdict.datasets.fields import Columns, no_known_column
from pytest_verdict.datasets.paths import leaves
from pytest_verdict.datasets.reading import Reading, RowReader
from pytest_verdict.datasets.rows import read_row
from pytest_verdict.datasets.scalars import Row, too_many

T = TypeVar("T")
# Among 100,000 different rows, the chance that any two share an id is under 1%.
_ID_BYTES = 5


class Batch(NamedTuple):
    """The rows of one file or inline list. `format` is None for the latter."""

    origin: Origin
    rows: Iterable[Row]
    format: str | None = None

    @property
    def is_table(self) -> bool:
        return self.format in ("csv", "tsv", "xlsx")


class Draft(NamedTuple):
    """The fields of a case that may lack an id. `number` is given if it has no line of its own."""

    fields: dict[str, Any]
    number: int | None
    identity: tuple[Any, Any] | None = None

    @property
    def place(self) -> str:
        return _place(self.fields["origin"], self.number)


def drafts_of(batch: Batch, columns: Columns, as_data: bool, room: int) -> Iterator[Draft]:
    start = batch.origin
    readers: dict[tuple[Any, ...], RowReader] = {}
    names: dict[RowReader, tuple[str, ...]] = {}
    doubts: dict[str, list[str]] = {}
    with_choices: list[Reading] = []
    sample: Mapping[Any, Any] = {}
    is_known = False
    for number, (line, row) in enumerate(letting_go(_rows(batch, room)), 1):
        position = None if line else number
        line = line or start.line
        is_dict = type(row) is dict  # Much quicker than the two checks that it stands in for.
        if not is_dict and isinstance(row, Case):
            origin = row.origin or Origin(start.path, line, tuple(sorted(row.model_fields_set)))
            yield Draft({**dict(row), "origin": origin}, None if row.origin else position)
            continue
        try:
            if not (is_dict or isinstance(row, Mapping)) or not row:
                raise InputError(
                    f"A case must be a mapping with fields, not {one_line(repr(row), 60)}.",
                    remedy='Write it as {"input": ..., "actual_output": ...}.',
                )
            sample = sample or row
            keys = tuple(wide := columns.widened(row))
            if (reader := readers.get(keys)) is None:
                reader = readers[keys] = RowReader(columns, keys, batch.is_table, as_data)
            reading = read_row(reader, wide)
        except InputError as error:
            error.where = _place(Origin(start.path, line), position)
            raise
        fields = reading.fields
        if (shown := names.get(reader)) is None:
            # Messages list these, and someone whose input was not found needs to see the paths.
            shown = names[reader] = tuple(map(str, row) if "input" in fields else dict(leaves(row)))
        is_known = is_known or reader.knows_a_column or bool(fields.keys() - {"metadata"})
        fields["origin"] = Origin(start.path, line, shown)
        for doubt in reading.doubts:
            doubts.setdefault(doubt, []).append(
                _place(Origin(Path(start.path).name, line), position)
            )
        if fields.get("choices") and "expected_output" in fields and reading.gold_may_be_index:
            with_choices.append(reading)
        yield Draft(fields, position, reading.identity)
    if readers:
        columns.check_chosen((str(key) for keys in readers for key in keys), start, sample)
        if batch.format and not is_known:
            raise no_known_column(sample, start)
    if with_choices:
        first = with_choices[0].reader.first_choice
        if unsure := name_choices([reading.fields for reading in with_choices], first):
            doubts[unsure] = [Path(start.path).name]
    for doubt, (place, *others) in doubts.items():
        more = f" and {count(len(others), 'more row')}" if others else ""
        columns.notes.append(printable(f"{place}{more}: {doubt}"))


def letting_go(items: list[T]) -> Iterator[T]:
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


def assign_ids(drafts: list[Draft]) -> None:
    taken: dict[str, Draft] = {}
    for draft in drafts:
        if (name := draft.fields.get("id")) and taken.setdefault(name, draft) is not draft:
            raise InputError(
                f"The id {one_line(name)!r} is already used at {taken[name].place}.",
                remedy="Give each case its own id. If the column does not hold ids, set "
                "`columns: {id: null}`.",
                where=draft.place,
            )
    repeats: Counter[str] = Counter()
    for draft in drafts:
        if not draft.fields.get("id"):
            hashed = digest(draft)
            while True:
                repeats[hashed] += 1
                name = hashed if repeats[hashed] == 1 else f"{hashed}-{repeats[hashed]}"
                if name not in taken:
                    break
            draft.fields["id"] = name


_canonical = json.JSONEncoder(sort_keys=True).encode


def digest(draft: Draft) -> str:
    """Histories and baselines are keyed by this, so it can never change."""
    fields = draft.fields
    given, gold = draft.identity or (fields.get("input"), fields.get("expected_output"))
    if given is None and draft.identity is None:
        if script := fields.get("turns"):
            given = [
                step["user"] if isinstance(step, Mapping) and "user" in step else step
                for step in script
            ]
        elif "goal" in (fields.get("simulate") or ()):
            given = {"goal": fields["simulate"]["goal"]}
        elif fields.get("transcript"):
            given = [turn.content for turn in fields["transcript"] if turn.role == "user"]
    asked = _canonical([plain(given), plain(gold)])
    return hashlib.sha256(asked.encode("ascii")).digest()[:_ID_BYTES].hex()
