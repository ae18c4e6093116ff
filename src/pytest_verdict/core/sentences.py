"""Splitting text into sentences, in any script, with exact positions."""

import re
from typing import NamedTuple

_BOUNDARY = re.compile(r"""(?<=[.!?؟।])["'”’)\]]*\s+(?=[^a-z])|(?<=[。！？])[」』”）]*|\n""")
_LIST_MARK = re.compile(r"\s*(?:[-*•]\s+|\d{1,3}[.)](?:\s+|$)|#+\s+)?")


class Sentence(NamedTuple):
    """`text` is the original's `[start:end]`, without a list mark or surrounding space."""

    text: str
    start: int
    end: int


def split_sentences(text: str) -> list[Sentence]:
    """The sentences and list items of `text` that hold a letter or a digit."""
    ends = [found.end() for found in _BOUNDARY.finditer(text)]
    sentences = []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        if mark := _LIST_MARK.match(text, start, end):
            start = mark.end()
        piece = text[start:end].rstrip()
        if any(character.isalnum() for character in piece):
            sentences.append(Sentence(piece, start, start + len(piece)))
    return sentences
