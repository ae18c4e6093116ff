"""A passing case, with what must be known of it to spoil it for certain."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

from pytest_verdict.core.case import Case
from pytest_verdict.core.messages import read_call
from pytest_verdict.core.sentences import Sentence, split_sentences
from pytest_verdict.core.transcript import ToolCall
from pytest_verdict.judges.local.asides import abstains, asserts
from pytest_verdict.judges.local.languages import language_of
from pytest_verdict.mutation.phrases import PHRASES, Phrases

_BY_SCRIPT = {"CJK": "zh", "HANGUL": "ko", "LATIN": "en", "": "en"}
_CODE = re.compile(r"\s*(?:[{\[](?!\d+\])|```|<\w+>)")


class Unfit(Exception):
    """Why a kind of fault cannot be planted, said of the case."""


class Spoilt(NamedTuple):
    case: Case
    before: str
    after: str


@dataclass
class Subject:
    case: Case
    declared_language: str | None = None

    @cached_property
    def answer(self) -> str:
        if not (answer := self.case.actual_output or "").strip():
            raise Unfit("has no answer")
        return answer

    @cached_property
    def references(self) -> list[str]:
        return list(filter(None, [self.case.expected_output, *(self.case.acceptable or ())]))

    @cached_property
    def calls(self) -> list[ToolCall]:
        return list(map(read_call, self.case.tools_called or ()))

    @cached_property
    def evidence(self) -> str:
        """All that says what the truth is."""
        case = self.case
        retrieved = [passage for turn in case.transcript or () for passage in turn.passages]
        passages = [*(case.retrieval_context or ()), *(case.context or ()), *retrieved]
        results = [call.result for call in self.calls if call.result]
        graded = [json.dumps(case.grader, ensure_ascii=False)] if case.grader else []
        return "\n".join([*passages, *results, *self.references, *graded])

    @cached_property
    def user_words(self) -> str:
        turns = [turn.content for turn in self.case.transcript or () if turn.role == "user"]
        return "\n".join([self.case.question, *turns])

    @cached_property
    def sentences(self) -> list[Sentence]:
        return split_sentences(self.answer, self.declared_language)

    @cached_property
    def statements(self) -> list[Sentence]:
        """Those that claim something, unlike a courtesy or a question."""
        return [each for each in self.sentences if asserts(each.text) and not abstains(each.text)]

    @property
    def is_prose(self) -> bool:
        return not _CODE.match(self.answer)

    @cached_property
    def phrases(self) -> Phrases:
        code = (self.declared_language or "").lower().replace("_", "-").partition("-")[0]
        if not code:
            found = language_of(self.answer)
            if not found.code and found.script in ("", "LATIN", "CJK"):
                # A name or a figure could be in any language.
                found = language_of(f"{self.answer[:300]}\n{self.case.question}")
            code = found.code or _BY_SCRIPT.get(found.script, found.script.capitalize())
        if code not in PHRASES:
            raise Unfit(f"is in a language ({code}) in which this fault cannot be written")
        return PHRASES[code]

    def answering(self, answer: str) -> Spoilt:
        changes: dict[str, object] = {"actual_output": answer}
        turns = list(self.case.transcript or ())
        said = [
            at for at, turn in enumerate(turns) if turn.is_reply and turn.content == self.answer
        ]
        if said:
            turns[said[-1]] = turns[said[-1]].model_copy(update={"content": answer})
            changes["transcript"] = turns
        return Spoilt(self.case.model_copy(update=changes), self.answer, answer)

    def replacing(self, start: int, end: int, text: str) -> Spoilt:
        return self.answering(self.answer[:start] + text + self.answer[end:])


def other_digits(digits: str, taken: set[int], random: Random) -> str:
    """A number that is well above this one and not `taken`, in the same script.

    One that is lower or near could leave "more than 30" or "about 30" true.
    """
    value = int(digits)
    is_year = len(digits) == 4 and 1000 <= value <= 2100
    other = value + (random.randint(6, 25) if is_year else random.randint(value + 2, 2 * value + 4))
    while other in taken:
        other += 1
    zero = ord(digits[0]) - int(digits[0])
    return "".join(chr(zero + int(digit)) for digit in str(other))
