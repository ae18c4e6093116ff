"""The fields of a record. These classes only check data; nothing is written from them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.text import plain
from pytest_verdict.records.layout import Status

FORMAT = 1
Record = dict[str, Any]
_WANTED = {
    "model_type": "Give a mapping",
    "model_attributes_type": "Give a mapping",
    "string_type": "Give text, with any number in quotes",
}


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Source(_Part):
    server: str
    query: str
    value: str
    uri: str | None = None
    retrieved_at: str


class Check(_Part):
    type: Literal["deterministic_check"]
    tool: str
    claim: str
    computed: Any = None
    passed: bool


class Review(_Part):
    type: Literal["subagent_review"]
    model: str
    method: str | None = None
    findings: str


class Lookup(_Part):
    type: Literal["source_lookup"]
    source: Source


class Note(_Part):
    type: Literal["note"]
    text: str


class Verification(_Part):
    method: str
    generation_method: str | None = None
    evidence: list[Annotated[Check | Review | Lookup | Note, Field(discriminator="type")]]
    attestation: str | None = None


class Discrimination(_Part):
    positive: list[Any]
    negative: list[Any]


class Metadata(_Part):
    domain: str
    tags: list[str]
    license: str | None = None
    source_provenance: list[Source] | None = None
    contamination_notes: str | None = None


class Provenance(_Part):
    author_model: str
    created_at: str


class Capture(_Part):
    evals_id: str
    ts: str
    server: str
    serverVersion: str
    tool: str
    args: Any = None
    structuredContent: Any = None
    isError: bool
    traceId: str | None = None


class Authored(_Part):
    """The fields that a patch may change."""

    prompt: Annotated[str, Field(min_length=1)]
    context: str | None = None
    gold: Any
    grader: dict[str, Any]
    discrimination: Discrimination
    choices: list[str] | None = None
    metadata: Metadata
    verification: Verification
    captures: list[str] | None = None


class Stored(Authored):
    format: int = FORMAT
    id: str
    status: Status
    task_type: str
    provenance: Provenance
    content_hash: str
    submitted_at: str | None = None
    checksum: str | None = None
    captured_outputs: list[dict[str, Any]] | None = None


def check_shape(
    data: object, model: type[BaseModel] = Stored, *, reason: str = "bad_input"
) -> None:
    """Raise if a field is missing or of the wrong kind. Unknown fields are left alone."""
    if not isinstance(data, dict):
        raise InputError("This is not a JSON object.", reason=reason)
    if isinstance(version := data.get("format"), int) and version > FORMAT and model is Stored:
        raise InputError(
            f"This record is in format {version}, and this version reads up to {FORMAT}.",
            remedy="Upgrade pytest-verdict.",
            reason="newer_format",
        )
    for fault in _faults(data, model, "ignore"):
        field = ".".join(map(str, fault["loc"]))
        if fault["type"] == "missing":
            raise InputError(f"The field {field} is missing.", remedy="Add it.", reason=reason)
        wanted = _WANTED.get(fault["type"], fault["msg"])
        raise InputError(f"The field {field} is not valid.", remedy=f"{wanted}.", reason=reason)


def refuse_unknown_fields(record: Record, *, but: Record, reason: str = "bad_input") -> None:
    """A new unknown field is a misspelling. Those that `but` has are another tool's."""
    kept = _unknown_fields(but)
    for place in _unknown_fields(record):
        if place not in kept:
            raise InputError(
                f"A record has no field {'.'.join(map(str, place))!r}.",
                remedy=suggest(str(place[-1]), _fields_under(place[:-1])),
                reason=reason,
            )


def drop_nulls(data: Any, model: type[BaseModel] = Authored) -> None:
    """Leave out the optional fields that are null, which evals-mcp-server would refuse."""
    for name, field in model.model_fields.items():
        if isinstance(data, dict) and name in data and field.annotation is not Any:
            if data[name] is None and not field.is_required():
                del data[name]
                continue
            for part in _parts_in(field.annotation):
                for item in data[name] if isinstance(data[name], list) else [data[name]]:
                    drop_nulls(item, part)


def _faults(
    data: Record, model: type[BaseModel], extra: Literal["ignore", "forbid"]
) -> list[ErrorDetails]:
    try:
        model.model_validate(plain(data), extra=extra)
    except ValidationError as invalid:
        return invalid.errors()
    return []


def _unknown_fields(record: Record) -> list[tuple[int | str, ...]]:
    faults = _faults(record, Stored, "forbid")
    return [fault["loc"] for fault in faults if fault["type"] == "extra_forbidden"]


def _fields_under(place: Sequence[int | str]) -> set[str]:
    parts: list[type[BaseModel]] = [Authored]
    for key in place:
        fields = [part.model_fields[key] for part in parts if key in part.model_fields]
        parts = [part for field in fields for part in _parts_in(field.annotation)] or parts
    return {name for part in parts for name in part.model_fields}


def _parts_in(annotation: object) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, _Part):
        return [annotation]
    return [part for argument in get_args(annotation) for part in _parts_in(argument)]
