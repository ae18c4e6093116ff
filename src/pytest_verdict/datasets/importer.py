"""`verdict import`: logs, traces and other tools' files in, a flat golden set out.

Entries are read one at a time and sorted on disk, so the size of a log does not matter.
"""

import gzip
import hashlib
import json
import re
import shlex
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from pytest_verdict.core import limits
from pytest_verdict.core.case import FROM_A_TARGET, Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages, read_call
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.core.transcript import Turn, calls_in, field
from pytest_verdict.datasets import sources, traces
from pytest_verdict.datasets.columns import Columns
from pytest_verdict.datasets.loading import batch_of, default_id, numbered
from pytest_verdict.datasets.names import CONVERSATIONS, guess_columns, listed, names_a_gold
from pytest_verdict.datasets.rows import Reading, name_choices
from pytest_verdict.datasets.traces import Step
from pytest_verdict.datasets.values import JSON, leaves, typed
from pytest_verdict.datasets.writing import row_of

_WHOLE = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".yaml", ".yml")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_REQUESTS = ("request", "request_body", "req", "body", "messages", "user_message", "user_text")
_INPUTS = ("input", "prompt", "question", "query", "message", "user")
_RESPONSES = (
    *("response", "response_body", "res", "output", "completion", "reply", "answer"),
    *("assistant_message", "assistant_response", "bot_response", "assistant"),
)
_SECRET = re.compile(r"key|token$|secret|password|authorization|cookie", re.IGNORECASE)
_SESSIONS = ("conversation_id", "session_id", "thread_id", "chat_id", "session")
_MOST_REASONS, _PLACES_KEPT = 20, 5


class Entry(NamedTuple):
    """`value` is an `InputError` for a line that cannot be read."""

    place: str
    value: Any
    in_table: bool = False


def entries(path: Path, columns: Columns, encoding: str | None) -> Iterator[Entry]:
    if not path.is_file():
        sources.read_bytes(path)  # It says what is wrong with the path.
    sources.check_encoding(encoding, path)
    try:
        if sources.suffix_of(path) in _WHOLE:
            yield from _whole(path, columns, None, encoding)
            return
        with _opened(path, encoding) as file:
            is_one_value = _is_one_value(file, sources.suffix_of(path))
            file.seek(0)
            yield from (
                _whole(path, columns, "json", encoding) if is_one_value else _lines(file, path)
            )
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        # A log that is still being written ends like this, and what came before it is sound.
        yield Entry(str(path), InputError(sources.damaged_gzip(error, path).problem))
    except UnicodeError:
        yield Entry(str(path), InputError(f"The rest of the file is not {encoding} text."))
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror}.", where=path) from None


def _opened(path: Path, encoding: str | None) -> TextIO:
    """Bytes that are not text become surrogates, so that they cost only their own line."""
    with path.open("rb") as file:
        is_packed = file.read(len(sources.GZIP_MARK)) == sources.GZIP_MARK
    if is_packed:
        return gzip.open(path, "rt", encoding=encoding or "utf-8", errors="surrogateescape")
    return path.open(encoding=encoding or "utf-8", errors="surrogateescape")


def _is_one_value(file: TextIO, suffix: str) -> bool:
    """Whatever its name, a file may hold one JSON value or one on each line."""
    lines = iter(partial(file.readline, limits.MAX_LOG_LINE_CHARS), "")
    written = filter(None, (line.lstrip("\ufeff").rstrip() for line in lines))
    first, second = next(written, "").lstrip(), next(written, "")
    if first == "[" or re.match(r"\[\s*\{", first):
        # A line that is a whole list, with more of the kind below it, is one chat.
        return not (first.endswith("]") and second.startswith("["))
    may_go_on = first == "{" or (suffix == ".json" and first.startswith("{"))
    return may_go_on and not second.startswith("{")


def _whole(
    path: Path, columns: Columns, format: str | None, encoding: str | None
) -> Iterator[Entry]:
    for document in sources.documents([path], None, format, encoding):
        batch = batch_of(document, columns, None)
        for number, (line, value) in enumerate(batch.rows, 1):
            place = f"{path}:{line}" if line else f"{path} (row {number})"
            yield Entry(place, value, batch.is_table)


def _lines(file: TextIO, path: Path) -> Iterator[Entry]:
    longest, number, is_cut = limits.MAX_LOG_LINE_CHARS, 0, False
    while line := file.readline(longest):
        sources.check_size(file.buffer.tell(), path, "Unpacked, the file")
        was_cut, is_cut = is_cut, len(line) == longest and not line.endswith("\n")
        number += not was_cut
        if is_cut and not was_cut:
            problem = f"The line is longer than the limit of {longest:,} characters."
            yield Entry(f"{path}:{number}", InputError(problem))
        elif not was_cut and (text := line.lstrip("\ufeff").strip()):
            yield Entry(f"{path}:{number}", _parsed(text))


