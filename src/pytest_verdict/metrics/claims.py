"""The metrics that hold a text's claims against passages."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.verdicts import naming_unjudged, share


async def faithfulness(case: Case, judge: Backend) -> Score:
    passages = case.context if case.retrieval_context is None else case.retrieval_context
    claims = await judge.check_claims(
        case.actual_output or "", passages or [], question=case.question, contradictions=False
    )
    return _share_supported(claims, case, "actual_output")


async def contextual_recall(case: Case, judge: Backend) -> Score:
    claims = await judge.check_claims(
        case.expected_output or "",
        case.retrieval_context or [],
        question=case.question,
        contradictions=False,
    )
    return _share_supported(claims, case, "expected_output")


async def hallucination(case: Case, judge: Backend) -> Score:
    passages = case.retrieval_context if case.context is None else case.context
    if not passages or not any(passage.strip() for passage in passages):
        raise InputError(
            "hallucination has no context to hold the answer against.",
            remedy="Fill in the context, or use faithfulness, which fails claims without one.",
            reason="missing_field",
        )
    claims = await judge.check_claims(
        case.actual_output or "", passages, question=case.question, contradictions=True
    )
    if not claims:
        return Score.not_applicable("The answer makes no claim.")
    marked = tuple(replace(claim, faulty=claim.verdict == "contradicted") for claim in claims)
    contradicted = sum(claim.faulty for claim in marked)
    reason = f"{contradicted} of {count(len(claims), 'claim')} contradicted"
    if unmentioned := sum(claim.verdict == "unsupported" for claim in claims):
        reason += f"; {unmentioned} not mentioned, which costs nothing"
    score = Score(1 - contradicted / len(claims), f"{reason}.", claims=marked)
    return naming_unjudged(score, case.actual_output or "")


def _share_supported(claims: Sequence[Claim], case: Case, subject: str) -> Score:
    """Supported claims / claims. One that the passages do not mention is not supported."""
    if not claims:
        text = "answer" if subject == "actual_output" else "expected output"
        return Score(None, f"The {text} makes no claim.", subject=subject)
    score = share(claims, "supported", "claim", subject=subject)
    return naming_unjudged(score, getattr(case, subject))


@hookimpl
def verdict_metrics() -> list[Metric]:
    return [
        Metric(
            "faithfulness",
            faithfulness,
            "Share of the answer's claims that the retrieved passages support.",
            needs=("actual_output", "retrieval_context|context"),
            asks="claims",
            threshold=1.0,
        ),
        Metric(
            "hallucination",
            hallucination,
            "Share of the answer's claims that the context does not contradict.",
            needs=("actual_output", "context|retrieval_context"),
            asks="claims",
            threshold=1.0,
        ),
        Metric(
            "contextual_recall",
            contextual_recall,
            "Share of the expected output's claims that the retrieved passages support.",
            needs=("expected_output", "retrieval_context"),
            asks="claims",
        ),
    ]
