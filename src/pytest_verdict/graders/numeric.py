"""The graders of mathematics: a number within a tolerance, and a formula in any equal form."""

import math
import re
from contextlib import suppress
from decimal import Context
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from pytest_verdict.core.text import one_line
from pytest_verdict.graders.extraction.formulas import Formula, FormulaReader, read_whole
from pytest_verdict.graders.extraction.numbers import NumberReader, ambiguous
from pytest_verdict.graders.extraction.plain import find_text
from pytest_verdict.graders.extraction.quantities import SCALES, Quantity, quantities
from pytest_verdict.graders.extraction.reply import unstyled, visible
from pytest_verdict.graders.grader import (
    Attempt,
    Grade,
    Grader,
    NoAnswer,
    as_text,
    regex,
    unexecutable,
)
from pytest_verdict.graders.languages.language import (
    AMBIGUOUS,
    Language,
    in_digits,
    language_of,
    narrow,
    shows_english,
)
from pytest_verdict.graders.maths.equivalence import canonical, equivalent, require_value
from pytest_verdict.graders.maths.parser import MathsError, Node, TooLarge, parse
from pytest_verdict.graders.maths.values import Evaluator, real_value

_Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_IN_BRACKETS = regex(r"[$€£]?\([$€£]?[\d,.]{1,30}\)")
_ONLY_UNIT = regex(r"[$}]*(?:\s*(?:\\text\{)?[^\W\d]+(?:[ /][^\W\d]+){0,2}\}?)?[$.]*")

# Decimals are seldom padded to three places, so this may well be thousands: 70.000, 1.250.
_PADDED = regex(r"(?<![\d.,])[1-9]\d{0,2}\.\d\d0(?![.,]?\d)")
_COMMA_OR_POINTS = regex(r"\A(?:-?0,\d+|-?[\d.]+,(?:\d\d?|\d{4,})|-?\d+(?:\.\d{3}){2,})(?![\d,])")
_IS_FORMULA = regex(r"[a-z\d]\(|[=\\]")
_CONSTANTS = {"tau": "2 pi", "phi": "(1 + sqrt(5)) / 2"}
_UNIT = (
    r"(?:[GMkcmun]?(?:m|g|s|L|l|N|J|W|V|A|K|Pa|Hz|mol|eV|Wh|ohm)|h|min|ft|mi|lb|oz|deg[CF]|atm|bar"
    r"|(?:kilo|centi|milli)?(?:meter|gram|lit(?:er|re)|second)s?|(?:minute|hour|day|mile)s?|inch)"
    r"(?:\^-?\d)?"
)
_WITH_UNIT = regex(rf"\A\s*(-?[\d.]+(?:[eE][-+]?\d+)?) ?{_UNIT}(?: ?[ */] ?{_UNIT})*\s*\Z")
_OPTION = regex(r"\(([A-Z])\)(?:(?!\b(?:or|and|[A-Z])\b).)*")


def _number_or_text(target: object) -> object:
    if isinstance(target, bool) or not isinstance(target, int | float | str):
        raise ValueError("it should be a number or an expression")
    return target


class _Target(NamedTuple):
    value: Fraction
    percent: bool


