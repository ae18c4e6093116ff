"""Which of a row's columns fills which field: by its name, or as `columns:` chooses."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.assertions import assertion_columns
from pytest_verdict.datasets.names import (
    ADDED,
    ALIASES,
    INPUT_JSON,
    LABEL_PREFIX,
    Route,
    choice_columns,
    field_named,
    fold_name,
    is_listed,
    listed,
    routes_among,
)
from pytest_verdict.datasets.values import data_in, follow, leaves, steps, typed

# The reader of each field that is not plain text. Those of lists take a separator.
_LISTS: dict[str, Callable[..., Any]] = {
    "context": cells.passages,
    "retrieval_context": cells.passages,
    "choices": cells.choices,
    "tags": cells.tags,
    "retrieved_ids": cells.names,
    "relevant_ids": cells.names,
    "tools_called": cells.tools,
    "expected_tools": cells.tools,
}
_SINGLES: dict[str, Callable[[Any], Any]] = {
    "id": cells.name,
    "critical": cells.flag,
    "unanswerable": cells.flag,
    "grader": cells.mapping,
    "constraints": cells.mapping,
    "latency": cells.seconds,
    "simulate": cells.scenario,
    "checks": cells.checks,
    "metadata": cells.metadata,
}
_KEEP_TEXT = (cells.text, cells.prompt)
# Beside one of these, `outputs` is what the system said. In a LangSmith data set it is the gold.
_OF_A_RUN = {"expectations", "expectedfacts", "runtype", "traceid", "trace"}
_LAYOUTS_KEPT = 1000


class Columns:
    """The aliases, overridden by `chosen`: for a field, a column, a path, a list of those, or None.

    `as_data` keeps structured answers whole, and `judged` lets assertions become paid checks.
    Readers add to `notes` what they pass over.
    """

    def __init__(
        self,
        chosen: Mapping[str, Any] | None = None,
        list_separator: str | None = None,
        *,
        as_data: bool = False,
        judged: bool = False,
    ) -> None:
        self.list_separator, self.as_data, self.judged = list_separator, as_data, judged
        self.notes: list[str] = []
        self.layout = lru_cache(_LAYOUTS_KEPT)(partial(Layout, self))
        # By field: the name of its column once the row is widened, or "" if it is to have none.
        self.chosen: dict[str, str] = {}
        self._lists: dict[str, list[str]] = {}
        named = []
        for name, given in (chosen or {}).items():
            field = _chosen_field(name, given)
            named += (parts := _parts(field, given))
            self.chosen[field] = ", ".join(parts)
            if isinstance(given, list | tuple):
                self._lists[self.chosen[field]] = parts
        self._chosen_for = {fold_name(name): field for field, name in self.chosen.items() if name}
        self._paths = [name for name in named if steps(name)[1:]]
        self._starts = {fold_name(step) for name in named for step in (name, *steps(name)[:1])}

    def field_for(self, column: str) -> str | None:
        """By `columns:` and the first release's names alone."""
        field = self._chosen_for.get(fold_name(column)) or field_named(column)
        return None if field in ADDED and field not in self.chosen else field

    def knows(self, column: str) -> bool:
        return bool(self.field_for(column)) or self.leads_into(column) or is_listed(column)

    def leads_into(self, column: str) -> bool:
        return fold_name(column) in self._starts

    def widened(self, row: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """The row, with a column for each chosen path and list that it has a value for."""
        if not (self._paths or self._lists):
            return row
        keys = {fold_name(str(key)): key for key in row}
        wide = dict(row)
        for path in self._paths:
            first, *rest = steps(path)
            if fold_name(path) in keys or fold_name(first) not in keys:
                continue
            if (value := value_at(row, (keys[fold_name(first)], *rest))) is not None:
                keys[fold_name(path)], wide[path] = path, value
        for name, parts in self._lists.items():
            values = [wide[keys[fold]] for part in parts if (fold := fold_name(part)) in keys]
            if items := [value for value in values if not cells.is_missing(value)]:
                wide[name] = [each for v in items for each in (v if isinstance(v, list) else [v])]
        return wide

    def sources_among(self, keys: tuple[Any, ...]) -> dict[str, Any]:
        """The one column that each field is read from."""
        rivals: dict[str, list[Any]] = {}
        for key in keys:
            if (folded := fold_name(str(key))) in self._chosen_for:
                fields = [field for field, name in self.chosen.items() if fold_name(name) == folded]
            else:
                field = self.field_for(str(key))
                fields = [field] if field and field not in self.chosen else []
            for field in fields:
                rivals.setdefault(field, []).append(key)
        return {field: self._best(field, found) for field, found in rivals.items()}

    def _best(self, field: str, keys: list[Any]) -> Any:
        exact = [key for key in keys if key == self.chosen.get(field)]
        best = exact or [key for key in keys if fold_name(str(key)) == fold_name(field)] or keys
        if len(best) > 1:
            raise InputError(
                f"Both {best[0]!r} and {best[1]!r} could be the {field}.",
                remedy=f"Rename one, or choose with `columns: {{{field}: {best[0]}}}`.",
            )
        return best[0]

    def check_chosen(
        self, found: Iterable[str], where: object, row: Mapping[Any, Any] | None = None
    ) -> None:
        """A column or path that `columns:` names must be in some row, such as `row`."""
        names = list(dict.fromkeys(found))
        folded = set(map(fold_name, names))
        for field, chosen in self.chosen.items():
            for column in self._lists.get(chosen, [chosen]):
                if column and fold_name(column) not in folded:
                    own = [name for name in names if name not in (*self._paths, *self._lists)]
                    inner = [path for path, _ in leaves(row or {}) if path not in names]
                    paths = f" The paths are: {listed(inner)}." if any(inner) else ""
                    raise InputError(
                        f"`columns:` takes {field} from {column!r}, but there is no such column.",
                        remedy=f"The columns are: {listed(own)}.{paths}",
                        where=where,
                    )


def _parts(field: str, given: object) -> list[str]:
    if isinstance(given, list | tuple) and field in (*_LISTS, "acceptable", "turns"):
        return [str(name) for name in given]
    if isinstance(given, list | tuple | Mapping):
        raise InputError(
            f"`columns:` must take {field} from one column or path.",
            remedy='Put a path that has brackets in quotes, as in "choices[0].text".',
        )
    return [str(given)] if given else []


def _chosen_field(name: str, column: object) -> str:
    if field := field_named(name):
        return field
    backwards = isinstance(column, str) and column in ALIASES
    raise InputError(
        f"`columns:` names {name!r}, which is not a field of a case.",
        remedy=f"The field comes first: `{column}: {name}`."
        if backwards
        else suggest(name, ALIASES),
    )


class Layout:
    """What every row with one set of keys means. In a `table`, all values are text."""

    def __init__(self, columns: Columns, keys: tuple[Any, ...], table: bool) -> None:
        self.columns, self.table = columns, table
        self.names = tuple(map(str, keys))
        self.folded = set(map(fold_name, self.names))
        self.sources = columns.sources_among(keys)
        # The columns that `columns:` chooses for fields in `ADDED`.
        self.added = {field: self.sources.pop(field) for field in ADDED if field in self.sources}
        self._readers = [(field, key, self.reader(field)) for field, key in self.sources.items()]
        self._labels = [field for field in self.sources if field.startswith(LABEL_PREFIX)]
        others = tuple(key for key in keys if key not in self.sources.values())
        self._others = [(str(key).strip(), key) for key in others]
        chosen, routes = columns.chosen, routes_among(others)
        self.routes = {name: each for name, each in routes.items() if name not in chosen}
        self.routes |= {name: [(key,)] for name, key in self.added.items()}
        self.choice_columns = [] if "choices" in chosen else choice_columns(others)
        self.assertion_columns = [] if "checks" in chosen else assertion_columns(self.names)
        self.example_outputs = [] if "expected_output" in chosen else self._example_outputs()

    def _example_outputs(self) -> list[str]:
        """The columns in which a LangSmith data set has its gold: `outputs`, or `output_KEY`."""
        outputs = [route[0] for route in self.routes.get("actual_output", ()) if not route[1:]]
        golds = [name for name in outputs if re.fullmatch(r"outputs|output_\w+", str(name))]
        is_example = golds and any(re.fullmatch(r"inputs|input_\w+", name) for name in self.names)
        return golds if is_example and not self.folded & _OF_A_RUN else []

    @property
    def first_choice(self) -> int | None:
        """The number in the name of the first choice's column."""
        column = next(iter(self.choice_columns), self.sources.get("choices", ""))
        return int(number[0]) if (number := re.search(r"\d+", str(column))) else None

    def reader(self, field: str) -> Callable[[Any], Any]:
        if field == "input":
            if fold_name(str(self.sources["input"])) == INPUT_JSON:
                return cells.prompt_json
            return cells.prompt_cell if self.table else cells.prompt
        if field in _LISTS:
            return partial(_LISTS[field], separator=self.columns.list_separator)
        return _SINGLES.get(field, cells.text)

    def fields(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        """What the row has in its `sources`, and all else as metadata."""
        found: dict[str, Any] = {}
        metadata = {}
        column, longest = None, limits.MAX_CELL_CHARS
        try:
            for field, column, read in self._readers:
                raw = row[column]
                # Most cells are text for a text field, so that case skips the calls.
                if type(raw) is str and read in _KEEP_TEXT and len(raw) <= longest:
                    found[field] = raw
                elif not cells.is_missing(raw) and (value := read(raw)) is not None:
                    found[field] = value
            for name, column in self._others:
                if type(raw := row[column]) is str and len(raw) <= longest:
                    metadata[name] = raw
                elif not cells.is_missing(raw):
                    metadata[name] = typed(raw)
        except InputError as error:
            raise InputError(f"In {column!r}: {error.problem}", remedy=error.remedy) from None
        for field in self._labels:
            if field in found:
                metric = field.removeprefix(LABEL_PREFIX)
                found.setdefault("metric_labels", {})[metric] = found.pop(field)
        if "metadata" in found:
            _merge(found.pop("metadata"), metadata, found)
        if metadata:
            found["metadata"] = metadata
        return found


def _merge(nested: dict[str, Any], metadata: dict[str, Any], found: dict[str, Any]) -> None:
    """Add a row's own `metadata` mapping to its other columns."""
    if tags := nested.pop("tags", None):
        found["tags"] = list(dict.fromkeys([*found.get("tags", ()), *tags]))
    for key, value in nested.items():
        if field_named(str(key)) in ADDED:
            metadata[key] = value  # An exported table has the field's own column beside it.
        elif metadata.setdefault(key, value) is not value and metadata[key] != value:
            raise InputError(
                f"{key!r} has one value in its own column and another under metadata.",
                remedy="Rename or remove one.",
            )


def value_at(row: Mapping[Any, Any], route: Route) -> Any:
    """`None` if nothing is there. A cell may spell out the data that the route goes into."""
    column, *rest = route
    try:
        value = follow(data_in(row[column]), rest) if rest else row[column]
    except LookupError:
        return None
    return None if cells.is_missing(value) else value


_BY_NAME = Columns()


def fields_from(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """The `Case` fields in a mapping such as a target returns. Other keys go under "metadata"."""
    fields = _BY_NAME.layout(tuple(mapping), False).fields(mapping)
    for key, value in mapping.items():
        if field_named(str(key)) == "transcript" and (turns := cells.transcript(value)):
            fields["transcript"] = turns
    return fields
