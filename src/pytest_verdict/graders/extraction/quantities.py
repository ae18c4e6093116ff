"""The numbers that a sentence mentions, with money, percentages, scales, units and number words."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from pytest_verdict.core.words import NUMBER_WORDS
from pytest_verdict.graders.extraction.reply import strip_styles, unbold
from pytest_verdict.graders.grader import regex
from pytest_verdict.graders.maths.parser import MAX_LENGTH, MathsError, parse_tokens
from pytest_verdict.graders.maths.tokens import RELATIONS, Token, respell, runs, split, tokenize
from pytest_verdict.graders.maths.values import Evaluator, real_value

SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6}
SCALES |= {"crore": 10**7, "billion": 10**9, "trillion": 10**12, "quadrillion": 10**15}
_MONEY_SCALES = {"k": 10**3, "K": 10**3, "M": 10**6, "m": 10**6, "B": 10**9, "bn": 10**9}
_PARTS = {"half": 2, "halve": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6}
_PARTS |= {"seventh": 7, "eighth": 8, "ninth": 9, "tenth": 10, "hundredth": 100, "thousandth": 1000}
# After digits, "3 quarters" are coins and "2 halves" are pieces.
FRACTIONS = [part for part in _PARTS if part.endswith(("rd", "th"))]

_NUMBER = r"(?<![\d.,])(\d{1,9}(?:\.\d{1,9})?)(?![.,]?\d)"
# Nothing is counted after it, as in "48 squared units", "$30 over 8 weeks" or "9 third-graders".
_ALONE = r"(?!-[a-z])(?! (?!(?:is|equals|or|which)\b)[a-z])"
_CHANCE = r"(\b(?:probability|chance|fraction)\b.{0,80}\bis \d{1,9})"
_SAYINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"\bplus or minus (?=\d)": "±",
    r"\b(?:negative|minus) (?=\$?\d)": "-",
    rf"{_NUMBER}(?: degrees?(?: \w{{1,10}})?| ?°[CF]?)? below 0\b": r"-\1 degrees",
    rf"(?<=\d) squared\b{_ALONE}": "^2",
    rf"(?<=\d) cubed\b{_ALONE}": "^3",
    r"(?<=\d) factorial\b": "!",
    r"(?<=\d) (?:raised )?to the power(?: of)? (?=-?\d)": "^",
    rf"(?:\b(?:the )?square root of|(?<=\d) root) {_NUMBER}": r" sqrt(\1)",
    rf"\bhalf of {_NUMBER}": r"(\1/2)",
    rf"\btwice {_NUMBER}{_ALONE}": r"(2*\1)",
    r"(?<=\d) point (\d{1,9})\b": r".\1",
    rf"(?<=\d) over {_NUMBER}{_ALONE}": r"/\1",
    rf"\A{_NUMBER} in (\d{{1,3}})(?=\.?\Z)": r"\1/\2",
    rf"{_CHANCE} (?:out of|in) {_NUMBER}{_ALONE}": r"\1/\2",
    rf"{_NUMBER} ({'|'.join(FRACTIONS)})s?\b{_ALONE}": (
        lambda said: f"{said[1]}/{_PARTS[said[2].lower()]}"
    ),
    r"(?<=\d) dollars?,? (?:and )?(\d\d?) cents?\b": lambda said: f".{said[1]:0>2} dollars",
}
# Each saying holds one of these, and looking for them is far cheaper than trying the patterns.
_SAYING_WORDS = regex(
    "minus|negative|below|squared|cubed|factorial|power|root|half|twice|point|over|out of|third"
    r"|[dfhnrx]th|cent| in \d"
)
_PATTERNS = {regex(words, re.IGNORECASE): symbols for words, symbols in _SAYINGS.items()}

_WORD, _SCALE = "|".join(sorted(NUMBER_WORDS, key=len, reverse=True)), "|".join(SCALES)
_SPELT = regex(
    rf"\b(?P<whole>(?:{_WORD}|an?(?= (?:{_SCALE}|half\b)))"
    rf"(?:[ -](?:{_WORD}|{_SCALE})\b|(?<=hundred) and (?:{_WORD})\b"
    rf"|(?<=thousand)(?:,| and) (?:{_WORD})\b){{0,20}})"
    rf"(?: point(?P<decimals>(?: (?:{_WORD})\b){{1,9}})|(?P<half> and a half)"
    rf"|[ -](?P<part>{'|'.join(_PARTS)})s?)?\b",
    re.IGNORECASE,
)
_CALCULATOR_NOTE = regex(r"<<[^<>]{0,200}>>")
_DASH = regex(r"(?<=[a-z]{3})(?<!are|was) [-–—] (?=\$?\d[\d,.]*(?: [a-z]+)?\.?\Z)")
_DECIMAL_COMMA = regex(
    r"(?<![\d.,(\[])(\d{1,3}(?:\.\d{3})+|\d{1,9})(?:,|\{,\})(\d\d?)(?![\d)\]]|[.,]\d)"
)
_AFTER = regex(
    r"(?:[\s$}~]|\\[,; )\]]|\\(?:text|mathrm|mbox) ?\{){0,8}"
    rf"(?:(?:[-*_\"”]|</\w{{1,6}}>){{0,2}} ?(?P<scale>(?:{_SCALE})(?: (?:{_SCALE}))?)"
    r"(?:(?<=on)s)?(?![a-zà-ÿ\d])|(?P<percent>per ?cent\b)|(?P<unit>[a-z]+))?",
    re.IGNORECASE,
)
_ORDINAL = regex(r"(?:st|nd|rd|th)\b|-[a-z]{2}")
_LABELLED = regex(r"\b(?:step|day|week|case|part|page|figure|option|error) \Z", re.IGNORECASE)
_UNIT_POWER = regex(r"(?:(?<=[a-zA-Z/][a-zA-Z}])|(?<=\d [a-zA-Z]))\^(?:\{-?\d\}|-?\d)")
_VARIABLES = frozenset("abcnpqrxyz")
_AFTER_VARIABLE = regex(
    r"(?<![a-zA-Z])[a-zA-Z](?:[-+*/^_]? ?\{|[-+*/^_]| [-+*/] |\}\{?|)\Z|\\[dt]?frac\{\Z"
)
_BEFORE_VARIABLE = regex(
    r" ?(?:[-+*^] ?\{?|\\(?:sqrt|sin|cos|tan|ln|log|cdot) ?[{(]?"
    r"|/(?=[abcnxyz]))[a-zA-Z](?![a-zA-Z])"
)
_MOLAR = regex(r"(?i:molar|concentrat|solution|byte)|\b(?:[A-Z][a-z]?\d?){2,}\b|\[[A-Z]")
# A sign counts if nothing stands before it to be subtracted from.
_SIGN = r"(?<![a-zA-Z\d)}:-])(?<![\d)}] )(?<!\b[a-z] )(?:[-−]|(?<== )- |(?i:negative|minus) )\$?"
_PREFIX = regex(rf"(?:{_SIGN})?(?:\\\$|[€£])?\Z")
# Where what follows a number is no longer part of it: a dash, a new sentence or cell, a modulus,
# another number, or a compound such as "hundred-dollar".
_BEYOND = regex(
    r"\s[-+–—]|[!|]|\.(?!\d)|\n(?!\s*[a-z])|\\?[bp]?mod\b|\A[\s$)\\]*(?:\*+\s+)?\d|\s\w+-[a-z]"
)
_NOT_UNITS = frozenset({"or", "and", "to", "maybe", "possibly", "perhaps", "but", "if"})


def _in_symbols(text: str) -> str:
    """`text`, whose numbers are in digits already, with its operations in symbols too."""
    if not _SAYING_WORDS.search(text.lower()):
        return text
    for words, symbols in _PATTERNS.items():
        text = words.sub(symbols, text)
    return text


@dataclass(frozen=True, slots=True)
class Quantity:
    """A number as written. `value` is None, and `fault` says why, when it cannot be worked out.

    `value` counts a percentage as its fraction, and includes `scale`. `places` is the number of
    decimals of a plain literal. `before` and `after` are the words on each side, as far as the next
    number. `also` holds the other forms in which the reply gives it, as in `1/3 ≈ 0.33`.
    """

    text: str
    value: Fraction | None
    fault: str = ""
    percent: bool = False
    scale: int = 1
    places: int | None = None
    unit: str = ""
    before: str = ""
    after: str = ""
    also: tuple["Quantity", ...] = ()

    @property
    def forms(self) -> tuple["Quantity", ...]:
        return (self, *self.also)

    def __str__(self) -> str:
        return self.text


def quantities(sentence: str, evaluator: Evaluator) -> list[Quantity]:
    """The numbers in `sentence`, from left to right. A calculation such as `3 × 4` is one."""
    text = _CALCULATOR_NOTE.sub("", unbold(sentence[: MAX_LENGTH + 1]))
    text = re.sub(r"(?<=\d) and a half\b", " 1/2", _DASH.sub(": ", text))
    text = _in_symbols(_SPELT.sub(_in_digits, text))
    text = _DECIMAL_COMMA.sub(lambda found: f"{found[1].replace('.', '')}.{found[2]}", text)
    text = _UNIT_POWER.sub(_unless_constant, respell(text))
    spans = [
        (run[0].start, run[-1].end, run)
        for run in _numeric_runs(tokenize(text, tuples=False), text)
    ]
    found = []
    for index, (start, end, run) in enumerate(spans):
        before = text[spans[index - 1][1] if index else 0 : start]
        after = text[end : spans[index + 1][0] if index + 1 < len(spans) else None]
        quantity = replace(_evaluate(run, text, evaluator), before=before, after=after)
        if len(sentence) > MAX_LENGTH and not after:
            quantity = replace(quantity, value=None, fault="it is too long")
        found.append(_with_suffix(quantity))
    return found


def with_surroundings(marked: str, before: str, after: str) -> str:
    r"""What a mark holds, with any part of its number left outside: `-\boxed{14} million`."""
    prefix = found[0] if (found := _PREFIX.search(before[-20:])) else ""
    spaced = re.sub(r"\\(?:text|math|,)", r" \g<0>", after[:60])
    rest = _BEYOND.split(strip_styles(spaced))[0]
    if len(marked) > 60 or not (prefix or rest.strip()):
        return marked
    evaluator, inside = Evaluator(), "$".join(map(strip_styles, marked.split("\\$")))
    if len(alone := quantities(inside, evaluator)) != 1 or alone[0].after.strip():
        return marked
    for whole in quantities(" ".join(f"{prefix}{inside}{rest}".split()), evaluator)[:1]:
        is_blank = whole.scale == 1 and whole.after.lstrip().startswith("=")
        is_molar = whole.text.endswith("M") and _MOLAR.search(before)
        # A percentage is graded both ways as it is.
        if not (whole.value in (None, alone[0].value) or whole.percent or is_blank or is_molar):
            return whole.before + whole.text
    return marked


def _unless_constant(power: re.Match[str]) -> str:
    """Drops the power of a unit, as in cm^2, but not that of pi."""
    return power[0] if power.string.endswith(("pi", " e", "sin", "cos"), 0, power.start()) else ""


def _in_digits(spelt: re.Match[str]) -> str:
    words = re.findall(r"[a-z]+", spelt["whole"].lower())
    total, group = 0, 0
    for word in words:
        if word in NUMBER_WORDS:
            if group % 10 or 0 < group % 100 < 20:
                return spelt[0]  # "one two" is not a number.
            group += NUMBER_WORDS[word]
        elif SCALES.get(word, 0) > 100:
            total, group = total + max(group, 1) * SCALES[word], 0
        elif word in SCALES:
            group = max(group, 1) * SCALES[word]
    whole = 1 if words in (["a"], ["an"]) else total + group
    if spelt["part"]:
        return f"{whole}/{_PARTS[spelt['part'].lower()]}"
    # Mostly a pronoun: "one of them", "each one", "no one".
    is_pronoun = re.search(
        r"\b(?:each|no|which|this|that|the|every|any|an? \w+) \Z", _left_of(spelt)
    )
    if spelt[0].lower() == "one" and (is_pronoun or spelt.string.startswith(" of", spelt.end())):
        return spelt[0]
    decimals = "".join(
        str(NUMBER_WORDS[word]) for word in (spelt["decimals"] or "").lower().split()
    )
    return f"{whole}.{decimals or 5}" if decimals or spelt["half"] else str(whole)


def _left_of(found: re.Match[str]) -> str:
    return found.string[max(found.start() - 16, 0) : found.start()].lower()


def _numeric_runs(tokens: list[Token], text: str) -> Iterator[list[Token]]:
    def is_maths(token: Token) -> bool:
        if token.kind in ("constant", "function") and text[token.start].isalpha():
            # Not the letters of a short word such as "pie", nor the seconds of "5 sec".
            alone = len(text[token.start : token.end]) == 1 or token.text not in ("E", "I")
            return alone and token.text != "sec" and not text.startswith("i.e", token.start)
        return token.kind not in ("word", "symbol")

    def parts_at(previous: Token, token: Token) -> bool:
        ends_value = previous.kind == "number" or previous.text in ("%", "deg", "}")
        is_remark = token.text in ("(", "[") and token.spaced and ends_value
        return is_remark or any(
            each.text in (",", *RELATIONS) or (each.text == ":" and token.spaced)
            for each in (previous, token)
        )

    for run in runs(tokens, is_maths):
        for part in split(run, parts_at):
            for piece in runs(part, is_maths):
                if any(token.kind == "number" or token.text in ("pi", "E") for token in piece):
                    yield piece


def _evaluate(run: list[Token], text: str, evaluator: Evaluator) -> Quantity:
    written = text[run[0].start : run[-1].end]
    digits = [token for token in run if token.text not in ("-", "+", "%", "(", ")", "{", "}")]
    is_plain = len(digits) == 1 and digits[0].text.replace(".", "").isdecimal()
    places = len(digits[0].text.partition(".")[2]) if is_plain else None
    percent = any(token.text == "%" for token in run[-2:])
    if any(token.text == ":" for token in run):
        return Quantity(written, None, "it is a time or a ratio")
    try:
        return Quantity(
            written, real_value(parse_tokens(run), evaluator), percent=percent, places=places
        )
    except MathsError as error:
        return Quantity(written, None, str(error))


def _with_suffix(quantity: Quantity) -> Quantity:
    """Applies what follows the digits: a scale, "percent", a unit, or a variable."""
    suffix = _AFTER.match(quantity.after)
    if quantity.value is None or suffix is None:
        return quantity
    unit = suffix["unit"] or ""
    attached = bool(unit) and quantity.after.startswith(unit)
    is_money = bool(re.search(r"[$€£¥] ?\Z", quantity.before)) and "$" not in quantity.after[:4]
    scale = math.prod(SCALES.get(word, 1) for word in (suffix["scale"] or "").lower().split())
    if unit == "bn" or (attached and (is_money or unit == "k" or _is_millions(quantity, unit))):
        scale = _MONEY_SCALES.get(unit, 1)
    if scale > 1:
        text = f"{quantity.text}{'' if attached else ' '}{suffix['scale'] or unit}"
        return replace(quantity, text=text, value=quantity.value * scale, scale=scale)
    if suffix["percent"]:
        return replace(quantity, text=f"{quantity.text}%", value=quantity.value / 100, percent=True)
    sign = re.match(r"(?:[-+] ?)?", quantity.text)
    in_formula = _AFTER_VARIABLE.search(quantity.before[-20:] + (sign[0] if sign else ""))
    if (attached and unit in _VARIABLES) or in_formula or _BEFORE_VARIABLE.match(quantity.after):
        return replace(quantity, text=quantity.text + unit, value=None, fault="it has a variable")
    return replace(quantity, unit="" if unit in _NOT_UNITS else unit.lower())


def _is_millions(quantity: Quantity, unit: str) -> bool:
    """Whether it is the M or B of "14M", and not that of a molar solution."""
    return unit in ("M", "B") and not _MOLAR.search(quantity.before + quantity.after)


def is_label(quantity: Quantity) -> bool:
    """Whether the number names or describes something: "the 3rd day", "a 5-mile run", "step 2"."""
    return bool(_ORDINAL.match(quantity.after) or _LABELLED.search(quantity.before))
