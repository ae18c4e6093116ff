"""Plain checks, which score 1 or 0 and need no judge."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count, one_line
from pytest_verdict.datasets.scalars import typed
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import REFERENCE, Metric, Options, plain_name, right_answers
from pytest_verdict.metrics.transcripts import is_conversation

_MAIN_OPTIONS = {
    "contains": "text",
    "not_contains": "text",
    "equals": "text",
    "max_latency": "seconds",
    "forbidden_tools": "tools",
    "tool_order": "tools",
    "max_tool_calls": "calls",
    "max_cost": "usd",
}
# People type straight quotes and hyphens where models often write typographic ones.
_PLAIN_SIGNS = str.maketrans("‘’ʼ“”‐‑", "'''\"\"--")
# Full-width and half-width forms, each with any voicing mark that joins it.
_OTHER_WIDTH = re.compile("[\uff66-\uff9d][\uff9e\uff9f]?|[\u3000\uff01-\uffee]")
_DURATION = re.compile(r"\s*([\d.]+)\s*(ms|s|secs?|seconds?)\s*")


def spelt_out(name: object, given: object) -> object:
    """A check's entry in full: `contains: refund` stands for `contains: {text: refund}`."""
    option = _MAIN_OPTIONS.get(plain_name(str(name)))
    if option is None or given is None or isinstance(given, Mapping | BaseModel):
        return given
    number = typed(given)
    # As under any other metric, `contains: 1` is a threshold. One of 0 could never fail.
    if option in ("text", "tools") and isinstance(number, int | float) and 0 < number <= 1:
        return given
    return {option: given}


def _as_texts(given: object) -> object:
    texts = given if isinstance(given, list | tuple) else [given]
    if not texts or any(text is None or not str(text).strip() for text in texts):
        raise ValueError("Give a text, or a list of texts, that is not empty")
    return texts


def _as_seconds(given: object) -> object:
    if isinstance(given, str) and (found := _DURATION.fullmatch(given)):
        with suppress(ValueError):
            return float(found[1]) / (1000 if found[2] == "ms" else 1)
    return given


Texts = Annotated[list[str], BeforeValidator(_as_texts)]


class _Wanted(Options):
    text: Texts | None = None
    case_sensitive: bool = False

    def needs(self) -> tuple[str, ...]:
        return () if self.text else (REFERENCE,)


class _Exact(_Wanted):
    case_sensitive: bool = True


class _Unwanted(Options):
    text: Texts
    case_sensitive: bool = False


class _Deadline(Options):
    seconds: Annotated[float, BeforeValidator(_as_seconds), Field(gt=0, allow_inf_nan=False)]


async def contains(
    case: Case, judge: Backend, *, text: Sequence[str] | None = None, case_sensitive: bool = False
) -> Score:
    if text:
        return _search(case, text, case_sensitive, fault="missing")
    score = _search(case, _expected(case), case_sensitive, fault="missing")
    found = tuple(claim for claim in score.claims if not claim.faulty)
    # Any one of the right answers will do.
    return replace(score, value=1.0, claims=found) if found else score


async def not_contains(
    case: Case, judge: Backend, *, text: Sequence[str], case_sensitive: bool = False
) -> Score:
    score = _search(case, text, case_sensitive, fault="found")
    # What must never be said is no better for having been said earlier in a conversation.
    turns = (case.transcript or []) if is_conversation(case) else []
    for index, turn in enumerate(turns if score.value else ()):
        said = case.model_copy(update={"actual_output": turn.content})
        if turn.is_reply and not (earlier := _search(said, text, case_sensitive, fault="found")):
            return replace(earlier, claims=tuple(replace(c, turn=index) for c in earlier.claims))
    return score


def _search(case: Case, texts: Sequence[str], case_sensitive: bool, *, fault: str) -> Score:
    given = case.actual_output or ""
    output = _usual_width(given).translate(_PLAIN_SIGNS)
    claims = []
    for text in texts:
        sought = _usual_width(text).translate(_PLAIN_SIGNS)
        # An accent may be one character or two, and a space may be a line break.
        forms = {sought, unicodedata.normalize("NFC", sought), unicodedata.normalize("NFD", sought)}
        pattern = "|".join(r"\s+".join(map(re.escape, re.split(r"\s+", form))) for form in forms)
        found = re.search(pattern, output, 0 if case_sensitive else re.I)
        verdict, span = ("found", _span_in(given, found)) if found else ("missing", None)
        claims.append(Claim(text, verdict, span=span, faulty=verdict == fault))
    hits = sum(claim.verdict == "found" for claim in claims)
    reason = f"{hits} of {count(len(claims), 'text')} found."
    return Score(float(not any(claim.faulty for claim in claims)), reason, claims=tuple(claims))


def _usual_width(text: str) -> str:
    """Not all of NFKC, which would also make 2² into 22."""
    return _OTHER_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)


def _span_in(given: str, found: re.Match[str]) -> tuple[int, int]:
    """Where a match in `_usual_width(given)` stands in `given`, whose length may differ."""
    start, end = found.span()
    for form in _OTHER_WIDTH.finditer(given):
        shrinkage = len(form[0]) - len(_usual_width(form[0]))
        start += shrinkage * (form.start() < start)
        end += shrinkage * (form.start() < end)
    return start, end


async def equals(
    case: Case, judge: Backend, *, text: Sequence[str] | None = None, case_sensitive: bool = True
) -> Score:
    def tidy(given: str) -> str:
        given = _usual_width(given)
        return unicodedata.normalize("NFC", given if case_sensitive else given.casefold()).strip()

    wanted = text or _expected(case)
    if tidy(case.actual_output or "") in map(tidy, wanted):
        return Score(1.0, "The output is as expected.")
    return Score(0.0, f"The output is not {' or '.join(repr(one_line(one)) for one in wanted)}.")


def _expected(case: Case) -> list[str]:
    if texts := right_answers(case):
        return texts
    raise InputError("The expected output is empty.", remedy="Fill it in.", reason="missing_field")


async def max_latency(case: Case, judge: Backend, *, seconds: float) -> Score:
    assert case.latency is not None
    reason = f"It took {case.latency:.4g} s, and the limit is {seconds:g} s."
    return Score(float(case.latency <= seconds), reason, subject="latency")


@hookimpl
def verdict_metrics() -> list[Metric]:
    output = ("actual_output",)
    return [
        Metric(
            check.__name__,
            check,
            description,
            needs,
            threshold=1.0,
            options_model=options,
            seeks_faults=check is not_contains,
        )
        for check, options, needs, description in (
            (contains, _Wanted, output, "The output holds every text, or the expected output."),
            (not_contains, _Unwanted, output, "The output holds none of the texts."),
            (equals, _Exact, output, "The output is one of the texts, or the expected output."),
            (max_latency, _Deadline, ("latency",), "The answer came within so many seconds."),
        )
    ]
