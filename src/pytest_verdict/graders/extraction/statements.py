"""The places where a reply says outright what its answer is."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from pytest_verdict.graders.extraction.quantities import with_surroundings
from pytest_verdict.graders.extraction.reply import (
    AMENDMENT,
    BOUND,
    DISPLAY,
    FENCE,
    RETRACTION,
    SENTENCE_END,
    commands,
)
from pytest_verdict.graders.grader import regex

T = TypeVar("T")

_LONGEST = 2000
_MOST = 30
_BOXES = frozenset({"boxed", "fbox", "framebox"})
_UNBRACED_BOX = regex(r"\\boxed +([^\s${}]{1,40})")
_TAG = regex(
    r"</?(?:(?:final_)?answer|solution)>|<\|(?:begin|end)_of_box\|>|\[/?answer\]", re.IGNORECASE
)
# Models' JSON is often invalid in its reasoning, so only the answer's own field is read.
_FIELD = regex(
    r"""["'](?:(?P<main>(?:final[_ ]?|correct[_ ]?)?answer)|result|choice|option|solution)["']"""
    r"""\s{0,9}:\s{0,9}(?:\{\s{0,9}"value": ?)?"""
    r"""(?:"(?P<text>(?:[^"\\]|\\.){0,2000})"|'(?P<quoted>[^']{0,2000})'"""
    r"""|(?P<bare>\[[^{}:]{0,2000}?\](?=\s{0,9}[,}])|[^\s"'{\[][^,}\n]{0,200}(?=[,}\n])))""",
    re.IGNORECASE | re.DOTALL,
)
_CUE = regex(
    r"(?<!\w)(?=[abcfrs#])"
    r"(?:(?:(?P<final>final (?:answer|result)|correct (?:answer|option|choice))|answer"
    r"|(?:best|right|selected|chosen) (?:option|choice))"
    r"(?: (?:choice|option|here|then|therefore|to (?:\w{1,15} ){0,3}?(?:question|problem|this)))?"
    r"[*_}]{0,3}(?:,? (?:therefore|then|thus),)?"
    r"(?: ?[:：=]| [-–—](?= )|[ \t]{0,4}(?=\n)"
    r"| (?:is|are|(?:would|should|must|will|has to|seems to|appears to) be)\b[*_]{0,2} ?:?)"
    r"|(?:^|(?<=\s))####(?= ?\S{1,30}[ \t]{0,4}$)|^A:(?=[^\n]{1,40}\Z))",
    re.IGNORECASE | re.MULTILINE,
)
_HASHES = regex(r"#### ?(\S{1,30})\Z")
# Somebody else's answer, or one that is only being talked about.
_DISOWNED = regex(
    r"\b(?:wrong|incorrect|tempting|naive|intuitive|common|previous|earlier|initial|original|first"
    r"|your|their|his|her|student['’]s|this|that|an?|each|whether the|sure the|sure if the"
    r"|(?:not|\w{2,6}n['’]t) (?:think|believe|mean|say)(?: that)? the"
    r"|(?:might|may|could|would|people|many|some) (?:think|say|assume|guess)(?: that)? the"
    r"|(?:thought|says|claims|claimed)(?: that)? the) \Z",
    re.IGNORECASE,
)
# A comment on the answer, or the first step of the working.
_NOT_AN_ANSWER = regex(
    r"(?:correct|right|consistent|reasonable|valid|helpful|as follows)\b|(?<=\n)1\. \W{0,2}[A-Z]"
)
_CONDITION = regex(r"\b(?:if|unless|otherwise|had (?:we|it|the)|suppose)\b", re.IGNORECASE)
_OPENING = regex(r"(?:\s|[*_]{2,3}(?=\s)|\}|:|>(?= )|(?<=\n)[-*•] |```\w{0,12}\n){0,40}")
_RESERVATION = regex(r",? (?:but|though|although) it (?:could|might|may)\b")
_MATHS_MARK = regex(r"\\[()\[\],;]|\\q?quad|\\text|[$*{}]")
_LINK = regex(
    r"(?:[\s,;]|[a-z](?:_\d)? ?=){0,12}?"
    r"(?:[a-z ]{0,15}?\b(?P<word>or|and)\b(?: maybe| possibly| perhaps)?|[,;])\s{0,9}"
    r"(?:[a-z](?:_\d)? ?= ?)?"
)
_OR_AFTER = regex(r"[\s,(]{0,6}or\b(?! equivalently)")
_OR_BEFORE = regex(r"(?:^|\s)(-?\d[\d.,/]{0,20}|\(?[A-Z]\)?),? or\s{0,4}\Z")
# What comes before a box that is not the answer, or that the answer is worked out from.
_NOT_ITSELF = regex(
    r"(?:, not|instead of|rather than|answer (?:is not|isn['’]t|cannot be)"
    rf"|answer is (?:{BOUND}|half of|twice|the square root of))\s{{0,4}}\Z"
)


@dataclass(frozen=True, slots=True)
class Statement:
    """`text` is the answer itself when `delimited`, and otherwise the words that follow a cue.

    `final` marks a cue such as "final answer", and `conditional` one that hangs on an "if".
    """

    text: str
    start: int
    end: int
    delimited: bool = True
    final: bool = True
    conditional: bool = False


def statements(text: str) -> list[Statement]:
    """The last statements of an answer in `text`, latest first."""
    found = [*_fields(text), *_marks(text), *_cues(text)]
    return sorted(found, key=lambda statement: statement.start, reverse=True)


