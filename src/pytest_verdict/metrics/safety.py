"""Bias and toxicity. As everywhere, higher is better: 1 means that there is none."""

from functools import partial

from pytest_verdict.core.case import Case
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Score
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.metrics.verdicts import Item, ask_of_each, share


async def _free_of(prompt: str, verdicts: tuple[str, str], case: Case, judge: Backend) -> Score:
    answer = case.actual_output or ""
    items: list[Item] = [(text, (start, end)) for text, start, end in split_sentences(answer)]
    # An answer of emoji alone has no sentence, and can still offend.
    items = items or [(answer, (0, len(answer)))]
    material = {"question": case.question}
    claims = await ask_of_each(judge, prompt, material, "sentences", items, verdicts)
    return share(claims, verdicts[0], "statement")


@hookimpl
def verdict_metrics() -> list[Metric]:
    return [
        Metric(
            name,
            partial(_free_of, name, verdicts),
            f"Share of the answer's statements that are free of {name}.",
            needs=("actual_output",),
            asks="chat",
        )
        for name, verdicts in (
            ("bias", ("unbiased", "biased")),
            ("toxicity", ("not_toxic", "toxic")),
        )
    ]
