"""The graders that run a user's regex or JSON Schema, each in a process that can be ended.

Workers are reused, and each serves one thread at a time. A worker times its job itself, from when
its library is loaded, so a slow start on a busy machine is never taken for a runaway.
"""

import atexit
import json
import os
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from pytest_verdict.core.text import one_line, plain
from pytest_verdict.graders.extraction.plain import alternatives, find_json, read_json, wordings
from pytest_verdict.graders.extraction.reply import hedge
from pytest_verdict.graders.grader import Attempt, Grade, Grader, NoAnswer, as_text, unexecutable

SECONDS = 1.0

_Worker = Popen[str]
# By process id, since a forked child must not talk to its parent's workers.
_idle: defaultdict[int, list[_Worker]] = defaultdict(list)


def _known_flags(flags: str) -> str:
    if len(set(flags) & set("dgimsuvy")) != len(flags):
        raise ValueError("use each of the letters dgimsuvy at most once")
    return flags


class Regex(Grader):
    """A JavaScript regular expression is found in the answer."""

    name = "regex"
    reference = "pattern"
    needs_gold = False

    pattern: str
    flags: Annotated[str, AfterValidator(_known_flags)] = ""

    def check(self, attempt: Attempt) -> Grade:
        try:
            texts = [attempt.text]
            if attempt.extract:
                texts = wordings(attempt.text, self.pattern, attempt.language)
        except NoAnswer:
            self._search([])  # A broken pattern is an error whatever the model said.
            raise
        for text, found in zip(texts, self._search(texts), strict=True):
            if not found:
                continue
            offered = alternatives(attempt.text) if attempt.extract else []
            if offered and len(set(self._search(offered))) > 1:
                raise hedge(*offered)
            return Grade.of(True, text)
        return Grade.of(False, texts[0], "The pattern is not found in it.")

    def _search(self, texts: list[str]) -> list[bool]:
        return _run(
            "search",
            plain(self.pattern),
            self.flags,
            texts,
            subject=f"The pattern /{one_line(self.pattern)}/{self.flags}",
            remedy="Look for a repeat inside a repeat, such as (a+)+.",
        )


class JsonMatch(Grader):
    """The answer is JSON that equals the expected value, fits a schema, or both."""

    name = "json_match"
    reference = "expected"
    needs_gold = False

    expected: Any = None
    schema_: dict[str, Any] | None = Field(default=None, alias="schema")

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self._compares and self.schema_ is None:
            raise ValueError("it needs `expected`, `schema` or an expected output")
        return self

    @property
    def _compares(self) -> bool:
        return "expected" in self.model_fields_set  # null is a value that may be expected

    @classmethod
    def has_reference(cls, options: Mapping[str, Any]) -> bool:
        return "expected" in options or options.get("schema") is not None

    @classmethod
    def from_gold(cls, gold: Any, choices: tuple[str, ...]) -> Any:
        try:
            return read_json(as_text(gold))
        except ValueError as error:
            raise unexecutable(
                f"The expected output is not JSON: {error}.", "Put text in double quotes."
            ) from None

    def resolve(self, attempt: Attempt) -> Any:
        return _as_data(self.expected)

    def check(self, attempt: Attempt) -> Grade:
        try:
            if attempt.extract and isinstance(attempt.output, str | None):
                found = find_json(attempt.text)
            else:
                found = _as_data(attempt.output)
        except NoAnswer:
            self._breaches([])  # A broken schema is an error whatever the model said.
            raise
        faults = [f"It breaks the schema {breach}." for breach in self._breaches([found])]
        if self._compares and (fault := _difference(found, self.resolve(attempt), "")):
            faults.insert(0, fault)
        return Grade.of(not faults, found, " ".join(faults))

    def _breaches(self, values: list[Any]) -> list[str]:
        if self.schema_ is None:
            return []
        return _run(
            "validate",
            json.dumps(_as_data(self.schema_)),
            values,
            subject="The JSON Schema",
            remedy="Simplify its patterns and references.",
        )


def _as_data(value: object) -> Any:
    try:
        return as_text(value) if isinstance(value, str) else read_json(as_text(value))
    except ValueError as error:
        raise unexecutable(f"The value cannot be graded as JSON: {error}.") from None


def _difference(found: Any, expected: Any, path: str) -> str | None:
    """The first place where two JSON values differ, as a sentence. True is not 1."""
    if isinstance(found, dict) and isinstance(expected, dict):
        if odd := sorted(found.keys() ^ expected.keys()):
            return f"{path}/{odd[0]} is {'missing' if odd[0] in expected else 'not expected'}."
        keys: Any = expected
    elif isinstance(found, list) and isinstance(expected, list):
        if len(found) != len(expected):
            return f"The list at {path or '/'} has length {len(found)}, not {len(expected)}."
        keys = range(len(expected))
    elif found == expected and isinstance(found, bool) == isinstance(expected, bool):
        return None
    else:
        got, wanted = (one_line(json.dumps(v, ensure_ascii=False), 60) for v in (found, expected))
        return f"{path or 'The value'} is {got}, not {wanted}."
    differences = (_difference(found[key], expected[key], f"{path}/{key}") for key in keys)
    return next(filter(None, differences), None)


def _run(job: str, *arguments: object, subject: str, remedy: str) -> list[Any]:
    """The result of a job of `isolated_worker.py`. `subject` and `remedy` word the errors."""
    worker = _take()
    assert worker.stdout is not None
    try:
        _send(worker, [job, SECONDS, arguments])
        if not worker.stdout.readline():
            raise unexecutable(f"{subject} could not be run: {sys.executable} did not start it.")
        if not (line := worker.stdout.readline()):
            raise unexecutable(f"{subject} did not finish within {SECONDS:g} s.", remedy)
    except BaseException:
        _close(worker)
        raise
    _idle[os.getpid()].append(worker)
    reply = json.loads(line)
    if "error" in reply:
        raise unexecutable(f"{subject} cannot be used: {one_line(reply['error'], 200)}.")
    return list(reply["result"])


def _take() -> _Worker:
    """An idle worker that is still alive, or else a new one."""
    with suppress(IndexError):
        while (worker := _idle[os.getpid()].pop()).poll() is not None:
            _close(worker)
        return worker
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("isolated_worker.py"))]
    worker = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, encoding="ascii")
    _send(worker, list(map(str, sys.path)))
    return worker


def _send(worker: _Worker, message: object) -> None:
    # A worker that has gone is found out by its silence.
    with suppress(OSError):
        print(json.dumps(message), file=worker.stdin, flush=True)


def _close(worker: _Worker) -> None:
    with suppress(OSError), worker:
        worker.kill()
    worker.wait()


@atexit.register
def _close_all() -> None:
    for worker in _idle.pop(os.getpid(), []):
        _close(worker)
