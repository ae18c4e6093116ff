"""The built-in graders of text, lists, choices and rubrics, and the list of all kinds."""

import re
import string
import unicodedata
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Fraction, reaches
from pytest_verdict.core.text import one_line
from pytest_verdict.graders.extraction.choices import Choice, ChoiceReader
from pytest_verdict.graders.extraction.plain import (
    find_elements,
    find_text,
    json_elements,
    listed_elements,
    split_elements,
)
from pytest_verdict.graders.extraction.reply import strip_latex, visible
from pytest_verdict.graders.grader import (
    Attempt,
    Grade,
    Grader,
    JudgedGrader,
    NoAnswer,
    as_text,
    regex,
    unexecutable,
)
from pytest_verdict.graders.isolated import JsonMatch, Regex
from pytest_verdict.graders.languages.language import narrow
from pytest_verdict.graders.numeric import Numeric, Symbolic

if TYPE_CHECKING:
    from pytest_verdict.judges.backend import Backend


_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, " "))
_STEPS: dict[str, Callable[[str], str]] = {
    "trim": lambda text: " ".join(text.split()),
    "lowercase": str.lower,
    "strip_punct": lambda text: text.translate(_PUNCTUATION),
    "strip_latex": strip_latex,
}

_LETTER = regex(r"\(?[A-Za-z][.)]?")
_SIGN_OR_MARK = regex(r"(?P<sign>(?<![\w-])[-−](?=\.?\d))|[\W_]")


def _without_punctuation(text: str) -> str:
    """In any script, and but for a minus sign. The record format's own step knows only ASCII."""

    def blank(mark: re.Match[str]) -> str:
        is_punctuation = mark[0] in string.punctuation or unicodedata.category(mark[0])[0] == "P"
        return "-" if mark["sign"] else " " if is_punctuation else mark[0]

    return _SIGN_OR_MARK.sub(blank, text)


class ExactMatch(Grader):
    """The answer is the expected output, after any `normalize` steps."""

    name = "exact_match"

    normalize: list[Literal["trim", "lowercase", "strip_punct", "strip_latex"]] | None = None

    def resolve(self, attempt: Attempt) -> str:
        if attempt.gold is None:
            raise unexecutable(
                "The exact_match grader has nothing to compare with.",
                "Give it `gold`, or the row an expected output.",
            )
        gold = as_text(attempt.gold)
        return self._normal(gold, _STEPS) if not attempt.extract else self._read(gold)

    def check(self, attempt: Attempt) -> Grade:
        gold = self.resolve(attempt)
        if not attempt.extract:
            return Grade.of(self._normal(attempt.text, _STEPS) == gold, attempt.text)

        def is_gold(text: str) -> bool:
            return self._read(text).strip() == gold.strip()

        answer = find_text(attempt.text, is_gold, attempt.language, as_text(attempt.gold))
        return Grade.of(is_gold(answer), answer)

    def _read(self, text: str) -> str:
        return self._normal(narrow(text), _STEPS | {"strip_punct": _without_punctuation})

    def _normal(self, text: str, meanings: Mapping[str, Callable[[str], str]]) -> str:
        steps = self.normalize or []
        for step in steps:
            text = meanings[step](text)
        # A later step may leave spaces behind, and "trim" promises none.
        return _STEPS["trim"](text) if "trim" in steps else text


class SetMatch(Grader):
    """The answer lists the expected elements and no others."""

    name = "set_match"
    reference = "expected"

    expected: list[str]
    order_sensitive: bool = False

    @classmethod
    def from_gold(cls, gold: Any, choices: tuple[str, ...]) -> list[str]:
        text = as_text(gold)
        elements = json_elements(text)
        return split_elements(text) if elements is None else elements

    def resolve(self, attempt: Attempt) -> list[str]:
        gold = attempt.gold
        if attempt.extract and isinstance(gold, str) and self.expected == split_elements(gold):
            return listed_elements(gold)
        return [element.strip() for element in self.expected]

    def check(self, attempt: Attempt) -> Grade:
        expected = self.resolve(attempt)

        def is_expected(found: list[str]) -> bool:
            fold = narrow if attempt.extract else str
            ours, theirs = list(map(fold, expected)), list(map(fold, found))
            return theirs == ours if self.order_sensitive else set(theirs) == set(ours)

        if isinstance(attempt.output, list | tuple):
            found = json_elements(attempt.text) or []
        elif attempt.extract:
            found = find_elements(attempt.text, is_expected, attempt.language, expected)
        elif isinstance(attempt.output, str):
            found = split_elements(attempt.text)
        else:
            raise NoAnswer("The value is neither a list nor text.")
        if is_expected(found):
            return Grade.of(True, found)
        faults = {"Missing": set(expected) - set(found), "Not expected": set(found) - set(expected)}
        detail = " ".join(
            f"{fault}: {', '.join(sorted(elements))}."
            for fault, elements in faults.items()
            if elements
        )
        return Grade.of(False, found, detail or "The order or the repeats differ.")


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
            return _check_without_choices(attempt, correct)
        found = reader.find(attempt.text, attempt.language)
        if reader.agree(found, expected):
            return Grade.of(True, found.text or found.letter)
        detail = f"It chose {found.letter}, not {expected.letter}." if attempt.choices else ""
        return Grade.of(False, found.text or found.letter, detail)


