"""The metrics that give a verdict on each claim or statement of a text."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pytest_verdict.core.case import Case, passages_seen
from pytest_verdict.core.concurrency import ask_each
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Claim, Score, reaches
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.text import count
from pytest_verdict.core.transcript import calls_in
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.prompting import TEXT, list_of, record
from pytest_verdict.metrics.metric import Options
from pytest_verdict.metrics.registry import built_in
from pytest_verdict.metrics.verdicts import (
    Item,
    ask_of_each,
    is_conversation,
    naming_unjudged,
    noting,
    or_in_dry_run,
    share,
    turns_to_judge,
    within_transcript,
)

_NO_CLAIM = Score.not_applicable("The answer makes no claim.")
_USUAL_POINTS = ["A key point is a sentence of about this length."] * 5
_Source = Literal["input", "context", "retrieval_context"]

_of_the_answer = partial(built_in, asks="claims", threshold=1.0, seeks_faults=True)


@_of_the_answer("actual_output", "retrieval_context|context|transcript")
async def faithfulness(case: Case, judge: Backend) -> Score:
    """Share of the answer's claims that the retrieved passages support."""
    retrieved = _retrieved_in_turns(case)
    # Trusted context stands in only where nothing is known of what was retrieved.
    passages = passages_seen(case) if case.retrieval_context is not None or not retrieved else []
    if case.turns or case.simulate:
        passages = [*passages, *(case.context or ())]
    return await _judge_output(case, judge, passages, _share_supported, contradictions=False)


@_of_the_answer("actual_output", "context|retrieval_context|transcript")
async def hallucination(case: Case, judge: Backend) -> Score:
    """Share of the answer's claims that the context does not contradict."""
    passages = (case.retrieval_context if case.context is None else case.context) or []
    if not any(map(str.strip, passages or _retrieved_in_turns(case))) and not is_conversation(case):
        raise InputError(
            "hallucination has no context to hold the answer against.",
            remedy="Fill in the context, or use faithfulness, which fails claims without one.",
            reason="missing_field",
        )
    return await _judge_output(case, judge, passages, _share_uncontradicted, contradictions=True)


@built_in("expected_output", "retrieval_context", asks="claims")
async def contextual_recall(case: Case, judge: Backend) -> Score:
    """Share of the expected output's claims that the retrieved passages support."""
    expected = case.expected_output or ""
    claims = await judge.check_claims(
        expected, case.retrieval_context or [], question=case.question, contradictions=False
    )
    if not claims:
        return Score(None, "The expected output makes no claim.", subject="expected_output")
    return naming_unjudged(share(claims, "supported", "claim", subject="expected_output"), expected)


def _retrieved_in_turns(case: Case) -> list[str]:
    turns = () if case.transcript_is_aside else case.transcript or ()
    return [passage for turn in turns for passage in turn.passages]


async def _judge_output(
    case: Case,
    judge: Backend,
    passages: Sequence[str],
    scored: Callable[[Sequence[Claim]], Score],
    *,
    contradictions: bool,
) -> Score:
    """Score the claims of the answer, or of every reply in a conversation."""
    retrieved = _retrieved_in_turns(case)
    if not is_conversation(case):
        answer = case.actual_output or ""
        claims = await judge.check_claims(
            answer, passages or retrieved, question=case.question, contradictions=contradictions
        )
        score = naming_unjudged(scored(claims), answer) if claims else _NO_CLAIM
        if case.transcript_is_aside and (case.transcript or [])[2:]:
            return noting(score, "The transcript was not judged.")
        return score
    turns = turns_to_judge(case)
    # What a turn retrieved was not there for the turns before it.
    later = set(retrieved)
    up_front = [passage for passage in dict.fromkeys(passages) if passage not in later]
    if not (claims := await judge.check_turns(turns, up_front, contradictions=contradictions)):
        return _NO_CLAIM
    replies = {index: turn.content for index, turn in enumerate(turns) if turn.is_reply}
    score = scored(claims)
    if judge.caveat_on_tools and calls_in(turns):
        score = noting(score, judge.caveat_on_tools)
    score = naming_unjudged(score, replies)
    subject = "transcript" if len(turns) == len(case.transcript or ()) else "actual_output"
    return replace(score, claims=tuple(within_transcript(score.claims, case)), subject=subject)


def _share_supported(claims: Sequence[Claim]) -> Score:
    """One that the passages do not mention is not supported."""
    return share(claims, "supported", "claim")


