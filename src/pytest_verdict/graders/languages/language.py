"""Which language a reply is in, its words as patterns, and its numbers as plain digits.

The words are in `tables.py`. Number formats, scales and units are the CLDR's.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from pytest_verdict.core.words import NUMBER_WORDS
from pytest_verdict.graders.grader import regex
from pytest_verdict.graders.languages.tables import COMMON, READ, UNREAD, Table

if TYPE_CHECKING:
    from babel import Locale

_TABLES = READ | UNREAD
_SIGNS = {tag: frozenset(table.signs.split()) for tag, table in _TABLES.items()}
_ANY_SIGN = frozenset().union(*_SIGNS.values())
_ENGLISH = frozenset(NUMBER_WORDS).union(
    """the an is are was were be been it its this that these those there they he she we you his her
    their my of to in on at by for from with as and or but so if not no yes has have had do does
    did will would can could should must may might than then which what who how all each per
    only also about around over under up out into more less most least total sum result value
    option choice because since therefore thus hence maybe perhaps just get got make made need
    think say go pick choose select best right wrong left final correct equal half twice minus
    negative square root hundred thousand million billion percent cost profit number wait sorry
    none both either neither let me ok sure well after before now here again die bin sin con ma
    am um err er van war hat plus den son ans usd eur gbp inr rs approx circa output mean
    average ate ran won lost sold bought spent paid took gave saw went found kept pay take give
    add buy sell use see read try set area price count age time year day planet letter""".split()  # noqa: SIM905
)
_FOREIGN_SIGNS = frozenset(sign for sign in _ANY_SIGN - _ENGLISH if len(sign) > 1)
_ONLY_LETTERS = {code: chr(code) if chr(code).isalpha() else " " for code in range(128)}
# These show nothing: the cue that prompts ask for in any language, and the article of a name.
_NEUTRAL = regex(r"(?i:(?:the )?(?:final |correct )?answer(?: is)?)|\b(?:L[aeo]s?|El) [A-Z]")
_INFLECTED = regex(r"\b[A-Za-z][a-z]{2,20}(?:[^aiou\W]s|ed|ing|ly)\b|['’](?:s|d|ll|t)\b")
_WORD = regex(r"(?<![\\\w])(?:[^\W\d_]{2,}+(?!-[a-z]{4})|[àèé]\b)|(?<=\d)[^\W\d_]{3,}")
_SCRIPTS = {"ko": "가-힣", "ja": "ぁ-ヿｦ-ﾟ", "zh": "㐀-鿿", "th": "ก-๛", "hi": "ऀ-ॿ"}
_UNSPACED_LETTER = f"[{''.join(_SCRIPTS.values())}]"
_UNSPACED = regex(_UNSPACED_LETTER)
_FOREIGN_ANSWER = regex(rf"答[え案]|正解|정답|\d ?{_UNSPACED_LETTER}")
_LEADING_WORD = regex(r"[\W_]*(?![a-z]+[(\d^])[A-Za-z]{2,}[^:=\d\\]*(?:\d|\b[A-J]\b)")
# Not between two letters of a script that parts its words with spaces.
_LETTER = "(?-i:[A-Za-zÀ-ÖØ-ۿḀ-ỿ])"
_EDGE = f"(?:(?<!{_LETTER})|(?!{_LETTER}))"

# A thousands separator in one language, and a decimal mark in another.
AMBIGUOUS = regex(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![.,]?\d)")
_WIDE = regex("[\u3000！-ﾟ￠-￦]+")
_FIGURE = regex(r"(?<![\d.,])\d{1,24}(?:[.,]\d{1,24}){1,8}(?![.,]?\d)")
_SPACED = regex(r"(?<![\d.,])(?<!\d )\d{1,3}(?:(?:[ \xa0\u2009\u202f']|\\,)\d{3}){1,8}(?!\d)")
_NUMBER = r"(?<![\d.])\d{1,24}(?:\.\d{1,24})?(?!\d)"
_MARKED = regex(rf"[*⟪$「]{{1,4}}({_NUMBER})[*⟫$」]{{1,4}}")
_HAN = dict(zip("〇零一二两兩三四五六七八九", "0012223456789", strict=True))
# Han numerals are also parts of words, so they count only before a counter or the end of a word.
_HAN_NUMBER = regex(
    rf"(?<![\d第唯统統同万])(?!一[^\W十百千万萬億亿分で点點]|[千百][^\W一二三四五六七八九十百千万萬億亿零で円元个個人]"
    rf"|十分(?![之の]))[{''.join(_HAN)}十百千][{''.join(_HAN)}十百千万萬億亿兆]{{0,20}}+"
    r"(?![^\Wぁ-ヿ个個円元人本枚歳岁歲年月日天回次乗倍度只件台匹冊名分点點割成或和到至米秒時小块多以未])"
)


class Language(NamedTuple):
    """`tags` name its tables, and `locale` its number format. Both are empty if it is unknown."""

    tags: tuple[str, ...] = ()
    locale: str = ""

    @property
    def is_read(self) -> bool:
        return bool(self.tags) and self.tags[0] in READ

    @property
    def tables(self) -> list[Table]:
        return [_TABLES[tag] for tag in self.tags if tag in _TABLES]

    def pattern(self, template: str) -> re.Pattern[str]:
        """`template` compiled, with the tables' entry in the place of each `<name>`."""
        return _compiled(self, template)

    def qualifies(self, text: str) -> bool:
        """Whether `text` holds a denial or a doubt."""
        return bool(self.pattern("<denial>|<doubt>").search(text))


