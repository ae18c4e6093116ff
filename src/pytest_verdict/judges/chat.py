"""A chat model as the judge: one call for a question, with a verdict on every sentence."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pytest_verdict.core.score import Claim
from pytest_verdict.core.sentences import Sentence, split_sentences
from pytest_verdict.core.transcript import ToolCall, Turn
from pytest_verdict.core.words import suite_language
from pytest_verdict.judges.backend import Backend, Question, Relevancy
from pytest_verdict.judges.conversation import in_order_seen
from pytest_verdict.judges.prompting import (
    BATCH_SIZE,
    INTEGER,
    TEXT,
    Prompts,
    examples_for,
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
Item = TypeVar("Item")


class _Form(NamedTuple):
    """A question about sentences: its prompt, and the schema and size of the reply on each."""

    prompt: str
    schema: Mapping[str, Any]
    tokens: int


_CLAIM = record(
    claim=TEXT,
    why=TEXT,
    evidence=list_of(INTEGER),
    verdict=one_of("supported", "contradicted", "unsupported"),
)
_CLAIMS = _Form("claims", record(claims=list_of(_CLAIM), why_none=TEXT), 160)
_TURN_CLAIMS = _CLAIMS._replace(prompt="turn_claims")
_BARE_CLAIMS = _Form("decompose", record(claims=list_of(TEXT), why_none=TEXT), 60)
_RELEVANCE = record(why=TEXT, verdict=one_of("relevant", "irrelevant", "no_statement"))
_RELEVANCY = _Form("relevancy", _RELEVANCE, 60)
# Prompts that speak of one answer, and must be told when there is a whole conversation to judge.
_OF_AN_ANSWER = ("criteria", "rubric", "rubric_pair")
# How much of what came before a later batch is shown, so that its pronouns can be resolved.
_LEAD_IN_CHARACTERS = 1000
# A conversation is sent again with each batch, so its batches grow to keep to this many calls.
_CALLS_FOR_TEN_REPLIES = 3
_LARGEST_BATCH = 60


class ChatJudge(Backend):
    abilities = frozenset({"claims", "relevancy", "chat"})
    takes_examples = True

    def __init__(self, spec: ModelSpec, gateway: Gateway, prompts: Path | None = None) -> None:
        self._spec, self._gateway = spec, gateway
        self.name = gateway.check(spec, capped=False)
        self.prompts = Prompts(prompts)
        self.version = self.prompts.version

    async def ask(self, question: Question, read: Callable[[Any], T]) -> T:
        parts = [self.prompts.instructions(question.prompt, question.variables)]
        has_transcript = any(heading.startswith("transcript") for heading in question.material)
        if has_transcript and question.prompt in _OF_AN_ANSWER:
            parts.append(self.prompts.instructions("whole_transcript", {}))
        if tag := suite_language.get():
            parts.append(self.prompts.instructions("reasons_language", {"language": _named(tag)}))
        material = question.material
        if examples := examples_for(question.prompt):
            parts.append(self.prompts.instructions("labelled_examples", {}))
            material = {"examples": examples, **material}
        chat = messages("\n\n".join(parts), material)
        request = Request(chat, question.output_tokens, question.schema)
        return await self._gateway.ask(self._spec, request, read)

    async def check_claims(
        self, text: str, passages: Sequence[str], *, question: str, contradictions: bool
    ) -> list[Claim]:
        sources: list[str] = []
        context = "\n\n".join(_marked(passage, sources) for passage in passages).strip()

        def read(sentence: Sentence, item: Any) -> list[Claim]:
            return [_checked(claim, sentence, sources, len(sources)) for claim in item["claims"]]

        return await self._of_text(_CLAIMS, text, read, context=context, question=question)

    async def check_turns(
        self, turns: Sequence[Turn], passages: Sequence[str], *, contradictions: bool
    ) -> list[Claim]:
        said = [
            (index, sentence)
            for index, turn in enumerate(turns)
            if turn.is_reply
            for sentence in split_sentences(turn.content)
        ]

        async def ask(batch: Sequence[tuple[int, Sentence]]) -> list[Claim]:
            context, sources, known = _citable_turns(turns, passages, batch)
            shown = {"context": context, "sentences": numbered(each.text for _, each in batch)}

            def read(placed: tuple[int, Sentence], item: Any) -> list[Claim]:
                index, sentence = placed
                return [
                    replace(_checked(claim, sentence, sources, known[index]), turn=index)
                    for claim in item["claims"]
                ]

            return await self._of_batch(_TURN_CLAIMS, batch, shown, read)

        calls = _CALLS_FOR_TEN_REPLIES * (sum(turn.is_reply for turn in turns) // 10 or 1)
        size = min(max(BATCH_SIZE, math.ceil(len(said) / calls)), _LARGEST_BATCH)
        return await in_batches(said, ask, size)

    async def check_relevancy(self, text: str, *, question: str) -> Relevancy:
        def read(sentence: Sentence, item: Any) -> list[Claim]:
            if item["verdict"] == "no_statement":
                return []
            span = (sentence.start, sentence.end)
            return [Claim(sentence.text, item["verdict"], span=span, justification=item["why"])]

        return Relevancy(await self._of_text(_RELEVANCY, text, read, question=question))

    async def split_claims(self, text: str, *, question: str) -> list[tuple[str, Sentence]]:
        """The claims of `text`, each with its sentence, for another judge to check."""

        def read(sentence: Sentence, item: Any) -> list[tuple[str, Sentence]]:
            return [(claim.strip() or sentence.text, sentence) for claim in item["claims"]]

        return await self._of_text(_BARE_CLAIMS, text, read, question=question)

    async def _of_text(
        self, form: _Form, text: str, read: Callable[[Sentence, Any], list[T]], **material: str
    ) -> list[T]:
        sentences = split_sentences(text)

        async def ask(batch: Sequence[Sentence]) -> list[T]:
            shown = dict(material)
            if batch[0] is not sentences[0]:
                start = batch[0].start
                shown["earlier"] = text[max(0, start - _LEAD_IN_CHARACTERS) : start].strip()
            shown["sentences"] = numbered(sentence.text for sentence in batch)
            return await self._of_batch(form, batch, shown, read)

        return await in_batches(sentences, ask)

    async def _of_batch(
        self,
        form: _Form,
        batch: Sequence[Item],
        shown: Mapping[str, str],
        read: Callable[[Item, Any], list[T]],
    ) -> list[T]:
        def read_all(reply: Any) -> list[T]:
            pairs = zip(batch, _items(reply), strict=True)
            return [found for asked, item in pairs for found in read(asked, item)]

        # A longer sentence holds more claims, and each is restated and justified.
        tokens = 100 + form.tokens * (len(batch) + len(shown["sentences"].encode()) // 200)
        question = Question(form.prompt, shown, for_each(len(batch), form.schema), tokens)
        return await self.ask(question, read_all)


@lru_cache
def _named(tag: str) -> str:
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(tag.replace("-", "_")).english_name or tag
    except (ValueError, UnknownLocaleError):
        return f"the language whose tag is {tag}"


def _items(reply: Any) -> list[Any]:
    for number, item in reply.items():
        if item.get("claims") == [] and not item["why_none"].strip():
            # By number: this goes back to the judge outside the fence, where no judged text may be.
            raise ValueError(f"it has neither claims nor why_none for sentence {number}")
    return in_order(reply)


def _checked(claim: Any, sentence: Sentence, sources: Sequence[str], known: int) -> Claim:
    """The judge's verdict on a claim, which may rest only on the first `known` sources."""
    cited = sorted({int(number) for number in claim["evidence"] if 1 <= number <= len(sources)})
    # Evidence is quoted by code, so a judge cannot make it up.
    evidence = " ".join(sources[number - 1] for number in cited if number <= known)
    verdict, why = claim["verdict"], claim["why"]
    if not known:
        # With no context, a judge that finds support is going by what it knows.
        verdict = "unsupported"
    elif verdict == "supported" and not cited:
        raise ValueError("it calls a claim supported, and cites no § number that the context has")
    elif verdict == "supported" and not evidence:
        verdict, why = "unsupported", "What bears this out came only after it was said."
    span = (sentence.start, sentence.end)
    text = claim["claim"].strip() or sentence.text
    return Claim(text, verdict, span=span, evidence=evidence or None, justification=why)


