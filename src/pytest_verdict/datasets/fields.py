"""Which column fills which field of a `Case`."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.cells import parse_literal
from pytest_verdict.datasets.scalars import typed

# Inputs that are data, which a table could not tell from text that looks like JSON.
INPUT_JSON = "input.json"
LABEL_PREFIX = "label."

ALIASES: dict[str, tuple[str, ...]] = {
    "id": ("name", "testcase_id", "case_id"),
    "input": ("question", "query", "prompt", "user_input", INPUT_JSON),
    "actual_output": ("answer", "response", "output", "prediction"),
    "expected_output": ("expected", "ground_truth", "reference", "gold", "gold_answer", "target"),
    "context": ("reference_contexts",),
    "retrieval_context": ("contexts", "retrieved", "retrieved_contexts", "passages"),
    "tags": (),
    "critical": (),
    "label": (),
    "grader": (),
    "choices": (),
    "constraints": (),
    "tools_called": (),
    "expected_tools": (),
    "retrieved_ids": ("retrieved_context_ids",),
    "relevant_ids": ("reference_context_ids",),
    "latency": (),
    "transcript": (),
    "turns": (),
    "simulate": (),
    "checks": (),
    "acceptable": (),
    "unanswerable": (),
}

_SPACING = re.compile(r"[\s_\-\u200b\ufeff]+")
_METRIC_LABEL = re.compile(r"\s*label\s*\.\s*(\S.*?)\s*", re.IGNORECASE)
_Convert = Callable[[Any], Any]
_ALSO_METADATA = {"transcript", "turns", "simulate", "checks", "acceptable", "unanswerable"}
_KEEP_TEXT = (cells.text, cells.prompt)


def fold_name(name: str) -> str:
    """The same for every way to write a column's name."""
    return _SPACING.sub("", name).casefold()


_FIELDS = {fold_name(name): field for field, others in ALIASES.items() for name in (field, *others)}


def field_named(column: str) -> str | None:
    """The field that a column of this name fills, unless `columns:` says otherwise."""
    if label := _METRIC_LABEL.fullmatch(column):
        return LABEL_PREFIX + label[1].lower()
    folded = fold_name(column)
    return "metadata" if folded == "metadata" else _FIELDS.get(folded)


def fields_from(
    mapping: Mapping[str, Any], *, columns: Mapping[str, str | None] | None = None
) -> dict[str, Any]:
    """The `Case` fields in a mapping such as a target returns. Other keys go under "metadata"."""
    return Columns(columns).layout(tuple(mapping)).fields(mapping)


