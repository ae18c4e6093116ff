"""Which column fills which field of a `Case`."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.paths import leaves, quoted, steps
from pytest_verdict.datasets.scalars import typed
from pytest_verdict.datasets.shapes import fold_name as fold_name
from pytest_verdict.datasets.shapes import is_listed, value_at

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

_METRIC_LABEL = re.compile(r"\s*label\s*\.\s*(\S.*?)\s*", re.IGNORECASE)
_Convert = Callable[[Any], Any]
# Files used these names for their own ends before they were fields. `added` reads them with care.
ADDED = ("transcript", "turns", "simulate", "checks", "acceptable", "unanswerable")
# Parts of a column's name, in a few languages. They only ever go into a suggestion.
_WORDS = {
    "expected_output": "gold|expect|truth|ideal|correct|reference|solution|right|正|期待|模範|想定"
    "|erwart|richtig|attendu|esperad",
    "retrieval_context": "[ck]ontext|passage|chunk|do[ck]ument|evidence|source|quelle|根拠|資料",
    "input": "question|query|prompt|input|ask|user|request|instruction|problem|問|frage|pregunta",
    "actual_output": "answer|response|reply|output|said|completion|bot|assistant|答|antwort|réponse"
    "|respuesta",
}
_KEEP_TEXT = (cells.text, cells.prompt)


_FIELDS = {fold_name(name): field for field, others in ALIASES.items() for name in (field, *others)}


def field_named(column: str) -> str | None:
    """The field that a column of this name fills, unless `columns:` says otherwise."""
    if label := _METRIC_LABEL.fullmatch(column):
        return LABEL_PREFIX + label[1].lower()
    folded = fold_name(column)
    return "metadata" if folded == "metadata" else _FIELDS.get(folded)


def fields_from(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """The `Case` fields in a mapping such as a target returns. Other keys go under "metadata"."""
    fields = Columns().layout(tuple(mapping)).fields(mapping)
    for key, value in mapping.items():
        if field_named(str(key)) == "transcript" and (turns := cells.transcript(value)):
            fields["transcript"] = turns
    return fields


class Layout(NamedTuple):
    """How to read every row that has one set of keys."""

    names: tuple[str, ...]
    sources: dict[str, tuple[Any, _Convert]]  # By field: its column, and how to read that.
    others: tuple[Any, ...]
    labels: tuple[str, ...]  # The fields among `sources` that are `label.METRIC`.
    added: dict[str, Any]  # The columns that `columns:` chooses for fields in `ADDED`.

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
    data = cells.parse_literal(value) if isinstance(value, str) else value
    if not isinstance(data, Mapping):
        return {"metadata": typed(value)}
    return {
        key: cells.tags(item) if key == "tags" and item is not None else typed(item)
        for key, item in data.items()
    }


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


class Columns:
    """The aliases, overridden by `chosen`: for a field, a column, a path, a list of those, or None.

    Readers add to `notes` what they pass over. `judged` lets assertions become paid checks.
    """

    def __init__(
        self, chosen: Mapping[str, Any] | None = None, list_separator: str | None = None
    ) -> None:
        given = {_chosen_field(field, column): column for field, column in (chosen or {}).items()}
        parts = {field: _parts(field, column) for field, column in given.items()}
        self._chosen = {field: ", ".join(names) for field, names in parts.items()}
        self._chosen_for = {fold_name(name): field for field, name in self._chosen.items() if name}
        self._lists = {
            self._chosen[f]: parts[f] for f in given if isinstance(given[f], list | tuple)
        }
        self._named = [name for names in parts.values() for name in names]
        self._paths = [name for name in self._named if steps(name)[1:]]
        self._starts = {
            fold_name(step) for name in self._named for step in (name, *steps(name)[:1])
        }
        self.list_separator = list_separator
        self.notes: list[str] = []
        self.judged = False

    def field_for(self, column: str) -> str | None:
        """By `columns:` and the first release's names alone."""
        field = self._chosen_for.get(fold_name(column)) or field_named(column)
        return None if field in ADDED and field not in self._chosen else field

    def knows(self, column: str) -> bool:
        return bool(self.field_for(column)) or self.leads_into(column) or is_listed(column)

    def leads_into(self, column: str) -> bool:
        return fold_name(column) in self._starts

    def chooses(self, field: str) -> bool:
        return field in self._chosen

    def bars(self, field: str) -> bool:
        return self._chosen.get(field) == ""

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
                fields = [field] if field and field not in (*self._chosen, *ADDED) else []
            for field in fields:
                candidates.setdefault(field, []).append(key)
        taken = {field: self._pick(field, found) for field, found in candidates.items()}
        added = {field: taken.pop(field) for field in ADDED if field in taken}
        return Layout(
            tuple(map(str, keys)),
            {field: (key, self.converter(field, key, table)) for field, key in taken.items()},
            tuple(key for key in keys if key not in taken.values()),
            tuple(field for field in taken if field.startswith(LABEL_PREFIX)),
            added,
        )

    def check_chosen(
        self, found: Iterable[str], where: object, row: Mapping[Any, Any] | None = None
    ) -> None:
        """A column or path that `columns:` names must be in some row, such as `row`."""
        names = list(dict.fromkeys(found))
        folded = set(map(fold_name, names))
        for field, chosen in self._chosen.items():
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

    def converter(self, field: str, key: object, table: bool = False) -> _Convert:
        if field == "input":
            if fold_name(str(key)) == INPUT_JSON:
                return cells.prompt_json
            return cells.prompt_cell if table else cells.prompt
        if field in _LISTS:
            return partial(_LISTS[field], separator=self.list_separator)
        return _SINGLES.get(field, cells.text)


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
_SINGLES: dict[str, _Convert] = {
    "id": cells.name,
    "critical": cells.flag,
    "grader": cells.mapping,
    "constraints": cells.mapping,
    "latency": cells.seconds,
    "metadata": _metadata,
}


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


def listed(names: Iterable[str]) -> str:
    return one_line(", ".join(names), 300)


def no_known_column(row: Mapping[Any, Any], where: object) -> InputError:
    return InputError(
        f"No column has a known name. Found: {listed(path for path, _ in leaves(row))}.",
        remedy=f"Name yours in a suite, mending any wrong guess: `{columns_line(row)}`.",
        where=where,
    )


def columns_line(row: Mapping[Any, Any]) -> str:
    """A `columns:` line to paste for rows like this."""
    pairs = (f"{field}: {quoted(path)}" for field, path in guess_columns(row).items())
    return f"columns: {{{', '.join(pairs) or 'input: YOUR_COLUMN'}}}"


def guess_columns(row: Mapping[Any, Any]) -> dict[str, str]:
    """A path for each main field, going by the words in the paths and by their order."""
    texts = {path: value for path, value in leaves(row) if isinstance(value, str | list | None)}
    # Ids, dates and categories have no spaces, and come first in many files.
    left = sorted(texts, key=lambda path: not re.search(r"\s|[^\x00-\x7f]", str(texts[path])))
    asked = [path for path in left if str(texts[path]).endswith(("?", "？"))]
    guess = {"input": left.pop(left.index(asked[0]))} if asked else {}
    for field, words in _WORDS.items():
        named = [path for path in left if re.search(words, path, re.IGNORECASE)]
        if named and field not in guess:
            guess[field] = left.pop(left.index(named[0]))
    if left and "input" not in guess:
        guess["input"] = left.pop(0)
    if left and not guess.keys() & {"expected_output", "actual_output"}:
        guess["expected_output"] = left[0]
    return {field: guess[field] for field in ALIASES if field in guess}