@lru_cache(maxsize=1024)
def _compiled(language: Language, template: str) -> re.Pattern[str]:
    def entry(name: re.Match[str]) -> str:
        lines = (getattr(table, name[1]).splitlines() for table in (*language.tables, COMMON))
        either = "|".join(
            line.strip() if at else line for each in lines for at, line in enumerate(each)
        )
        return f"(?:{_EDGE}(?:{either or '(?!)'}){_EDGE})"

    for shorthand, meaning in (
        ("<cue>", r"(?:<answer>|<result>)[*】\]]{0,2}(?:<copula>\*{0,2} ?:?| ?[:=]|(?<=】))"),
        ("~", r"(?:[\s:*⟪「『\"“«(\[$€£¥₩≈]|<fillers>){0,12}"),
    ):
        template = re.sub(r"<(chosen|bound)>", entry, template).replace(shorthand, meaning)
    return re.compile(re.sub(r"(?<!P)<([a-z]+)>", entry, template), re.IGNORECASE)


@cache
def named(tag: str | None) -> Language | None:
    """The language of a tag such as `de-CH`, unless that is English."""
    base = re.split("[-_]", (tag or "en").lower())[0]
    return None if base == "en" else Language((base,), str(tag))


def shows_english(text: str) -> bool:
    words = _WORD.findall(text.lower())
    return "answer" in words or not _ENGLISH.isdisjoint(words)


def language_of(text: str, given: str | None, quoted: Iterable[str] = ()) -> Language | None:
    """The language in which `text` ends, or None for English. `given` decides if its words do not.

    `quoted` are texts, such as the options, that show nothing of the reply's own language.
    """
    tail = text[-600:]
    if tail.isascii() and not given:  # Most replies are plainly English, and must stay cheap.
        words = set(tail.lower().translate(_ONLY_LETTERS).split())
        if words.isdisjoint(_FOREIGN_SIGNS) and not words.isdisjoint(_ENGLISH):
            return None
    for each in sorted(quoted, key=len, reverse=True):
        if len(each) > 1 or not each.isascii():
            tail = tail.replace(each, " 0 ;")
    stated = named(given)
    tags = _shown(tail.rpartition("\n")[2], stated, alone=True) or _shown(tail, stated)
    if tags is not None:
        is_stated = stated and (stated.tags[0] in tags or not tags)
        locale = stated.locale if stated and is_stated else "".join(tags[:1])
        return Language(tags or (stated.tags if stated and not stated.is_read else ()), locale)
    if stated:
        return None if shows_english(_NEUTRAL.sub("", tail)) else stated
    is_unknown = not given and _LEADING_WORD.match(tail) and not shows_english(tail)
    return Language() if is_unknown and not _INFLECTED.search(tail) else None


def _shown(text: str, stated: Language | None, *, alone: bool = False) -> tuple[str, ...] | None:
    """The tables that the words point to: none for an unknown language, and None for English."""
    written = _WORD.findall(_NEUTRAL.sub("", text))
    words = [word.lower() for word in written]
    foreign = sum(
        word not in _ENGLISH and (word in _ANY_SIGN or _is_foreign(as_written))
        for word, as_written in zip(words, written, strict=True)
    )
    unspaced = 0 if text.isascii() else len(_UNSPACED.findall(text))
    if not foreign and not unspaced:
        return None
    english = sum(word in _ENGLISH and word not in _ANY_SIGN for word in words)
    if unspaced and (_FOREIGN_ANSWER.search(text) or (not alone and unspaced >= 2 * english)):
        tag = next(tag for tag, letters in _SCRIPTS.items() if re.search(f"[{letters}]", text))
        if tag != "zh":
            return (tag,)
        # With no kana, it may still be Japanese. One line is too little to tell.
        return None if alone and not _FOREIGN_ANSWER.search(text) else ("zh", "ja")
    if foreign < max(english, 1) or (alone and (english or foreign < 2)):
        return None
    preferred = stated.tags[0] if stated else ""
    counts = {tag: sum(word in signs for word in words) for tag, signs in _SIGNS.items()}
    best = max(counts, key=lambda tag: (counts[tag], tag == preferred))
    if counts[best] and not _ENGLISH.issuperset(_SIGNS[best].intersection(words)):
        return (best,)
    return () if foreign > english else None


def _is_foreign(word: str) -> bool:
    """Whether its letters are not English, and it is no name, plural or symbol such as `πr`."""
    if word.isascii() or _UNSPACED.search(word):
        return False
    is_latin = any(map(str.isascii, word))
    return not is_latin or (word.islower() and not re.search(r"[µ²³Ͱ-Ͽ]|..s\Z", word))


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
    scale = "|".join(_scales(language))
    # A scale counts though it stands outside the number's box or bold type.
    marked = language.pattern(rf"(?<=\d)([*⟫$」]{{1,4}})((?: ?(?:{scale})){{1,3}})")
    text = marked.sub(r"\2\1", text)
    scaled = rf"(?:{_NUMBER}(?: ?(?:{scale})){{1,3}}(?: (?=\d))?){{1,6}}(?:\d{{1,4}}(?![\d.]\d))?"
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
    scales |= {word: value for table in (*language.tables, COMMON) for word, value in table.scales}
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
            is_last_digit = len(part[0]) == 1 and part.end() == len(numeral)
            is_short = is_last_digit and language.tags[:1] == ("zh",)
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
