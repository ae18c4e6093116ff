"""What `RecordStore` returns. The fields are those that clients of evals-mcp-server expect."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from pytest_verdict.core.text import plain
from pytest_verdict.records import Status

# Half a surrogate pair is kept in a record's file, but JSON for a client cannot carry it.
_ForJson = PlainSerializer(plain, when_used="json")
Data = Annotated[Any, _ForJson]
RecordData = Annotated[dict[str, Any], _ForJson]
Text = Annotated[str, BeforeValidator(plain)]


class Result(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Schema(Result):
    task_type: str
    summary: str
    gold_shape: str
    grader_kinds: list[str]
    required_fields: list[str]
    optional_fields: list[str]
    notes: str
    example: RecordData


class Checked(Result):
    candidate: Data
    passed: bool = Field(alias="pass")
    detail: Text
    resolved: Data


class CheckResults(Result):
    results: list[Checked]
    pass_count: int


class ServerChecks(Result):
    """A rubric is not run on a draft, so none of its cases is reported as passed or rejected."""

    gold_passes_grader: bool
    positives_pass: list[bool]
    negatives_rejected: list[bool]
    grader_ok: bool
    verification_present: bool
    ready_to_submit: bool


class Feedback(Result):
    server_checks: ServerChecks
    review_protocol: Text
    suggested_subagent_prompt: Text
    required_before_submit: list[Text]
    warnings: list[Text] = []


class Created(Feedback):
    draft_id: str
    status: Literal["draft"] = "draft"
    normalized_record: RecordData


class Change(Result):
    op: Literal["set", "append", "unset"]
    path: Text
    before: Data = None
    after: Data = None


class Revised(Feedback):
    record: RecordData
    changed: list[Change]


class Found(Result):
    record: RecordData
    # Why a record that could still be read is not to be trusted.
    problem: Text | None = None


class Discarded(Result):
    id: str
    discarded: Literal[True] = True


class GraderRun(Result):
    gold: Literal["PASS", "SKIPPED"]
    positives: str
    negatives: str
    server_verified: bool


class Verified(Result):
    decorrelated_by: Text
    evidence_count: int


class Prepared(Result):
    """A draft that has passed the gate. `draft_hash` covers all that would be frozen."""

    id: str
    draft_hash: str
    summary: Text
    record: RecordData
    grader_run: GraderRun
    verification: Verified


class Submitted(Result):
    id: str
    status: Literal["submitted"] = "submitted"
    path: Text
    checksum: str
    grader_run: GraderRun
    verification: Verified
    frozen: Literal[True] = True
    warnings: list[Text] = []


class Row(Result):
    id: Text
    status: Status
    task_type: Text
    domain: Text
    tags: list[Text]
    created_at: Text
    submitted_at: Text | None = None


class LeftOut(Result):
    id: Text
    why: Text


class Listing(Result):
    records: list[Row]
    total_count: int = Field(alias="totalCount")
    truncated: bool
    shown: int
    cap: int
    unreadable: list[LeftOut]


class Exported(Result):
    path: Text
    format: str
    record_count: int
    bytes: int
    preview: Text
    left_out: list[LeftOut]
