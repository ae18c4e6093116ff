"""A whole run: what every report, the history and the result file hold."""

import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from pytest_verdict.core.comparison import Comparison
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.summary import BaselineChange, MetricSummary
from pytest_verdict.core.usage import Usage

FORMAT = 1
Verdict = Literal["passed", "failed", "incomplete", "partial"]
GateStatus = Literal["passed", "failed", "incomplete", "skipped"]


class GateResult(BaseModel):
    id: str
    metric: str | None
    kind: str
    status: GateStatus
    headline: str
    details: list[str] = Field(default_factory=list)


class SuiteResult(BaseModel):
    name: str
    verdict: Verdict = "incomplete"
    # How many items the whole suite has, selected or not.
    size: int = 0
    metrics: dict[str, MetricSummary] = Field(default_factory=dict)
    gates: list[GateResult] = Field(default_factory=list)
    baseline: BaselineChange | None = None
    comparison: Comparison | None = None
    cases: list[CaseResult] = Field(default_factory=list)
    # Item names of the cases that were to be judged and never were.
    missing: list[str] = Field(default_factory=list)
    plan: SuitePlan


def _new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class _Versioned(BaseModel):
    format: int


class Run(BaseModel):
    format: int = FORMAT
    run_id: str = Field(default_factory=_new_run_id)
    label: str | None = None
    verdict: Verdict = "incomplete"
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    seconds: float = 0.0
    commit: str | None = None
    shard: tuple[int, int] | None = None
    dry_run: bool = False
    # What kept the run from being whole, and eval tests that failed without a score to show for it.
    interruptions: list[str] = Field(default_factory=list)
    other_failures: list[str] = Field(default_factory=list)
    # Suites that were found but not selected, and those that only the baseline has.
    deselected: list[str] = Field(default_factory=list)
    only_in_baseline: list[str] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)
    suites: list[SuiteResult] = Field(default_factory=list)

    @classmethod
    def parse(cls, data: str | bytes, *, where: object) -> Self:
        try:
            if (found := _Versioned.model_validate_json(data).format) > FORMAT:
                raise InputError(
                    f"This run is in format {found}, and this version reads up to {FORMAT}.",
                    remedy="Upgrade pytest-verdict.",
                    where=where,
                )
            return cls.model_validate_json(data)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise InputError(
                f"This is not a result file ({place}{': ' if place else ''}{first['msg']}).",
                remedy="Write one with --evals-json PATH.",
                where=where,
            ) from None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_bytes(), where=path)
        except OSError as error:
            raise InputError(
                f"{error.strerror}.", remedy="Write a result file with --evals-json.", where=path
            ) from None