class Numeric(Grader):
    """The answer is a number within tolerance of the target."""

    name = "numeric"
    reference = "target"

    target: Annotated[int | float | str, BeforeValidator(_number_or_text)]
    rel_tol: _Tolerance | None = None
    abs_tol: _Tolerance | None = None
    units: str | None = None

    @classmethod
    def from_gold(cls, gold: Any, choices: tuple[str, ...]) -> str:
        return _as_formula(as_text(gold))

    def resolve(self, attempt: Attempt) -> int | float | str:
        return _as_json(self._target(attempt).value)

    def check(self, attempt: Attempt) -> Grade:
        target = self._target(attempt)
        if attempt.extract:
            answer = NumberReader().find(attempt.text, attempt.language)
            self._require_one_reading(attempt, answer)
        else:
            answer = _as_it_stands(attempt)
        allowed = self._tolerance(target.value, as_it_stands=not attempt.extract)
        for form in answer.forms:
            for value in self._readings(form, target):
                exactly = attempt.extract and self._is_count(value, target.value)
                if abs(value - target.value) <= (0 if exactly else allowed):
                    return Grade.of(True, form.text)
        if answer.value is None:
            return Grade.of(False, answer.text, f"It has no value to compare: {answer.fault}.")
        gap = min(abs(value - target.value) for value in self._readings(answer, target))
        detail = f"It is off by {_rounded(gap, 4)}"
        if self._has_tolerance:
            detail += f", and the tolerance is {_rounded(allowed, 4)}"
        return Grade.of(False, answer.text, f"{detail}.")

    def _target(self, attempt: Attempt) -> _Target:
        """An expected output is read as a reply is. A spec's own target is always a formula."""
        gold = self._written_gold(attempt)
        in_its_language = _foreign_target(gold, attempt) if gold else None
        return in_its_language or _read_target(as_text(self.target))

    def _written_gold(self, attempt: Attempt) -> str:
        """The expected output, if it is text and the target came from it."""
        gold = attempt.gold
        if not (attempt.extract and isinstance(gold, str)) or _IN_BRACKETS.fullmatch(gold.strip()):
            return ""
        is_source = self.target == gold or self.target == self.from_gold(gold, ())
        return narrow(gold).rpartition("#### ")[2].strip() if is_source else ""

    def _require_one_reading(self, attempt: Attempt, answer: Quantity) -> None:
        """With no word to show the language, `70.000` is neither 70 nor 70000, but is itself."""
        figures = [_PADDED.search(text) for text in (answer.text, self._written_gold(attempt))]
        written = {figure[0] if figure else None for figure in figures}
        if attempt.language or len(written) == 1:
            return
        reply = visible(attempt.text)[-600:]
        if not shows_english(reply) and language_of(reply, None) is None:
            raise ambiguous(next(filter(None, written)))

    def fails_in_floats(self, answer: object) -> bool:
        """Whether rounding puts a passing answer out of tolerance, as 1.1 - 1 exceeds 0.1."""
        target = _read_target(as_text(self.target)).value
        if not self._has_tolerance or abs(target) > 10**300:
            return False
        gap = abs(float(_value_of(as_text(answer))) - float(target))
        return gap > max(self.abs_tol or 0, (self.rel_tol or 0) * abs(float(target)))

    @property
    def _has_tolerance(self) -> bool:
        return self.rel_tol is not None or self.abs_tol is not None

    def _tolerance(self, target: Fraction, *, as_it_stands: bool) -> Fraction:
        size = abs(target)
        if self._has_tolerance:
            return max(Fraction(str(self.rel_tol or 0)) * size, Fraction(str(self.abs_tol or 0)))
        of_records = max(size, Fraction(1)) / 10**9
        # By the record format's rule alone, any two tiny numbers are equal.
        return of_records if as_it_stands else min(of_records, size / 10**6)

    def _is_count(self, value: Fraction, target: Fraction) -> bool:
        """Whole numbers are equal or not, however large, unless a float has rounded the target."""
        is_rounded = abs(target) > 2**53 and "e" in as_text(self.target)
        whole = value.denominator == target.denominator == 1
        return whole and not (self._has_tolerance or is_rounded)

    def _readings(self, answer: Quantity, target: _Target) -> list[Fraction]:
        """25% answers both "what share" and "how many percent"; likewise `units: millions`."""
        if answer.value is None:
            return []
        readings = [answer.value]
        if answer.percent != target.percent:
            readings.append(answer.value * 100 if answer.percent else answer.value / 100)
        units = (self.units or "").lower()
        if any(word in units and scale == answer.scale for word, scale in SCALES.items()):
            readings.append(answer.value / answer.scale)
        elif units and (language := language_of(f"1 {self.units}", None)):
            scale = re.match(r"\d+", in_digits(f"1 {self.units}", language))
            readings.append(answer.value / int(scale[0] if scale else 1))
        return readings


@lru_cache(maxsize=256)
def _as_formula(gold: str) -> str:
    """An expected output may also have a unit, or be a worked solution that ends `#### 18`."""
    text = gold.rpartition("#### ")[2].strip()
    if _IN_BRACKETS.fullmatch(text):
        raise unexecutable(
            f"The expected output {text} could be negative, as accounts write it, or not.",
            "Write it with a minus sign, or without the brackets.",
        )
    found = quantities(text, Evaluator())
    if len(found) == 1 and (only := found[0]).value is not None:
        is_alone = not only.before.strip("$€£¥₹ ") and _ONLY_UNIT.fullmatch(only.after[:99])
        if is_alone and only.after and not re.search(r"\b(?:or|and|to)\b", only.after):
            return f"({only.value * 100})%" if only.percent else str(only.value)
    return text


