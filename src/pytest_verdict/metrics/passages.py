"""The metrics that judge retrieved passages. Both ask the same question, so it is paid for once."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from pytest_verdict.core.case import Case
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.sentences import Sentence, split_sentences
from pytest_verdict.core.text import count
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.schemas import (
    TEXT,
    in_batches,
    in_order,
    numbered,
    one_of,
    record,
)
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.verdicts import share

# Spans count characters in the passages joined by this.
SEPARATOR = "\n\n"
_SUBJECT = "retrieval_context"
# Azure refuses a schema of more properties. A passage takes four, and one for each sentence.
_MOST_PROPERTIES, _PASSAGE_PROPERTIES = 100, 4
_SENTENCES_IN_A_PART = _MOST_PROPERTIES - _PASSAGE_PROPERTIES
_SENTENCE_VERDICT = one_of("relevant", "irrelevant", "no_statement")


class _Part(NamedTuple):
    """A passage, or as much of a long one as fits in a call. `rank` counts from 1."""

    rank: int
    sentences: Sequence[Sentence]


class _Marked(NamedTuple):
    rank: int
    useful: bool
    why: str
    statements: list[Claim]


async def contextual_precision(case: Case, judge: Backend) -> Score:
    passages = case.retrieval_context or []
    parts = sorted(await _mark(case, judge), key=lambda part: part.useful)
    # Of a long passage's parts, a useful one speaks for the whole.
    by_rank = {part.rank: part for part in parts}
    useful = sorted(rank for rank, part in by_rank.items() if part.useful)
    claims = tuple(
        Claim(
            passage,
            "useful" if rank in useful else "not_useful",
            span=(start, start + len(passage)),
            justification=by_rank[rank].why if rank in by_rank else "The passage is empty.",
            # Noise below the last useful passage costs nothing.
            faulty=rank not in useful and (not useful or rank < useful[-1]),
        )
        for rank, start, passage in _placed(passages)
    )
    if not parts:
        reason = "Nothing was retrieved."
    else:
        reason = f"{len(useful)} of {count(len(passages), 'passage')} useful"
        ranks = ", ".join(map(str, useful))
        reason += f", at rank{'s' * (len(useful) > 1)} {ranks}." if useful else "."
    return Score(average_precision(useful), reason, claims=claims, subject=_SUBJECT)


def average_precision(ranks: Sequence[int]) -> float:
    """The mean of the precision at each of these ascending ranks, or 0 if there is none."""
    return sum(hits / rank for hits, rank in enumerate(ranks, 1)) / len(ranks) if ranks else 0.0


async def contextual_relevancy(case: Case, judge: Backend) -> Score:
    parts = await _mark(case, judge)
    if statements := [statement for part in parts for statement in part.statements]:
        return share(statements, "relevant", "retrieved statement", subject=_SUBJECT)
    reason = "The passages state nothing." if parts else "Nothing was retrieved."
    return Score(0.0, reason, subject=_SUBJECT)


async def _mark(case: Case, judge: Backend) -> list[_Marked]:
    known = {"question": case.question}
    if case.expected_output:
        known["expected_answer"] = case.expected_output

    async def ask(calls: Sequence[list[_Part]]) -> list[_Marked]:
        (parts,) = calls
        material = known | {
            f"passage_{number}": numbered(sentence.text for sentence in part.sentences)
            for number, part in enumerate(parts, 1)
        }
        tokens = 100 + sum(100 + 12 * len(part.sentences) for part in parts)

        def read(reply: Any) -> list[_Marked]:
            return [_read(*pair) for pair in zip(parts, in_order(reply), strict=True)]

        return await judge.ask(Question("passages", material, _schema(parts), tokens), read)

    return await in_batches(_calls(case.retrieval_context or []), ask, size=1)


def _placed(passages: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Each passage with its rank and where it starts."""
    starts = accumulate((len(passage) + len(SEPARATOR) for passage in passages), initial=0)
    return zip(range(1, len(passages) + 1), starts, passages, strict=False)


def _calls(passages: Sequence[str]) -> list[list[_Part]]:
    calls: list[list[_Part]] = []
    room = 0
    for rank, start, passage in _placed(passages):
        sentences = [Sentence(t, start + a, start + b) for t, a, b in split_sentences(passage)]
        for first in range(0, len(sentences), _SENTENCES_IN_A_PART):
            part = _Part(rank, sentences[first : first + _SENTENCES_IN_A_PART])
            properties = _PASSAGE_PROPERTIES + len(part.sentences)
            if properties > room:
                calls.append([])
                room = _MOST_PROPERTIES
            calls[-1].append(part)
            room -= properties
    return calls


def _schema(parts: Sequence[_Part]) -> dict[str, Any]:
    def passage(part: _Part) -> dict[str, Any]:
        keys = {str(n): {"$ref": "#/$defs/verdict"} for n in range(1, len(part.sentences) + 1)}
        return record(why=TEXT, sentences=record(**keys), verdict=one_of("useful", "not_useful"))

    passages = {str(number): passage(part) for number, part in enumerate(parts, 1)}
    return {**record(**passages), "$defs": {"verdict": _SENTENCE_VERDICT}}


def _read(part: _Part, said: Any) -> _Marked:
    why = f"Passage {part.rank}: {said['why']}"
    statements = [
        Claim(text, verdict, span=(start, end), justification=why)
        for (text, start, end), verdict in zip(
            part.sentences, in_order(said["sentences"]), strict=True
        )
        if verdict != "no_statement"
    ]
    return _Marked(part.rank, said["verdict"] == "useful", why, statements)


@hookimpl
def verdict_metrics() -> list[Metric]:
    return [
        Metric(
            "contextual_precision",
            contextual_precision,
            "Whether the passages that lead to the expected output are ranked first.",
            needs=("input", "expected_output", "retrieval_context"),
            asks="chat",
        ),
        Metric(
            "contextual_relevancy",
            contextual_relevancy,
            "Share of the retrieved statements that bear on the input.",
            needs=("input", "retrieval_context"),
            asks="chat",
        ),
    ]
