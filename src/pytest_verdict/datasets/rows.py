"""From a row to the fields of a case, whichever tool wrote it.

The columns that are known by name are read first. A second look then unwraps what is not plain
text, and fills the fields that are still empty from other tools' places.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages
from pytest_verdict.datasets import answers, cells
from pytest_verdict.datasets.assertions import Assertion, as_checks, is_assertion, read_assertions
from pytest_verdict.datasets.columns import Columns, value_at
from pytest_verdict.datasets.names import (
    ADDED,
    CONVERSATIONS,
    GOLD_NAMES,
    Route,
    field_named,
    fold_name,
)
from pytest_verdict.datasets.values import JSON, Unquoted, data_in, steps, typed

_PASSAGES = ("context", "retrieval_context")
# Text in one of their places is something else, as `options` may be.
_ONLY_AS_LISTS = ("expected_tools", "tools_called", "choices")
# The fields that need no more than their reader.
_PLAIN = (
    *(*_PASSAGES, *_ONLY_AS_LISTS, "retrieved_ids", "relevant_ids"),
    *("tags", "simulate", "checks", "unanswerable"),
)
# A list under one of these names has right answers, even for a metric that reads data.
_ALWAYS_TEXTS = ("ideal", "groundtruths")
_DEEPEVAL = {"sourcefile", "customcolumnkeyvalues", "expectedoutcome"}
_MARKDOWN_TABLE = re.compile(r"^\s*\||-{3}:? ?\||\| ?:?-{3}", re.MULTILINE)
_LOOKS_LIKE_DATA = re.compile(r"\s*(\[|\{|\.?nan\s*$)", re.IGNORECASE)


class Reading:
    """The `fields` of one row. `doubts` are what may have been misread, each with its remedy."""

    def __init__(self, row: Mapping[Any, Any], columns: Columns, table: bool) -> None:
        self._row = row = columns.widened(row)
        self.layout = layout = columns.layout(tuple(row), table)
        self.fields = fields = layout.fields(row)
        self.doubts: list[str] = []
        self._gold_route: Route = ("",)
        # Text under the field's own name is how we save any gold, so it stays as it is.
        self._gold_is_literal = False
        gold = fields.get("expected_output")
        # What the id is made from, if the first release's names found an input, output or gold.
        is_named = "input" in fields or "actual_output" in fields
        self.identity = (fields.get("input"), gold) if is_named else None
        self._look_again()
        if not is_named and gold is not None and fields.keys().isdisjoint(CONVERSATIONS):
            self.identity = None, gold

    @property
    def gold_may_be_position(self) -> bool:
        has_both = self.fields.get("choices") and "expected_output" in self.fields
        return bool(has_both) and not self._gold_is_literal

    def _look_again(self) -> None:
        row, layout, fields = self._row, self.layout, self.fields
        if layout.table and "expectedOutput" in row:
            _unquote(fields)
        if "expected_output" in fields:
            self._reread_gold(fields["expected_output"])
        if _LOOKS_LIKE_DATA.match(fields.get("actual_output", "")):
            column, raw = self._source("actual_output")
            if type(raw) is not str or layout.table:
                self._read_output((column,), raw)
        if layout.routes:
            self._fill_from_places()
        if layout.choice_columns and "choices" not in fields:
            self._fill(choices=answers.texts_in([row[c] for c in layout.choice_columns]) or None)
        if layout.assertion_columns:
            self._add_assertions()
        if isinstance(given := fields.get("input"), (dict, list)):
            self._reread_input(given)
        elif layout.table and given and given[0] == "{":
            self._reread_json_cell(given)
        for name in _PASSAGES:
            passages = name in layout.sources and fields.get(name)
            if passages and ("|" in passages[0] or passages[0][:1] == "{"):
                self._reread_passages(name)
        # Alpaca's rows have the task under `instruction`, and under `input` at most its material.
        if row.get("instruction") and "input" in layout.sources.keys() - layout.columns.chosen:
            self.doubts.append(
                "'instruction' is not part of the input. If it is the question, set"
                " `columns: {input: instruction}`."
            )
        if "metrics" in row and data_in(row["metrics"]):
            self.doubts.append("A row's `metrics` are not run. To run them, rename them `checks`.")

    def _fill_from_places(self) -> None:
        self._fill_gold()
        for route, value in self._places("input"):
            self._fill(input=_asked(value, route))
        for route, value in self._places("actual_output"):
            if self._gold_route not in (route, route[:1]):
                self._read_output(route, value, any_key=True)
        for name in _PLAIN:
            for _, value in self._places(name):
                if isinstance(value, list) or name not in _ONLY_AS_LISTS:
                    with suppress(InputError):
                        self._fill(**{name: self.layout.reader(name)(value)})
        self._fill_conversation()
        self._fill_acceptable()
        for name, column in self.layout.added.items():
            is_read = name in self.fields or (name == "turns" and "transcript" in self.fields)
            if not is_read and self._row[column] not in (None, "", [], {}):
                problem = f"In {column!r}: this cannot be read as the {name}."
                raise InputError(problem, remedy=f"Write {ADDED[name]}.")

    def _places(self, name: str) -> Iterator[tuple[Route, Any]]:
        """Each of a field's places that has a value, for as long as the field is empty."""
        for route in self.layout.routes.get(name, ()):
            if name not in self.fields and (value := value_at(self._row, route)) is not None:
                yield route, self._spelt(value) if len(route) == 1 else value

    def _spelt(self, value: object) -> object:
        """The data that a table's cell spells out, or else the value itself."""
        found = data_in(value) if self.layout.table else None
        return value if found is None else found

    def _source(self, name: str) -> tuple[Any, Any]:
        column = self.layout.sources[name]
        return column, self._row[column]

    def _fill(self, **found: object) -> None:
        """Fill the fields that are empty, but for those that `columns:` sets to null."""
        for name, value in found.items():
            is_barred = self.layout.columns.chosen.get(name) == "" and name != "acceptable"
            if value is not None and not is_barred:
                self.fields.setdefault(name, value)

    # The right answer, and the one that was given

    @property
    def _keeps_data(self) -> bool:
        return self.layout.columns.as_data or "grader" in self.fields

    def _reread_gold(self, gold: str) -> None:
        column, raw = self._source("expected_output")
        self._gold_route = (column,)
        self._gold_is_literal = column == "expected_output" and type(raw) is str
        if column in self.layout.assertion_columns:
            return
        if is_assertion(raw):
            del self.fields["expected_output"]
            self._check(read_assertions(raw))
        # Beside turns, a list has a reference for each.
        elif gold[:1] in ("[", "{") and "turns" not in self.layout.folded:
            self._unwrap_gold(column, self._spelt(raw))

    def _unwrap_gold(self, column: Any, value: object) -> None:
        if isinstance(value, str):
            return
        gold, output = self.fields["expected_output"], self.fields.get("actual_output", "")
        name = steps(str(column))[-1]
        # A list is held against a list as it stands.
        are_lists = gold[:1] == output[:1] == "[" and data_in(output) is not None
        is_data = (self._keeps_data or are_lists) and fold_name(name) not in _ALWAYS_TEXTS
        found = None if is_data or self._gold_is_literal else answers.gold_fields(value, name)
        if found is not None:
            del self.fields["expected_output"]
            self._fill(**found)
        elif not self._keeps_data:
            self._doubt_data("expected_output", (column,), value)

    def _fill_gold(self) -> None:
        for route, value in self._places("expected_output"):
            if route[0] not in self.layout.assertion_columns:
                self._take_gold(route, value)
        for column in self.layout.example_outputs:
            value = self._spelt(self._row[column])
            # MLflow's `outputs` is what the system said, and is text more often than not.
            is_gold = isinstance(value, Mapping) or column != "outputs"
            if value and is_gold and "expected_output" not in self.fields:
                self._take_gold((column,), value)

    def _take_gold(self, route: Route, value: object) -> None:
        is_mapping = isinstance(value, Mapping)
        found = None
        if not (is_mapping and self._keeps_data):
            found = answers.gold_fields(value, str(route[-1]), any_key=True)
        if found is None and value and (is_mapping or self._keeps_data):
            found = {"expected_output": cells.text(value)}
            if not self._keeps_data:
                self._doubt_data("expected_output", route, value)
        if found:
            self._gold_route = route
            self._fill(**found)

    def _fill_acceptable(self) -> None:
        """It wins over the list that the gold's own place may have given."""
        separator = self.layout.columns.list_separator
        for route in self.layout.routes.get("acceptable", ()):
            if isinstance(value := self._spelt(value_at(self._row, route)), str):
                is_chosen = "acceptable" in self.layout.added
                if is_chosen or (separator and separator in value) or data_in(value):
                    value = cells.passages(value, separator)
                elif not cells.is_flag(value) and not isinstance(value, Unquoted):
                    doubt = f'{route[0]!r} is not read, as it is no list. Write ["a", "b"].'
                    self.doubts.append(doubt)
            if texts := answers.texts_in(value):
                self.fields["acceptable"] = texts

    def _read_output(self, route: Route, raw: object, *, any_key: bool = False) -> None:
        value, gold = self._spelt(raw), self.fields.get("expected_output", "")
        is_data = not isinstance(value, str) and (self._keeps_data or data_in(gold) is not None)
        # A model may well have written the JSON in a cell of text.
        is_whole = is_data or (isinstance(raw, str) and not any_key)
        self.fields.pop("actual_output", None)
        may_be_right = is_data or "nan" in re.split(r"\W", gold.lower())
        if answers.is_no_answer(value) and not may_be_right:
            self.fields.setdefault("metadata", {})[str(route[0])] = typed(raw)
            self.doubts.append("NaN, an empty list or an error is no answer, so it is not scored.")
        elif not is_whole and (found := answers.output_fields(value, any_key=any_key)):
            self._fill(**found)
        else:
            self.fields["actual_output"] = cells.text(raw)
            if isinstance(value, Mapping | list) and not is_whole:
                self._doubt_data("actual_output", route, value)

    def _doubt_data(self, name: str, route: Route, value: object) -> None:
        column = ".".join(map(str, route))
        part = f'"{column}[0]"' if isinstance(value, list) else f"{column}.KEY"
        if isinstance(value, Mapping) and value:
            part = f"{column}.{next(iter(value))}"
        remedy = f"Name the part that is meant, as in `columns: {{{name}: {part}}}`."
        if name == "expected_output" and answers.texts_in(value):
            remedy = f"If any one item is right, set `columns: {{acceptable: {column}}}`."
        self.doubts.append(f"{column!r} holds a list or mapping, read as its JSON text. {remedy}")

    def _add_assertions(self) -> None:
        found: list[Assertion] = []
        for column in self.layout.assertion_columns:
            value = self._row.get(column)
            if (read := read_assertions(value)) and column == self._gold_route[0]:
                self.fields.pop("expected_output", None)
            elif value and not read and column.removeprefix("__expected").isdecimal():
                read = [Assertion("equals", value)]
            found += read
        self._check(found)

    def _check(self, assertions: list[Assertion]) -> None:
        variables = self._row.get("vars") or self._row
        converted = as_checks(assertions, variables, judged=self.layout.columns.judged)
        self._fill(checks=converted.checks or None, expected_output=converted.reference)
        self.doubts += [f"This assertion is not run: {each}." for each in converted.left]

    # The question or the conversation, and the passages

    def _reread_input(self, given: dict[Any, Any] | list[Any]) -> None:
        is_turns = fold_name(str(self.layout.sources.get("input"))) == "turns"
        if "actual_output" in self.fields or not (is_turns or _is_ragas_run(given)):
            answers.take_gold_out(self.fields, steps(str(self._gold_route[-1]) or "-")[-1])
        elif is_turns and (script := cells.script(given)):
            del self.fields["input"]
            self._set_script(script)
        else:
            self._fill_transcript(given, needs_reply=True)
            if "transcript" in self.fields:
                del self.fields["input"]

    def _reread_json_cell(self, cell: str) -> None:
        """JSON in a table's input is the question as it stands, but for a gold inside it."""
        if isinstance(given := data_in(cell), dict):
            fields = self.fields
            fields["input"] = given = typed(given)
            answers.take_gold_out(fields, str(self._gold_route[-1]))
            fields["input"] = cell if fields["input"] == given else cells.text(fields["input"])

    def _fill_conversation(self) -> None:
        for route, value in self._places("transcript"):
            is_named = "transcript" in (field_named(str(route[0])), *self.layout.added)
            # Under any other name, messages beside a recorded answer are only what led to it.
            if is_named or self.identity is None:
                self._fill_transcript(value, needs_reply=not is_named)
        for route, value in self._places("turns"):
            self._fill_script(route, value)
        # What is left of a row that has still no input is a chat to answer, or a scenario.
        if self.fields.keys().isdisjoint(("input", *CONVERSATIONS)):
            for _, chat in self._places("transcript"):
                if isinstance(chat, list) and holds_messages(chat):
                    self._fill(input={"messages": typed(chat)})
            if "expectedoutcome" in self.layout.folded and (goal := self._row.get("scenario")):
                self._fill(simulate={"goal": cells.text(goal)})

    def _fill_transcript(self, value: object, *, needs_reply: bool) -> None:
        try:
            self._fill(transcript=cells.conversation(value, needs_reply=needs_reply))
        except InputError as error:
            if self.identity is None:
                raise
            self.doubts.append(f"The transcript is not read. {error.problem}")

    def _fill_script(self, route: Route, value: Any) -> None:
        if (script := cells.script(value)) is None:
            return
        is_marked = all(isinstance(step, Mapping) and "user" in step for step in value)
        if len(route) == 1:
            if is_marked or "turns" in self.layout.added or self.identity is None:
                self._set_script(script)
        # Bedrock calls even one question a conversation.
        elif script[1:] and "actual_output" not in self.fields:
            self.fields.pop("input", None)
            self._set_script(script)

    def _set_script(self, script: list[Any]) -> None:
        fields = self.fields
        if checked := answers.with_references(script, data_in(fields.get("expected_output"))):
            script = checked
            del fields["expected_output"]
            if isinstance(last := script[-1], dict) and "expected_output" in last:
                fields["expected_output"] = last["expected_output"]
        fields["turns"] = script

    def _reread_passages(self, name: str) -> None:
        passages = self.fields[name]
        column, raw = self._source(name)
        if isinstance(raw, str) and passages == [raw]:
            if "|" not in raw or self.layout.columns.list_separator or _MARKDOWN_TABLE.search(raw):
                return
            if self.layout.folded & _DEEPEVAL:
                self.fields[name] = cells.passages(raw, "|")
            else:
                self.doubts.append(
                    f"{column!r} is read as one passage. If | joins several, set"
                    ' `list_separator: "|"` in the suite.'
                )
        elif passages[0].startswith("{") and (first := _first(raw)) and data_in(passages[0]):
            path = f'"{column}[*].{max(first, key=lambda key: len(str(first[key])))}"'
            self.doubts.append(
                f"The passages in {column!r} are mappings, read as their JSON text. Name"
                f" their text, as in `columns: {{{name}: {path}}}`."
            )


