"""Finding, of all that a reply says, the answer that it ends up committed to.

The reference never decides between two answers, so naming the right one in passing earns nothing.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import dropwhile
from typing import Generic, TypeVar

from pytest_verdict.graders.extraction.foreign import UNREAD
from pytest_verdict.graders.extraction.reply import (
    AMENDMENT,
    DISAVOWED,
    DOUBT,
    REFUSAL,
    RETRACTION,
    THEREFORE,
    WINDOW,
    abridged,
    hedge,
    is_cut_off,
    sentences,
    visible,
    without_asides,
    without_stutter,
)
from pytest_verdict.graders.extraction.statements import Statement, statements
from pytest_verdict.graders.grader import NoAnswer, regex
from pytest_verdict.graders.languages.language import Language, language_of

T = TypeVar("T")

# A base model that has answered goes on to make up the next question of its prompt.
_NEXT_QUESTION = regex(
    r"\n(?:#{1,3} |\[)?(?:Q|Question|Problem|Instruction|Human|User|USER)(?: \d{1,3})?[:\]]"
    r"|<\|im_start\|>user"
)
# After a refusal, these show that the reply answers all the same.
_RESUMES = regex(
    r" = |\b(?:closest|nearest|best guess|I(?:['’]ll|['’]d| will| would) (?:choose|pick|go with))\b"
)
_SUPPOSES = regex(r"\W{0,4}(?:if|suppose|for (?:example|instance))\b", re.IGNORECASE)
_PREMISE = regex(r"\b(?:if|unless|suppose(?: that)?) (?:the |my |our )?\Z", re.IGNORECASE)
_TURN = regex(r",? but (?=I(?:['’]d| think| would)|it|my|.{0,30}(?:closest|nearest))")
_SECOND_THOUGHT = regex(r"[\W_]{0,6}(?:or|alternatively,? it)\b", re.IGNORECASE)
_HISTORY = regex(r"\b(?:initially|at first|originally|earlier)\b(?!, but)[^.\n]*", re.I)
_PLACEHOLDER = regex(r"[<\[({]?(?:your |the |final )*(?:answer|number|letter)[>\])}]?|\.{3}")


def _after_last(pattern: re.Pattern[str], text: str) -> str | None:
    text = text[-WINDOW:]
    ends = [found.end() for found in pattern.finditer(text)]
    return text[ends[-1] :] if ends else None


class Reader(ABC, Generic[T]):
    """Reads one sort of answer. Either method may raise `NoAnswer`, as for a hedge."""

    noun: str
    # Texts that the reply may quote, in any language.
    quoted: Sequence[str] = ()

    @abstractmethod
    def stated(self, text: str, *, delimited: bool) -> T | None:
        """The answer that `text` starts with, or that it is when `delimited`."""

    @abstractmethod
    def concluded(self, said: list[str]) -> T | None:
        """The answer that one or more sentences come to, though none announces it."""

    def agree(self, one: T, other: T) -> bool:
        return one == other

    def refuses(self, sentence: str) -> bool:
        return bool(REFUSAL.search(sentence))

    @abstractmethod
    def foreign(self, text: str, language: Language) -> T | None:
        """The answer of a reply that is not in English."""

    def find(self, reply: str, language: str | None = None) -> T:
        """The final answer of `reply`. Raises `NoAnswer`, saying why, when it has none.

        `language` is the one to assume if the reply's words do not show which it is in.
        """
        text = without_stutter(abridged(visible(reply)))
        if (other := language_of(text, language, self.quoted)) is None:
            return self.in_english(text)
        if (answer := self.foreign(text, other)) is None:
            unread = "" if other.is_read else f" {UNREAD}"
            raise NoAnswer(f"The reply does not conclude with {self.noun}.{unread}")
        return answer

    def in_english(self, text: str) -> T:
        text = DISAVOWED.sub("", text)
        found = statements(text)
        if found and (run_on := _NEXT_QUESTION.search(text, found[-1].end - 1)):
            text = text[: run_on.start()]
            found = statements(text)
        firm = [statement for statement in found if not statement.conditional]
        for statement in firm:
            if (answer := self._read(statement, text)) is not None:
                return self._unless_withdrawn(answer, text[statement.end :])
        # In "if the answer is 5, then ...", it is the premise and not what follows from one.
        guesses = [
            self._read(statement, text)
            for statement in found
            if statement.conditional and not _PREMISE.search(text[: statement.start][-30:])
        ]
        if guessed := [guess for guess in guesses if guess is not None]:
            if other := next((g for g in guessed if not self.agree(g, guessed[0])), None):
                raise hedge(other, guessed[0])
            if any(map(self.refuses, sentences(text)[-3:])):
                raise NoAnswer("The reply declines to answer.")
            return guessed[0]
        # "The answer is unknown" is not overruled by the working that led up to it.
        is_blunt = firm and len(firm[0].text.split()) <= 3
        return self._conclude(text[firm[0].start :] if is_blunt else text)

    def _read(self, statement: Statement, text: str) -> T | None:
        if _PLACEHOLDER.fullmatch(statement.text[:40]):
            return None
        answer = self.stated(statement.text, delimited=statement.delimited)
        if answer is not None:
            return answer
        if self.refuses(statement.text):
            raise NoAnswer("The reply declines to answer.")
        if statement.text and (statement.final or statement.end >= len(text)):
            answer = self._in_prose(statement.text)
        if answer is None and statement.delimited:
            raise NoAnswer(f"Its final answer, {statement.text[:80]!r}, is not {self.noun}.")
        return answer

    def _unless_withdrawn(self, answer: T, rest: str) -> T:
        rest = _HISTORY.sub("", rest)
        if (correction := _after_last(RETRACTION, rest)) is not None:
            corrected = None if is_cut_off(correction) else self._in_prose(correction)
            if corrected is None:
                raise NoAnswer(f"The reply takes back {answer} and gives no other answer.")
            return corrected
        if amendment := _after_last(AMENDMENT, rest):
            amended = self.stated("".join(sentences(amendment)[:1]), delimited=False)
            return answer if amended is None else amended
        for sentence in sentences(rest[:400])[:2]:
            if opening := _SECOND_THOUGHT.match(sentence) or DOUBT.search(sentence):
                other = self.stated(DOUBT.sub("", sentence[opening.end() :]), delimited=False)
                if other is not None and not self.agree(answer, other):
                    raise hedge(answer, other)
        return answer

    def _conclude(self, text: str) -> T:
        if is_cut_off(text):
            raise NoAnswer("The reply is cut off before it concludes.")
        correction = _after_last(RETRACTION, text)
        if (answer := self._in_prose(text if correction is None else correction)) is None:
            raise NoAnswer(f"The reply does not conclude with {self.noun}.")
        return answer

    def _in_prose(self, text: str) -> T | None:
        said = without_asides(text)
        refusals = [index for index, sentence in enumerate(said) if self.refuses(sentence)]
        if not refusals:
            return self.concluded(said) if said else None
        # Only what follows a refusal can be an answer: "I can't be sure, but it is 12."
        _, *turn = _TURN.split(said[refusals[-1]])
        later = [each for each in said[refusals[-1] + 1 :] if not _SUPPOSES.match(each)]
        turn += dropwhile(lambda each: not (THEREFORE.match(each) or _RESUMES.search(each)), later)
        if not turn or (answer := self.concluded(turn)) is None:
            raise NoAnswer("The reply declines to answer.")
        return answer
