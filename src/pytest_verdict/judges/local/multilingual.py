"""Text in any language as the multilingual model reads it, and the pieces it is compared by."""

import re
import unicodedata
from decimal import MAX_EMAX, Decimal, localcontext

from pytest_verdict.judges.local.english import without_markup

_CITATION = re.compile(r"\[\^?\d{1,3}\]")
# As in "以下の通りです。", which does the work of a colon.
_AS_FOLLOWS = re.compile(
    r"、?(?:主に)?(?:以下|次|下記)の(?:通り|とおり|よう|\d*つ?の?[点理])[^、。]{0,20}。$"
)
_SIGNS = str.maketrans(
    {"’": "'", "✓": " yes ", "✔": " yes ", "✗": " no ", "✘": " no ", "❌": " no "}
)

_POWERS = {1: "十", 2: "百백", 3: "千천", 4: "万萬만", 8: "億亿억", 12: "兆"}
_SCALES = {scale: power for power, scales in _POWERS.items() for scale in scales}
_SCALE = f"[{''.join(_SCALES)}]"
_WHOLE = r"\d{1,3}(?:[., ']\d{3}(?!\d))+|\d+"
_NUMBER = rf"(?:{_WHOLE})(?:[.,]\d+)?"
_FIGURE = re.compile(rf"{_NUMBER}(?:{_SCALE}{{1,2}}{_NUMBER}){{0,6}}{_SCALE}{{0,2}}")
_PART = re.compile(rf"(?P<whole>{_WHOLE})(?:[.,](?P<fraction>\d+))?|{_SCALE}")

_HAN_DIGITS = str.maketrans("〇零一二两三四五六七八九", "001223456789")
_HAN = "〇零一二两三四五六七八九十百千"
# Han numerals are also parts of words, so they count only before a unit. 一 is mostly "a", 十分 is
# "enough", and 数十 is "dozens".
_HAN_NUMBER = re.compile(
    rf"(?<![\d{_HAN}万萬億亿兆数數何几幾])"
    rf"(?:[{_HAN}][{_HAN}万萬億亿兆]{{1,20}}+(?=[人名分割])|(?!一[^{_HAN}万萬億亿兆])"
    rf"[{_HAN}][{_HAN}万萬億亿兆]{{0,20}}+(?=[円元日天年月時秒歳岁倍件%]|週間|営業日|[かカヶ个]月|ドル|小时))"
)
_GRAM, _WIDE_GRAM = 4, 2


def readable(text: str) -> str:
    """One line without markup, citations or emoji, and with full-width forms made plain."""
    text = _CITATION.sub("", without_markup(unicodedata.normalize("NFKC", text))).translate(_SIGNS)
    text = "".join(c for c in text if c == "°" or unicodedata.category(c) not in {"So", "Cs"})
    # The model takes 五千円 for 500円.
    text = _HAN_NUMBER.sub(lambda found: _spelt(found[0].translate(_HAN_DIGITS)), text)
    return _AS_FOLLOWS.sub(":", " ".join(text.split()))


def width(text: str) -> int:
    """Its length, with a character that is a syllable or a word counted twice."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in text)


def figures(text: str) -> list[str]:
    """Its numbers, spelt alike whether they were `30.000`, `30,000` or `3万`."""
    return [*map(_spelt, _FIGURE.findall(text))]


def _spelt(figure: str) -> str:
    """Each scale multiplies the smaller terms before it, as in 1億2千万."""
    terms: list[Decimal] = []
    with localcontext(prec=len(figure) + 200, Emax=MAX_EMAX):
        follows_digits = False
        for part in _PART.finditer(figure):
            if part["whole"]:
                digits = re.sub(r"\D", "", part["whole"])
                terms.append(Decimal(f"{digits}.{part['fraction'] or 0}"))
            else:
                scale = 10 ** _SCALES[part[0]]
                smaller = [terms.pop()] if follows_digits else []
                while terms and terms[-1] < scale:
                    smaller.append(terms.pop())
                terms.append(sum(smaller or [Decimal(1)], Decimal()) * scale)
            follows_digits = bool(part["whole"])
        number = format(sum(terms, Decimal()), "f")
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
