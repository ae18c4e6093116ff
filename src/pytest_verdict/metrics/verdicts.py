"""What judged metrics share: asking for verdicts, counting them, and showing a conversation."""

from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.messages import read_transcript
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.text import count, one_line
from pytest_verdict.core.transcript import Turn, last_exchange, transcript_text, turn_lines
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
# Each part of a conversation is judged with all that came before it, so cost outgrows length.
_MOST_TURNS = 1000
_MOST_CHARACTERS = 1_000_000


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
    marked = tuple(each if each.verdict == good else replace(each, faulty=True) for each in claims)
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
    return noting(score, f"Not judged: {quoted}{more}.", not_judged=unjudged)


def with_caveats(score: Score, case: Case) -> Score:
    """`score`, naming media that the judge saw only as placeholders, and any stand-in for it."""
    turns = case.transcript or []
    if not turns and any(isinstance(each.get("content"), list) for each in case.messages or ()):
        with suppress(InputError):
            turns = read_transcript(case.messages)
    if not score.error and (kinds := sorted({kind for turn in turns for kind in turn.unread})):
        score = noting(score, f"Not read: {', '.join(kinds)}.", not_read=kinds)
    if names := ", ".join(sorted({claim.judged_by for claim in score.claims if claim.judged_by})):
        score = noting(score, f"Judged by {names}.", judged_by=names)
    return score


def noting(score: Score, remark: str, **details: object) -> Score:
    reason = f"{score.reason} {remark}".strip()
    return replace(score, reason=reason, details={**score.details, **details})


async def or_in_dry_run(work: Awaitable[T], stand_in: T) -> T:
    """A dry run has no reply, but must go on to count the calls that would follow from it."""
    try:
        return await work
    except VerdictError as error:
        if error.reason != "dry_run":
            raise
        return stand_in


def is_conversation(case: Case) -> bool:
    """Whether the transcript holds anything to judge that the case's other fields do not."""
    turns = case.transcript
    if not turns or case.turns or case.simulate:
        return bool(turns)
    roles = [turn.role for turn in turns]
    is_plain = roles in (["user", "assistant"], ["assistant"], ["user"])
    return not case.transcript_is_aside and (not is_plain or any(t.tool_calls for t in turns))


def turns_to_judge(case: Case) -> list[Turn]:
    """The transcript, and after it an output that is not its last reply."""
    turns = list(case.transcript or ())
    output = (case.actual_output or "").strip()
    if output and output != (last_exchange(turns)[1] or "").strip():
        turns.append(Turn(role="assistant", content=case.actual_output or ""))
    size = len(transcript_text(turns))
    if len(turns) > _MOST_TURNS or size > _MOST_CHARACTERS:
        raise InputError(
            f"This transcript has {count(len(turns), 'turn')} and {size:,} characters. A judge"
            f" takes at most {_MOST_TURNS:,} turns and {_MOST_CHARACTERS:,} characters.",
            remedy="Split it into several cases.",
            reason="too_long",
        )
    return turns


def numbered_turns(turns: Sequence[Turn]) -> str:
    return "\n".join(
        "\n".join([f"# Turn {number}", *turn_lines(turn)]) for number, turn in enumerate(turns, 1)
    )


def within_transcript(claims: Iterable[Claim], case: Case) -> list[Claim]:
    """A verdict on an output that `turns_to_judge` added is on no turn of the case's own."""
    known = len(case.transcript or ())
    return [claim if (claim.turn or 0) < known else replace(claim, turn=None) for claim in claims]