def _check_without_choices(attempt: Attempt, correct: str) -> Grade:
    def is_correct(text: str) -> bool:
        return text.rstrip(".").casefold() == correct.strip().rstrip(".").casefold()

    answer = find_text(attempt.text, is_correct, attempt.language, correct)
    if _LETTER.fullmatch(answer):
        raise _mismatch(
            f"The reply chose {answer}, but there are no choices to look that up in.",
            "Give `choices`, or give the correct answer as a letter.",
        )
    return Grade.of(is_correct(answer), answer)


def _mismatch(problem: str, remedy: str) -> InputError:
    return InputError(problem, remedy=remedy, reason="mcq_choice_mismatch")


class Criterion(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    description: Annotated[str, Field(min_length=1)]
    weight: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0


class LlmRubric(JudgedGrader):
    """A chat judge finds that the answer meets enough of the weighted criteria."""

    name = "llm_rubric"
    needs_gold = False

    criteria: Annotated[list[Criterion], Field(min_length=1)]
    judge_prompt: str
    pass_threshold: Fraction

    @model_validator(mode="after")
    def _has_weight(self) -> Self:
        if not any(criterion.weight for criterion in self.criteria):
            raise ValueError("at least one criterion needs a weight above 0")
        return self

    async def ask(self, judge: "Backend", attempt: Attempt) -> Grade:
        try:
            answer = visible(attempt.text) if attempt.extract else attempt.text
        except NoAnswer as why:
            return Grade("no_answer", None, attempt.gold, str(why))
        claims = await self._verdicts(judge, attempt, answer)
        weights = [criterion.weight for criterion in self.criteria]
        met = sum(weight for weight, claim in zip(weights, claims, strict=True) if not claim.faulty)
        share = met / sum(weights)
        detail = (
            f"It meets {share:.0%} of the criteria by weight; {self.pass_threshold:.0%} passes."
        )
        if unmet := [claim.text for claim in claims if claim.faulty]:
            detail += f" Not met: {'; '.join(unmet)}"
        passed = reaches(share, self.pass_threshold)
        return Grade("correct" if passed else "wrong", answer, attempt.gold, detail, claims)

    async def _verdicts(self, judge: "Backend", attempt: Attempt, answer: str) -> tuple[Claim, ...]:
        from pytest_verdict.judges.backend import Question
        from pytest_verdict.judges.prompting import TEXT, for_each, in_order, one_of, record

        criteria = [criterion.description for criterion in self.criteria]
        reference = "" if attempt.gold is None else as_text(attempt.gold)
        background = {"task": attempt.prompt, "reference": reference}
        # Weights and the threshold stay out of the question, so changing them costs no call.
        question = Question(
            prompt="llm_rubric",
            material={name: text for name, text in background.items() if text} | {"answer": answer},
            schema=for_each(len(criteria), record(why=TEXT, verdict=one_of("met", "unmet"))),
            output_tokens=100 + 100 * len(criteria),
            variables={"criteria": criteria, "judge_prompt": self.judge_prompt},
        )

        def read(reply: Any) -> tuple[Claim, ...]:
            return tuple(
                Claim(
                    description,
                    item["verdict"],
                    justification=item["why"],
                    faulty=item["verdict"] != "met",
                )
                for description, item in zip(criteria, in_order(reply), strict=True)
            )

        return await judge.ask(question, read)


@hookimpl
def verdict_graders() -> list[type[Grader]]:
    return [Numeric, ExactMatch, SetMatch, Regex, Mcq, JsonMatch, LlmRubric, Symbolic]
