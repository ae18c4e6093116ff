"""Which language a reply is in, and that language's table as patterns."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from pytest_verdict.core.words import NUMBER_WORDS
from pytest_verdict.graders.languages.tables import COMMON, READ, Table
from pytest_verdict.graders.languages.unread import UNREAD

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
_NEUTRAL = re.compile(r"(?i:(?:the )?(?:final |correct )?answer(?: is)?)|\b(?:L[aeo]s?|El) [A-Z]")
_INFLECTED = re.compile(r"\b[A-Za-z][a-z]{2,20}(?:[^aiou\W]s|ed|ing|ly)\b|['’](?:s|d|ll|t)\b")
_WORD = re.compile(r"(?<![\\\w])(?:[^\W\d_]{2,}+(?!-[a-z]{4})|[àèé]\b)|(?<=\d)[^\W\d_]{3,}")
_SCRIPTS = {"ko": "가-힣", "ja": "ぁ-ヿｦ-ﾟ", "zh": "㐀-鿿", "th": "ก-๛", "hi": "ऀ-ॿ"}
_UNSPACED = re.compile(f"[{''.join(_SCRIPTS.values())}]")
_FOREIGN_ANSWER = re.compile(rf"答[え案]|正解|정답|\d ?{_UNSPACED.pattern}")
_LEADING_WORD = re.compile(r"[\W_]*(?![a-z]+[(\d^])[A-Za-z]{2,}[^:=\d\\]*(?:\d|\b[A-J]\b)")
# Not between two letters of a script that parts its words with spaces.
_LETTER = "(?-i:[A-Za-zÀ-ÖØ-ۿḀ-ỿ])"
_EDGE = f"(?:(?<!{_LETTER})|(?!{_LETTER}))"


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
