"""Retrieval measured by ids, with no judge. A document is relevant or it is not."""

from collections.abc import Callable, Sequence
from functools import partial
from math import log2

from pydantic import PositiveInt

from pytest_verdict.core.case import Case
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric, Options

# From the ranks of the relevant ids within the top k, how many are relevant in all, and k.
Formula = Callable[[Sequence[int], int, int], float]


class _Cutoff(Options):
    k: PositiveInt


class _OptionalCutoff(Options):
    k: PositiveInt | None = None


def _recall(ranks: Sequence[int], relevant: int, k: int) -> float:
    return len(ranks) / relevant


def _precision(ranks: Sequence[int], relevant: int, k: int) -> float:
    return len(ranks) / k


def _reciprocal_rank(ranks: Sequence[int], relevant: int, k: int) -> float:
    return 1 / ranks[0] if ranks else 0.0


def _ndcg(ranks: Sequence[int], relevant: int, k: int) -> float:
    def gain(places: Sequence[int]) -> float:
        return sum(1 / log2(rank + 1) for rank in places)

    return gain(ranks) / gain(range(1, min(relevant, k) + 1))


async def _measure(formula: Formula, case: Case, judge: Backend, *, k: int | None = None) -> Score:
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
    value = formula(ranks, len(relevant), k or len(retrieved))
    claims = [
        Claim(name, "relevant", justification=f"At rank {rank}.")
        if found.get(name) == rank
        else Claim(
            name,
            "repeated" if name in found else "irrelevant",
            justification=f"At rank {rank}.",
            faulty=_noise_costs(formula, rank, ranks),
        )
        for rank, name in enumerate(retrieved, 1)
    ]
    misses_cost = value < 1 and (formula in (_recall, _ndcg) or not ranks)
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


def _noise_costs(formula: Formula, rank: int, ranks: Sequence[int]) -> bool:
    if formula is _precision:
        return True
    if formula is _recall or not ranks:
        return False
    return rank < ranks[0 if formula is _reciprocal_rank else -1]


@hookimpl
def verdict_metrics() -> list[Metric]:
    return [
        Metric(
            name,
            partial(_measure, formula),
            description,
            needs=("retrieved_ids", "relevant_ids"),
            options_model=_Cutoff if name.endswith("@k") else _OptionalCutoff,
        )
        for name, formula, description in (
            ("recall@k", _recall, "Share of the relevant ids that are in the top k."),
            ("precision@k", _precision, "Share of the top k ranks that hold a relevant id."),
            ("mrr", _reciprocal_rank, "One over the rank of the first relevant id."),
            ("ndcg@k", _ndcg, "Discounted gain of the top k, as a share of the best possible."),
        )
    ]
