"""Which cases are judged as conversations, and how a judge is shown one."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import read_transcript
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count
from pytest_verdict.core.transcript import Turn, last_exchange, transcript_text, turn_lines

# Each part of a conversation is judged with all that came before it, so cost outgrows length.
MOST_TURNS = 1000
MOST_CHARACTERS = 1_000_000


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
    if len(turns) > MOST_TURNS or size > MOST_CHARACTERS:
        raise InputError(
            f"This transcript has {count(len(turns), 'turn')} and {size:,} characters. A judge"
            f" takes at most {MOST_TURNS:,} turns and {MOST_CHARACTERS:,} characters.",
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


def naming_unread(score: Score, case: Case) -> Score:
    """`score`, saying which media the judge saw only as placeholders."""
    turns = case.transcript or []
    if not turns and any(isinstance(each.get("content"), list) for each in case.messages or ()):
        with suppress(InputError):
            turns = read_transcript(case.messages)
    kinds = sorted({kind for turn in turns for kind in turn.unread})
    if not kinds or score.error:
        return score
    reason = f"{score.reason} Not read: {', '.join(kinds)}.".strip()
    return replace(score, reason=reason, details={**score.details, "not_read": kinds})
