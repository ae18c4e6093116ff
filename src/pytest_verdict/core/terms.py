"""The words and numbers of a text, for telling roughly what two texts have in common."""

import re
import unicodedata

from pytest_verdict.core.words import NUMBER_WORDS

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f"
# Words, and pairs of letters in the scripts that put no space between them.
_TERM = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W{_UNSPACED}]{{2,}})")


def terms(text: str) -> set[str]:
    return {pair or word for pair, word in _TERM.findall(text.casefold())}


def numbers_in(text: str) -> set[int]:
    """Every run of digits, and each number that is a word or a character such as 五."""
    digits = {int(run) for run in re.findall(r"\d{1,18}", text)}
    words = {NUMBER_WORDS[word] for word in terms(text) & NUMBER_WORDS.keys()}
    return digits | words | {int(unicodedata.numeric(c)) for c in set(text) if c.isnumeric()}
