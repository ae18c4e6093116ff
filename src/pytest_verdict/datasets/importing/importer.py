"""Sorting a log's entries into cases, on disk, and writing a sample of the distinct ones."""

import hashlib
import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from pytest_verdict.core import limits
from pytest_verdict.core.case import FROM_A_TARGET, Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import unfinished_beside, writing_to
from pytest_verdict.core.messages import field, holds_messages, read_call
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.core.transcript import calls_in
from pytest_verdict.datasets.columns import Columns
from pytest_verdict.datasets.importing import joining
from pytest_verdict.datasets.importing.entries import Entry
from pytest_verdict.datasets.importing.steps import Step, session_of, steps_in, unwrapped
from pytest_verdict.datasets.loading import default_id
from pytest_verdict.datasets.names import CONVERSATIONS, names_a_gold
from pytest_verdict.datasets.rows import Reading, name_choices
from pytest_verdict.datasets.values import typed
from pytest_verdict.datasets.writing import row_of

UNKNOWN = "No input was found in it."
_REQUESTS = ("request", "request_body", "req", "body", "messages", "user_message", "user_text")
_INPUTS = ("input", "prompt", "question", "query", "message", "user")
_RESPONSES = (
    *("response", "response_body", "res", "output", "completion", "reply", "answer"),
    *("assistant_message", "assistant_response", "bot_response", "assistant"),
)
_SECRET = re.compile(r"key|token$|secret|password|authorization|cookie", re.IGNORECASE)
_PLACES_KEPT = 5