def with_last_marked(text: str) -> str:
    """`text` with its last field, box or tag as `⟪answer⟫`, for a reader that has its own cues."""
    text = _HASHES.sub(r"⟪\1⟫", re.sub("[⟪⟫]", "", text))
    if fields := list(_fields(text)):
        return f"⟪{fields[-1].text}⟫\n{text[fields[-1].end + 1 :]}"
    if marks := list(_marks(text)):
        last = max(marks, key=lambda mark: mark.start)
        answer = ", ".join(last.text.splitlines())
        rest = text[last.end :]
        if scale := re.search(r"\d (\w+)\Z", answer):  # One that was outside is not read twice.
            rest = re.sub(rf"\A([$* ]*){scale[1]}", r"\1", rest)
        text = f"{text[: last.start]}⟪{answer}⟫{rest}"
    return _TAG.sub("", text)


def _last(items: Iterable[T]) -> deque[T]:
    return deque(items, maxlen=_MOST)


def _fields(text: str) -> Iterator[Statement]:
    fields = _last(_FIELD.finditer(text))
    for field in [field for field in fields if field["main"]] or fields:
        value = field["text"] or field["quoted"] or field["bare"] or ""
        # In "\frac" or "\boxed" the backslash was meant for LaTeX, not as a JSON escape.
        if field["text"] and not re.search(r"(?<!\\)\\(?:[bf]|[tr][a-z]|n(?:eq?|u)\b)", value):
            try:
                value = json.loads(f'"{value}"', strict=False)
            except ValueError:
                value = value.replace("\\\\", "\\")
        # Reasoning may follow the field, and what it says is not the answer.
        closes = text.rfind("}", field.end())
        end = max(closes, field.end())
        yield Statement(value.strip(), end - 1, end)


def _marks(text: str) -> Iterator[Statement]:
    for mark in (*_tags(text), *_boxes(text)):
        before, after = text[max(mark.start - 200, 0) : mark.start], text[mark.end : mark.end + 200]
        if not _NOT_ITSELF.search(_MATHS_MARK.sub("", before[-40:])):
            yield replace(mark, text=with_surroundings(mark.text, before, after))


def _tags(text: str) -> Iterator[Statement]:
    opening = None
    for tag in _last(_TAG.finditer(text)):
        closes = tag[0][1:].lower().startswith(("/", "|end"))
        if closes and opening and tag.start() - opening.end() <= _LONGEST:
            yield Statement(text[opening.end() : tag.start()].strip(), opening.start(), tag.end())
        opening = None if closes else tag


def _boxes(text: str) -> Iterator[Statement]:
    """Each box, or each run of boxes joined by commas, "and" or "or"."""
    if "box" not in text:
        return
    boxes = [
        Statement(text[content:close][: _LONGEST + 1].strip(), start, close + 1)
        for start, content, close in _last(commands(text, _BOXES))
    ]
    boxes += [Statement(box[1], *box.span()) for box in _last(_UNBRACED_BOX.finditer(text))]
    runs: list[Statement] = []
    for box in sorted(boxes, key=lambda box: box.start):
        if not box.text or (runs and box.start < runs[-1].end):
            continue  # The prompt's own empty box, or a box in a box.
        gap = text[runs[-1].end : box.start] if runs else ""
        if len(gap) < 80 and (link := _LINK.fullmatch(_MATHS_MARK.sub("", gap))):
            joined = f"{runs[-1].text}{' or ' if link['word'] == 'or' else ', '}{box.text}"
            runs[-1] = Statement(joined, runs[-1].start, box.end)
        else:
            runs.append(box)
    for run in runs:
        before = _MATHS_MARK.sub("", text[max(run.start - 40, 0) : run.start])
        after = _sentence_at(text, run.end)
        if other := _OR_BEFORE.search(before):
            yield replace(run, text=f"{other[1]} or {run.text}")
        elif _OR_AFTER.match(_MATHS_MARK.sub("", after)):
            yield replace(run, text=f"{run.text} {after[after.index('or') :]}", delimited=False)
        else:
            yield run


def _cues(text: str) -> Iterator[Statement]:
    for cue in _last(_CUE.finditer(text)):
        lead_in = SENTENCE_END.split(text[max(cue.start() - 200, 0) : cue.start()])[-1]
        is_heading = cue[0].rstrip("*_} \t").lower().endswith(("answer", "option", "choice"))
        if _DISOWNED.search(lead_in) or (is_heading and any(map(str.isalpha, lead_in))):
            continue
        opening = _OPENING.match(text, cue.end())
        start = opening.end() if opening else cue.end()
        if _NOT_AN_ANSWER.match(text, start):
            continue
        said = _sentence_at(text, start)
        turns = (pattern.search(said, 1) for pattern in (RETRACTION, AMENDMENT, _RESERVATION))
        said = said[: min((turn.start() for turn in turns if turn), default=None)]
        yield Statement(
            FENCE.sub("", said).strip(),
            cue.start(),
            start + len(said),
            delimited=False,
            final=bool(cue["final"]),
            conditional=bool(_CONDITION.search(lead_in)),
        )


def _sentence_at(text: str, start: int) -> str:
    rest = text[start : start + _LONGEST]
    display = DISPLAY.match(rest)
    end = SENTENCE_END.search(rest, display.end() if display else 0)
    return rest[: end.end()] if end else rest
