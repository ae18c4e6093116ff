"""The results of a run, down to each case: what reports, the history and the result file hold."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from pytest_verdict.core.case import Case
from pytest_verdict.core.comparison import Comparison, Inference, Pair
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import SuitePlan, item_name
from pytest_verdict.core.score import Score
from pytest_verdict.core.summary import (
    BaselineChange,
    FaultTally,
    JudgedLabel,
    MetricSummary,
    Planting,
)
from pytest_verdict.core.usage import Usage
from pytest_verdict.core.validation import violations

Outcome = Literal["passed", "failed", "tolerated", "not_applicable", "error"]


FORMAT = 1
Verdict = Literal["passed", "failed", "incomplete", "partial"]
GateStatus = Literal["passed", "failed", "incomplete", "skipped"]


class Repeat(BaseModel):
    """One of a case's repeats."""

    actual_output: str | None = None
    retrieval_context: list[str] | None = None
    latency: float | None = None
    scores: dict[str, Score] = Field(default_factory=dict)


class CaseResult(Case, frozen=False, extra="ignore"):
    """The case as it was judged, with its scores.

    A metric that does not concern this case has no entry in `scores`. With repeats, a score's value
    is their mean, while the output and the claims are those of the worst repeat.
    """

    id: str
    candidate: str | None = None
    outcome: Outcome = "error"
    scores: dict[str, Score] = Field(default_factory=dict)
    repeats: list[Repeat] = Field(default_factory=list)
    thinking: str | None = None
    # What a plain test raised, where its scores do not explain why it failed.
    failure: str | None = None
    # Fixed sentences on how the case was run. The suite's notes sum them up.
    notes: list[str] = Field(default_factory=list)
    # Whether a failure lies with the `retriever`, the `generator` or `both`, where that is known.
    blame: Literal["retriever", "generator", "both"] | None = None
    usage: Usage = Field(default_factory=Usage)
    # The keys under which the cache has its model calls.
    calls: list[str] = Field(default_factory=list)
    # Under `--evals-mutate`, if the case was sampled and passed.
    planted: Planting | None = None
    # The labels from `verdict label` that were judged along with this case.
    labelled: list[JudgedLabel] | None = Field(default=None, exclude_if=lambda found: not found)
    # Kept in a result, so that a labelled answer is judged again as it was.
    transcript_is_aside: bool = Field(default=False, exclude_if=lambda aside: not aside, repr=False)
    # In a comparison, an item is one candidate's answer or a pair of answers.
    inference: Inference | None = None
    pair: Pair | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_from_transcript(cls, given: Any) -> Any:
        """Not here: a conversation that broke off has turns, but no output."""
        return given

    @classmethod
    def of(cls, case: Case, **results: Any) -> Self:
        # The case has been checked already, and checking is a large share of a cheap metric's time.
        fresh = {"scores": {}, "repeats": [], "notes": [], "calls": [], "usage": Usage()}
        return cls._blank().model_copy(update={**vars(case), **fresh, **results})

    @classmethod
    @cache
    def _blank(cls) -> Self:
        return cls.model_construct(id="")

    @property
    def name(self) -> str:
        return item_name(self.id, self.candidate)

    def share_not_applicable(self, metric: str) -> float:
        """Of this case's repeats, or 0 or 1 without any. The score's mean leaves those out."""
        if self.repeats and (
            scores := [r.scores[metric] for r in self.repeats if metric in r.scores]
        ):
            return sum(score.status == "not_applicable" for score in scores) / len(scores)
        return float(self.scores[metric].status == "not_applicable")

    @property
    def margin(self) -> float:
        """How far the worst score is above its threshold. Sort by it to put the worst first."""
        return min(
            (
                -2.0 if score.value is None else score.value - score.threshold
                for score in self.scores.values()
                if score.status != "not_applicable"
            ),
            default=2.0,
        )


class GateResult(BaseModel):
    id: str
    metric: str | None
    kind: str
    status: GateStatus
    headline: str
    details: list[str] = Field(default_factory=list)
    # Why an incomplete gate cannot be decided.
    obstacle: str | None = None
    # Item names of the cases that kept it from passing, the worst first.
    causes: list[str] = Field(default_factory=list)

    @property
    def finding(self) -> str:
        """The headline, for where the status is shown beside it."""
        return self.obstacle or self.headline


class SuiteResult(BaseModel):
    name: str
    verdict: Verdict = "incomplete"
    # How many items the whole suite has, selected or not.
    size: int = 0
    # How many gave a result. Runs that were saved before this was counted have `None`.
    ran: int | None = None
    metrics: dict[str, MetricSummary] = Field(default_factory=dict)
    gates: list[GateResult] = Field(default_factory=list)
    baseline: BaselineChange | None = None
    comparison: Comparison | None = None
    # Under `--evals-mutate`, for each kind of fault.
    mutations: dict[str, FaultTally] | None = None
    cases: list[CaseResult] = Field(default_factory=list)
    # Item names of the cases that were to be judged and never were.
    missing: list[str] = Field(default_factory=list)
    plan: SuitePlan


def _new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class NewerFormat(InputError):
    """A run that a later version wrote."""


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
    # What a reader should be told of the run as a whole, such as evals that it passed over.
    notes: list[str] = Field(default_factory=list)
    # The folders and files, from the root, in which every eval was to run.
    searched: list[str] = Field(default_factory=list)
    # Of the plain tests that were selected, in all shards together.
    tests_hash: str | None = None
    # Whether it may be a baseline although it failed.
    accepted: bool = False
    usage: Usage = Field(default_factory=Usage)
    suites: list[SuiteResult] = Field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        """Whether it set out to judge every case of every suite that it found."""
        plans = (suite.plan for suite in self.suites if suite.plan.kind != "tests")
        whole = all(plan.selection in ("whole", "skipped") for plan in plans)
        return whole and not self.deselected and self.shard is None

    @property
    def is_green(self) -> bool:
        """Whether it is whole and nothing failed. It may be `partial` for its plain tests' sake."""
        judged = any(metric.scored for suite in self.suites for metric in suite.metrics.values())
        green = ("passed", "partial") if judged else ("passed",)
        return self.is_whole and self.verdict in green

    @classmethod
    def parse(cls, data: str | bytes, *, where: object) -> Self:
        with suppress(ValidationError):
            # Nearly every run can be read, so its format is looked at by itself only if not.
            run = cls.model_validate_json(data)
            if run.format <= FORMAT and "format" in run.model_fields_set:
                return run
        try:
            if (found := _Versioned.model_validate_json(data).format) > FORMAT:
                raise NewerFormat(
                    f"This run is in format {found}, and this version reads up to {FORMAT}.",
                    remedy="Upgrade pytest-verdict.",
                    where=where,
                )
            return cls.model_validate_json(data)
        except ValidationError as error:
            wrong = violations(error)[0]
            cause = ": ".join(filter(None, [wrong.dotted(), wrong.message]))
            raise InputError(
                f"This is not a result file ({cause}).",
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


class Finding(NamedTuple):
    """A `GateResult` that has not been given its name yet."""

    status: GateStatus
    headline: str
    details: Sequence[str] = ()
    obstacle: str | None = None
    causes: Sequence[str] = ()

    @classmethod
    def incomplete(
        cls, obstacle: str, details: Sequence[str] = (), causes: Sequence[str] = ()
    ) -> Self:
        return cls("incomplete", f"incomplete: {obstacle}", details, obstacle, causes)

    def of(self, id: str, kind: str, metric: str | None = None) -> GateResult:
        return GateResult(id=id, metric=metric, kind=kind, **self._asdict())
