"""Saying why a case failed, in no more than a screen."""

import textwrap
from collections.abc import Iterator

from pytest_verdict.core.results import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.text import one_line, printable
from pytest_verdict.suites.blame import EXPLANATIONS

_WIDTH = 100
_LABEL_WIDTH = 14
_MOST_CLAIMS = 3
_MOST_ERROR_LINES = 24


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


def first_fault(result: CaseResult) -> str:
    """The first offending sentence, or else a reason that the headline does not give."""
    failed = [score for score in result.scores.values() if score.status == "failed"]
    for claim in (claim for score in failed for claim in score.claims if claim.faulty):
        return f'{claim.verdict}: "{one_line(claim.text, 160)}"'
    reason = one_line(failed[0].reason, 160) if failed else ""
    return "" if reason in headline(result) else reason


def explain(result: CaseResult) -> str:
    """File and line, question, answer, and for each failed score the sentences and the evidence."""
    critical = " (a critical case)" if result.critical and result.outcome == "failed" else ""
    # pytest's short summary shows the start of the first line, so that says what is wrong.
    lines = [f"{one_line(headline(result), 300)}{critical}", ""]
    if result.origin:
        lines.append(f"  {'case':<{_LABEL_WIDTH}}{printable(str(result.origin))}")
    if result.input is not None:
        # The end of a chat is what was answered.
        lines += _field("question", result.question[-300:] if result.messages else result.question)
    if result.actual_output is not None:
        lines += _field("answer", result.actual_output or "(empty)", 450)
    bad = {name: score for name, score in result.scores.items() if score.status != "passed"}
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


def explain_claims(score: Score) -> Iterator[str]:
    faulty = [claim for claim in score.claims if claim.faulty]
    for claim in faulty[:_MOST_CLAIMS]:
        chance = "" if claim.probability is None else f" (p = {claim.probability:.2f})"
        yield from _field(claim.verdict, f'"{one_line(claim.text, 250)}"{chance}')
        if claim.justification:
            yield from _field("  because", claim.justification, 165)
        if claim.evidence:
            yield from _field("  evidence", claim.evidence, 250)
    if (more := len(faulty) - _MOST_CLAIMS) > 0:
        yield f"  and {more} more, which --evals-html and --evals-json show"


def _shortfall(name: str, score: Score) -> str:
    if score.value == 0 and score.threshold in (1, 0.01) and score.reason and not score.claims:
        # A plain pass or fail, of which the reason says more than the figure.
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
