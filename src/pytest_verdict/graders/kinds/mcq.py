import re
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.graders.extraction.choices import Choice, ChoiceReader
from pytest_verdict.graders.extraction.text import find_text
from pytest_verdict.graders.grader import Attempt, Grade, Grader, as_text

_LETTER = re.compile(r"\(?[A-Za-z][.)]?")


class Mcq(Grader):
    """The answer is the correct choice, by its letter or its text."""

    name = "mcq"
    reference = "correct"

    correct: str

    @classmethod
    def from_gold(cls, gold: Any, choices: tuple[str, ...]) -> str:
        text = as_text(gold)
        named = None if text in choices or not choices else ChoiceReader(choices).named(text)
        return choices[named.index] if named and named.index < len(choices) else text

    def resolve(self, attempt: Attempt) -> str:
        choices = attempt.choices
        # Rows may name the choice by its letter. A record must give its text.
        correct = self.from_gold(self.correct, choices) if attempt.extract else self.correct
        if choices and correct not in choices:
            raise _mismatch(
                f"The correct answer {one_line(correct)!r} is not one of the choices.",
                f"Choose from: {one_line(', '.join(map(repr, choices)), 300)}.",
            )
        return correct

    def check(self, attempt: Attempt) -> Grade:
        correct = self.resolve(attempt)
        if not attempt.extract:
            is_letter = _LETTER.fullmatch(attempt.text) and attempt.text not in attempt.choices
            detail = "Give the choice's text, not its letter." if is_letter else ""
            passed = attempt.text.strip() == correct.strip()
            return Grade.of(passed, attempt.text, "" if passed else detail)
        reader = ChoiceReader(attempt.choices)
        expected: Choice | None
        if attempt.choices:
            expected = reader.choice(attempt.choices.index(correct))
        elif (expected := reader.named(correct)) is None:
            return _check_without_choices(attempt.text, correct)
        found = reader.find(attempt.text)
        if reader.agree(found, expected):
            return Grade.of(True, found.text or found.letter)
        detail = f"It chose {found.letter}, not {expected.letter}." if attempt.choices else ""
        return Grade.of(False, found.text or found.letter, detail)


def _check_without_choices(reply: str, correct: str) -> Grade:
    def is_correct(text: str) -> bool:
        return text.rstrip(".").casefold() == correct.strip().rstrip(".").casefold()

    answer = find_text(reply, is_correct)
    if _LETTER.fullmatch(answer):
        raise _mismatch(
            f"The reply chose {answer}, but there are no choices to look that up in.",
            "Give `choices`, or give the correct answer as a letter.",
        )
    return Grade.of(is_correct(answer), answer)


def _mismatch(problem: str, remedy: str) -> InputError:
    return InputError(problem, remedy=remedy, reason="mcq_choice_mismatch")
