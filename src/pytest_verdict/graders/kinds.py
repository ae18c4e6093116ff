"""The built-in graders of text, choices, patterns, JSON and rubrics, and the list of all kinds."""

import json
import re
import string
import unicodedata
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Fraction, reaches
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.graders.extraction.choices import Choice, ChoiceReader
from pytest_verdict.graders.extraction.markup import strip_latex
from pytest_verdict.graders.extraction.plain import (
    alternatives,
    find_elements,
    find_json,
    find_text,
    json_elements,
    listed_elements,
    read_json,
    split_elements,
    wordings,
)
from pytest_verdict.graders.extraction.reply import visible
from pytest_verdict.graders.grader import (
    Attempt,
    Grade,
    Grader,
    JudgedGrader,
    NoAnswer,
    as_text,
    unexecutable,
)
from pytest_verdict.graders.isolated import run_isolated
from pytest_verdict.graders.languages.numerals import narrow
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

_LETTER = re.compile(r"\(?[A-Za-z][.)]?")
_SIGN_OR_MARK = re.compile(r"(?P<sign>(?<![\w-])[-−](?=\.?\d))|[\W_]")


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


def _known_flags(flags: str) -> str:
    if len(set(flags) & set("dgimsuvy")) != len(flags):
        raise ValueError("use each of the letters dgimsuvy at most once")
    return flags


class Regex(Grader):
    """A JavaScript regular expression is found in the answer."""

    name = "regex"
    reference = "pattern"
    needs_gold = False

    pattern: str
    flags: Annotated[str, AfterValidator(_known_flags)] = ""

    def check(self, attempt: Attempt) -> Grade:
        try:
            texts = [attempt.text]
            if attempt.extract:
                texts = wordings(attempt.text, self.pattern, attempt.language)
        except NoAnswer:
            self._search([])  # A broken pattern is an error whatever the model said.
            raise
        for text, found in zip(texts, self._search(texts), strict=True):
            if not found:
                continue
            offered = alternatives(attempt.text) if attempt.extract else []
            if offered and len(set(self._search(offered))) > 1:
                raise NoAnswer(f"The reply hedges between {' and '.join(offered)}.")
            return Grade.of(True, text)
        return Grade.of(False, texts[0], "The pattern is not found in it.")

    def _search(self, texts: list[str]) -> list[bool]:
        found: list[bool] = run_isolated(
            "search",
            plain(self.pattern),
            self.flags,
            texts,
            subject=f"The pattern /{one_line(self.pattern)}/{self.flags}",
            remedy="Look for a repeat inside a repeat, such as (a+)+.",
        )
        return found


class JsonMatch(Grader):
    """The answer is JSON that equals the expected value, fits a schema, or both."""

    name = "json_match"
    reference = "expected"
    needs_gold = False

    expected: Any = None
    schema_: dict[str, Any] | None = Field(default=None, alias="schema")

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self._compares and self.schema_ is None:
            raise ValueError("it needs `expected`, `schema` or an expected output")
        return self

    @property
    def _compares(self) -> bool:
        return "expected" in self.model_fields_set  # null is a value that may be expected

    @classmethod
    def has_reference(cls, options: Mapping[str, Any]) -> bool:
        return "expected" in options or options.get("schema") is not None

    @classmethod
    def from_gold(cls, gold: Any, choices: tuple[str, ...]) -> Any:
        try:
            return read_json(as_text(gold))
        except ValueError as error:
            raise unexecutable(
                f"The expected output is not JSON: {error}.", "Put text in double quotes."
            ) from None

    def resolve(self, attempt: Attempt) -> Any:
        return _as_data(self.expected)

    def check(self, attempt: Attempt) -> Grade:
        try:
            if attempt.extract and isinstance(attempt.output, str | None):
                found = find_json(attempt.text)
            else:
                found = _as_data(attempt.output)
        except NoAnswer:
            self._breaches([])  # A broken schema is an error whatever the model said.
            raise
        faults = [f"It breaks the schema {breach}." for breach in self._breaches([found])]
        if self._compares and (fault := _difference(found, self.resolve(attempt), "")):
            faults.insert(0, fault)
        return Grade.of(not faults, found, " ".join(faults))

    def _breaches(self, values: list[Any]) -> list[str]:
        if self.schema_ is None:
            return []
        breaches: list[str] = run_isolated(
            "validate",
            json.dumps(_as_data(self.schema_)),
            values,
            subject="The JSON Schema",
            remedy="Simplify its patterns and references.",
        )
        return breaches


def _as_data(value: object) -> Any:
    try:
        return as_text(value) if isinstance(value, str) else read_json(as_text(value))
    except ValueError as error:
        raise unexecutable(f"The value cannot be graded as JSON: {error}.") from None


def _difference(found: Any, expected: Any, path: str) -> str | None:
    """The first place where two JSON values differ, as a sentence. True is not 1."""
    if isinstance(found, dict) and isinstance(expected, dict):
        if odd := sorted(found.keys() ^ expected.keys()):
            return f"{path}/{odd[0]} is {'missing' if odd[0] in expected else 'not expected'}."
        keys: Any = expected
    elif isinstance(found, list) and isinstance(expected, list):
        if len(found) != len(expected):
            return f"The list at {path or '/'} has length {len(found)}, not {len(expected)}."
        keys = range(len(expected))
    elif found == expected and isinstance(found, bool) == isinstance(expected, bool):
        return None
    else:
        got, wanted = (one_line(json.dumps(v, ensure_ascii=False), 60) for v in (found, expected))
        return f"{path or 'The value'} is {got}, not {wanted}."
    differences = (_difference(found[key], expected[key], f"{path}/{key}") for key in keys)
    return next(filter(None, differences), None)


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
