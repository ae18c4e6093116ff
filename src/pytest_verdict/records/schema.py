"""The fields and task types of a record. The classes only check data; they never write it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.text import lettered, plain
from pytest_verdict.core.validation import Violation, violations
from pytest_verdict.records import Status

FORMAT = 1
Record = dict[str, Any]
_WANTED = {
    "model_type": "Give a mapping",
    "model_attributes_type": "Give a mapping",
    "string_type": "Give text, with any number in quotes",
}


class TaskType(NamedTuple):
    summary: str
    gold_shape: str
    notes: str
    # The fields of a small draft that depend on the type.
    example: dict[str, Any]


def _example(prompt: str, gold: Any, right: Any, wrong: Any, **grader: Any) -> dict[str, Any]:
    discrimination = {"positive": [right], "negative": [wrong]}
    return {"prompt": prompt, "gold": gold, "grader": grader, "discrimination": discrimination}


TASK_TYPES = {
    "numeric": TaskType(
        "The answer is one real number.",
        "A number, or an expression as text, such as 5/14.",
        "target is a number or an expression: ^, 5!, combinations(5,2), log10, e, pi. An answer"
        " passes within rel_tol or abs_tol, or within 1e-9 when neither is given. units is a note.",
        _example("What is 3/4 of 10?", 7.5, "15/2", 7, kind="numeric", target="3/4*10"),
    ),
    "exact_answer": TaskType(
        "The answer is one short text.",
        "Text.",
        "The answer must equal gold after the normalize steps, in order: trim, lowercase,"
        " strip_punct, strip_latex.",
        _example(
            "Which planet is nearest the Sun?",
            "Mercury",
            "mercury",
            "Venus",
            kind="exact_match",
            normalize=["trim", "lowercase"],
        ),
    ),
    "set_answer": TaskType(
        "The answer is several items.",
        "A list of texts.",
        "The answer must hold the expected items and no others, in any order unless"
        " order_sensitive is set. Text is split at commas and line breaks.",
        _example(
            "List the divisors of 9.",
            ["1", "3", "9"],
            "9, 3, 1",
            "1, 3",
            kind="set_match",
            expected=["1", "3", "9"],
        ),
    ),
    "mcq": TaskType(
        "The answer is one of the choices.",
        "The text of the correct choice.",
        "correct is the text of one of choices. Give the choices without letters: they are"
        " lettered when the task is put to a model.",
        _example("Which is a metal?", "Tin", " Tin", "Neon", kind="mcq", correct="Tin")
        | {"choices": ["Neon", "Tin", "Sulphur"]},
    ),
    "regex_answer": TaskType(
        "The answer has a form that a pattern describes.",
        "A text that the pattern is found in.",
        "pattern is a JavaScript regular expression, found anywhere unless it has ^ and $.",
        _example(
            "Write 255 in hexadecimal.",
            "FF",
            "0xff",
            "FFF",
            kind="regex",
            pattern="^(0x)?ff$",
            flags="i",
        ),
    ),
    "json_answer": TaskType(
        "The answer is structured data.",
        "Any JSON value.",
        "Give expected, a JSON Schema as schema, or both. Write the positive and negative cases"
        " as data, not as text that holds JSON.",
        _example(
            "Give the point (2, 5) as JSON with x and y.",
            {"x": 2, "y": 5},
            {"y": 5, "x": 2},
            {"x": 5, "y": 2},
            kind="json_match",
            expected={"x": 2, "y": 5},
        ),
    ),
    "free_response": TaskType(
        "The answer is prose, which a chat judge holds to a rubric.",
        "One good answer, as text.",
        "criteria is a list of {description, weight}. With no chat judge the rubric is not run,"
        " and the record rests on its verification.",
        _example(
            "Why does ice float?",
            "It is less dense than liquid water.",
            "Water expands as it freezes, so ice has the lower density.",
            "It is colder than the water.",
            kind="llm_rubric",
            criteria=[{"description": "Says that ice is less dense than liquid water"}],
            judge_prompt="Judge the physics, not the style.",
            pass_threshold=1,
        ),
    ),
    "symbolic": TaskType(
        "The answer is a formula, an equation, a tuple, an interval, a set or a matrix.",
        "Text, in LaTeX or plain notation.",
        "Any equivalent form passes. evals-mcp-server cannot list a folder that holds this type.",
        _example(
            "Differentiate x^2 + x.", "2x + 1", "1 + 2x", "2x", kind="symbolic", target="2x + 1"
        ),
    ),
}


def task_type_named(name: object) -> TaskType:
    if not isinstance(name, str) or name not in TASK_TYPES:
        raise InputError(f"Unknown task type {name!r}.", remedy=suggest(str(name), TASK_TYPES))
    return TASK_TYPES[name]


def full_prompt(record: Record) -> str:
    """All that the model is shown: the context, the prompt and the lettered choices."""
    parts = [record.get("context"), record["prompt"], lettered(record.get("choices") or [])]
    return "\n\n".join(filter(None, parts))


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
        field = fault.dotted()
        if fault.is_missing:
            raise InputError(f"The field {field} is missing.", remedy="Add it.", reason=reason)
        wanted = _WANTED.get(fault.kind, fault.message)
        raise InputError(f"The field {field} is not valid.", remedy=f"{wanted}.", reason=reason)


def check_authored(record: Record, *, before: Record, reason: str = "bad_input") -> None:
    """A new unknown field is a misspelling. Those that it had `before` are another tool's."""
    kept = _unknown_fields(before)
    for place in _unknown_fields(record):
        if place not in kept:
            raise InputError(
                f"A record has no field {'.'.join(map(str, place))!r}.",
                remedy=suggest(str(place[-1]), _fields_under(place[:-1])),
                reason=reason,
            )
    check_shape(record, reason=reason)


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
) -> list[Violation]:
    try:
        model.model_validate(plain(data), extra=extra)
    except ValidationError as invalid:
        return violations(invalid)
    return []


def _unknown_fields(record: Record) -> list[tuple[int | str, ...]]:
    faults = _faults(record, Stored, "forbid")
    return [fault.path for fault in faults if fault.is_unknown_key]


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