def _marked(passage: str, sources: list[str]) -> str:
    """The passage, whole, with a number before each sentence, which is added to `sources`."""
    pieces, done = [], 0
    for sentence in split_sentences(passage):
        sources.append(sentence.text)
        pieces.append(f"{passage[done : sentence.start]}§{len(sources)} ")
        done = sentence.start
    return "".join(pieces) + passage[done:]


def _citable_turns(
    turns: Sequence[Turn], passages: Sequence[str], batch: Sequence[tuple[int, Sentence]]
) -> tuple[str, list[str], dict[int, int]]:
    """The conversation up to the batch's end, its sources, and how many came before each reply."""
    sources: list[str] = []
    lines = [f"retrieved: {_marked(passage, sources)}" for passage in passages]
    known = {}
    for index, event in in_order_seen(turns):
        if isinstance(event, str):
            lines.append(f"retrieved: {_marked(event, sources)}")
        elif isinstance(event, ToolCall):
            outcome = "failed" if event.failed else "returned"
            is_known = event.failed or event.result is not None
            result = f"{outcome}: {event.result or ''}" if is_known else "has no recorded result"
            sources.append(f"{event} {result}")
            lines.append(f"tool: §{len(sources)} {sources[-1]}")
        elif not event.is_reply:
            lines.append(f"{event.role}: {_marked(event.content, sources)}")
        else:
            known[index] = len(sources)
            own = {n: sentence for n, (turn, sentence) in enumerate(batch, 1) if turn == index}
            lead_in = event.content[: min(each.start for each in own.values()) if own else None]
            lines.append(f"assistant: {lead_in}{' '.join(f'[{number}]' for number in own)}")
            if index == batch[-1][0]:
                break
    return "\n".join(lines), sources, known
