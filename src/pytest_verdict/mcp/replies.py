"""What goes back to an agent, which pays for each word that it reads: runs, cases, refusals."""

from datetime import datetime
from typing import Annotated, Self

from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, CallToolResult, ErrorData, TextContent
from pydantic import AfterValidator, BaseModel, Field

from pytest_verdict.analysis.explain import faulty_claims
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.run import CaseResult, Outcome, Run, SuiteResult, Verdict
from pytest_verdict.core.score import Claim, Score, Status
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.core.usage import Usage
from pytest_verdict.reports.listings import worst_first
from pytest_verdict.reports.wording import metric_verdict

PageSize = Annotated[int, Field(ge=0, le=200, description="How many cases to show")]
_MOST_FAULTS = 3
_LONGEST_MESSAGE = 2000
_WORST: dict[Verdict, Outcome] = {"failed": "failed", "incomplete": "error"}
_Short = Annotated[str, AfterValidator(lambda text: one_line(text, 400))]
_Rounded = Annotated[float, AfterValidator(lambda number: round(number, 4))]


class Fault(BaseModel):
    text: _Short
    verdict: str
    why: _Short | None
    evidence: _Short | None

    @classmethod
    def of(cls, claim: Claim) -> Self:
        why, evidence = claim.justification, claim.evidence
        return cls(text=claim.text, verdict=claim.verdict, why=why, evidence=evidence)


class ScoreView(BaseModel):
    status: Status
    value: _Rounded | None
    threshold: float
    reason: _Short
    error: str | None
    faults: list[Fault]

    @classmethod
    def of(cls, score: Score, most_faults: int | None = _MOST_FAULTS) -> Self:
        return cls(
            status=score.status,
            value=score.value,
            threshold=score.threshold,
            reason=score.reason,
            error=score.error,
            faults=[Fault.of(claim) for claim in faulty_claims(score)[:most_faults]],
        )


class CaseView(BaseModel):
    id: str
    suite: str
    outcome: Outcome
    input: _Short
    actual_output: _Short | None
    scores: dict[str, ScoreView]
    blame: str | None

    @classmethod
    def of(cls, suite: SuiteResult, case: CaseResult) -> Self:
        return cls(
            id=case.id if case.candidate is None else case.name,
            suite=suite.name,
            outcome=case.outcome,
            input=case.question,
            actual_output=case.actual_output,
            scores={name: ScoreView.of(score) for name, score in case.scores.items()},
            blame=case.blame,
        )


class CasePage(BaseModel):
    """Cases, the lowest first."""

    run_id: str
    cases: list[CaseView]
    total_cases: int
    shown: int
    next_offset: int | None

    @classmethod
    def of(cls, run: Run, offset: int, limit: int, metric: str | None = None) -> "CasePage":
        rows = worst_first(run, metric)
        page = rows[offset : offset + limit]
        return CasePage(
            run_id=run.run_id,
            cases=[CaseView.of(*row) for row in page],
            total_cases=len(rows),
            shown=len(page),
            next_offset=offset + limit if offset + limit < len(rows) else None,
        )


class Aggregate(BaseModel):
    verdict: Verdict
    mean: _Rounded | None
    interval: tuple[_Rounded, _Rounded] | None
    threshold: float
    scored: int
    passed: int
    errors: int
    not_applicable: int

    @classmethod
    def of(cls, suite: SuiteResult) -> dict[str, Self]:
        return {
            name: cls(verdict=metric_verdict(suite, name), **dict(summary))
            for name, summary in suite.metrics.items()
        }


class _Headline(BaseModel):
    verdict: Verdict
    reasons: list[_Short]
    aggregate: dict[str, Aggregate]


# In this order, the verdict comes before the cases.
class RunReply(CasePage, _Headline):
    """`not_run` counts cases that a stopped run never came to, which `total_cases` leaves out."""

    not_run: int
    judge: str | None
    notes: list[str]
    usage: Usage
    summary_md: str
    saved: bool
    report_url: str | None
    suite_file: str | None


class CaseReply(BaseModel):
    """A case with nothing to judge is `not_applicable`, and one that was not judged an `error`."""

    verdict: Outcome
    scores: dict[str, ScoreView]
    blame: str | None
    judge: str | None
    notes: list[str]
    usage: Usage

    @classmethod
    def of(cls, run: Run) -> Self:
        (suite,) = run.suites
        (case,) = suite.cases
        return cls(
            verdict=_WORST.get(run.verdict, case.outcome),
            scores={name: ScoreView.of(score, None) for name, score in case.scores.items()},
            blame=case.blame,
            judge=suite.plan.judge,
            notes=suite.plan.notes,
            usage=run.usage,
        )


class SuiteRow(BaseModel):
    name: str
    verdict: Verdict
    total_cases: int
    generator_model: str | None
    judge: str | None
    means: dict[str, _Rounded | None]


class RunRow(BaseModel):
    run_id: str
    label: str | None
    verdict: Verdict
    started_at: datetime
    cost_usd: float | None
    suites: list[SuiteRow]

    @classmethod
    def of(cls, run: Run) -> Self:
        suites = [
            SuiteRow(
                name=suite.name,
                verdict=suite.verdict,
                total_cases=suite.size,
                generator_model=suite.plan.generator,
                judge=suite.plan.judge,
                means={name: summary.mean for name, summary in suite.metrics.items()},
            )
            for suite in run.suites
            if suite.plan.selection != "skipped"
        ]
        return cls.model_validate(dict(run) | {"suites": suites, "cost_usd": run.usage.cost_usd})


def error_data(error: VerdictError) -> ErrorData:
    """In the shape that clients of evals-mcp-server read."""
    place = f"{one_line(str(error.where), 300)}: " if error.where else ""
    is_input = isinstance(error, InputError)
    usual = "Correct what the message names, and call again." if is_input else "Try again later."
    hint = plain(error.remedy[:_LONGEST_MESSAGE]) or usual
    return ErrorData(
        code=INVALID_PARAMS if is_input else INTERNAL_ERROR,
        message=one_line(place + error.problem, _LONGEST_MESSAGE),
        data={"reason": error.reason, "recovery": {"hint": hint}},
    )


def refusal(error: VerdictError) -> CallToolResult:
    data = error_data(error)
    text = f"Error ({error.reason}): {data.message}\nRecovery: {data.data['recovery']['hint']}"
    return CallToolResult(
        content=[TextContent(text=text)],
        structured_content={"error": data.model_dump()},
        is_error=True,
    )
