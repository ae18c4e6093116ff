"""Numbers as a language writes them, respelt as plain digits. Formats and scales are the CLDR's."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from pytest_verdict.graders.languages.language import Language

if TYPE_CHECKING:
    from babel import Locale

# A thousands separator in one language, and a decimal mark in another.
AMBIGUOUS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![.,]?\d)")
_WIDE = re.compile("[\u3000！-ﾟ￠-￦]+")
_FIGURE = re.compile(r"(?<![\d.,])\d{1,24}(?:[.,]\d{1,24}){1,8}(?![.,]?\d)")
_SPACED = re.compile(r"(?<![\d.,])(?<!\d )\d{1,3}(?:(?:[ \xa0\u2009\u202f']|\\,)\d{3}){1,8}(?!\d)")
_NUMBER = r"(?<![\d.])\d{1,24}(?:\.\d{1,24})?(?!\d)"
_MARKED = re.compile(rf"[*⟪$「]{{1,4}}({_NUMBER})[*⟫$」]{{1,4}}")
_HAN = dict(zip("〇零一二两兩三四五六七八九", "0012223456789", strict=True))
# Han numerals are also parts of words, so they count only before a counter or the end of a word.
_HAN_NUMBER = re.compile(
    rf"(?<![\d第唯统統同万])(?!一[^\W十百千万萬億亿分で点點]|[千百][^\W一二三四五六七八九十百千万萬億亿零で円元个個人]"
    rf"|十分(?![之の]))[{''.join(_HAN)}十百千][{''.join(_HAN)}十百千万萬億亿兆]{{0,20}}+"
    r"(?![^\Wぁ-ヿ个個円元人本枚歳岁歲年月日天回次乗倍度只件台匹冊名分点點割成或和到至米秒時小块多以未])"
)


def narrow(text: str) -> str:
    """`text` with one spelling for full-width forms, accents and apostrophes."""
    if text.isascii():
        return text
    text = _WIDE.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    return unicodedata.normalize("NFC", text).replace("’", "'")


def in_digits(text: str, language: Language) -> str:
    """`text` with `1.250,5`, `3万5000` and `3分の1` as 1250.5, 35000 and 1/3."""
    text = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text.replace("{,}", ","))
    text = _SPACED.sub(lambda figure: re.sub(r"\D", "", figure[0]), text)
    text = _FIGURE.sub(lambda figure: _plain_figure(figure[0], language.locale) or figure[0], text)
    words, spelt = _number_words(language)
    text = spelt.sub(lambda word: str(words[int(word.lastindex or 0) - 1]), text)
    text = _HAN_NUMBER.sub(_han_digits, text)
    if scales := _scales(language):
        scale = "|".join(scales)
        # A scale counts though it stands outside the number's box or bold type.
        marked = language.pattern(rf"(?<=\d)([*⟫$」]{{1,4}})((?: ?(?:{scale})){{1,3}})")
        text = marked.sub(r"\2\1", text)
        scaled = (
            rf"(?:{_NUMBER}(?: ?(?:{scale})){{1,3}}(?: (?=\d))?){{1,6}}(?:\d{{1,4}}(?![\d.]\d))?"
        )
        text = language.pattern(scaled).sub(lambda found: _multiplied(found[0], language), text)
    for saying, symbols in (each for table in language.tables for each in table.sayings):
        said = language.pattern(saying.replace("#", f"({_NUMBER})"))
        # Marks around a number must not part it from its words, as in "minus **14**".
        unmarked = _MARKED.sub(r"\1", text)
        text = said.sub(
            symbols, text if said.search(text) or not said.search(unmarked) else unmarked
        )
    return text


def unsettled(text: str, language: Language) -> list[str]:
    """The figures in `text` that have two readings, of which the language chooses neither."""
    return [each for each in AMBIGUOUS.findall(text) if not _plain_figure(each, language.locale)]


@lru_cache(maxsize=64)
def _locale(tag: str) -> "Locale | None":
    from babel import Locale, UnknownLocaleError

    for name in (tag.replace("-", "_"), re.split("[-_]", tag)[0]):
        with suppress(ValueError, UnknownLocaleError):
            return Locale.parse(name)
    return None


def _plain_figure(figure: str, tag: str) -> str | None:
    from babel.numbers import get_decimal_symbol, get_group_symbol, parse_decimal

    own = _locale(tag)
    marks = {get_decimal_symbol(own), get_group_symbol(own)} if own else set()
    if own and marks >= set(re.findall("[.,]", figure)):
        with suppress(ValueError, ArithmeticError):
            return f"{parse_decimal(figure, own, strict=True):f}"
    # Models often write a figure as another language would, which is clear if only one way fits.
    readings = []
    for other in ("en", "de"):
        with suppress(ValueError, ArithmeticError):
            readings.append(parse_decimal(figure, other, strict=True))
    return f"{readings[0]:f}" if len(readings) == 1 else None


@lru_cache(maxsize=64)
def _number_words(language: Language) -> tuple[list[int], re.Pattern[str]]:
    entries = [pair for table in language.tables for pair in enumerate(table.numbers.split())]
    groups = "|".join(f"({word.replace('_', ' ')})" for _, word in entries) or "(?!)"
    pattern = re.compile(rf"(?<![\w-])(?:{groups})(?![\w-])", re.IGNORECASE)
    return [value for value, _ in entries], pattern


def _han_digits(numeral: re.Match[str]) -> str:
    digits = numeral[0].translate(str.maketrans(_HAN))
    if numeral[0] == "零" and numeral.string.startswith("下", numeral.end()):
        return numeral[0]
    return re.sub(r"(?<!\d)(?=[十百千](?!分之))(?<![十百千](?=万))", "1", digits)


@lru_cache(maxsize=64)
def _scales(language: Language) -> dict[str, int]:
    """A pattern for each word such as "Mio." or "万", and what it multiplies by."""
    words: dict[str, int] = {}
    for locale in filter(None, map(_locale, (*reversed(language.tags), language.locale))):
        for by_plural in locale.compact_decimal_formats.values():
            for power, form in (each for forms in by_plural.values() for each in forms.items()):
                word = re.sub(r"[0'.]", "", form.pattern).strip()
                # Other single letters are more often units, as N and K are.
                if word and " " not in word and (word in "kM" or not re.fullmatch("[A-Z]", word)):
                    words[word] = int(power) // 10 ** max(form.pattern.count("0") - 1, 0)
    # In Korean, 조각 is a piece and 만큼 is "as much as".
    ends = r"(?![^\W\d_ぁ-힣]|[각큼])(?:\.(?= \w))?"
    scales = {
        f"(?-i:{word})" if len(word) < 3 else word: words[word]
        for word in sorted(words, key=len, reverse=True)
    }
    scales |= {word: value for table in language.tables for word, value in table.scales}
    return {f"(?:{word}){ends}": value for word, value in scales.items()}


def _multiplied(numeral: str, language: Language) -> str:
    """Each scale multiplies the smaller terms before it, as in 1億2千万."""
    scales = _scales(language)
    values = list(scales.values())
    parts = language.pattern("|".join([*(f"({scale})" for scale in scales), _NUMBER]))
    terms: list[Decimal] = []
    scale = 1
    for part in parts.finditer(numeral):
        if part.lastindex:
            scale, smaller = values[part.lastindex - 1], terms.pop()
            while terms and terms[-1] < scale:
                smaller += terms.pop()
            terms.append(smaller * scale)
        else:
            # In Chinese, 3万5 is short for 3万5千.
            is_short = language.tags[0] == "zh" and len(part[0]) == 1 and part.end() == len(numeral)
            terms.append(Decimal(part[0]) * (scale // 10 if is_short else 1))
    return f"{sum(terms, Decimal()).normalize():f}"


@lru_cache(maxsize=64)
def unit_words(language: Language) -> frozenset[str]:
    """The words of common units and currencies, for a language whose other words are unknown."""
    from babel.numbers import get_currency_name, get_currency_symbol, get_territory_currencies
    from babel.units import format_unit

    if (locale := _locale(language.locale)) is None:
        return frozenset()
    from babel.core import get_global, parse_locale

    home = parse_locale(get_global("likely_subtags").get(locale.language, "en_US"))[1]
    currencies = ["USD", "EUR", *get_territory_currencies(locale.territory or home or "US")]
    units = "meter kilometer centimeter gram kilogram liter second minute hour day week month year"
    names = [get_currency_symbol(code, locale) for code in currencies]
    for count in (1, 2, 5, 20):
        names += [get_currency_name(code, count, locale) for code in currencies]
        for unit in units.split():
            names += [format_unit(count, unit, width, locale=locale) for width in ("long", "short")]
    return frozenset(re.findall(r"[^\s\d.]+", " ".join(names).lower()))
