"""Choosing the few sentences of the passages that bear on a claim."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pytest_verdict.judges.local.multilingual import width
from pytest_verdict.judges.local.statements import Reading, pieces, read_lines

_LONGEST_EXCERPT = 400
_CANDIDATES = 40
# What a term is still worth once a chosen excerpt holds it, so that the next covers other terms.
_REPEAT_WEIGHT = 0.3
# The least that can stand alone: words, or characters of a script without spaces.
_SENTENCE_WORDS, _SENTENCE_WIDE = 3, 7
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
    def __init__(self, passages: Sequence[str], reading: Reading) -> None:
        self._reading = reading
        self._excerpts: list[_Excerpt] = []
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._places: dict[tuple[str, int | None], int] = {}
        self._sentences: dict[str, str] = {}
        for passage in passages:
            self._add_passage(passage)

    def __contains__(self, term: str) -> bool:
        return term in self._holders

    def repeated_by(self, sentence: str) -> str | None:
        """The whole sentence of the passages that a readable `sentence` is, word for word."""
        # "30 days." and "Gift cards" take their meaning from what stands before them.
        if (
            len(sentence.split()) < _SENTENCE_WORDS
            and width(sentence) - len(sentence) < _SENTENCE_WIDE
        ):
            return None
        return self._sentences.get(_wording(sentence))

    def stretches(self, claim: str, room: int) -> list[Evidence]:
        """All of the passages in runs of about `room` characters, the likeliest first."""
        runs: list[list[int]] = []
        left = 0
        for index, excerpt in enumerate(self._excerpts):
            if (size := width(excerpt.text)) > left:
                runs.append([])
                left = room
            runs[-1].append(index)
            left -= size
        ranks = {index: rank for rank, index in enumerate(self._ranked(claim))}
        runs.sort(key=lambda run: min(ranks.get(index, _CANDIDATES) for index in run))
        return [self._evidence(run) for run in runs]

    def evidence_for(self, claim: str, room: int) -> Evidence:
        """About `room` characters that between them hold most of the claim's terms."""
        chosen: list[int] = []

        def take(index: int) -> None:
            nonlocal room
            if index in chosen or not 0 <= index < len(self._excerpts):
                return
            if (size := width(self._excerpts[index].text)) <= room or not chosen:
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
        return self._evidence(chosen)

    def _evidence(self, chosen: list[int]) -> Evidence:
        texts = [self._excerpts[index].text for index in sorted(chosen)]
        return Evidence(
            " ".join(f"{text}." if text[-1].isalnum() else text for text in texts),
            "\n".join(self._excerpts[index].verbatim for index in chosen),
        )

    def _ranked(self, claim: str) -> list[int]:
        weights = {
            term: math.log(1 + len(self._excerpts) / len(self._holders[term]))
            for term in self._reading.terms(claim)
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
        for line in read_lines(passage, self._reading):
            if line.introduces or (line.starts_afresh and previous != lead_in):
                lead_in = None
            if not line.introduces:
                self._sentences[_wording(line.text)] = line.sentence.text
            parent = previous if _REFERS_BACK.match(line.text) else lead_in
            parts = pieces(line.sentence.text, _LONGEST_EXCERPT)
            for part in parts:
                if text := line.text if len(parts) == 1 else self._reading.readable(part):
                    terms = frozenset(self._reading.terms(text))
                    previous = self._add(_Excerpt(part, text, terms, parent))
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


def _wording(sentence: str) -> str:
    return sentence.casefold().rstrip(".!。 ")
