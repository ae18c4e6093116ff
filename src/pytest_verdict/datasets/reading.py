"""What is known of rows with one set of keys, and of one row while it is read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pytest_verdict.datasets import cells, shapes
from pytest_verdict.datasets.assertions import assertion_columns
from pytest_verdict.datasets.fields import Columns, Layout
from pytest_verdict.datasets.shapes import Route, fold_name

# Beside one of these, `outputs` is what the system said. In a LangSmith data set it is the gold.
_OF_A_RUN = {"expectations", "expectedfacts", "runtype", "traceid", "trace"}


@dataclass(eq=False)
class RowReader:
    """Reads the rows that have one set of keys. `as_data` keeps structured answers whole."""

    columns: Columns
    keys: tuple[Any, ...]
    table: bool
    as_data: bool = False

    @cached_property
    def layout(self) -> Layout:
        return self.columns.layout(self.keys, table=self.table)

    @cached_property
    def routes(self) -> dict[str, list[Route]]:
        found = shapes.routes_among(self.layout.others)
        found = {name: each for name, each in found.items() if not self.columns.chooses(name)}
        return found | {name: [(key,)] for name, key in self.layout.added.items()}

    @cached_property
    def choice_columns(self) -> list[Any]:
        return [] if self.columns.chooses("choices") else shapes.choice_columns(self.layout.others)

    @cached_property
    def example_outputs(self) -> list[str]:
        """The columns in which a LangSmith data set has its gold: `outputs`, or `output_KEY`."""
        names = self.layout.names
        is_example = any(re.fullmatch(r"inputs|input_\w+", name) for name in names)
        if not is_example or self.folded & _OF_A_RUN or self.columns.chooses("expected_output"):
            return []
        outputs = [route[0] for route in self.routes.get("actual_output", ()) if not route[1:]]
        return [name for name in outputs if re.fullmatch(r"outputs|output_\w+", str(name))]

    @property
    def first_choice(self) -> int | None:
        """The number in the name of the first choice's column."""
        chosen = self.layout.sources.get("choices", ("",))[0]
        number = re.search(r"\d+", str(next(iter(self.choice_columns), chosen)))
        return int(number[0]) if number else None

    @cached_property
    def assertion_columns(self) -> list[Any]:
        return [] if self.columns.chooses("checks") else assertion_columns(self.layout.names)

    @cached_property
    def folded(self) -> set[str]:
        return set(map(fold_name, self.layout.names))

    @property
    def knows_a_column(self) -> bool:
        return bool(self.layout.sources or self.layout.added)


@dataclass(slots=True)
class Reading:
    """One row. `doubts` are what may have been misread, each with its remedy."""

    reader: RowReader
    row: Mapping[Any, Any]
    fields: dict[str, Any]
    doubts: list[str] = field(default_factory=list)
    # What the id is made from, if the first release's names found an input, output or gold.
    identity: tuple[Any, Any] | None = None
    gold_may_be_index: bool = True
    gold_route: Route = ("",)

    def candidates(self, name: str) -> Iterator[tuple[Route, Any]]:
        """The places of the table that have a value, for as long as the field is empty."""
        for route in self.reader.routes.get(name, ()):
            if name not in self.fields and (value := shapes.value_at(self.row, route)) is not None:
                yield route, self.spelt(value) if len(route) == 1 else value

    def spelt(self, value: object) -> object:
        """The data that a table's cell spells out, or else the value itself."""
        found = cells.data(value) if self.reader.table else None
        return value if found is None else found

    def fill(self, found: Mapping[str, Any] | None) -> None:
        for name, value in (found or {}).items():
            if value is not None and not (name != "acceptable" and self.reader.columns.bars(name)):
                self.fields.setdefault(name, value)

    def source(self, name: str) -> tuple[Any, Any]:
        column = self.reader.layout.sources[name][0]
        return column, self.row[column]

    @property
    def keeps_data(self) -> bool:
        return self.reader.as_data or "grader" in self.fields
