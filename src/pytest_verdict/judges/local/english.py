"""Text as the model can read it, and the words and numbers that it is compared by."""

import html
import re
import unicodedata
from functools import lru_cache

from pytest_verdict.core.words import NUMBER_WORDS

AUXILIARY = "(?:is|are|was|were|do|does|did|has|have|can|could|will|would|should|may|must)"

_LINK = re.compile(r"!?\[([^][]{1,200})\]\(([^()\s]{1,500})\)")
_MARKUP = re.compile(r"\*{1,3}(?=\S)|(?<=\S)\*{1,3}|__|`|</?(?:[abipu]|br|em|li|strong|[ou]l) ?/?>")
# What the model's vocabulary lacks would reach it as one and the same unknown token.
_SPELT = str.maketrans(
    {"<": " less than ", ">": " more than ", "≤": " at most ", "≥": " at least ", "≠": " is not "}
    | {"~": " about ", "≈": " about ", "×": " x ", "−": "-", "⁄": "/", "{": "(", "}": ")"}
    | {"’": "'", "‘": "'", "“": '"', "”": '"', "¥": " yen ", "₹": " rupees ", "¢": " cents "}
    | {"✓": " yes ", "✔": " yes ", "✗": " no ", "✘": " no ", "❌": " no "}
)
_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_NO_CENTS = re.compile(r"(?<=\d)\.00(?![.,]?\d)")
_AFTERNOON = re.compile(r"(?<![\d:])(1[3-9]|2[0-3]):([0-5]?\d)(?![\d:])")
_KEY = re.compile(r"""["'](\w{1,60})["']: ?(?:(true|false|null|none)\b)?""", re.IGNORECASE)
_WITHIN_KEY = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_VALUES = {"true": "yes", "false": "no", "null": "unknown", "none": "unknown", "": ""}
_ARROW = re.compile(r"[-=]>")

_WORD = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?|[^\W\d_]+(?:'[a-z]+)?")
_TENS = "|".join(word for word, value in NUMBER_WORDS.items() if value >= 20)
_DIGITS = "|".join(word for word, value in NUMBER_WORDS.items() if 1 <= value <= 9)
_COMPOUND = re.compile(rf"\b({_TENS})[- ]({_DIGITS})\b")
_FUNCTION_WORDS = """a about above after again all also although am among an and another any are
    around as at be because been before being between both but by can cannot could despite did do
    does doing down due during each either even for from further had has have having he her here
    him his how however i if in including into is it its itself just like many may me might more
    most much must my no nor not now of off on once one only onto or other our out over own per same
    several shall she should since so some still such than that the their them themselves then there
    these they this those though through thus to too under until up upon us various very via was we
    well were what when where whereas whether which while who whom whose why will with within
    without would yes yet you your st nd rd th"""
_STOP_WORDS = frozenset(_FUNCTION_WORDS.split())


def readable(text: str) -> str:
    """One line without markup, accents or emoji, and with signs spelt out."""
    text = _AFTERNOON.sub(_on_both_clocks, _NO_CENTS.sub("", without_markup(text)))
    text = unicodedata.normalize("NFKD", _FRACTION.sub(" ", _ARROW.sub(" to ", text)))
    if not text.isascii():
        text = "".join(filter(_is_read, text.translate(_SPELT)))
    return " ".join(text.translate(_SPELT).split())


def without_markup(text: str) -> str:
    """Markdown, HTML and the keys of JSON as plain words."""
    text = _MARKUP.sub("", _LINK.sub(r"\1 (\2)", html.unescape(text)))
    return _KEY.sub(_field_in_words, text)


def _field_in_words(field: re.Match[str]) -> str:
    return f"{_WITHIN_KEY.sub(' ', field[1])}: {_VALUES[(field[2] or '').lower()]}"


def _on_both_clocks(time: re.Match[str]) -> str:
    return f"{time[0]} ({int(time[1]) - 12}:{time[2]:0>2} pm)"


def _is_read(character: str) -> bool:
    return character == "°" or unicodedata.category(character) not in {"Mn", "So", "Sk", "Cf", "Cs"}


def is_foreign(character: str) -> bool:
    return character.isalpha() and "LATIN" not in unicodedata.name(character, "")


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning, and the numbers, however they were written."""
    text = _COMPOUND.sub(
        lambda found: str(NUMBER_WORDS[found[1]] + NUMBER_WORDS[found[2]]), text.lower()
    )
    return [term for word in _WORD.findall(text) if (term := _term(word))]


@lru_cache(maxsize=50_000)
def _term(word: str) -> str:
    if word[0].isdecimal():
        whole, _, decimals = word.replace(",", "").partition(".")
        return f"{whole.lstrip('0') or 0}.{decimals.rstrip('0')}".rstrip(".")
    if word.endswith("n't") or (word := word.partition("'")[0]) in _STOP_WORDS:
        return ""
    return str(NUMBER_WORDS[word]) if word in NUMBER_WORDS else _stem(word)


def _stem(word: str) -> str:
    from snowballstemmer import stemmer

    return str(stemmer("english").stemWord(word))