def _foreign_target(gold: str, attempt: Attempt) -> _Target | None:
    """The value of an expected output, if it is written as a language other than English would."""
    if (gold.isdecimal() and gold.isascii()) or _IS_FORMULA.search(gold):
        return None
    language = language_of(gold, attempt.language)
    figure = None if attempt.language else AMBIGUOUS.search(gold)
    if figure and (_PADDED.search(gold) or figure[0] in attempt.text):
        language = language_of(attempt.text, None) or language  # Only the reply can settle it.
    if not (language or _COMMA_OR_POINTS.match(gold)):
        return None
    digits = in_digits(gold, language or Language())
    if not (language and language.is_read and re.match(r"\W{0,2}\d", digits)):
        return _read_target(_as_formula(digits))
    with suppress(NoAnswer):
        if (only := NumberReader().foreign(gold, language)) and only.value is not None:
            return _Target(only.value, only.percent)
    return _read_target(digits)


@lru_cache(maxsize=256)
def _read_target(text: str) -> _Target:
    try:
        return _Target(_value_of(text), text.rstrip("$ ").endswith("%"))
    except MathsError as error:
        raise unexecutable(
            f"The numeric target {one_line(text)!r} cannot be used: {error}.",
            "Write one finite real number or expression, such as 1234.5, 5/14 or sqrt(2).",
        ) from None


def has_unit(text: str) -> bool:
    return len(text) < 100 and bool(_WITH_UNIT.match(text))


def _value_of(text: str) -> Fraction:
    """As in math.js, `tau` and `phi` are constants and a number may have a unit."""
    tree = parse(_WITH_UNIT.sub(r"\1", text) if has_unit(text) else text)
    names = tree.symbols & _CONSTANTS.keys()
    return real_value(tree, at={name: real_value(parse(_CONSTANTS[name])) for name in names})


def _as_it_stands(attempt: Attempt) -> Quantity:
    text = attempt.text
    if isinstance(attempt.output, list | tuple | dict):
        raise NoAnswer(f"{one_line(text)} is not a single number.")
    try:
        return Quantity(text, _value_of(text))
    except TooLarge as error:
        return Quantity(text, None, str(error))
    except MathsError as error:
        raise NoAnswer(f"{one_line(text)!r} is not a number: {error}.") from None


def _rounded(value: Fraction, digits: int) -> str:
    context = Context(prec=digits)
    quotient = context.divide(value.numerator, value.denominator)
    return f"{quotient:g}" if abs(quotient.adjusted()) > 15 else f"{float(quotient):.{digits + 8}g}"


def _as_json(value: Fraction) -> int | float | str:
    """A number where JSON can hold it, and otherwise its digits."""
    if value.denominator == 1 and abs(value) < 2**53:
        return int(value)
    rounded = _rounded(value, 17)
    return float(value) if 0 < abs(float(rounded)) < math.inf else rounded


class Symbolic(Grader):
    """The answer is mathematically equivalent to the target, in LaTeX or plain notation."""

    name = "symbolic"
    reference = "target"

    target: str

    def resolve(self, attempt: Attempt) -> str:
        _read_formula(self.target)
        return self.target

    def check(self, attempt: Attempt) -> Grade:
        target = _read_formula(self.target)
        if target.op == "word":
            return _check_word(attempt, target.text)
        reader = FormulaReader(several=canonical(target).op in ("list", "set", "union"))
        text = attempt.text
        answer = reader.find(text, attempt.language) if attempt.extract else _bare_formula(text)
        fault = answer.fault
        if answer.tree is not None:
            try:
                return Grade.of(equivalent(answer.tree, target, reader.evaluator), answer.text)
            except MathsError as error:
                fault = str(error)
        return Grade.of(False, answer.text, f"It cannot be compared: {fault}.")


@lru_cache(maxsize=256)
def _read_formula(text: str) -> Node:
    try:
        tree = read_whole(text)
        require_value(tree)
    except MathsError as error:
        raise unexecutable(
            f"The symbolic target {one_line(text)!r} cannot be used: {error}.",
            r"Write it in LaTeX or plain notation, and a word as \text{word}.",
        ) from None
    return tree


def _bare_formula(text: str) -> Formula:
    try:
        return Formula(text, read_whole(text))
    except TooLarge as error:
        return Formula(text, None, str(error))
    except MathsError as error:
        raise NoAnswer(f"{one_line(text)!r} is not a formula: {error}.") from None


def _check_word(attempt: Attempt, word: str) -> Grade:
    def is_word(text: str) -> bool:
        said = unstyled(text).strip()
        # An option's letter may be followed by its text, as in "(C) Plane".
        if (option := _OPTION.fullmatch(said)) and len(word) == 1:
            said = option[1]
        return said.strip("(). ").casefold() == word.casefold()

    text = attempt.text
    answer = find_text(text, is_word, attempt.language, word) if attempt.extract else text
    return Grade.of(is_word(answer), answer)
