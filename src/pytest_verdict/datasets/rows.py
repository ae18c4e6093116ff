"""From a row to the fields of a case, whichever tool wrote it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages
from pytest_verdict.datasets import answers, cells, shapes, turns
from pytest_verdict.datasets.assertions import (
    Assertion,
    as_checks,
    assertion_columns,
    is_assertion,
    read_assertions,
)
from pytest_verdict.datasets.fields import Columns, Layout, field_named
from pytest_verdict.datasets.paths import steps
from pytest_verdict.datasets.scalars import Unquoted, typed
from pytest_verdict.datasets.shapes import Route, fold_name

_PASSAGES = ("context", "retrieval_context")
_LISTS = (*_PASSAGES, "retrieved_ids", "relevant_ids", "tags", "expected_tools", "tools_called")
_DEEPEVAL = {"sourcefile", "customcolumnkeyvalues", "expectedoutcome"}
# Beside one of these, `outputs` is what the system said. In a LangSmith data set it is the gold.
_OF_A_RUN = {"expectations", "expectedfacts", "runtype", "traceid", "trace"}
_BARE_BAR = re.compile(r"[^\s|]\|[^\s|]")
_MARKDOWN_TABLE = re.compile(r"^\s*\||-{3}:? ?\||\| ?:?-{3}", re.MULTILINE)
_LOOKS_LIKE_DATA = re.compile(r"\s*(\[|\{|\.?nan\s*$)", re.IGNORECASE)
_SHAPES = {
    "transcript": "a list of messages",
    "turns": "a list of the user's turns",
    "simulate": "a mapping with a goal",
    "checks": "a mapping or list of metrics",
    "acceptable": "a list of answers",
    "unanswerable": "true or false",
}


@dataclass(eq=False)
class RowReader:
    """Reads the rows that have one set of keys. `as_data` keeps structured answers whole."""

    columns: Columns
    layout: Layout
    table: bool
    as_data: bool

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

    def read(self, row: Mapping[Any, Any]) -> "Reading":
        reading = Reading(self, row, self.layout.fields(row))
        reading.complete()
        return reading


@dataclass
class Reading:
    """One row. `doubts` are what may have been misread, each with its remedy."""

    reader: RowReader
    row: Mapping[Any, Any]
    fields: dict[str, Any]
    doubts: list[str] = field(default_factory=list)
    # What the id is made from, if the first release's names gave the row an input or an output.
    identity: tuple[Any, Any] | None = None
    gold_may_be_index: bool = True
    _gold: Route = ("",)

    def complete(self) -> None:
        fields, reader = self.fields, self.reader
        if "input" in fields or "actual_output" in fields:
            self.identity = fields.get("input"), fields.get("expected_output")
        self._reread_gold()
        self._reread_output()
        if reader.routes:
            self._fill_gold()
            self._fill_exchange()
            self._fill_lists()
            self._fill_added()
        if reader.choice_columns and "choices" not in fields:
            given = [self.row[column] for column in reader.choice_columns]
            if choices := answers.texts_in(given):
                fields["choices"] = choices
        if reader.assertion_columns:
            self._add_assertions()
        if isinstance(fields.get("input"), dict | list):
            self._reread_input()
        self._reread_passages()
        if "metrics" in reader.folded and cells.data(self.row.get("metrics")):
            self.doubts.append("A row's `metrics` are not run. To run them, rename them `checks`.")

    def _candidates(self, name: str) -> Iterator[tuple[Route, Any]]:
        """The places of the table that have a value, for as long as the field is empty."""
        for route in self.reader.routes.get(name, ()):
            if name not in self.fields and (value := shapes.value_at(self.row, route)) is not None:
                yield route, self._spelt(value) if len(route) == 1 else value

    def _spelt(self, value: object) -> object:
        """The data that a table's cell spells out, or else the value itself."""
        found = cells.data(value) if self.reader.table else None
        return value if found is None else found

    def _fill(self, found: Mapping[str, Any] | None) -> None:
        for name, value in (found or {}).items():
            if value is not None and not (name != "acceptable" and self.reader.columns.bars(name)):
                self.fields.setdefault(name, value)

    def _source(self, name: str) -> tuple[Any, Any]:
        column = self.reader.layout.sources[name][0]
        return column, self.row[column]

    def _reread_gold(self) -> None:
        if (text := self.fields.get("expected_output")) is None:
            return
        column, raw = self._source("expected_output")
        self._gold = (column,)
        # Text under the field's own name is how we save any gold, so it stays as it is.
        is_literal = column == "expected_output" and type(raw) is str
        self.gold_may_be_index = not is_literal
        if column not in self.reader.assertion_columns and is_assertion(raw):
            del self.fields["expected_output"]
            self._check(read_assertions(raw))
        elif text.startswith(("[", "{")) and not (isinstance(raw, str) and not self.reader.table):
            value, name = self._spelt(raw), steps(str(column))[-1]
            if isinstance(value, str) or column in self.reader.assertion_columns:
                return
            if is_literal or not self._reads_text(name):
                found = None
            else:
                found = answers.gold_fields(value, name)
            if found is not None and "turns" not in self.reader.folded:
                del self.fields["expected_output"]
                self._fill(found)
            elif not self._keeps_data and "turns" not in self.reader.folded:
                self._doubt_data("expected_output", str(column), value)

    @property
    def _keeps_data(self) -> bool:
        return self.reader.as_data or "grader" in self.fields

    def _reads_text(self, name: str) -> bool:
        if fold_name(name) in ("ideal", "groundtruths"):
            return True
        # Data is held against data as it stands.
        output = self.fields.get("actual_output") or ""
        is_like = (
            output[:1] == self.fields["expected_output"][:1] and cells.data(output) is not None
        )
        return not self._keeps_data and not (is_like and output.startswith("["))

    def _doubt_data(self, name: str, column: str, value: object) -> None:
        remedy = f"Name the part that is meant, as in `columns: {{{name}: {column}.KEY}}`."
        if isinstance(value, Mapping) and value:
            remedy = remedy.replace("KEY", str(next(iter(value))))
        elif name == "expected_output" and answers.texts_in(value):
            remedy = f"If any one item is right, set `columns: {{acceptable: {column}}}`."
        elif isinstance(value, list):
            remedy = remedy.replace(f"{column}.KEY", f'"{column}[0]"')
        self.doubts.append(f"{column!r} holds a list or mapping, read as its JSON text. {remedy}")

    def _reread_output(self) -> None:
        if not _LOOKS_LIKE_DATA.match(self.fields.get("actual_output") or ""):
            return
        column, raw = self._source("actual_output")
        if type(raw) is not str or self.reader.table:
            self._read_output((column,), raw)

    def _read_output(self, route: Route, raw: object, *, any_key: bool = False) -> None:
        value, fields = self._spelt(raw), self.fields
        gold = fields.get("expected_output") or ""
        is_data = not isinstance(value, str) and (self._keeps_data or cells.data(gold) is not None)
        is_text = isinstance(raw, str) and not any_key  # A model may well have written this JSON.
        if (
            answers.is_no_answer(value)
            and not is_data
            and "nan" not in re.split(r"\W", gold.lower())
        ):
            fields.pop("actual_output", None)
            fields.setdefault("metadata", {})[str(route[0])] = typed(raw)
            self.doubts.append("NaN, an empty list or an error is no answer, so it is not scored.")
        elif not (is_data or is_text) and (found := answers.output_fields(value, any_key=any_key)):
            fields.pop("actual_output", None)
            self._fill(found)
        else:
            fields["actual_output"] = cells.text(raw)
            if isinstance(value, Mapping | list) and not (is_data or is_text):
                self._doubt_data("actual_output", ".".join(map(str, route)), value)

    def _fill_gold(self) -> None:
        for route, value in self._candidates("expected_output"):
            if route[0] not in self.reader.assertion_columns:
                self._take_gold(route, value, str(route[-1]))
        for column in self.reader.example_outputs:
            value = self._spelt(self.row[column])
            # MLflow's `outputs` is what the system said, and is text more often than not.
            is_gold = isinstance(value, Mapping) or fold_name(column) != "outputs"
            if value and is_gold and "expected_output" not in self.fields:
                self._take_gold((column,), value, column)

    def _take_gold(self, route: Route, value: object, name: str) -> None:
        is_mapping = isinstance(value, Mapping)
        found = None
        if not (is_mapping and self._keeps_data):
            found = answers.gold_fields(value, name, any_key=True)
        if found is None and (is_mapping or self._keeps_data) and value:
            found = {"expected_output": cells.text(value)}
            if not self._keeps_data:
                self._doubt_data("expected_output", ".".join(map(str, route)), value)
        if found:
            self._gold = route
            self._fill(found)

    def _fill_exchange(self) -> None:
        for route, value in self._candidates("input"):
            self._fill({"input": _asked(value, route)})
        for route, value in self._candidates("actual_output"):
            if route[0] != self._gold[0] or (len(self._gold) > 1 and route != self._gold):
                self._read_output(route, value, any_key=True)

    def _fill_lists(self) -> None:
        for name in (*_LISTS, "choices"):
            for route, value in self._candidates(name):
                is_list = isinstance(value, list)
                if is_list or name not in ("choices", "tools_called", "expected_tools"):
                    with suppress(InputError):
                        self.fields[name] = self.reader.columns.converter(name, route[0])(value)

    def _fill_added(self) -> None:
        fields = self.fields
        for route, value in self._candidates("transcript"):
            is_named = (
                field_named(str(route[0])) == "transcript"
                or "transcript" in self.reader.layout.added
            )
            # Under any other name, messages beside a recorded answer are only what led to it.
            if is_named or self.identity is None:
                self._read_transcript(value, needs_reply=not is_named)
        for route, value in self._candidates("turns"):
            self._read_script(route, value)
        for _, value in self._candidates("simulate"):
            if isinstance(found := cells.data(value), Mapping) and "goal" in found:
                fields["simulate"] = typed(found)
        for _, value in self._candidates("checks"):
            if isinstance(found := cells.data(value), dict | list) and found:
                fields["checks"] = found
        self._fill_acceptable()
        for _, value in self._candidates("unanswerable"):
            with suppress(InputError):
                fields["unanswerable"] = cells.flag(value)
        self._fill_from_conversation()
        for name, column in self.reader.layout.added.items():
            is_read = name in fields or (name == "turns" and "transcript" in fields)
            if not is_read and self.row[column] not in (None, "", [], {}):
                raise InputError(
                    f"In {column!r}: this cannot be read as the {name}.",
                    remedy=f"Write {_SHAPES[name]}.",
                )

    def _read_transcript(self, value: object, *, needs_reply: bool) -> None:
        try:
            self._fill({"transcript": turns.recorded(value, needs_reply=needs_reply)})
        except InputError as error:
            if self.identity is None:
                raise
            self.doubts.append(f"The transcript is not read. {error.problem}")

    def _read_script(self, route: Route, value: object) -> None:
        fields = self.fields
        if (script := turns.script(value)) is None:
            return
        is_chosen = "turns" in self.reader.layout.added
        is_marked = all(isinstance(step, Mapping) and "user" in step for step in value)  # type: ignore[attr-defined]
        if len(route) > 1:  # Bedrock calls even one question a conversation.
            if len(script) == 1 or "actual_output" in fields:
                return
            fields.pop("input", None)
        elif not (is_chosen or is_marked) and self.identity is not None:
            return
        self._set_script(script)

    def _set_script(self, script: list[Any]) -> None:
        fields = self.fields
        references = cells.data(fields.get("expected_output"))
        if (checked := turns.with_references(script, references)) is not None:
            script = checked
            del fields["expected_output"]
            if isinstance(last := script[-1], dict) and "expected_output" in last:
                fields["expected_output"] = last["expected_output"]
        fields["turns"] = script

    def _fill_acceptable(self) -> None:
        separator = self.reader.columns.list_separator
        for route in self.reader.routes.get("acceptable", ()):
            value = self._spelt(shapes.value_at(self.row, route))
            if isinstance(value, str):
                is_chosen = "acceptable" in self.reader.layout.added
                if is_chosen or (separator and separator in value) or cells.data(value):
                    value = cells.passages(value, separator)
                elif not cells.is_flag(value) and not isinstance(value, Unquoted):
                    self.doubts.append(
                        f'{route[0]!r} is not read, as it is no list. Write ["a", "b"].'
                    )
            if texts := answers.texts_in(value):
                self.fields["acceptable"] = texts

    def _fill_from_conversation(self) -> None:
        """What is left of a row that has still no input: a chat to answer, or a scenario."""
        fields = self.fields
        if fields.keys() & {"input", "transcript", "turns", "simulate"}:
            return
        for route in self.reader.routes.get("transcript", ()):
            chat = self._spelt(shapes.value_at(self.row, route))
            if isinstance(chat, list) and holds_messages(chat):
                self._fill({"input": {"messages": typed(chat)}})
        if "expectedoutcome" in self.reader.folded and (scenario := self.row.get("scenario")):
            self._fill({"simulate": {"goal": cells.text(scenario)}})

    def _add_assertions(self) -> None:
        found: list[Assertion] = []
        for column in self.reader.assertion_columns:
            value = self.row.get(column)
            if (read := read_assertions(value)) and column == self._gold[0]:
                self.fields.pop("expected_output", None)
            elif value and not read and column.removeprefix("__expected").isdecimal():
                read = [Assertion("equals", value)]
            found += read
        self._check(found)

    def _check(self, assertions: list[Assertion]) -> None:
        variables = self.row.get("vars") or self.row
        converted = as_checks(assertions, variables, judged=self.reader.columns.judged)
        self._fill({"checks": converted.checks or None, "expected_output": converted.reference})
        self.doubts += [f"This assertion is not run: {each}." for each in converted.left]

    def _reread_input(self) -> None:
        fields, given = self.fields, self.fields["input"]
        column = self.reader.layout.sources.get("input", ("",))[0]
        is_turns = fold_name(str(column)) == "turns"
        if is_turns and "actual_output" not in fields and (script := turns.script(given)):
            del fields["input"]
            self._set_script(script)
        elif (is_turns or _is_ragas_run(given)) and "actual_output" not in fields:
            self._read_transcript(given, needs_reply=True)
            if "transcript" in fields:
                del fields["input"]
        else:
            answers.take_gold_out(fields, steps(str(self._gold[-1]) or "-")[-1])

    def _reread_passages(self) -> None:
        for name in _PASSAGES:
            if not (passages := self.fields.get(name)) or name not in self.reader.layout.sources:
                continue
            column, raw = self._source(name)
            if isinstance(raw, str) and passages == [raw]:
                if (
                    "|" not in raw
                    or self.reader.columns.list_separator
                    or _MARKDOWN_TABLE.search(raw)
                ):
                    continue
                if self.reader.folded & _DEEPEVAL:
                    self.fields[name] = cells.passages(raw, "|")
                else:
                    self.doubts.append(
                        f"{column!r} is read as one passage. If | joins several, set"
                        ' `list_separator: "|"` in the suite.'
                    )
            elif passages[0].startswith("{") and (first := _first(raw)) and cells.data(passages[0]):
                path = f'"{column}[*].{max(first, key=lambda key: len(str(first[key])))}"'
                self.doubts.append(
                    f"The passages in {column!r} are mappings, read as their JSON text. Name"
                    f" their text, as in `columns: {{{name}: {path}}}`."
                )


def _first(raw: object) -> Mapping[Any, Any]:
    items = cells.data(raw)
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
            if fold_name(str(key)) not in shapes.GOLD_NAMES
            and not (key == "context" and len(value) > 1 and route[0] in ("inputs", "vars"))
        ]
        if len(unread) == 1 and isinstance(value[unread[0]], str):
            return cells.text(value[unread[0]])
    return cells.prompt(value)