class Tally:
    """How often each thing happened, and the first few places."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.places: dict[str, list[str]] = {}

    def add(self, what: str, place: str) -> None:
        self.counts[what] += 1
        if self.counts[what] <= _PLACES_KEPT:
            self.places.setdefault(what, []).append(place)


class Importer:
    """`as_expected` keeps what the system did as what it should do again."""

    def __init__(
        self, columns: Columns, seed: int, *, is_mapped: bool = False, as_expected: bool = False
    ) -> None:
        self._as_expected = as_expected
        self.skipped, self.doubts = Tally(), Tally()
        self.distinct = 0
        self.unknown: Mapping[str, Any] | None = None  # The first entry that had no input.
        self._columns, self._seed, self._is_mapped = columns, seed, is_mapped
        self._with_choices: list[tuple[Reading, str]] = []
        self._chat, self._has_replied = 0, False
        # A trace's steps may lie far apart. With no name, SQLite keeps a file that it removes.
        self._store = sqlite3.connect("")
        self._store.execute("CREATE TABLE steps (trace, start, place, step)")
        self._store.execute("CREATE TABLE cases (content UNIQUE, lot, id, row)")

    def close(self) -> None:
        self._store.close()

    def read(self, entry: Entry) -> None:
        with self._skipping(entry.place):
            if isinstance(entry.value, InputError):
                raise entry.value
            value = {"messages": entry.value} if isinstance(entry.value, list) else entry.value
            if not isinstance(value, Mapping):
                raise InputError("It is not an object.")
            if self._is_mapped or not self._read_log(typed(value), entry.place):
                self._read_row(value, entry)

    @contextmanager
    def _skipping(self, place: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.skipped.add(one_line(error.problem, 200), place)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            # A log may hold anything under the names that a tracer uses.
            self.skipped.add("A field does not have the shape that its tool gives it.", place)

    def _read_log(self, entry: dict[str, Any], place: str) -> bool:
        """False if it is to be read as a golden set's row."""
        if (steps := steps_in(entry)) is None:
            steps = self._part_of_exchange(entry)
        if steps is not None:
            rows = [(s.trace, s.start, place, json.dumps(plain(vars(s)))) for s in steps]
            self._store.executemany("INSERT INTO steps VALUES (?, ?, ?, ?)", rows)
            return True
        if entry.get("error") or joining.has_error_status(entry):
            raise InputError(joining.FAILED)
        given, result = unwrapped(field(entry, *_REQUESTS, *_INPUTS)), field(entry, *_RESPONSES)
        named = set(map(self._columns.field_for, entry))
        is_flat = {"input", "actual_output"} <= named
        if (
            given is None
            or not entry.keys() & {*_RESPONSES}
            or (is_flat and isinstance(given, str))
        ):
            return False
        # A row of a golden set may hold a request too, beside its gold and its passages.
        if named & {"expected_output", "grader"} or any(map(names_a_gold, entry)):
            return False
        passages = field(entry, "retrieval_context", "contexts", "retrieved_context", "context")
        documents = [passages] if isinstance(passages, str) else passages
        turns = joining.exchange(given, result)
        self.keep(
            joining.case_fields(turns, documents if isinstance(documents, list) else None), place
        )
        return True

    def _part_of_exchange(self, entry: dict[str, Any]) -> list[Step] | None:
        """A line may hold one message of a chat, or only a request or only its response."""
        if field(entry, "role", "speaker", "from") and holds_messages(entry):
            is_user = str(field(entry, "role", "speaker", "from")).lower() in ("user", "system")
            self._chat += is_user and self._has_replied
            self._has_replied = not is_user
            return [Step(f"chat {session_of(entry) or self._chat}", "message", entry)]
        given, result = (
            field(entry, "body", "params", "request"),
            field(entry, "response", "result"),
        )
        is_half = (given is None) != (result is None) and not field(entry, "input", "question")
        if (name := field(entry, "custom_id", "request_id")) is None or not is_half:
            return None
        if not isinstance(given or result, Mapping) or len(entry.keys() & {*_REQUESTS}) > bool(
            given
        ):
            return None
        if field(entry, "prompt", "query") or any(map(names_a_gold, entry)):
            return None
        failed = bool(entry.get("error") or field(result, "error"))
        return [Step(f"call {name}", "half", given, result, failed=failed)]

    def _read_row(self, row: Mapping[str, Any], entry: Entry) -> None:
        reading = Reading(row, self._columns, entry.in_table)
        fields = reading.fields
        if not fields.keys() & {"input", *CONVERSATIONS}:
            self.unknown = self.unknown or row
            raise InputError(UNKNOWN)
        lacks_reply = "actual_output" in reading.layout.sources and not fields.get("actual_output")
        has_other_use = fields.keys() & {"expected_output", "context", "checks", "transcript"}
        if lacks_reply and not has_other_use:
            raise InputError(joining.NO_REPLY)
        for doubt in reading.doubts:
            self.doubts.add(doubt, entry.place)
        fields["metadata"] = {
            key: value
            for key, value in fields.get("metadata", {}).items()
            if isinstance(value, str | int | float) and not _SECRET.search(str(key))
        }
        if reading.gold_may_be_position:
            self._with_choices.append((reading, entry.place))
        else:
            self.keep(fields, entry.place)

    def keep(self, fields: dict[str, Any], place: str) -> None:
        case = _to_repeat(Case(**fields)) if self._as_expected else Case(**fields)
        row = {"input": case.input, "actual_output": case.actual_output} | row_of(case)
        if case.transcript and case.tools_called:
            row["tools_called"] = case.tools_called
        row = {name: value for name, value in row.items() if value is not None}
        # Ids, times and token counts differ between two askings of the same thing.
        said = [(turn.role, turn.content) for turn in case.transcript or ()]
        apart = ("id", "metadata", "latency", "transcript")
        content = json.dumps([said, {k: v for k, v in row.items() if k not in apart}]).encode()
        key = hashlib.sha256(content).digest()[:12]
        # Drawn from the content, so that a longer log changes a sample as little as it can.
        lot = hashlib.sha256(b"%d %b" % (self._seed, key)).digest()[:8]
        name = row.pop("id", None) or default_id(vars(case))
        values = (key, lot, name, json.dumps(row, ensure_ascii=False))
        if self._store.execute("INSERT OR IGNORE INTO cases VALUES (?, ?, ?, ?)", values).rowcount:
            self.distinct += 1
        else:
            self.skipped.add("It is a duplicate.", place)

    def finish(self) -> None:
        """Make the cases that had to wait for the end of the log."""
        found = self._store.execute("SELECT * FROM steps ORDER BY trace, start, rowid")
        for _, group in groupby(found, lambda row: row[0]):
            rows = list(group)
            with self._skipping(place := rows[0][2]):
                self.keep(joining.joined([Step(**json.loads(row[3])) for row in rows]), place)
        if doubt := name_choices([reading for reading, _ in self._with_choices]):
            self.doubts.add(doubt, self._with_choices[0][1])
        for reading, place in self._with_choices:
            self.keep(reading.fields, place)

    def lines(self, sample: int | None) -> Iterator[str]:
        """The cases, in the order in which they were found."""
        if min(self.distinct, sample or self.distinct) > limits.MAX_CASES:
            problem = f"There are more cases than the limit of {limits.MAX_CASES:,}."
            raise InputError(problem, remedy="Take fewer with --sample.")
        drawn = "SELECT rowid FROM cases ORDER BY lot LIMIT ?"
        query = f"SELECT id, row FROM cases WHERE rowid IN ({drawn}) ORDER BY rowid"
        repeats: Counter[str] = Counter()
        for given, row in self._store.execute(query, [sample or -1]):
            name = given
            while repeats[name]:
                repeats[given] += 1
                name = f"{given}-{repeats[given]}"
            repeats[name] = 1
            yield f'{{"id": {json.dumps(name, ensure_ascii=False)}, {row[1:]}\n'

    def write(self, path: Path, sample: int | None) -> None:
        """A file that is there is replaced only once the new one is whole."""
        unfinished = unfinished_beside(path)
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with unfinished.open("w", encoding="utf-8", errors="replace", newline="") as file:
                    file.writelines(self.lines(sample))
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)


def _to_repeat(case: Case) -> Case:
    """The case as a question to ask again, with its logged reply and calls as the right ones."""
    if case.actual_output is None and not case.tools_called:
        return case
    turns = [turn for turn in case.transcript or () if turn.role != "system"]
    asked = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=0)
    # A follow-up means nothing without what was said before it.
    chat = [{"role": t.role, "content": t.content} for t in turns[: asked + 1] if t.content]
    calls = calls_in(turns[asked:]) if turns else map(read_call, case.tools_called or ())
    expected = [{"name": call.name, "arguments": call.arguments} for call in calls]
    logged = dict.fromkeys(("actual_output", "transcript", "latency", *FROM_A_TARGET))
    return case.model_copy(
        update=logged
        | {
            "input": {"messages": chat} if chat[1:] else case.input,
            "expected_output": case.expected_output or case.actual_output,
            "expected_tools": case.expected_tools or expected,
        }
    )
