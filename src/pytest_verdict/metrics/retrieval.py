"""The metrics of retrieval: by judged passages, which share one question, and by ids."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from math import inf, log2
from typing import Any, Literal, NamedTuple

from pydantic import PositiveInt

from pytest_verdict.core.case import Case
from pytest_verdict.core.concurrency import ask_each
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.sentences import Sentence, split_sentences
from pytest_verdict.core.text import count
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.prompting import TEXT, in_order, numbered, one_of, record
from pytest_verdict.metrics.registry import built_in
from pytest_verdict.metrics.verdicts import share

# Spans count characters in the passages joined by this.
SEPARATOR = "\n\n"
_SUBJECT = "retrieval_context"
# Azure refuses a schema of more properties. A passage takes four, and one for each sentence.
_MOST_PROPERTIES, _PASSAGE_PROPERTIES = 100, 4
_SENTENCES_IN_A_PART = _MOST_PROPERTIES - _PASSAGE_PROPERTIES
_SENTENCE_VERDICT = one_of("relevant", "irrelevant", "no_statement")

_of_ids = partial(built_in, "retrieved_ids", "relevant_ids")


class _Part(NamedTuple):
    """A passage, or as much of a long one as fits in a call. `rank` counts from 1."""

    rank: int
    sentences: Sequence[Sentence]


class _Marked(NamedTuple):
    rank: int
    useful: bool
    why: str
    statements: list[Claim]


@built_in("input", "expected_output", "retrieval_context", asks="chat")
async def contextual_precision(case: Case, judge: Backend) -> Score:
    """Whether the passages that lead to the expected output are ranked first."""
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


@built_in("input", "retrieval_context", asks="chat")
async def contextual_relevancy(case: Case, judge: Backend) -> Score:
    """Share of the retrieved statements that bear on the input."""
    parts = await _mark(case, judge)
    if statements := [statement for part in parts for statement in part.statements]:
        return share(statements, "relevant", "retrieved statement", subject=_SUBJECT)
    reason = "The passages state nothing." if parts else "Nothing was retrieved."
    return Score(0.0, reason, subject=_SUBJECT)


async def _mark(case: Case, judge: Backend) -> list[_Marked]:
    known = {"question": case.question}
    if case.expected_output:
        known["expected_answer"] = case.expected_output

    async def ask(parts: list[_Part]) -> list[_Marked]:
        material = known | {
            f"passage_{number}": numbered(sentence.text for sentence in part.sentences)
            for number, part in enumerate(parts, 1)
        }
        tokens = 100 + sum(100 + 12 * len(part.sentences) for part in parts)

        def read(reply: Any) -> list[_Marked]:
            return [_read(*pair) for pair in zip(parts, in_order(reply), strict=True)]

        return await judge.ask(Question("passages", material, _schema(parts), tokens), read)

    replies = await ask_each(_calls(case.retrieval_context or []), ask)
    return [part for parts in replies for part in parts]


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


@_of_ids(name="recall@k")
async def recall(case: Case, judge: Backend, *, k: PositiveInt) -> Score:
    """Share of the relevant ids that are in the top k."""
    return _by_ranks(
        case,
        k,
        lambda ranks, relevant: len(ranks) / relevant,
        noise="nowhere",
        every_miss_costs=True,
    )


@_of_ids(name="precision@k")
async def precision(case: Case, judge: Backend, *, k: PositiveInt) -> Score:
    """Share of the top k ranks that hold a relevant id."""
    return _by_ranks(case, k, lambda ranks, _: len(ranks) / k, noise="anywhere")


@_of_ids()
async def mrr(case: Case, judge: Backend, *, k: PositiveInt | None = None) -> Score:
    """One over the rank of the first relevant id."""
    return _by_ranks(case, k, lambda ranks, _: 1 / ranks[0] if ranks else 0.0, noise="above_first")


@_of_ids(name="ndcg@k")
async def ndcg(case: Case, judge: Backend, *, k: PositiveInt) -> Score:
    """Discounted gain of the top k, as a share of the best possible."""

    def gain(ranks: Sequence[int]) -> float:
        return sum(1 / log2(rank + 1) for rank in ranks)

    def share_of_best(ranks: Sequence[int], relevant: int) -> float:
        return gain(ranks) / gain(range(1, min(relevant, k) + 1))

    return _by_ranks(case, k, share_of_best, noise="above_last", every_miss_costs=True)


def _by_ranks(
    case: Case,
    k: int | None,
    formula: Callable[[Sequence[int], int], float],
    *,
    noise: Literal["nowhere", "anywhere", "above_first", "above_last"],
    every_miss_costs: bool = False,
) -> Score:
    """`formula` gets the ranks of the relevant ids in the top k, and how many are relevant in all.

    `noise` is where, beside those ranks, an id that is not relevant lowers the score.
    """
    relevant = dict.fromkeys(case.relevant_ids or ())
    if not relevant:
        return Score(None, "No id is relevant, so there is nothing to find.")
    retrieved = (case.retrieved_ids or [])[:k]
    # An id that comes twice takes up two ranks, and is found once.
    found: dict[str, int] = {}
    for rank, name in enumerate(retrieved, 1):
        if name in relevant:
            found.setdefault(name, rank)
    ranks = list(found.values())
    value = formula(ranks, len(relevant))
    first, last = min(ranks, default=0), max(ranks, default=0)
    harmless_from = {"nowhere": 0, "anywhere": inf, "above_first": first, "above_last": last}[noise]
    claims = [
        Claim(name, "relevant", justification=f"At rank {rank}.")
        if found.get(name) == rank
        else Claim(
            name,
            "repeated" if name in found else "irrelevant",
            justification=f"At rank {rank}.",
            faulty=rank < harmless_from,
        )
        for rank, name in enumerate(retrieved, 1)
    ]
    misses_cost = value < 1 and (every_miss_costs or not ranks)
    missed = [Claim(name, "missed", faulty=misses_cost) for name in relevant if name not in found]
    reason = f"{len(ranks)} of {count(len(relevant), 'relevant id')} "
    reason += f"in the top {k}" if k else "retrieved"
    reason += f", the first at rank {ranks[0]}." if ranks else "."
    return Score(
        value,
        reason if retrieved else "Nothing was retrieved.",
        claims=(*missed, *claims),
        subject="retrieved_ids",
    )
