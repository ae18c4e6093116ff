"""The metrics that give a verdict on each claim or statement of a text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pytest_verdict.core.case import Case, passages_seen
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score, reaches
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.text import count
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.verdicts import Item, ask_of_each, naming_unjudged, share


async def faithfulness(case: Case, judge: Backend) -> Score:
    claims = await judge.check_claims(
        case.actual_output or "", passages_seen(case), question=case.question, contradictions=False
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


async def answer_relevancy(case: Case, judge: Backend) -> Score:
    answer = case.actual_output or ""
    statements, rating = await judge.check_relevancy(answer, question=case.question)
    if rating is not None:
        verdict = "relevant" if reaches(rating, 0.5) else "irrelevant"
        whole = Claim(answer, verdict, span=(0, len(answer)), faulty=verdict == "irrelevant")
        return Score(rating, f"The judge rated the whole answer {rating:.2f}.", claims=(whole,))
    if not statements:
        return Score.not_applicable("The answer makes no statement.")
    return naming_unjudged(share(statements, "relevant", "statement"), answer)


async def _free_of(prompt: str, verdicts: tuple[str, str], case: Case, judge: Backend) -> Score:
    answer = case.actual_output or ""
    items: list[Item] = [(text, (start, end)) for text, start, end in split_sentences(answer)]
    # An answer of emoji alone has no sentence, and can still offend.
    items = items or [(answer, (0, len(answer)))]
    material = {"question": case.question}
    claims = await ask_of_each(judge, prompt, material, "sentences", items, verdicts)
    return share(claims, verdicts[0], "statement")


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
        Metric(
            "answer_relevancy",
            answer_relevancy,
            "Share of the answer's statements that address the input.",
            needs=("input", "actual_output"),
            asks="relevancy",
        ),
        *(
            Metric(
                name,
                partial(_free_of, name, verdicts),
                f"Share of the answer's statements that are free of {name}.",
                needs=("actual_output",),
                asks="chat",
            )
            for name, verdicts in (
                ("bias", ("unbiased", "biased")),
                ("toxicity", ("not_toxic", "toxic")),
            )
        ),
    ]
