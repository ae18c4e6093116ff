"""The two ways in which the judge reads text: as English, and without regard to language."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pytest_verdict.judges.local import asides, english, multilingual
from pytest_verdict.judges.local.english import AUXILIARY


class Reading(NamedTuple):
    readable: Callable[[str], str]
    # What texts are compared by.
    terms: Callable[[str], list[str]]
    # Those of them that say something when the passages lack them.
    telling_terms: Callable[[str], list[str]]
    figures: Callable[[str], list[str]]
    without_asides: Callable[[str], str]
    # Whether it is too little to be a sentence.
    is_fragment: Callable[[str], bool]
    # A bare reply. The group `yes` is set if it agrees.
    yes_or_no: re.Pattern[str]
    # A question that takes such a reply. Its group is what a yes would assert.
    closed_question: re.Pattern[str]
    # A lead-in that is no sentence without what follows it.
    incomplete: re.Pattern[str]


_VERB = re.compile(rf"\b(?:{AUXILIARY}|cannot|\w+n't)\b", re.IGNORECASE)
_YES = "yes|yeah|yep|sure|of course|absolutely|certainly"
_NO = "no|nope|(?:unfortunately|sadly|I'm afraid),? not?"
_TAG = rf"(?:,? (?:I|we|you|it|they|there) (?:{AUXILIARY}|ca|wo)(?:n't| ?not)?)?\W*"

ENGLISH = Reading(
    english.readable,
    english.terms,
    english.terms,
    lambda text: english.terms(" ".join(re.findall(r"\d[\d,.]*", text))),
    asides.without_asides,
    lambda text: len(text.split()) <= 5 and not _VERB.search(text),
    yes_or_no=re.compile(rf"(?:(?P<yes>{_YES})|{_NO}){_TAG}", re.IGNORECASE),
    closed_question=re.compile(rf"(?:.*, )?{AUXILIARY} (.+?)[ ?.!]*+", re.IGNORECASE),
    incomplete=re.compile(
        r"^(?:here|below)(?:'s| is| are)\b|\b(?:as follows|the following|these steps)\b"
        r"|\b(?:is|are|to|includes?|need)$",
        re.IGNORECASE,
    ),
)

_OTHER_YES = "はい(?:、(?:そうです|できます|可能です))?|是的?|可以|네|예|ja|oui|s[íìi]|sim|да"
_OTHER_NO = "いいえ(?:、(?:違います|できません))?|不是?|不可以|아니요|(?:leider )?nein|non|não|нет"

ANY_LANGUAGE = Reading(
    multilingual.readable,
    multilingual.terms,
    multilingual.telling_terms,
    multilingual.figures,
    asides.without_asides_in_any_language,
    lambda text: len(text.split()) <= 3 and (text.isascii() or multilingual.width(text) <= 14),
    yes_or_no=re.compile(
        rf"¡?(?:(?P<yes>{_YES}|{_OTHER_YES})|{_NO}|{_OTHER_NO}){_TAG}", re.IGNORECASE
    ),
    closed_question=re.compile(r"¿?(.+?)(?:[か吗嗎][ ?。]*+| ?\?++)"),
    incomplete=re.compile(""),
)
