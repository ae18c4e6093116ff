"""One case for a reader: its name, its question, and why it failed, in no more than a screen."""

import json
import textwrap
from collections.abc import Iterator, Sized
from contextlib import suppress
from typing import Any

from pytest_verdict.analysis.outcomes import EXPLANATIONS
from pytest_verdict.core.case import Case, told_by
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import read_transcript
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Claim, Difference, Score
from pytest_verdict.core.text import count, one_line, printable
from pytest_verdict.core.transcript import Turn

_WIDTH = 100
_LABEL_WIDTH = 14
_MOST_CLAIMS = 3
_MOST_ERROR_LINES = 24
_MOST_CALLS = 2
_LINE = _WIDTH - _LABEL_WIDTH - 2


def case_title(case: CaseResult) -> str:
    """The id as it was written, which a test's name may have had to tidy."""
    return case.id if case.candidate is None else f"{case.id}/{case.candidate}"


def caption(case: CaseResult, limit: int = 60, *, aside: str = "", title_limit: int = 100) -> str:
    """An id may be a hash that is in no spreadsheet, so its question goes with it."""
    title, question = one_line(case_title(case), title_limit), short_question(case, limit)
    return " ".join(filter(None, [title, aside, question and f'"{question}"']))


def left_over(items: Sized, most: int | None, words: str = "and {} more") -> list[str]:
    """The line that stands for all but the first `most` items, if there are any others."""
    more = 0 if most is None else len(items) - most
    return [words.format(f"{more:,}")] if more > 0 else []


def short_question(case: CaseResult, limit: int) -> str:
    """On one line. Of a chat, it is the last turn, which is what was answered."""
    last = case.messages[-1].get("content") if case.messages else None
    return one_line(last if isinstance(last, str) else case.question, limit)


def shown_question(case: Case) -> str:
    """Of a chat, the end, which is what was answered."""
    return case.question[-300:] if case.messages else case.question


def shown_case(case: CaseResult) -> CaseResult:
    """Without the copies of its conversation, and with media in a chat as placeholders."""
    changes: dict[str, Any] = {}
    if turns := case.transcript:
        own = {key: value for key, value in case.metadata.items() if not _holds(value, turns)}
        changes = {"metadata": own, "turns": None}
        if not case.transcript_is_aside:
            changes["input"] = short_question(case, 300)
        own.pop("turns", None)
        if case.tools_called == told_by(turns)["tools_called"]:
            changes["tools_called"] = None
    elif case.messages:
        with suppress(InputError):
            chat = read_transcript(case.messages)
            changes["input"] = [turn.model_dump(exclude_none=True) for turn in chat]
    return case.model_copy(update=changes) if changes else case


def _holds(value: object, turns: list[Turn]) -> bool:
    """Whether a column is this conversation, in any shape and under any name."""
    with suppress(InputError, ValueError):
        if isinstance(value, str) and value.startswith(("[", "{")):
            value = json.loads(value)
        if isinstance(value, list | dict) and (read := read_transcript(value)):
            return list(map(str, read)) == list(map(str, turns))
    return False


def headline(result: CaseResult) -> str:
    """What is wrong, on one line."""
    for status in ("error", "failed", "not_applicable"):
        found = {name: score for name, score in result.scores.items() if score.status == status}
        if found and status == "failed":
            return "; ".join(_shortfall(name, score) for name, score in found.items())
        for name, score in found.items():
            reason = one_line(score.reason.partition("\n")[0], 200)
            if status == "error":
                return f"{name} could not be scored ({score.error}): {reason}"
            return f"{'critical, but ' if result.critical else ''}not applicable: {reason}"
    if any(map(result.share_not_applicable, result.scores)):
        return "some repeats had nothing to judge"
    return "passed" if result.scores else "nothing was scored"


def faulty_claims(score: Score) -> list[Claim]:
    return [claim for claim in score.claims if claim.faulty]


def quoted_claim(claim: Claim, limit: int = 160) -> str:
    place = "" if claim.turn is None else f" in turn {claim.turn + 1}"
    return f'{claim.verdict}{place}: "{one_line(claim.text, limit)}"'


def grounds(claim: Claim) -> list[tuple[str, str]]:
    """The judge's reason for a verdict and its evidence, each with its label."""
    given = (("because", claim.justification), ("evidence", claim.evidence))
    return [(label, text) for label, text in given if text]


def why_low(score: Score) -> str:
    """The first offending sentence, or else the score's reason."""
    return next((f'"{claim.text}"' for claim in faulty_claims(score)), score.reason)


def first_fault(result: CaseResult) -> str:
    """The first offending sentence, or else a reason that the headline does not give."""
    failed = [score for score in result.scores.values() if score.status == "failed"]
    if faults := [claim for score in failed for claim in faulty_claims(score)]:
        # What was invented says more than what was left out.
        invented = (claim for claim in faults if claim.verdict in ("contradicted", "unsupported"))
        return quoted_claim(next(invented, faults[0]))
    unscored = any(score.error for score in result.scores.values())
    if not failed or (_is_pass_or_fail(failed[0]) and not unscored):
        return ""
    return one_line(failed[0].reason, 160)


