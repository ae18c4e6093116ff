"""Retriever or generator: was the evidence missing, or did the answer stray from it?"""

from collections.abc import Mapping
from typing import Literal

from pytest_verdict.core.score import Score

# Recall says whether the evidence arrived. Precision and relevancy say only that noise came too.
_RETRIEVAL = ("contextual_recall", "recall@", "mrr", "ndcg@", "contextual_precision")
_NOISE = ("contextual_relevancy", "precision@")
_GENERATION = ("faithfulness", "hallucination", "answer_relevancy")

EXPLANATIONS = {
    "retriever": "the evidence was missing or buried",
    "generator": "the evidence was there, and the answer strayed from it",
    "both": "the evidence was missing, and the answer went beyond what was there",
}


def assign_blame(scores: Mapping[str, Score]) -> Literal["retriever", "generator", "both"] | None:
    """Known only for a failed case that has scores of both kinds."""

    def passes(kinds: tuple[str, ...]) -> list[bool]:
        scored = (s for name, s in scores.items() if name.startswith(kinds) and s.value is not None)
        return [bool(score) for score in scored]

    if len(scores) < 2:
        return None
    retrieval, generation = passes(_RETRIEVAL) or passes(_NOISE), passes(_GENERATION)
    if not retrieval or not generation:
        return None
    if all(generation):
        return None if all(retrieval + passes(_NOISE)) else "retriever"
    return "generator" if all(retrieval) else "both"
