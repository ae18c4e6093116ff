"""Which language a text is in, as far as choosing a model and comparing words need to know."""

import re
import threading
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from pytest_verdict.core.errors import JudgeError
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.text import one_line
from pytest_verdict.core.words import suite_language
from pytest_verdict.judges.local.multilingual import width

# Those of CC100, on which the multilingual model was trained.
_LANGUAGES = """af am ar as az be bg bn br bs ca cs cy da de el en eo es et eu fa ff fi fr fy ga gd
    gl gn gu ha he hi hr ht hu hy id ig is it ja jv ka kk km kn ko ku ky la lg li ln lo lt lv mg mk
    ml mn mr ms my ne nl no om or pa pl ps pt qu rm ro ru sa sc sd si sk sl so sq sr ss su sv sw ta
    te th tl tn tr ug uk ur uz vi wo xh yi yo zh zu nb nn fil"""
_SCRIPTS = """LATIN CYRILLIC GREEK ARABIC HEBREW DEVANAGARI BENGALI GURMUKHI GUJARATI ORIYA TAMIL
    TELUGU KANNADA MALAYALAM SINHALA THAI LAO MYANMAR KHMER GEORGIAN ARMENIAN ETHIOPIC HANGUL CJK"""
# Close relatives, to which the classifier gives much plain English and Spanish.
_MISTAKEN_FOR = {"pcm": "en", "ext": "es", "an": "es", "gl": "es"}
_KANA = {"HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"}
# Common in English and rare as words of any other language, so most English needs no classifier.
_ENGLISH = re.compile(
    r"\b(?:the|and|with|within|that|this|these|you|your|our|they|their|from|which|what|how|when"
    r"|were|been|have|would|should|not|it|its|can|cannot|does|is an?|\w+n't|are)\b"
)
_NOT_WORDS = re.compile(r"\S*[\d_/@=]\S*|`[^`]*`")
_SAMPLE = 2000
# A name, a term or a user's "はい" is shorter than this, in columns and in words.
_SENTENCE_WIDTH, _SENTENCE_WORDS = 11, 4

_loading = threading.Lock()


class Language(NamedTuple):
    script: str
    # Empty when the text is too short to tell, or is made of names and data.
    code: str = ""

    @property
    def may_be_english(self) -> bool:
        return self.may_be(Language("LATIN", "en"))

    def may_be(self, other: "Language") -> bool:
        return all(a == b or not a or not b for a, b in zip(self, other, strict=True))


def language_of(text: str) -> Language:
    found = _detect(text[:_SAMPLE])
    if found == Language("LATIN") and (declared := _declared()):
        return Language("LATIN", declared)
    return found


def first_not_in_english(text: str, passages: Sequence[str] = ()) -> str | None:
    """The text, a sentence of it or a passage, if the English model could not read that."""
    if not language_of(text).may_be_english:
        return text
    parts = [*(sentence.text for sentence in split_sentences(text)), *passages]
    return next((part for part in parts if _is_foreign_sentence(part)), None)


def require_known_language(text: str, passages: Sequence[str]) -> None:
    """Refuse what the multilingual model was never trained on."""
    for part in (text, *filter(_is_foreign_sentence, passages)):
        script, code = language_of(part)
        if script not in ["", *_SCRIPTS.split()] or code not in ["", *_LANGUAGES.split()]:
            raise JudgeError(
                f'The embedded judge cannot read the language of "{one_line(part, 40)}" '
                f"({code or script.title()}).",
                remedy="Choose a chat judge with --evals-judge PROVIDER:MODEL.",
            )


def _declared() -> str:
    return re.split("[-_]", suite_language.get() or "")[0].lower()


def _is_foreign_sentence(text: str) -> bool:
    is_long = len(text.split()) >= _SENTENCE_WORDS
    if not is_long and text.isascii():
        return False
    found = _detect(text[:_SAMPLE])
    if found.script != "LATIN":
        is_long = width("".join(filter(str.isalpha, text[:_SAMPLE]))) >= _SENTENCE_WIDTH
    return is_long and not found.may_be_english


@lru_cache(maxsize=1024)
def _detect(text: str) -> Language:
    text = unicodedata.normalize("NFKC", text)
    scripts: Counter[str] = Counter()
    for letter, times in Counter(filter(str.isalpha, text)).items():
        # A wide character is a syllable or a word.
        scripts[unicodedata.name(letter, "CJK").split()[0]] += times * width(letter)
    has_kana = bool(_KANA & scripts.keys())
    scripts["CJK"] += sum(scripts.pop(name, 0) for name in _KANA)
    words = _NOT_WORDS.sub(" ", text).split()
    is_english = 12 * len(_ENGLISH.findall(text.lower())) >= max(len(words), 1)
    # Other scripts borrow product names freely, and Latin letters say less each.
    latin = scripts.pop("LATIN", 0)
    script, size = scripts.most_common(1)[0]
    if size > latin / (1 if is_english else 3):
        if script != "CJK":
            return Language(script)
        # A Japanese heading may have no kana, but a sentence has.
        return Language(script, "ja" if has_kana else "zh" if size > _SENTENCE_WIDTH else "")
    if not latin:
        return Language("")
    if is_english:
        return Language("LATIN", "en")
    # Names are the same in every language.
    is_prose = len(words) > 1 and any(word.islower() for word in words)
    return Language("LATIN", _classify(" ".join(words)) if is_prose else "")


def _classify(text: str) -> str:
    with _loading:
        classifier = _classifier()
    chances: defaultdict[str, float] = defaultdict(float)
    for code, chance in classifier.rank(text):
        chances[_MISTAKEN_FOR.get(code, code)] += chance
    best = max(chances, key=chances.__getitem__)
    # Short text is often put down to a rare language, so that takes near certainty.
    if chances[best] < 0.98:
        best = max(_LANGUAGES.split(), key=chances.__getitem__)
    if chances["en"] > 0.5:
        return "en"
    return best if chances[best] > max(0.2, 20 * chances["en"]) and best != "zxx" else ""


@cache
def _classifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
