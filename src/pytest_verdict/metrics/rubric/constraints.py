"""What a case demands of its answer, and the part of that which code can check."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, VerdictError, suggest
from pytest_verdict.core.score import Score
from pytest_verdict.core.validation import violations
from pytest_verdict.datasets.sources import decode, read_bytes
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric

OUTPUT_FORMAT = "output_format"
_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.DOTALL | re.IGNORECASE)
_MARKDOWN = re.compile(
    r"^ {0,3}(?:#{1,6} |[-*+] |\d+[.)] |> |```|\||={3}|-{3})|\*[^\s*]|\b_+[^\s_]|`[^`]|\]\(",
    re.MULTILINE,
)


def _as_texts(given: object) -> object:
    return [str(item) for item in (given if isinstance(given, list) else [given])]


def _as_type(given: object) -> object:
    return re.sub(r"[ -]", "_", given.strip().lower()) if isinstance(given, str) else given


_Texts = Annotated[list[str], BeforeValidator(_as_texts)]


class _Part(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        for key in given.keys() - cls.model_fields.keys():
            raise ValueError(f"Unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return {key: value for key, value in given.items() if value is not None}


class OutputFormat(_Part):
    type: Annotated[Literal["free_text", "markdown", "json"] | None, BeforeValidator(_as_type)] = (
        None
    )
    json_schema_ref: str | None = None
    json_schema: dict[str, Any] | None = None

    @property
    def kind(self) -> str:
        has_schema = self.json_schema_ref or self.json_schema is not None
        return self.type or ("json" if has_schema else "free_text")


class CitationPolicy(_Part):
    required: bool = False
    allowed_sources: _Texts = Field(default_factory=list)


class Constraints(_Part):
    required_points: _Texts = Field(default_factory=list)
    forbidden_points: _Texts = Field(default_factory=list)
    output_format: Annotated[
        OutputFormat, BeforeValidator(lambda it: {"type": it} if isinstance(it, str) else it)
    ] = Field(default_factory=OutputFormat)
    citation_policy: CitationPolicy = Field(default_factory=CitationPolicy)

    def on_form(self) -> Iterator[str]:
        """What may be told to whoever answers, since it gives nothing away."""
        form, citations = self.output_format, self.citation_policy
        if form.kind == "markdown":
            yield "The answer must be in Markdown."
        elif form.kind == "json":
            yield "The answer must be JSON and nothing else."
            if form.json_schema is not None:
                schema = json.dumps(form.json_schema, ensure_ascii=False)
                yield f"It must fit this JSON Schema: {schema}"
        if citations.required:
            yield "The answer must cite its sources."
        if citations.allowed_sources:
            yield f"It may cite only these sources: {'; '.join(citations.allowed_sources)}"

    def for_judge(self) -> str:
        required = (f"Required point: {point}" for point in self.required_points)
        forbidden = (f"Forbidden point: {point}" for point in self.forbidden_points)
        return "\n".join([*self.on_form(), *required, *forbidden])


class FormatFault(NamedTuple):
    reason: str
    # Whether a program that expects this format could not use the answer at all.
    unusable: bool


def stated_constraints(case: Case) -> Constraints:
    try:
        return Constraints.model_validate(case.constraints or {})
    except ValidationError as invalid:
        wrong = violations(invalid)[0]
        raise InputError(
            f"{wrong.dotted('constraints')} of case {case.id} is not valid.",
            remedy=f"{wrong.message}.",
            where=case.origin,
        ) from None


class ConstraintReader:
    """Reads a case's constraints with its JSON Schema, which is looked for in `folders`."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._schemas: dict[Path, dict[str, Any]] = {}
        self._sound: set[str] = set()

    def read(self, case: Case) -> Constraints:
        constraints = stated_constraints(case)
        form = constraints.output_format
        if form.kind == "json" and form.json_schema_ref:
            form.json_schema = self._schema(form.json_schema_ref, case)
        if form.json_schema is not None:
            self._check(form, case)
        return constraints

    def _check(self, form: OutputFormat, case: Case) -> None:
        """Now, and not once an answer is valid JSON: by then it has been paid for."""
        from pytest_verdict.graders import grade, parse_grader

        if form.kind != "json":
            problem = f"Case {case.id} has a JSON Schema, but asks for {form.kind}."
            raise InputError(problem, remedy="Make its type json.", where=case.origin)
        if (text := repr(form.json_schema)) in self._sound:
            return
        try:
            grade(parse_grader({"kind": "json_match", "schema": form.json_schema}), "{}")
        except VerdictError as error:
            problem = f"The JSON Schema of case {case.id} is not valid."
            raise InputError(problem, remedy=error.problem, where=case.origin) from None
        self._sound.add(text)

    def _schema(self, reference: str, case: Case) -> dict[str, Any]:
        beside = [Path(case.origin.path).parent] if case.origin else []
        paths = (folder / reference for folder in (*self._folders, *beside))
        if (path := next(filter(Path.is_file, paths), None)) is None:
            raise InputError(
                f"The JSON Schema {reference} of case {case.id} was not found.",
                remedy="Give its path from the suite's folder or the working directory.",
                where=case.origin,
            )
        if path not in self._schemas:
            remedy = "A JSON Schema is a JSON object."
            try:
                schema = json.loads(decode(read_bytes(path), path))
            except json.JSONDecodeError as error:
                where = f"{path}:{error.lineno}"
                raise InputError(f"{error.msg}.", remedy=remedy, where=where) from None
            if not isinstance(schema, dict):
                raise InputError("This is not a schema.", remedy=remedy, where=path)
            self._schemas[path] = schema
        return self._schemas[path]


async def check_format(output: str, form: OutputFormat) -> FormatFault | None:
    """JSON may stand in one code fence, but any text around it is a fault."""
    if form.kind == "markdown" and not _MARKDOWN.search(output):
        return FormatFault("Markdown was asked for, and the answer has none.", unusable=False)
    if form.kind != "json":
        return None
    from pytest_verdict.graders import grade, parse_grader
    from pytest_verdict.graders.extraction.plain import read_json

    text = fenced[1] if (fenced := _FENCED.fullmatch(output.strip())) else output
    try:
        read_json(text)
    except ValueError as error:
        return FormatFault(f"The answer is not valid JSON: {error}.", unusable=True)
    if form.json_schema is None:
        return None
    grader = parse_grader({"kind": "json_match", "schema": form.json_schema})
    fit = await asyncio.to_thread(grade, grader, text)
    return None if fit.passed else FormatFault(fit.detail, unusable=True)


def format_metric(constraints: ConstraintReader) -> Metric:
    def has_format(case: Case) -> bool:
        return stated_constraints(case).output_format.kind != "free_text"

    async def output_format(case: Case, judge: Backend) -> Score:
        if not has_format(case):
            return Score.not_applicable("This case's constraints ask for no format.")
        fault = await check_format(case.actual_output or "", constraints.read(case).output_format)
        return Score(0.0, fault.reason) if fault else Score(1.0, "The format is as asked.")

    return Metric(
        OUTPUT_FORMAT,
        output_format,
        "The output has the format, and fits the JSON Schema, that its case's constraints name.",
        needs=("actual_output",),
        threshold=1.0,
        condition=has_format,
    )
