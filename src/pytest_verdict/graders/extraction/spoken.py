"""Arithmetic that is said in words, so that "7 squared" is not read as 7."""

import re
from collections.abc import Callable

_NUMBER = r"(?<![\d.,])(\d{1,9}(?:\.\d{1,9})?)(?![.,]?\d)"
# Nothing is counted after it, as it is in "48 squared units" or "$30 over 8 weeks".
_ALONE = r"(?! (?!(?:is|equals|or|which)\b)[a-z])"
_CHANCE = r"(\b(?:probability|chance|fraction)\b.{0,80}\bis \d{1,9})"
_PLACES = {"ten": 10, "hundred": 100, "thousand": 1000}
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
    rf"{_NUMBER} (ten|hundred|thousand)ths?\b{_ALONE}": (
        lambda said: f"{said[1]}/{_PLACES[said[2].lower()]}"
    ),
    r"(?<=\d) dollars?,? (?:and )?(\d\d?) cents?\b": lambda said: f".{said[1]:0>2} dollars",
}
_PATTERNS = {re.compile(words, re.IGNORECASE): symbols for words, symbols in _SAYINGS.items()}


def in_symbols(text: str) -> str:
    """`text`, whose numbers are in digits already, with its operations in symbols too."""
    for words, symbols in _PATTERNS.items():
        text = words.sub(symbols, text)
    return text