class Layout(NamedTuple):
    """How to read every row that has one set of keys."""

    names: tuple[str, ...]
    sources: dict[str, tuple[Any, _Convert]]  # By field: its column, and how to read that.
    others: tuple[Any, ...]
    labels: tuple[str, ...]  # The fields among `sources` that are `label.METRIC`.

    def fields(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        metadata = {}
        column = None
        try:
            for field, (column, convert) in self.sources.items():
                raw = row[column]
                # Most cells are text for a text field, so that case skips the calls.
                if type(raw) is str and convert in _KEEP_TEXT and len(raw) <= limits.MAX_CELL_CHARS:
                    found[field] = raw
                elif not cells.is_missing(raw) and (value := convert(raw)) is not None:
                    found[field] = value
            for column in self.others:
                if not cells.is_missing(raw := row[column]):
                    metadata[str(column).strip()] = typed(raw)
        except InputError as error:
            raise InputError(f"In {column!r}: {error.problem}", remedy=error.remedy) from None
        for field, (column, _) in self.sources.items():
            # Programs have read these from the metadata since before they were fields.
            if field in _ALSO_METADATA and not cells.is_missing(raw := row[column]):
                metadata[str(column).strip()] = typed(raw)
        for field in self.labels:
            if field in found:
                metric = field.removeprefix(LABEL_PREFIX)
                found.setdefault("metric_labels", {})[metric] = found.pop(field)
        if "metadata" in found:
            _merge(found.pop("metadata"), metadata, found)
        if metadata:
            found["metadata"] = metadata
        return found


def _metadata(value: object) -> dict[str, Any]:
    data = parse_literal(value) if isinstance(value, str) else value
    if not isinstance(data, Mapping):
        return {"metadata": typed(value)}
    return {
        key: cells.names(item) if key == "tags" and item is not None else typed(item)
        for key, item in data.items()
    }


def _merge(nested: dict[str, Any], metadata: dict[str, Any], found: dict[str, Any]) -> None:
    """Add a row's own `metadata` mapping to its other columns."""
    if tags := nested.pop("tags", None):
        found["tags"] = list(dict.fromkeys([*found.get("tags", ()), *tags]))
    for key, value in nested.items():
        if metadata.setdefault(key, value) is not value and metadata[key] != value:
            raise InputError(
                f"{key!r} has one value in its own column and another under metadata.",
                remedy="Rename or remove one.",
            )


class Columns:
    """The aliases, overridden by `chosen`: a column for a field, or None for no column at all."""

    def __init__(
        self, chosen: Mapping[str, str | None] | None = None, list_separator: str | None = None
    ) -> None:
        self._chosen = {
            _chosen_field(field, column): str(column or "")
            for field, column in (chosen or {}).items()
        }
        self._chosen_for = {fold_name(name): field for field, name in self._chosen.items() if name}
        self._list_separator = list_separator

    def field_for(self, column: str) -> str | None:
        return self._chosen_for.get(fold_name(column)) or field_named(column)

    def layout(self, keys: tuple[Any, ...], *, table: bool = False) -> Layout:
        """Decide once what every row with these keys means. In a `table`, all values are text."""
        candidates: dict[str, list[Any]] = {}
        for key in keys:
            folded = fold_name(str(key))
            if folded in self._chosen_for:
                fields = [
                    field for field, name in self._chosen.items() if fold_name(name) == folded
                ]
            else:
                field = field_named(str(key))
                fields = [field] if field and field not in self._chosen else []
            for field in fields:
                candidates.setdefault(field, []).append(key)
        taken = {field: self._pick(field, found) for field, found in candidates.items()}
        return Layout(
            tuple(map(str, keys)),
            {field: (key, self._converter(field, key, table)) for field, key in taken.items()},
            tuple(key for key in keys if key not in taken.values()),
            tuple(field for field in taken if field.startswith(LABEL_PREFIX)),
        )

    def check_chosen(self, found: Iterable[str], where: object) -> None:
        """A column that `columns:` names must be in some row."""
        names = list(dict.fromkeys(found))
        folded = set(map(fold_name, names))
        for field, column in self._chosen.items():
            if column and fold_name(column) not in folded:
                raise InputError(
                    f"`columns:` takes {field} from {column!r}, but there is no such column.",
                    remedy=f"The columns are: {listed(names)}.",
                    where=where,
                )

    def _pick(self, field: str, keys: list[Any]) -> Any:
        if len(keys) == 1:
            return keys[0]
        exact = [key for key in keys if key == self._chosen.get(field)]
        best = exact or [key for key in keys if fold_name(str(key)) == fold_name(field)] or keys
        if len(best) > 1:
            raise InputError(
                f"Both {best[0]!r} and {best[1]!r} could be the {field}.",
                remedy=f"Rename one, or choose with `columns: {{{field}: {best[0]}}}`.",
            )
        return best[0]

    def _converter(self, field: str, key: object, table: bool) -> _Convert:
        if field == "input":
            if fold_name(str(key)) == INPUT_JSON:
                return cells.prompt_json
            return cells.prompt_cell if table else cells.prompt
        if field in _LISTS:
            return partial(_LISTS[field], separator=self._list_separator)
        return _SINGLES.get(field, cells.text)


_LISTS: dict[str, Callable[..., Any]] = {
    "context": cells.passages,
    "retrieval_context": cells.passages,
    "choices": cells.choices,
    "acceptable": cells.choices,
    "tags": cells.names,
    "retrieved_ids": cells.names,
    "relevant_ids": cells.names,
    "tools_called": cells.tools,
    "expected_tools": cells.tools,
}
_SINGLES: dict[str, _Convert] = {
    "id": cells.name,
    "critical": cells.flag,
    "grader": cells.mapping,
    "constraints": cells.mapping,
    "latency": cells.seconds,
    "transcript": cells.transcript,
    "turns": partial(cells.of_kind, list),
    "simulate": partial(cells.of_kind, dict),
    "checks": partial(cells.of_kind, dict | list),
    "unanswerable": cells.flag,
    "metadata": _metadata,
}


def _chosen_field(name: str, column: str | None) -> str:
    if field := field_named(name):
        return field
    backwards = column and column in ALIASES
    raise InputError(
        f"`columns:` names {name!r}, which is not a field of a case.",
        remedy=f"The field comes first: `{column}: {name}`."
        if backwards
        else suggest(name, ALIASES),
    )


def listed(names: Iterable[str]) -> str:
    return one_line(", ".join(names), 300)


def no_known_column(names: Iterable[str], where: object) -> InputError:
    return InputError(
        f"No column has a known name. Found: {listed(names)}.",
        remedy="Use names such as input, actual_output and expected_output, or map yours with "
        "`columns: {input: YOUR_COLUMN}`.",
        where=where,
    )
