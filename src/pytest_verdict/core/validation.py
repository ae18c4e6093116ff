"""Checking what users write against a pydantic model, and saying what is wrong with it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, ValidationError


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
