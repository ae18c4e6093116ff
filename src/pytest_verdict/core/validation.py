"""Checking what users write against a pydantic model, and saying what is wrong, and where."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from pytest_verdict.core.case import Origin
from pytest_verdict.core.errors import InputError, VerdictError, suggest

M = TypeVar("M", bound=BaseModel)

_RANGE_ERRORS = {"greater_than", "greater_than_equal", "less_than_equal", "finite_number"}
_FRACTIONS = {"threshold", "mean", "pass_rate", "agreement", "max_not_applicable"}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)


def keys_of(model: type[BaseModel]) -> list[str]:
    """Its fields, as a suite spells them."""
    return [field.alias or name for name, field in model.model_fields.items()]


class Violation(NamedTuple):
    """One thing that is wrong. `kind` is pydantic's error type, and `path` the keys down to it."""

    kind: str
    path: tuple[int | str, ...]
    given: object
    message: str

    @property
    def is_unknown_key(self) -> bool:
        return self.kind == "extra_forbidden"

    @property
    def is_missing(self) -> bool:
        return self.kind == "missing"

    def dotted(self, *outer: object) -> str:
        return ".".join(map(str, (*outer, *self.path)))


def violations(invalid: ValidationError) -> list[Violation]:
    """Unknown keys come first: a misspelt key also makes the right one missing."""
    found = (
        Violation(
            e["type"], e["loc"], e["input"], e["msg"].removeprefix("Value error, ").rstrip(".")
        )
        for e in invalid.errors()
    )
    return sorted(found, key=lambda violation: not violation.is_unknown_key)


def keys_under(model: type[BaseModel], keys: Sequence[object]) -> list[str]:
    """The keys that are valid under these nested ones."""
    for key in keys:
        if field := model.model_fields.get(str(key)):
            model = next(_models_in(field.annotation), model)
    return keys_of(model)


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


@dataclass(frozen=True)
class SuiteSource:
    """A suite's keys as given: by a YAML file, a `Suite(...)` call or a bare golden set."""

    name: str
    path: Path
    data: dict[str, Any]
    line: int | None = None
    # False for the arguments of a call, whose traceback shows the place.
    points_at_lines: bool = True

    @property
    def folder(self) -> Path:
        return self.path.parent

    def where(self, *keys: object) -> Origin | None:
        """The line of the innermost of these nested keys that is in the file."""
        if not self.points_at_lines:
            return None
        line, node = self.line, self.data
        for key in keys:
            try:
                line = getattr(node, "key_lines", {}).get(key, line)
                node = node[key]  # type: ignore[index]
            except (LookupError, TypeError):
                break
            if isinstance(key, int):
                line = getattr(node, "line", line)
        return Origin(str(self.path), line)

    @contextmanager
    def at(self, *keys: object) -> Iterator[None]:
        """Give an error that has no place of its own the place of these keys."""
        try:
            yield
        except VerdictError as error:
            error.where = error.where or self.where(*keys)
            raise

    def parse(self, model: type[M], data: object, *keys: object, beside: Sequence[str] = ()) -> M:
        """Check `data`, which stands under `keys`. `beside` are other keys that are valid there."""
        try:
            return model.model_validate(data)
        except ValidationError as invalid:
            wrong = violations(invalid)[0]
        path, dotted = [*keys, *wrong.path], wrong.dotted(*keys)
        key = str(path[-1]) if path else ""
        if wrong.is_unknown_key:
            known = [*keys_under(model, wrong.path[:-1]), *beside]
            problem, remedy = f"Unknown key {key!r}.", suggest(key, known)
        elif wrong.is_missing:
            problem, remedy = f"The key {dotted!r} is missing.", "Add it."
        elif key in _FRACTIONS and wrong.kind in {*_RANGE_ERRORS, "float_parsing"}:
            problem, remedy = f"{dotted} is {wrong.given}.", "Give a number from 0 to 1, as 0.8."
        else:
            problem, remedy = f"{dotted or 'The suite'} is not valid.", f"{wrong.message}."
        raise InputError(problem, remedy=remedy, where=self.where(*path))
