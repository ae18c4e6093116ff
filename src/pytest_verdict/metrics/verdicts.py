"""What the judged metrics share: asking for a verdict on each item, and counting the verdicts."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pytest_verdict.core.errors import VerdictError
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.text import count, one_line
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.prompting import (
    TEXT,
    for_each,
    in_batches,
    in_order,
    numbered,
    one_of,
    record,
)

T = TypeVar("T")
Item = tuple[str, tuple[int, int] | None]
_MOST_QUOTED = 3


async def ask_of_each(
    judge: Backend,
    prompt: str,
    material: Mapping[str, str],
    heading: str,
    items: Sequence[Item],
    verdicts: Sequence[str],
) -> list[Claim]:
    """One of `verdicts` for each text and span in `items`, which are shown under `heading`."""

    async def ask(batch: Sequence[Item]) -> list[Claim]:
        def read(reply: Any) -> list[Claim]:
            return [
                Claim(text, said["verdict"], span=span, justification=said["why"])
                for (text, span), said in zip(batch, in_order(reply), strict=True)
            ]

        shown = {**material, heading: numbered(text for text, _ in batch)}
        schema = for_each(len(batch), record(why=TEXT, verdict=one_of(*verdicts)))
        return await judge.ask(Question(prompt, shown, schema, 100 + 80 * len(batch)), read)

    return await in_batches(items, ask)


def share(
    claims: Sequence[Claim], good: str, noun: str, *, subject: str = "actual_output"
) -> Score:
    """The share of `claims`, of which there is at least one, that have the verdict `good`."""
    marked = tuple(replace(claim, faulty=claim.verdict != good) for claim in claims)
    sound = sum(not claim.faulty for claim in marked)
    reason = f"{sound} of {count(len(marked), noun)} {good.replace('_', ' ')}."
    return Score(sound / len(marked), reason, claims=marked, subject=subject)


def naming_unjudged(score: Score, text: str | Mapping[int, str]) -> Score:
    """`score`, with the sentences that got no verdict, so that none drops out unseen.

    For a conversation, `text` holds each reply under its turn.
    """
    judged = {(claim.turn, claim.span) for claim in score.claims}
    unjudged = [
        words
        for turn, reply in ([(None, text)] if isinstance(text, str) else text.items())
        for words, *span in split_sentences(reply)
        if (turn, tuple(span)) not in judged
    ]
    if not unjudged:
        return score
    quoted = ", ".join(f'"{one_line(words, 80)}"' for words in unjudged[:_MOST_QUOTED])
    more = f" and {len(unjudged) - _MOST_QUOTED} more" if unjudged[_MOST_QUOTED:] else ""
    reason = f"{score.reason} Not judged: {quoted}{more}."
    return replace(score, reason=reason, details={**score.details, "not_judged": unjudged})


def naming_stand_ins(score: Score) -> Score:
    """`score`, saying so if the judge that was named passed the work to another."""
    names = ", ".join(sorted({claim.judged_by for claim in score.claims if claim.judged_by}))
    if not names:
        return score
    reason = f"{score.reason} Judged by {names}."
    return replace(score, reason=reason, details={**score.details, "judged_by": names})


async def or_in_dry_run(work: Awaitable[T], stand_in: T) -> T:
    """A dry run has no reply, but must go on to count the calls that would follow from it."""
    try:
        return await work
    except VerdictError as error:
        if error.reason != "dry_run":
            raise
        return stand_in
