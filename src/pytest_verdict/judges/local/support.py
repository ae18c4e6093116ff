"""Whether passages support each claim of a text."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pytest_verdict.core.score import Claim
from pytest_verdict.core.sentences import Sentence, split_sentences
from pytest_verdict.judges.local.model import Ask

_PROMPT = '{}\n\nBased on the paragraph above, can we conclude that "{}"?\n\nOPTIONS:\n- yes\n- no'
_CONTRADICTS = '{}\n\nDoes the paragraph above contradict "{}"?\n\nOPTIONS:\n- yes\n- no'
_NO_CLAIM = re.compile(
    r"(?i)(?:(?:hi|hello|thanks|thank you|let me know|i don't know|i don't have)\b(?!.*\bbut\b).*"
    r"|.*[?:])"
)
_EVIDENCE_WORDS = 150


def statements(text: str) -> list[Sentence]:
    return [found for found in split_sentences(text) if not _NO_CLAIM.fullmatch(found.text)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _evidence(claim: str, sentences: list[str]) -> list[int]:
    words = [_words(sentence) for sentence in sentences]
    counts = Counter(word for some in words for word in some)
    wanted = _words(claim)
    scores = [sum(math.log(1 + len(words) / counts[w]) for w in sorted(wanted & s)) for s in words]
    chosen, size = [], 0
    for index in sorted(range(len(words)), key=lambda index: -scores[index]):
        if size >= _EVIDENCE_WORDS:
            break
        chosen.append(index)
        size += len(sentences[index].split())
    return chosen


def check_support(ask: Ask, text: str, passages: Sequence[str], question: str) -> list[Claim]:
    sentences = [found.text for passage in passages for found in split_sentences(passage)]
    claims = []
    for claim in statements(text):
        chosen = _evidence(claim.text, sentences)
        premise = " ".join(sentences[index] for index in sorted(chosen))
        probability = ask([_PROMPT.format(premise, claim.text)])[0] if chosen else 0.0
        claims.append(
            Claim(
                claim.text,
                "supported" if probability >= 0.5 else "unsupported",
                span=(claim.start, claim.end),
                probability=probability,
                evidence=" ".join(sentences[index] for index in chosen) or None,
            )
        )
    return claims


def find_contradictions(
    ask: Ask, text: str, passages: Sequence[str], question: str, claims: Sequence[Claim]
) -> list[Claim]:
    return [
        replace(claim, verdict="contradicted")
        if claim.verdict == "unsupported"
        and claim.evidence
        and ask([_CONTRADICTS.format(claim.evidence, claim.text)])[0] >= 0.5
        else claim
        for claim in claims
    ]
