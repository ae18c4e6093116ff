"""Retriever or generator: was the evidence missing, or did the answer stray from it?"""

from collections.abc import Mapping
from typing import Literal

from pytest_verdict.core.score import Score

# Whether the evidence arrived, by the most direct witness that a case has. Recall says so itself;
# the others say only that it was buried, or came with noise.
_WITNESSES = (
    ("contextual_recall",),
    ("recall@",),
    ("mrr", "ndcg@", "contextual_precision"),
    ("contextual_relevancy", "precision@"),
)
_RETRIEVAL = tuple(kind for kinds in _WITNESSES for kind in kinds)
_GROUNDING = ("faithfulness", "hallucination")
# With no evidence, even a perfect generator fails these.
_ANSWERING = ("answer_relevancy", "contains", "equals", "exact_match", "numeric", "grader")

EXPLANATIONS = {
    "retriever": "the evidence was missing or buried",
    "generator": "the evidence was there, and the answer strayed from it",
    "both": "the evidence was missing, and the answer went beyond what was there",
}


def assign_blame(scores: Mapping[str, Score]) -> Literal["retriever", "generator", "both"] | None:
    """Known only for a failed case that has scores of both kinds, and no error among them."""

    def statuses(kinds: tuple[str, ...]) -> set[str]:
        return {s.status for name, s in scores.items() if "".join(name.partition("@")[:2]) in kinds}

    if len(scores) < 2:
        return None
    retrieval, generation = statuses(_RETRIEVAL), statuses(_GROUNDING + _ANSWERING)
    witnesses = (statuses(kinds) - {"not_applicable"} for kinds in _WITNESSES)
    witness = next(filter(None, witnesses), None)
    if not witness or not generation or "error" in retrieval | generation:
        return None
    if "failed" not in generation:
        return "retriever" if "failed" in retrieval else None
    if "passed" in witness:
        return "generator"
    return "both" if "failed" in statuses(_GROUNDING) else "retriever"
