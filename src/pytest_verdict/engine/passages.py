"""Finding the passages that a target retrieved among the keys of what it returned."""

import re
from collections.abc import Mapping
from typing import Any

from pytest_verdict.core.messages import passage_text
from pytest_verdict.datasets.fields import field_named, fold_name


def folded_names(words: str) -> tuple[str, ...]:
    return tuple(map(fold_name, words.split()))


# Beside the names that a golden set's columns may have, and in order of preference.
_PASSAGE_KEYS = folded_names(
    "source_nodes source_documents retrieved_documents retrieved_docs retrieved_chunks"
    " retrieved_passages documents docs chunks sources search_results hits"
)
# These have other uses too, so an empty one does not say that nothing was retrieved.
_VAGUE_PASSAGE_KEYS = folded_names("nodes snippets citations references evidence matches results")
# An id, an address or a file's name says where a passage is, and not what it says.
_POINTER = re.compile(r"[!-~]*[!-\-/-~]|\w+://\S+|.{1,200}\.(pdf|md|txt|html?|docx?|csv|json)")


def is_passage_key(key: str) -> bool:
    is_field = field_named(key) in ("context", "retrieval_context", "retrieved_ids")
    return is_field or fold_name(key) in _PASSAGE_KEYS


def add_passages(fields: dict[str, Any], keys: Mapping[Any, Any]) -> None:
    """The trusted context is the golden set's. What a target calls so is what it retrieved."""
    context = fields.pop("context", None)
    folded = {fold_name(str(key)): value for key, value in keys.items()}
    named = {field_named(str(key)) for key in keys if fold_name(str(key)) != "referencecontexts"}
    if "retrieved_ids" in named:
        fields.setdefault("retrieved_ids", [])
    if context is not None and "context" in named:
        fields.setdefault("retrieval_context", context)
    for name in (*_PASSAGE_KEYS, *_VAGUE_PASSAGE_KEYS):
        if "retrieval_context" not in fields and (texts := _passages_in(folded.get(name))):
            fields["retrieval_context"] = texts
    usual = [folded[name] for name in _PASSAGE_KEYS if name in folded]
    are_empty = all(isinstance(each, list | tuple | str | None) and not each for each in usual)
    if named & {"context", "retrieval_context"} or (usual and are_empty):
        fields.setdefault("retrieval_context", [])


def _passages_in(value: object) -> list[str] | None:
    if not isinstance(value, list | tuple):
        return None
    texts = [text for item in value if (text := passage_text(item)) is not None]
    point = all(isinstance(item, str) and _POINTER.fullmatch(item.strip()) for item in value)
    return texts if len(texts) == len(value) and not point else None
