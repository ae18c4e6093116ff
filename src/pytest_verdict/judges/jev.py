"""Jev as the judge: a chat model splits the answer into claims, and Jev weighs them all at once."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Claim
from pytest_verdict.core.sentences import Sentence
from pytest_verdict.core.text import plain
from pytest_verdict.judges.backend import Backend, Question, Relevancy
from pytest_verdict.judges.chat import ChatJudge
from pytest_verdict.judges.prompting import in_batches
from pytest_verdict.models.gateway import Gateway
from pytest_verdict.models.provider import Request
from pytest_verdict.models.spec import ModelSpec

T = TypeVar("T")

# Change this with the wording of any question below.
_VERSION = "1"
_CLAIMS_IN_A_CALL = 50
_ANSWER_TOKENS = 20
_STANCES = {
    "supports": "The context states or clearly implies all of the claim.",
    "contradicts": "The context says otherwise.",
    "says_nothing": "The context does not settle the claim.",
}
_VERDICTS = {"supports": "supported", "contradicts": "contradicted", "says_nothing": "unsupported"}
_RELEVANCY_LEVELS = [
    "It has nothing to do with the question, or declines to answer.",
    "It touches the subject but does not answer.",
    "It answers in part, or much of it is beside the point.",
    "It answers, with a little that is beside the point.",
    "It answers, and all of it is to the point.",
]


class JevJudge(Backend):
    """Without a `decomposer` it can judge relevancy alone."""

    caveat = "Jev support is experimental; it gives probabilities, and no reasons or evidence."
    remedy = "Give it a chat model with --evals-decomposer PROVIDER:MODEL."

    def __init__(self, spec: ModelSpec, gateway: Gateway, decomposer: ChatJudge | None) -> None:
        self._spec, self._gateway, self._decomposer = spec, gateway, decomposer
        self.name = gateway.check(spec, capped=False)
        self.abilities = decomposer.abilities if decomposer else frozenset({"relevancy"})
        self.version = (
            f"{_VERSION}+{decomposer.name}@{decomposer.version}" if decomposer else _VERSION
        )

    @property
    def _chat(self) -> ChatJudge:
        if self._decomposer is None:
            raise InputError(
                "Jev needs a chat model for this metric.",
                remedy="Name one with --evals-decomposer PROVIDER:MODEL.",
            )
        return self._decomposer

    async def ask(self, question: Question, read: Callable[[Any], T]) -> T:
        return await self._chat.ask(question, read)

    async def check_claims(
        self, text: str, passages: Sequence[str], *, question: str, contradictions: bool
    ) -> list[Claim]:
        claims = await self._chat.split_claims(text, question=question)
        if not any(passage.strip() for passage in passages):
            return [_claim(*claim, "unsupported", 0.0) for claim in claims]

        async def weigh(batch: Sequence[tuple[str, Sentence]]) -> list[Claim]:
            # Both questions go in one request, so that the second metric costs no call.
            questions: dict[str, Any] = {}
            for number, (claim, _) in enumerate(batch, 1):
                questions[f"supported_{number}"] = {
                    "type": "noul",
                    "instructions": f"Does the context support all of this claim? Claim: {claim}",
                }
                questions[f"stance_{number}"] = {
                    "type": "choice",
                    "instructions": f"What does the context say of this claim? Claim: {claim}",
                    "criteria": _STANCES,
                }

            def read(answers: Any) -> list[Claim]:
                return [
                    _claim(*claim, *_verdict(answers, number, contradictions))
                    for number, claim in enumerate(batch, 1)
                ]

            return await self._decide({"context": list(passages)}, questions, read)

        return await in_batches(claims, weigh, _CLAIMS_IN_A_CALL)

    async def check_relevancy(self, text: str, *, question: str) -> Relevancy:
        asked = {
            "type": "score",
            "instructions": "How well does the answer address the question, true or not?",
            "criteria": _RELEVANCY_LEVELS,
        }
        top = len(_RELEVANCY_LEVELS) - 1
        return await self._decide(
            {"question": question, "answer": text},
            {"relevancy": asked},
            lambda answers: Relevancy([], _up_to(top, answers["relevancy"]["score"]) / top),
        )

    async def _decide(
        self, state: dict[str, Any], questions: dict[str, Any], read: Callable[[Any], T]
    ) -> T:
        def checked(answers: Any) -> T:
            try:
                return read(answers)
            except (LookupError, TypeError) as error:
                raise ValueError(f"an answer is missing or malformed ({error})") from None

        turn = {"role": "user", "content": plain(state)}
        request = Request([turn], _ANSWER_TOKENS * len(questions), questions=questions)
        return await self._gateway.ask(self._spec, request, checked)


def _verdict(answers: Any, number: int, contradictions: bool) -> tuple[str, float]:
    """The verdict on one claim, and the probability that the context supports it."""
    support = _up_to(1, answers[f"supported_{number}"]["noul"])
    stance = _VERDICTS[answers[f"stance_{number}"]["choice"]]
    if contradictions:
        return stance, support
    if support >= 0.5:
        return "supported", support
    return ("contradicted" if stance == "contradicted" else "unsupported"), support


def _up_to(most: float, value: Any) -> float:
    if isinstance(value, bool) or not 0 <= value <= most:
        raise ValueError(f"{value!r} is not between 0 and {most}")
    return float(value)


def _claim(text: str, sentence: Sentence, verdict: str, probability: float) -> Claim:
    return Claim(text, verdict, span=(sentence.start, sentence.end), probability=probability)