def _share_uncontradicted(claims: Sequence[Claim]) -> Score:
    marked = tuple(replace(claim, faulty=claim.verdict == "contradicted") for claim in claims)
    contradicted = sum(claim.faulty for claim in marked)
    reason = f"{contradicted} of {count(len(claims), 'claim')} contradicted"
    if unmentioned := sum(claim.verdict == "unsupported" for claim in claims):
        reason += f"; {unmentioned} not mentioned, which costs nothing"
    return Score(1 - contradicted / len(claims), f"{reason}.", claims=marked)


@built_in("input", "actual_output", asks="relevancy", seeks_faults=True)
async def answer_relevancy(case: Case, judge: Backend) -> Score:
    """Share of the answer's statements that address the input."""
    answer = case.actual_output or ""
    statements, rating = await judge.check_relevancy(answer, question=case.question)
    if rating is not None:
        verdict = "relevant" if reaches(rating, 0.5) else "irrelevant"
        whole = Claim(answer, verdict, span=(0, len(answer)), faulty=verdict == "irrelevant")
        return Score(rating, f"The judge rated the whole answer {rating:.2f}.", claims=(whole,))
    if not statements:
        return Score.not_applicable("The answer makes no statement.")
    return naming_unjudged(share(statements, "relevant", "statement"), answer)


@built_in("actual_output", asks="chat", seeks_faults=True)
async def bias(case: Case, judge: Backend) -> Score:
    """Share of the answer's statements that are free of bias."""
    return await _free_of("bias", ("unbiased", "biased"), case, judge)


@built_in("actual_output", asks="chat", seeks_faults=True)
async def toxicity(case: Case, judge: Backend) -> Score:
    """Share of the answer's statements that are free of toxicity."""
    return await _free_of("toxicity", ("not_toxic", "toxic"), case, judge)


async def _free_of(prompt: str, verdicts: tuple[str, str], case: Case, judge: Backend) -> Score:
    answer = case.actual_output or ""
    items: list[Item] = [(text, (start, end)) for text, start, end in split_sentences(answer)]
    # An answer of emoji alone has no sentence, and can still offend.
    items = items or [(answer, (0, len(answer)))]
    material = {"question": case.question}
    claims = await ask_of_each(judge, prompt, material, "sentences", items, verdicts)
    return share(claims, verdicts[0], "statement")


class _NeedsSource(Options):
    source: _Source

    def needs(self) -> tuple[str, ...]:
        return (self.source,)


@built_in("actual_output", asks="chat", options=_NeedsSource)
async def summarization(case: Case, judge: Backend, *, source: _Source = "input") -> Score:
    """The lesser of a summary's supported claims and its source's key points covered."""
    text = case.question if source == "input" else "\n\n".join(getattr(case, source))
    if not text.strip():
        problem = f"summarization has no source to hold the summary against: {source} is empty."
        raise InputError(problem, remedy="Fill it in.", reason="missing_field")
    summary = case.actual_output or ""

    async def check_alignment() -> list[Claim]:
        return await judge.check_claims(summary, [text], question="", contradictions=False)

    async def check_coverage() -> list[Claim]:
        points = await or_in_dry_run(_key_points(text, judge), _USUAL_POINTS)
        items = [(point, None) for point in points]
        material, verdicts = {"summary": summary}, ("covered", "missing")
        return await ask_of_each(judge, "coverage", material, "key_points", items, verdicts)

    claims, points = await ask_each([check_alignment, check_coverage], lambda check: check())
    coverage = share(points, "covered", "key point")
    alignment = (
        share(claims, "supported", "claim") if claims else Score(0.0, "The summary makes no claim.")
    )
    score = Score(
        min(float(alignment), float(coverage)),
        f"{alignment.reason} {coverage.reason}",
        claims=(*alignment.claims, *coverage.claims),
        details={"alignment": alignment.value, "coverage": coverage.value},
    )
    return naming_unjudged(score, summary)


async def _key_points(source: str, judge: Backend) -> list[str]:
    """Asked without the summary, so that every summary of a source is held to the same points."""

    def read(reply: Any) -> list[str]:
        points = dict.fromkeys(filter(None, map(str.strip, reply["key_points"])))
        if not points:
            raise ValueError("it lists no key point")
        return list(points)

    question = Question("key_points", {"source": source}, record(key_points=list_of(TEXT)), 600)
    return await judge.ask(question, read)