def name_choices(readings: Sequence[Reading]) -> str | None:
    """Replace the golds that are positions by their choices. Returns any doubt that is left."""
    rows = [reading.fields for reading in readings]
    return answers.positions_to_choices(rows, readings[0].layout.first_choice) if rows else None


def _unquote(fields: dict[str, Any]) -> None:
    """Langfuse's table has every value as JSON, plain text too."""
    for name in ("input", "expected_output"):
        with suppress(ValueError):
            if str(fields.get(name)).startswith('"'):
                fields[name] = JSON.decode(fields[name])


def _first(raw: object) -> Mapping[Any, Any]:
    items = data_in(raw)
    return items[0] if isinstance(items, list) and isinstance(items[0], Mapping) else {}


def _is_ragas_run(given: object) -> bool:
    """ragas keeps a whole conversation, with its last reply, under the name of an input."""
    last = given[-1] if isinstance(given, list) and given else None
    return isinstance(last, dict) and last.get("type") in ("ai", "tool") and "content" in last


def _asked(value: object, route: Route) -> object:
    """A function's arguments give way to the question, if nothing else among them would be lost."""
    if isinstance(value, Mapping):
        unread = [
            key
            for key in value
            if fold_name(str(key)) not in GOLD_NAMES
            and not (key == "context" and len(value) > 1 and route[0] in ("inputs", "vars"))
        ]
        if len(unread) == 1 and isinstance(value[unread[0]], str):
            return cells.text(value[unread[0]])
    return cells.prompt(value)