def _parsed(line: str) -> object:
    if _NOT_TEXT.search(line):
        return InputError("The line is not UTF-8 text. If none is, name the --encoding.")
    # A logger may put the time and the level before its JSON.
    before, brace, rest = line.partition("{")
    if brace and '"' not in before and before.strip() != "[":
        line = brace + rest
    try:
        return JSON.decode(line.removesuffix(","))
    except json.JSONDecodeError:
        return InputError("The line is not valid JSON.")
    except InputError as error:
        return error


class Tally:
    """How often each thing happened, and the first few places."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._places: dict[str, list[str]] = {}

    def add(self, what: str, place: str) -> None:
        self._counts[what] += 1
        if self._counts[what] <= _PLACES_KEPT:
            self._places.setdefault(what, []).append(place)

    def lines(self, verb: str) -> Iterator[str]:
        ranked = self._counts.most_common()
        for what, number in ranked[:_MOST_REASONS]:
            more = ", ..." if number > _PLACES_KEPT else ""
            yield f"{verb} {number:,}: {what} ({', '.join(self._places[what])}{more})"
        if rest := sum(number for _, number in ranked[_MOST_REASONS:]):
            yield f"{verb} {rest:,} more, for other reasons."


class Importer:
    """`as_expected` keeps what the system did as what it should do again."""

    def __init__(self, columns: Columns, seed: int, *, as_expected: bool) -> None:
        self._columns, self._seed, self._as_expected = columns, seed, as_expected
        self.skipped, self.doubts = Tally(), Tally()
        self.distinct = 0
        self._unknown: Mapping[str, Any] | None = None  # The first entry that had no input.
        self._with_choices: list[tuple[Reading, str]] = []
        self._chat, self._has_replied = 0, False
        # A trace's steps may lie far apart. With no name, SQLite keeps a file that it removes.
        self._store = sqlite3.connect("")
        self._store.execute("CREATE TABLE steps (trace, start, place, step)")
        self._store.execute("CREATE TABLE cases (content UNIQUE, lot, id, row, place, stops_at)")
        self._store.execute("CREATE TABLE passed (point UNIQUE)")

    def close(self) -> None:
        self._store.close()

    def read(self, entry: Entry) -> None:
        with self._skipping(entry.place):
            if isinstance(entry.value, InputError):
                raise entry.value
            value = {"messages": entry.value} if isinstance(entry.value, list) else entry.value
            if not isinstance(value, Mapping):
                raise InputError("It is not an object.")
            if self._columns.chosen or not self._read_log(typed(value), entry.place):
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
        if (steps := traces.steps_in(entry)) is None:
            steps = self._part_of_exchange(entry)
        if steps is not None:
            rows = [(s.trace, s.start, place, json.dumps(plain(vars(s)))) for s in steps]
            self._store.executemany("INSERT INTO steps VALUES (?, ?, ?, ?)", rows)
            return True
        if entry.get("error") or traces.has_error_status(entry):
            raise InputError(traces.FAILED)
        given, result = (
            traces.unwrapped(field(entry, *_REQUESTS, *_INPUTS)),
            field(entry, *_RESPONSES),
        )
        named = set(map(self._columns.field_for, entry))
        is_flat = {"input", "actual_output"} <= named and isinstance(given, str)
        # A row of a golden set may hold a request too, beside its gold and its passages.
        has_gold = named & {"expected_output", "grader"} or any(map(names_a_gold, entry))
        if given is None or entry.keys().isdisjoint(_RESPONSES) or is_flat or has_gold:
            return False
        passages = field(entry, "retrieval_context", "contexts", "retrieved_context", "context")
        several = passages if isinstance(passages, list) else None
        documents = [passages] if isinstance(passages, str) else several
        self.keep(traces.case_fields(traces.exchange(given, result), documents), place)
        return True

    def _part_of_exchange(self, entry: dict[str, Any]) -> list[Step] | None:
        """A line may hold one message of a chat, or only a request or only its response."""
        if (role := field(entry, "role", "speaker", "from")) and holds_messages(entry):
            is_user = str(role).lower() in ("user", "system")
            self._chat += is_user and self._has_replied
            self._has_replied = not is_user
            session = field(entry, *_SESSIONS)
            return [
                Step(f"chat {self._chat if session in (None, '') else session}", "message", entry)
            ]
        name = field(entry, "custom_id", "request_id")
        given = field(entry, "body", "params", "request")
        result = field(entry, "response", "result")
        if name is None or (given is None) == (result is None):
            return None
        # A line that has the question, or a gold, under some other name as well is whole.
        is_whole = (
            len(entry.keys() & {*_REQUESTS}) > bool(given)
            or any(field(entry, key) for key in ("input", "question", "prompt", "query"))
            or any(map(names_a_gold, entry))
        )
        if is_whole or not isinstance(given or result, Mapping):
            return None
        failed = bool(entry.get("error") or field(result, "error"))
        return [Step(f"call {name}", "half", given, result, failed=failed)]

    def _read_row(self, row: Mapping[str, Any], entry: Entry) -> None:
        reading = Reading(row, self._columns, entry.in_table)
        fields = reading.fields
        if not fields.keys() & {"input", *CONVERSATIONS}:
            self._unknown = self._unknown or row
            raise InputError("No input was found in it.")
        lacks_reply = "actual_output" in reading.layout.sources and not fields.get("actual_output")
        has_other_use = fields.keys() & {"expected_output", "context", "checks", "transcript"}
        if lacks_reply and not has_other_use:
            raise InputError(traces.NO_REPLY)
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
        case = Case(**fields)
        *passed, stops_at = _points_of_calling(case.transcript) if case.transcript else [None]
        self._store.executemany(
            "INSERT OR IGNORE INTO passed VALUES (?)", zip(filter(None, passed))
        )
        case = _to_repeat(case) if self._as_expected else case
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
        values = (key, lot, name, json.dumps(row, ensure_ascii=False), place, stops_at)
        if self._store.execute("INSERT OR IGNORE INTO cases VALUES (?,?,?,?,?,?)", values).rowcount:
            self.distinct += 1
        else:
            self.skipped.add("It is a duplicate.", place)

    def finish(self) -> None:
        """Make the cases that had to wait for the end of the log."""
        found = self._store.execute("SELECT * FROM steps ORDER BY trace, start, rowid")
        for _, group in groupby(found, lambda row: row[0]):
            rows = list(group)
            with self._skipping(place := rows[0][2]):
                self.keep(traces.joined([Step(**json.loads(row[3])) for row in rows]), place)
        if doubt := name_choices([reading for reading, _ in self._with_choices]):
            self.doubts.add(doubt, self._with_choices[0][1])
        for reading, place in self._with_choices:
            self.keep(reading.fields, place)
        # A proxy logs each call of a model, and so an agent's run once more with each step.
        steps = "FROM cases WHERE stops_at IN (SELECT point FROM passed)"
        for (place,) in self._store.execute(f"SELECT place {steps} ORDER BY rowid"):
            self.skipped.add("It is a step of a run that goes on in another entry.", place)
        self.distinct -= self._store.execute(f"DELETE {steps}").rowcount

    def lines(self, sample: int | None) -> Iterator[str]:
        """The cases, in the order in which they were found."""
        if min(self.distinct, sample or self.distinct) > limits.MAX_CASES:
            problem = f"There are more cases than the limit of {limits.MAX_CASES:,}."
            raise InputError(problem, remedy="Take fewer with --sample.")
        drawn = "SELECT rowid FROM cases ORDER BY lot LIMIT ?"
        query = f"SELECT id, row FROM cases WHERE rowid IN ({drawn}) ORDER BY rowid"
        used: dict[str, int] = {}
        for name, row in self._store.execute(query, [sample or -1]):
            yield f'{{"id": {json.dumps(numbered(name, used), ensure_ascii=False)}, {row[1:]}\n'

    def remedy(self) -> str:
        """The flags that may make cases of entries in which none was found."""
        if not self._unknown:
            return ""
        pairs = (
            shlex.quote(f"{name}={path}") for name, path in guess_columns(self._unknown).items()
        )
        flags = " ".join(f"--column {pair}" for pair in pairs) or "--column"
        found = listed(path for path, _ in leaves(self._unknown))
        return f"Found: {found}. Name the fields, mending any wrong guess: {flags}"


def _points_of_calling(turns: list[Turn]) -> Iterator[bytes | None]:
    """For each turn, a hash of all that was said up to it if it calls tools, and else None."""
    so_far = hashlib.sha256()
    for turn in turns:
        for said in filter(None, [turn.content, *map(str, turn.tool_calls)]):
            so_far.update(json.dumps([turn.role, said]).encode())
        yield so_far.digest()[:12] if turn.tool_calls else None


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
