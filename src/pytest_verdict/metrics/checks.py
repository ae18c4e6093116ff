"""Plain checks of an answer's text, time and cost, which score 1 or 0 and need no judge."""

import asyncio
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, groupby
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Claim, Score, reaches
from pytest_verdict.core.text import count, one_line
from pytest_verdict.core.transcript import TurnUsage
from pytest_verdict.datasets.values import typed
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import REFERENCE, Options, right_answers
from pytest_verdict.metrics.registry import built_in, plain_name
from pytest_verdict.metrics.verdicts import is_conversation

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
_REPORT_USAGE = "Have the target return the model's own responses, which hold their usage."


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
_Seconds = Annotated[float, BeforeValidator(_as_seconds), Field(gt=0, allow_inf_nan=False)]
_Dollars = Annotated[
    float,
    BeforeValidator(lambda given: given.strip("$ ") if isinstance(given, str) else given),
    Field(ge=0, allow_inf_nan=False),
]


class _TextOrReference(Options):
    text: Texts | None = None

    def needs(self) -> tuple[str, ...]:
        return () if self.text else (REFERENCE,)


@built_in("actual_output", threshold=1.0, options=_TextOrReference)
async def contains(
    case: Case, judge: Backend, *, text: Texts | None = None, case_sensitive: bool = False
) -> Score:
    """The output holds every text, or the expected output."""
    if text:
        return _search(case.actual_output or "", text, case_sensitive, fault="missing")
    score = _search(case.actual_output or "", _expected(case), case_sensitive, fault="missing")
    found = tuple(claim for claim in score.claims if not claim.faulty)
    # Any one of the right answers will do.
    return replace(score, value=1.0, claims=found) if found and not score.value else score


@built_in("actual_output", threshold=1.0, seeks_faults=True)
async def not_contains(
    case: Case, judge: Backend, *, text: Texts, case_sensitive: bool = False
) -> Score:
    """The output holds none of the texts."""
    score = _search(case.actual_output or "", text, case_sensitive, fault="found")
    # What must never be said is no better for having been said earlier in a conversation.
    turns = (case.transcript or []) if is_conversation(case) else []
    for index, turn in enumerate(turns if score.value else ()):
        if turn.is_reply and not (said := _search(turn.content, text, case_sensitive, "found")):
            return replace(said, claims=tuple(replace(claim, turn=index) for claim in said.claims))
    return score


def _search(given: str, texts: Sequence[str], case_sensitive: bool, fault: str) -> Score:
    """`fault` is the verdict that fails: `found` or `missing`."""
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
    if text.isascii():
        return text
    return _OTHER_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)


def _span_in(given: str, found: re.Match[str]) -> tuple[int, int]:
    """Where a match in `_usual_width(given)` stands in `given`, whose length may differ."""
    if given.isascii():
        return found.span()
    start, end = found.span()
    for form in _OTHER_WIDTH.finditer(given):
        shrinkage = len(form[0]) - len(_usual_width(form[0]))
        start += shrinkage * (form.start() < start)
        end += shrinkage * (form.start() < end)
    return start, end


@built_in("actual_output", threshold=1.0, options=_TextOrReference)
async def equals(
    case: Case, judge: Backend, *, text: Texts | None = None, case_sensitive: bool = True
) -> Score:
    """The output is one of the texts, or the expected output."""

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


@built_in("latency", threshold=1.0)
async def max_latency(case: Case, judge: Backend, *, seconds: _Seconds) -> Score:
    """The answer came within so many seconds."""
    assert case.latency is not None
    reason = f"It took {case.latency:.4g} s, and the limit is {seconds:g} s."
    return Score(float(case.latency <= seconds), reason, subject="latency")


@built_in("target_usage", threshold=1.0, gives_way=True)
async def max_cost(
    case: Case, judge: Backend, *, usd: _Dollars, price: tuple[_Dollars, _Dollars] | None = None
) -> Score:
    """The answer cost at most so many dollars."""
    if not case.target_usage:
        raise _unknown_cost("The target reported no usage.", _REPORT_USAGE)
    if (turn := _first_unreported(case)) is not None:
        raise _unknown_cost(f"The target reported no usage for turn {turn + 1}.", _REPORT_USAGE)
    usages = case.target_usage
    # The table of prices is slow to load.
    cost = await asyncio.to_thread(lambda: sum(_cost_of(usage, price) for usage in usages))
    reason = f"It cost ${cost:.4g}, and the limit is ${usd:g}."
    return Score(float(reaches(usd, cost)), reason, subject="target_usage", details={"usd": cost})


def _first_unreported(case: Case) -> int | None:
    """A reply with no usage among others that have it. Opening ones may be given history."""
    runs = groupby(enumerate(case.transcript or ()), lambda pair: pair[1].role)
    replies = [list(run) for role, run in runs if role == "assistant"]
    reported = [(run[0][0], any(turn.usage for _, turn in run)) for run in replies]
    if not (case.turns or case.simulate) or not any(has for _, has in reported):
        reported = list(dropwhile(lambda pair: not pair[1], reported))
    return next((index for index, has in reported if not has), None)


def _cost_of(usage: TurnUsage, price: tuple[float, float] | None) -> float:
    """`price` is dollars for a million tokens in and out, in place of the list price."""
    if usage.cost_usd is not None:
        return usage.cost_usd
    tokens = usage.input_tokens, usage.output_tokens
    # Some proxies count nothing, and report zeros.
    if tokens[0] is None or tokens[1] is None or tokens[0] <= 0 or tokens[1] < 0:
        raise _unknown_cost("The target reported neither a cost nor its tokens.", _REPORT_USAGE)
    if price:
        return (tokens[0] * price[0] + tokens[1] * price[1]) / 1e6
    from genai_prices import Usage, calc_price

    name = usage.model or ""
    # A provider may stand before the name, as in `openai:gpt-6-luna`.
    for model in filter(None, (name, re.split("[:/]", name, maxsplit=1)[-1])):
        with suppress(LookupError):
            used = Usage(input_tokens=tokens[0], output_tokens=tokens[1])
            return float(calc_price(used, model).total_price)
    raise _unknown_cost(
        f"The price of {one_line(name) or 'a model with no name'} is not known.",
        "Give it as `max_cost: {usd: LIMIT, price: [IN, OUT]}`, in dollars per million tokens.",
    )


def _unknown_cost(problem: str, remedy: str) -> InputError:
    return InputError(problem, remedy=remedy, reason="unknown_cost")