def explain(result: CaseResult) -> str:
    """File and line, question, answer, and for each failed score the sentences and the evidence."""
    critical = " (a critical case)" if result.critical and result.outcome == "failed" else ""
    # pytest's short summary shows the start of the first line, so that says what is wrong.
    lines = [f"{one_line(headline(result), 300)}{critical}", ""]
    if result.origin:
        lines.append(f"  {'case':<{_LABEL_WIDTH}}{printable(str(result.origin))}")
    bad = {name: score for name, score in result.scores.items() if score.status != "passed"}
    turns = result.transcript or []
    faults = (claim for score in bad.values() for claim in faulty_claims(score))
    if fault := next((claim for claim in faults if claim.turn in range(len(turns))), None):
        lines += _turns_around(fault, turns)
    else:
        if result.input is not None:
            lines += _field("question", shown_question(result))
        if result.actual_output is not None:
            lines += _field("answer", result.actual_output or "(empty)", 450)
    if result.expected_output is not None and not any(score.claims for score in bad.values()):
        lines += _field("expected", result.expected_output)
    errors_shown = set()
    for name, score in bad.items():
        if score.status == "failed":
            lines += ["", *_field(name, f"{float(score):.2f}: {score.reason}".rstrip(": "))]
            lines += explain_claims(score)
        elif score.status == "error" and score.reason not in errors_shown:
            errors_shown.add(score.reason)
            if "\n" in score.reason or len(score.reason) > 200 or len(errors_shown) > 1:
                detail = printable(score.reason).splitlines()[:_MOST_ERROR_LINES]
                lines += ["", *(f"  {line[:1000]}" for line in detail)]
    if result.blame:
        lines += ["", *_field("cause", f"{result.blame}: {EXPLANATIONS[result.blame]}")]
    return "\n".join(lines).rstrip()


def _turns_around(fault: Claim, turns: list[Turn]) -> Iterator[str]:
    """The turn at fault, marked, between its neighbours."""
    at = fault.turn or 0
    shown = range(max(0, at - 2), min(len(turns), at + 2))
    yield from _field("turns", f"{shown[0] + 1} to {shown[-1] + 1} of {len(turns)}")
    for index in shown:
        turn, is_at_fault = turns[index], index == at
        # A long turn is shown from a little before the sentence at fault.
        start = max(0, fault.span[0] - _LINE) if is_at_fault and fault.span else 0
        said = ("..." if start else "") + turn.content[start:]
        texts = [(said, _LINE * (3 if is_at_fault else 1))] if said or not turn.tool_calls else []
        first = (fault.call or 0) if is_at_fault else 0
        calls = turn.tool_calls[first : first + _MOST_CALLS]
        for call in calls:
            texts.append((f"calls {call}", _LINE))
            if call.failed or call.result:
                texts.append((f"{'failed' if call.failed else 'gets'}: {call.result or ''}", _LINE))
        if more := len(turn.tool_calls) - len(calls):
            texts.append((f"and makes {count(more, 'other call')}", _LINE))
        label = f"{index + 1} {turn.role}"
        lines = [
            line
            for place, (text, limit) in enumerate(texts)
            for line in _field("" if place else label, text.strip() or "(empty)", limit)
        ]
        yield from (f">{line[1:]}" if is_at_fault else line for line in lines)


def explain_claims(score: Score) -> Iterator[str]:
    faulty = faulty_claims(score)
    # The turns that are shown above take room too.
    most = _MOST_CLAIMS - any(claim.turn is not None for claim in faulty)
    for claim in faulty[:most]:
        place = "" if claim.turn is None else f"turn {claim.turn + 1}: "
        chance = "" if claim.probability is None else f" (p = {claim.probability:.2f})"
        if claim.differences:
            yield from _field(claim.verdict, f"{place}expected {claim.text}", 160)
            yield from _field("  called", claim.evidence or "", 160)
            for difference in claim.differences[:_MOST_CLAIMS]:
                yield from _field("  differs", _in_words(difference))
            if (more := len(claim.differences) - _MOST_CLAIMS) > 0:
                yield from _field("", f"and {count(more, 'other argument')}")
            continue
        yield from _field(claim.verdict, f'{place}"{one_line(claim.text, 250)}"{chance}')
        for label, text in grounds(claim):
            yield from _field(f"  {label}", text, 250 if label == "evidence" else 165)
    yield from left_over(faulty, most, "  and {} more, which --evals-html and --evals-json show")


def _in_words(difference: Difference) -> str:
    values = (difference.actual, difference.expected)
    actual, expected = ("absent" if value is None else one_line(value) for value in values)
    return f"{difference.argument or 'the whole'} is {actual}, and should be {expected}"


def _is_pass_or_fail(score: Score) -> bool:
    """Of such a score, the reason says more than the figure."""
    return score.value == 0 and score.threshold in (1, 0.01) and not score.claims


def _shortfall(name: str, score: Score) -> str:
    if _is_pass_or_fail(score) and score.reason:
        return f"{name} failed: {one_line(score.reason, 160)}"
    digits = 2 if round(float(score), 2) < score.threshold else 4
    return f"{name} {float(score):.{digits}f} is below {score.threshold:g}"


def _field(label: str, text: str, limit: int = 300) -> list[str]:
    return textwrap.wrap(
        one_line(text, limit) or " ",
        _WIDTH,
        initial_indent=f"  {printable(label):<{_LABEL_WIDTH - 1}} ",
        subsequent_indent=" " * (_LABEL_WIDTH + 2),
        break_on_hyphens=False,
    )
