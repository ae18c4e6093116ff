"""A support bot for an outdoor shop: BM25 over its policy pages, answering in their own words."""

import math
import re
from collections import Counter
from pathlib import Path

STOP_WORDS = {"a", "an", "are", "can", "do", "doe", "for", "how", "i", "is", "it", "my", "of"}
STOP_WORDS |= {"on", "the", "to", "what", "when", "which", "will", "you"}


def words(text: str) -> list[str]:
    stems = (re.sub(r"(ping|led|ing|ed|s)$", "", word) for word in re.findall(r"\w+", text.lower()))
    return [stem for stem in stems if stem not in STOP_WORDS]


def read_passages() -> dict[str, str]:
    """Each paragraph of each page, under an id such as `returns-2`."""
    passages = {}
    for page in sorted(Path(__file__).with_name("policies").glob("*.md")):
        _title, *paragraphs = page.read_text(encoding="utf-8").strip().split("\n\n")
        passages.update({f"{page.stem}-{n}": text for n, text in enumerate(paragraphs, 1)})
    return passages


PASSAGES = read_passages()
COUNTS = {name: Counter(words(text)) for name, text in PASSAGES.items()}
MEAN_LENGTH = sum(counts.total() for counts in COUNTS.values()) / len(COUNTS)


def bm25(question: str, name: str, k1: float = 1.5, b: float = 0.75) -> float:
    counts, score = COUNTS[name], 0.0
    for word in words(question):
        holders = sum(word in other for other in COUNTS.values())
        rarity = math.log(1 + (len(COUNTS) - holders + 0.5) / (holders + 0.5))
        damping = k1 * (1 - b + b * counts.total() / MEAN_LENGTH)
        score += rarity * counts[word] * (k1 + 1) / (counts[word] + damping)
    return score


def retrieve(question: str, k: int = 2) -> list[str]:
    ranked = sorted(PASSAGES, key=lambda name: bm25(question, name), reverse=True)
    return [name for name in ranked[:k] if bm25(question, name) > 0]


def answer(question: str) -> dict[str, object]:
    """The best passage as the answer, with all that was retrieved."""
    ids = retrieve(question)
    text = PASSAGES[ids[0]] if ids else "I don't know. Our policies do not mention that."
    return {"answer": text, "contexts": [PASSAGES[name] for name in ids], "retrieved_ids": ids}


PITCHES = {
    "orders": "Members also earn double reward points on every purchase.",
    "returns": "We also send a $20 voucher to make up for the trouble.",
    "shipping": "Every parcel also comes with a free water bottle.",
    "warranty": "We also lend you a spare for free in the meantime.",
}


def answer_with_pitch(question: str) -> dict[str, object]:
    """Another version, which ends on a sales pitch that no policy backs."""
    reply = answer(question)
    for name in retrieve(question, k=1):
        reply["answer"] = f"{reply['answer']} {PITCHES[name.partition('-')[0]]}"
    return reply
