import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from pytest_verdict.core.text import one_line
from pytest_verdict.graders.extraction.data import find_json, read_json
from pytest_verdict.graders.grader import Attempt, Grade, Grader, NoAnswer, as_text, unexecutable
from pytest_verdict.graders.isolated import run_isolated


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
        breaches: list[str] = run_isolated(
            "validate",
            json.dumps(_as_data(self.schema_)),
            values,
            subject="The JSON Schema",
            remedy="Simplify its patterns and references.",
        )
        return breaches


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
