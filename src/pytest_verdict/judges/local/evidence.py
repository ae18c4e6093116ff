"""Choosing the few sentences of the passages that bear on a claim."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pytest_verdict.judges.local.assertions import pieces, read_lines
from pytest_verdict.judges.local.english import readable, require_english, terms

_LONGEST_EXCERPT = 400
_CANDIDATES = 40
# What a term is still worth once a chosen excerpt holds it, so that the next covers other terms.
_REPEAT_WEIGHT = 0.3
_REFERS_BACK = re.compile(r"(?:Its?|They|Their|He|His|She|Her|This|These|Yes|No,)\b")


class _Excerpt(NamedTuple):
    verbatim: str
    text: str
    terms: frozenset[str]
    # The excerpt that this one needs to make sense: its lead-in, or what its pronoun stands for.
    parent: int | None


class Evidence(NamedTuple):
    # For the model: readable, and in the passages' order.
    premise: str
    # For people: verbatim, one excerpt a line, the most relevant first.
    quoted: str


class Passages:
    def __init__(self, passages: Sequence[str]) -> None:
        self._excerpts: list[_Excerpt] = []
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._places: dict[tuple[str, int | None], int] = {}
        for number, passage in enumerate(passages, start=1):
            require_english(passage, f"passage {number}", may_be_a_name=len(passages) > 1)
            self._add_passage(passage)

    def __contains__(self, term: str) -> bool:
        return term in self._holders

    def evidence_for(self, claim: str, room: int) -> Evidence:
        """About `room` characters that between them hold most of the claim's terms."""
        chosen: list[int] = []

        def take(index: int) -> None:
            nonlocal room
            if index in chosen or not 0 <= index < len(self._excerpts):
                return
            if (size := len(self._excerpts[index].text)) <= room or not chosen:
                room -= size
                chosen.append(index)

        for index in self._ranked(claim) or [0]:
            take(index)
            if index in chosen and (parent := self._excerpts[index].parent) is not None:
                take(parent)
        # Room that is left goes to the neighbours, which may say the same in other words.
        for index in chosen:
            take(index - 1)
            take(index + 1)
        texts = [self._excerpts[index].text for index in sorted(chosen)]
        return Evidence(
            " ".join(f"{text}." if text[-1].isalnum() else text for text in texts),
            "\n".join(self._excerpts[index].verbatim for index in chosen),
        )

    def _ranked(self, claim: str) -> list[int]:
        weights = {
            term: math.log(1 + len(self._excerpts) / len(self._holders[term]))
            for term in terms(claim)
            if term in self
        }

        def worth(index: int) -> float:
            return math.fsum(weights[term] for term in weights.keys() & self._excerpts[index].terms)

        holders = sorted({index for term in weights for index in self._holders[term]})
        candidates = heapq.nlargest(_CANDIDATES, holders, key=worth)
        ranked = []
        while candidates:
            ranked.append(best := max(candidates, key=worth))
            candidates.remove(best)
            for term in weights.keys() & self._excerpts[best].terms:
                weights[term] *= _REPEAT_WEIGHT
        return ranked

    def _add_passage(self, passage: str) -> None:
        lead_in: int | None = None
        previous: int | None = None
        for line in read_lines(passage):
            if line.introduces or (line.starts_afresh and previous != lead_in):
                lead_in = None
            parent = previous if _REFERS_BACK.match(line.text) else lead_in
            parts = pieces(line.sentence.text, _LONGEST_EXCERPT)
            for part in parts:
                if text := line.text if len(parts) == 1 else readable(part):
                    previous = self._add(_Excerpt(part, text, frozenset(terms(text)), parent))
            if line.introduces:
                lead_in = previous

    def _add(self, excerpt: _Excerpt) -> int:
        """Its place. Overlapping chunks repeat sentences, which would crowd out others."""
        place = self._places.setdefault((excerpt.text, excerpt.parent), len(self._excerpts))
        if place == len(self._excerpts):
            self._excerpts.append(excerpt)
            for term in excerpt.terms:
                self._holders[term].append(place)
        return place
