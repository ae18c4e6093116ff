"""A chat model as the judge: one call for a question, with a verdict on every sentence."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pytest_verdict.core.score import Claim
from pytest_verdict.core.sentences import Sentence, split_sentences
from pytest_verdict.judges.backend import Backend, Question, Relevancy
from pytest_verdict.judges.prompting import (
    INTEGER,
    TEXT,
    Prompts,
    for_each,
    in_batches,
    in_order,
    list_of,
    messages,
    numbered,
    one_of,
    record,
)
from pytest_verdict.models.gateway import Gateway
from pytest_verdict.models.provider import Request
from pytest_verdict.models.spec import ModelSpec

T = TypeVar("T")

_CLAIM = record(
    claim=TEXT,
    why=TEXT,
    evidence=list_of(INTEGER),
    verdict=one_of("supported", "contradicted", "unsupported"),
)
_CHECKED_CLAIMS = record(claims=list_of(_CLAIM), why_none=TEXT)
_BARE_CLAIMS = record(claims=list_of(TEXT), why_none=TEXT)
_RELEVANCE = record(why=TEXT, verdict=one_of("relevant", "irrelevant", "no_statement"))
# How much of what came before a later batch is shown, so that its pronouns can be resolved.
_LEAD_IN_CHARACTERS = 1000
# A case's metrics share its passages, and cases share those that are retrieved often.
_passage_sentences = lru_cache(256)(split_sentences)


class ChatJudge(Backend):
    abilities = frozenset({"claims", "relevancy", "chat"})

    def __init__(self, spec: ModelSpec, gateway: Gateway, prompts: Path | None = None) -> None:
        self._spec, self._gateway = spec, gateway
        self.name = gateway.check(spec, capped=False)
        self.prompts = Prompts(prompts)
        self.version = self.prompts.version

    async def ask(self, question: Question, read: Callable[[Any], T]) -> T:
        instructions = self.prompts.instructions(question.prompt, question.variables)
        chat = messages(instructions, question.material)
        request = Request(chat, question.output_tokens, question.schema)
        return await self._gateway.ask(self._spec, request, read)

    async def check_claims(
        self, text: str, passages: Sequence[str], *, question: str, contradictions: bool
    ) -> list[Claim]:
        context, sources = _citable(passages)

        def read(sentence: Sentence, item: Any) -> list[Claim]:
            return [
                Claim(
                    claim["claim"].strip() or sentence.text,
                    # With no context, a judge that finds support is going by what it knows.
                    claim["verdict"] if sources else "unsupported",
                    span=(sentence.start, sentence.end),
                    evidence=_cited(claim["evidence"], sources),
                    justification=claim["why"],
                )
                for claim in item["claims"]
            ]

        material = {"context": context, "question": question}
        return await self._by_sentence("claims", text, material, _CHECKED_CLAIMS, 160, read)

    async def check_relevancy(self, text: str, *, question: str) -> Relevancy:
        def read(sentence: Sentence, item: Any) -> list[Claim]:
            if item["verdict"] == "no_statement":
                return []
            span = (sentence.start, sentence.end)
            return [Claim(sentence.text, item["verdict"], span=span, justification=item["why"])]

        material = {"question": question}
        return Relevancy(await self._by_sentence("relevancy", text, material, _RELEVANCE, 60, read))

    async def split_claims(self, text: str, *, question: str) -> list[tuple[str, Sentence]]:
        """The claims of `text`, each with its sentence, for another judge to check."""

        def read(sentence: Sentence, item: Any) -> list[tuple[str, Sentence]]:
            return [(claim.strip() or sentence.text, sentence) for claim in item["claims"]]

        material = {"question": question}
        return await self._by_sentence("decompose", text, material, _BARE_CLAIMS, 60, read)

    async def _by_sentence(
        self,
        prompt: str,
        text: str,
        material: Mapping[str, str],
        item_schema: Mapping[str, Any],
        item_tokens: int,
        read: Callable[[Sentence, Any], list[T]],
    ) -> list[T]:
        sentences = split_sentences(text)

        async def ask(batch: Sequence[Sentence]) -> list[T]:
            shown = dict(material)
            if batch[0] is not sentences[0]:
                start = batch[0].start
                shown["earlier"] = text[max(0, start - _LEAD_IN_CHARACTERS) : start].strip()
            shown["sentences"] = numbered(sentence.text for sentence in batch)
            # A longer sentence holds more claims, and each is restated and justified.
            tokens = 100 + item_tokens * (len(batch) + len(shown["sentences"].encode()) // 200)

            def read_all(reply: Any) -> list[T]:
                for number, item in reply.items():
                    _check_not_skipped(number, item)
                pairs = zip(batch, in_order(reply), strict=True)
                return [found for sentence, item in pairs for found in read(sentence, item)]

            schema = for_each(len(batch), item_schema)
            return await self.ask(Question(prompt, shown, schema, tokens), read_all)

        return await in_batches(sentences, ask)


def _check_not_skipped(number: str, item: Any) -> None:
    if item.get("claims") == [] and not item["why_none"].strip():
        # By number: this goes back to the judge outside the fence, where no judged text may stand.
        raise ValueError(f"it has neither claims nor why_none for sentence {number}")


def _citable(passages: Sequence[str]) -> tuple[str, list[str]]:
    """The passages, whole, with a number before each sentence; and those sentences."""
    sources: list[str] = []
    pieces = []
    for passage in passages:
        done = 0
        for sentence in _passage_sentences(passage):
            sources.append(sentence.text)
            pieces.append(f"{passage[done : sentence.start]}§{len(sources)} ")
            done = sentence.start
        pieces.append(f"{passage[done:]}\n\n")
    return "".join(pieces).strip(), sources


def _cited(numbers: Sequence[int], sources: Sequence[str]) -> str | None:
    """Evidence is quoted by code, so a judge cannot make it up."""
    found = sorted({int(number) for number in numbers if 1 <= number <= len(sources)})
    return " ".join(sources[number - 1] for number in found) or None
