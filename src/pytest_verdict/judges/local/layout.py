"""A text as a run of readable sentences that remember their place in lists and tables."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from pytest_verdict.core.sentences import Sentence, split_sentences
from pytest_verdict.judges.local.english import readable

_TITLE = re.compile(r"\*\*[^*.!]+\*\*|.*:[*_]*", re.DOTALL)
_TABLE_RULE = re.compile(r"\s*+\|[ :]*+--")
_PAUSE = re.compile(r"(?<=[,;] )")


class Line(NamedTuple):
    sentence: Sentence
    text: str
    # Whether it is a heading, or ends in a colon, and has something after it.
    introduces: bool
    # Whether it starts a paragraph that is not an item of a list.
    starts_afresh: bool


def read_lines(text: str) -> Iterator[Line]:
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
        introduces = not is_last and (gap.endswith("# ") or bool(_TITLE.fullmatch(words)))
        yield Line(sentence, readable(words), introduces, gap.isspace() and gap.count("\n") > 1)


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
