"""Text in any language as the multilingual model reads it, and the pieces it is compared by."""

import re
import unicodedata
from decimal import Decimal

from pytest_verdict.judges.local.english import without_markup

_CITATION = re.compile(r"\[\^?\d{1,3}\]")
# As in "以下の通りです。", which does the work of a colon.
_AS_FOLLOWS = re.compile(
    r"、?(?:主に)?(?:以下|次|下記)の(?:通り|とおり|よう|\d*つ?の?[点理])[^、。]{0,20}。$"
)
_SIGNS = str.maketrans(
    {"’": "'", "✓": " yes ", "✔": " yes ", "✗": " no ", "✘": " no ", "❌": " no "}
)

_SCALES = {"千": 3, "천": 3, "万": 4, "萬": 4, "만": 4, "億": 8, "亿": 8, "억": 8, "兆": 12}
_FIGURE = re.compile(
    r"(?P<whole>\d{1,3}(?:[., ']\d{3}(?!\d))+|\d+)(?:[.,](?P<fraction>\d+))?"
    rf"(?P<scale>[{''.join(_SCALES)}]{{0,2}})"
)
_GRAM, _WIDE_GRAM = 4, 2


def readable(text: str) -> str:
    """One line without markup, citations or emoji, and with full-width forms made plain."""
    text = _CITATION.sub("", without_markup(unicodedata.normalize("NFKC", text))).translate(_SIGNS)
    text = "".join(c for c in text if c == "°" or unicodedata.category(c) not in {"So", "Cs"})
    return _AS_FOLLOWS.sub(":", " ".join(text.split()))


def width(text: str) -> int:
    """Its length, with a character that is a syllable or a word counted twice."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in text)


def figures(text: str) -> list[str]:
    """Its numbers, spelt alike whether they were `30.000`, `30,000` or `3万`."""
    return [_spelt(found) for found in _FIGURE.finditer(text)]


def _spelt(figure: re.Match[str]) -> str:
    digits = re.sub(r"\D", "", figure["whole"])
    power = sum(_SCALES[scale] for scale in figure["scale"])
    number = format(Decimal(f"{digits}.{figure['fraction'] or 0}e{power}"), "f")
    return number.rstrip("0").rstrip(".") if "." in number else number


def terms(text: str) -> list[str]:
    """Its numbers and short runs of letters, which need no dictionary or stemmer."""
    found = figures(text)
    spaced = "".join(c if unicodedata.category(c)[0] in "LM" else " " for c in text.casefold())
    for wide, narrow in re.findall(r"([\u3005-\ud7af]+)|([^ \u3005-\ud7af]+)", spaced):
        word, size = (wide, _WIDE_GRAM) if wide else (f" {narrow} ", _GRAM)
        found += [word[at : at + size] for at in range(max(1, len(word) - size + 1))]
    return found


def telling_terms(text: str) -> list[str]:
    """Without runs of hiragana, which are grammar and change with the politeness of a sentence."""
    return [term for term in terms(text) if not re.fullmatch("[ぁ-ゟ]+", term)]
