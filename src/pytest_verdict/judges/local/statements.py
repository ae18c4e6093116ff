"""A text as readable sentences, and those that assert something, each reworded to stand alone."""

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pytest_verdict.core.score import Claim
from pytest_verdict.core.sentences import Sentence, split_sentences

_TITLE = re.compile(r"\*\*[^*.!]+\*\*|.*:[*_]*", re.DOTALL)
_TABLE_RULE = re.compile(r"\s*+\|[ :]*+--")
_PAUSE = re.compile(r"(?<=[,;] )|(?<=、)")

LONGEST_PART = 500

_SIGNATURE = re.compile(
    r"(?i:regards|wishes|sincerely|cheers|best|thanks),(\r?\n(?:[A-Z][^\W\d]*+,?\s*+){1,5})\Z"
)

_ANNOUNCEMENT = re.compile(
    r"^(?:here|below)(?:'s| is| are) |\b(?:(?:in|within|under) )?\d+ words\b"
    r"|,? (?:including|such as|for example)$",
    re.IGNORECASE,
)
_ABOUT_THE_ANSWER = """follows following steps ways summary summarize article news answer question
    key main points few brief short requested example tips know less list details passages overview
    instructions found proper possible potential conclude infer differences similarities"""


class Reading(NamedTuple):
    """How text is read: as English, or without regard to language."""

    readable: Callable[[str], str]
    # What texts are compared by.
    terms: Callable[[str], list[str]]
    # Those of them that say something when the passages lack them.
    telling_terms: Callable[[str], list[str]]
    figures: Callable[[str], list[str]]
    without_asides: Callable[[str], str]
    # Whether it is too little to be a sentence.
    is_fragment: Callable[[str], bool]
    # A bare reply. The group `yes` is set if it agrees.
    yes_or_no: re.Pattern[str]
    # A question that takes such a reply. Its group is what a yes would assert.
    closed_question: re.Pattern[str]
    # A lead-in that is no sentence without what follows it.
    incomplete: re.Pattern[str]


class Line(NamedTuple):
    sentence: Sentence
    text: str
    # Whether it is a heading, or ends in a colon, and has something after it.
    introduces: bool
    # Whether it starts a paragraph that is not an item of a list.
    starts_afresh: bool


def read_lines(text: str, reading: Reading) -> Iterator[Line]:
    sentences = split_sentences(text)
    columns: list[str] = []
    previous_end = 0
    for sentence in sentences:
        gap, previous_end = text[previous_end : sentence.start], sentence.end
        is_last = sentence is sentences[-1]
        words = sentence.text
        if words.startswith("|"):
            cells = [cell.strip() for cell in words.strip("|").split("|")]
            if not is_last and _TABLE_RULE.match(text, sentence.end):
                columns = cells
                continue
            if len(cells) == len(columns):
                cells = [f"{column}: {cell}" for column, cell in zip(columns, cells, strict=True)]
            words = ", ".join(cells)
        read = reading.readable(words)
        is_title = gap.endswith("# ") or read.endswith(":") or bool(_TITLE.fullmatch(words))
        yield Line(sentence, read, is_title and not is_last, gap.isspace() and gap.count("\n") > 1)


def pieces(text: str, limit: int) -> list[str]:
    """All of `text`, in parts of at most `limit` characters that end at commas where they can."""
    if len(text) <= limit:
        return [text]
    parts = [""]
    for phrase in _PAUSE.split(text):
        if len(phrase) > limit:
            parts += [*textwrap.wrap(phrase, limit // 2, replace_whitespace=False), ""]
        elif len(parts[-1]) + len(phrase) > limit // 2:
            parts.append(phrase)
        else:
            parts[-1] += phrase
    return [part.strip() for part in parts if part.strip()]


class Statement(NamedTuple):
    sentence: Sentence
    # What it asserts, in parts short enough for the model.
    parts: list[str]
    # For a bare yes or no, which of the two.
    agrees: bool | None = None

    def judged(self, verdict: str, probability: float, evidence: str = "", note: str = "") -> Claim:
        return Claim(
            self.sentence.text,
            verdict,
            span=(self.sentence.start, self.sentence.end),
            probability=probability,
            evidence=evidence or None,
            justification=note or None,
        )


def find_statements(text: str, question: str, reading: Reading) -> list[Statement]:
    """A bare yes or no is a statement only in an answer that has no other."""
    lines, replies = [], []
    signature = _SIGNATURE.search(text, max(0, len(text) - 100))
    for line in read_lines(text[: signature.start(1)] if signature else text, reading):
        parts = [*filter(None, map(reading.without_asides, pieces(line.text, LONGEST_PART)))]
        is_reply = reading.yes_or_no.fullmatch
        if reply := is_reply(line.text) or is_reply(" ".join(parts)):
            # "Sure!" is a mere courtesy unless it is the whole answer.
            if parts or line.sentence.text == text.strip():
                replies.append(Statement(line.sentence, [reply[0]], agrees=bool(reply["yes"])))
        elif parts:
            lines.append((line, parts))
    return list(_under_lead_ins(lines, question, reading)) or replies[:1]


def _under_lead_ins(
    lines: list[tuple[Line, list[str]]], question: str, reading: Reading
) -> Iterator[Statement]:
    """A lead-in is judged with its short items, and with its first if it says anything new."""
    asked, empty = set(reading.terms(question)), set(reading.terms(_ABOUT_THE_ANSWER))
    lead_in = ""
    waiting: Statement | None = None
    for line, parts in lines:
        if line.introduces and len(parts) == 1:
            if waiting and len(lead_in) > LONGEST_PART:
                yield waiting
                waiting = None
            whole = parts[0].rstrip(": ")
            words = _ANNOUNCEMENT.sub("", whole)
            news = set(reading.terms(words)) - empty
            above: list[str] = [lead_in] if waiting else []
            lead_in = ": ".join([*above, words] if news else above)
            if not (reading.is_fragment(whole) or reading.incomplete.search(whole)):
                yield Statement(line.sentence, [lead_in or words])
                waiting, lead_in = None, words
            elif news - asked:
                waiting = Statement(line.sentence, [lead_in])
            continue
        if line.starts_afresh and not waiting:
            lead_in = ""
        if lead_in and (waiting or reading.is_fragment(parts[0])):
            parts = [f"{lead_in}: {parts[0]}", *parts[1:]]
        yield Statement(line.sentence, parts)
        waiting = None
    if waiting:
        yield waiting
