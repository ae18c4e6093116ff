"""Answers that are text, lists or JSON. JSON is found and unwrapped, but never repaired."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from pytest_verdict.core.text import plain
from pytest_verdict.graders.extraction.conclusion import Reader
from pytest_verdict.graders.extraction.foreign import marked_text
from pytest_verdict.graders.extraction.quantities import with_surroundings
from pytest_verdict.graders.extraction.reply import (
    BOLD,
    DOUBT,
    FENCE,
    REFUSAL,
    RETRACTION,
    abridged,
    sentences,
    stressed,
    unstyled,
    unwrap,
    visible,
    without_stutter,
)
from pytest_verdict.graders.extraction.statements import statements
from pytest_verdict.graders.grader import NoAnswer, as_text, regex
from pytest_verdict.graders.languages.language import Language, language_of, narrow

MAX_DEPTH = 100
_MOST_VALUES = 10_000

_OPENING = regex(r"""\{\s{0,200}["'}]|\[\s{0,200}(?:["{\[\]\d-]|true|false|null)""")
_PART = regex(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)
_OR = regex(r"[\s,(`*]{0,9}or(?: maybe| perhaps| possibly)?[\s,:`*]{0,9}\Z", re.IGNORECASE)
_DENIED = regex(r"(?:\bnot|n['’]t|\binstead of|\brather than)[ `*]{1,4}\Z", re.IGNORECASE)
_CITATION = regex(r"\[\d{1,3}\]")

_NEGATION = regex(r"\b(?:not|never|no|neither|nor|or)\b|n['’]t\b", re.IGNORECASE)
# What is said of a bold phrase that is not the answer.
_SET_ASIDE = regex(
    r"\b(?:unlike|instead of|rather than|except|other than) \*\*"
    r"|\*\*(?: (?:is|was|would be) (?:wrong|incorrect|false)\b|,? but (?:it|the answer)\b"
    r"(?:['’]s| is) (?:actually |really )?(?-i:[A-Z\d]))",
    re.IGNORECASE,
)
_EXPLANATION = regex(r",? (?:because|since)\b|, (?:as|which)\b| [—–] ")
_BULLET = regex(r"^ {0,8}(?:[-*•+]|\d{1,3}[.)]) {1,4}(\S.*)", re.MULTILINE)
_ABBREVIATION = regex(r"\b[A-Z][a-z]{0,3}\Z")
_REST_OF_NAME = regex(r"\.(?: [A-Z][a-z]?\.){0,4} [^.*\n]{1,80}")
_GLOSS = regex(r"(?:: | [-–—] | \().*")
_LEFT_OUT = regex(r"[^\n]{0,200}?(?:\bnot\b|n['’]t\b|\bexcluded\b)[^\n.,]{0,40}:\**\n", re.I)
_LIST_LEAD = regex(r".*(?::|\b(?:are|is|were|include)\b:?) ")


def read_json(text: str) -> Any:
    """Strict JSON of a bounded depth, or else `ValueError`."""
    too_deep = ValueError(f"it is nested more than {MAX_DEPTH} deep")
    try:
        data = json.loads(
            text, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_unhedged
        )
    except RecursionError:
        raise too_deep from None
    level = [data]
    for _ in range(MAX_DEPTH):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [
            item for each in nested for item in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return plain(data)
    raise too_deep


def _unhedged(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs) and any(mapping[key] != value for key, value in pairs):
        raise ValueError("one key is given two values")
    return mapping


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a JSON number")
    return number


def _brackets(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The end of each bracket outside a string, and the depth there."""
    depth = 0
    for part in _PART.finditer(text, start):
        if not part[0].startswith('"'):
            depth += 1 if part[0] in "{[" else -1
            yield part.end(), depth


def find_json(reply: str) -> Any:
    """The reply itself if it is JSON, or else the last JSON that it fences, holds or states."""
    with suppress(ValueError):
        return read_json(reply)  # Thinking tags inside its strings are data.
    text = visible(reply)
    with suppress(ValueError):
        return read_json(text)
    parts = FENCE.split(text)
    # A correction after the last fence need not be fenced itself.
    taken_back = RETRACTION.search(abridged(parts[-1])) if len(parts) % 2 and parts[1:] else None
    if taken_back and _OPENING.search(taken_back.string, taken_back.end()):
        parts = [text := taken_back.string[taken_back.end() :]]
    fenced = [block.strip() for block in parts[1::2]]
    candidates = [block for block in fenced if block.startswith(("{", "["))]
    if not candidates:
        inline = list(islice(_outermost(text), _MOST_VALUES))
        if len(inline) == _MOST_VALUES:
            raise NoAnswer(f"The reply holds {_MOST_VALUES:,} or more separate JSON values.")
        candidates = [span for span in inline if not _CITATION.fullmatch(span)] or inline
    candidates = candidates or fenced
    candidates = candidates or [
        unwrap(each.text.rstrip(".")) for each in statements(abridged(text))[:1]
    ]
    if not candidates and (other := _foreign(text, None)):
        candidates = list(filter(None, [marked_text(text, other)]))
    if not candidates:
        raise NoAnswer("The reply holds no JSON.")
    if candidates[-1].startswith(("{", "[")):
        candidates = _offered(candidates, text)
    try:
        return read_json(candidates[-1])
    except ValueError as error:
        raise NoAnswer(f"Its JSON is cut off or not valid: {error}.") from None


def _offered(values: list[str], text: str) -> list[str]:
    """`values` without a last one that is denied. Raises `NoAnswer` if "or" joins the last two."""
    before = text.rpartition(values[-1])[0]
    if _DENIED.search(before[-20:]):
        if not values[1:]:
            raise NoAnswer("The reply only says which JSON is not the answer.")
        return values[:-1]
    if len(set(values[-2:])) > 1 and _OR.match(FENCE.sub("", before.rpartition(values[-2])[2])):
        raise NoAnswer("The reply hedges between two JSON values.")
    return values


def _outermost(text: str) -> Iterator[str]:
    """Each top-level object or array. One that never closes runs to the end, parts and all."""
    end = 0
    while opening := _OPENING.search(text, end):
        closes = (at for at, depth in _brackets(text, opening.start()) if not depth)
        end = next(closes, len(text))
        yield text[opening.start() : end]


class _Text(Reader[str]):
    noun = "a marked answer"

    def foreign(self, text: str, language: Language) -> str | None:
        return marked_text(text, language)

    def stated(self, text: str, *, delimited: bool) -> str | None:
        if delimited:
            return unwrap(text) or None
        if REFUSAL.search(text):
            return None
        if (bold := BOLD.match(text)) and not _NEGATION.search(text[bold.end() :]):
            text = _bold_text(bold)
        text = _EXPLANATION.split(text)[0]
        # The bold of "**Answer: Paris**" opens before the cue.
        text = text.replace("**", "") if text.count("**") == 1 else text
        return unwrap(_without_stop(unwrap(_without_stop(text)))) or None

    def concluded(self, said: list[str]) -> str | None:
        last = said[-1]
        bold = [_bold_text(span) for span in stressed(last) if not _is_topic(span)]
        is_denied = _NEGATION.search(BOLD.sub("", last)) or _SET_ASIDE.search(last)
        if len(bold) == 1 and not (is_denied or DOUBT.search(last)):
            return unwrap(_without_stop(bold[0]))
        return None


def _bold_text(bold: re.Match[str]) -> str:
    return with_surroundings(bold[1], bold.string[: bold.start()], bold.string[bold.end() :])


def _is_topic(bold: re.Match[str]) -> bool:
    """Whether it is what was asked about, as in "The capital of **France** is Paris"."""
    before, after = bold.string[: bold.start()], bold.string[bold.end() :]
    return before.endswith(" of ") and after.startswith((" is ", " was ", " are ", " were "))


def _without_stop(text: str) -> str:
    text = text.strip()
    if text.endswith((", ...", ",...")):
        return text  # The list goes on.
    return text.removesuffix(".").removesuffix("!").removesuffix("。")


def _marked(text: str) -> str | None:
    """The answer that `text` marks, if any. Raises `NoAnswer` if it marks one only to disown it."""
    try:
        return _Text().in_english(without_stutter(abridged(text)))
    except NoAnswer:
        if any(statement.text for statement in statements(abridged(text))):
            raise
    fenced = FENCE.split(text)
    return fenced[1].strip() if len(fenced) == 3 else None


def _foreign(text: str, given: str | None, quoted: Sequence[str] = ()) -> Language | None:
    """The reply's language, if it is one whose cues are known. Unknown words may be a name."""
    language = language_of(text, given, quoted)
    return language if language and (language.tags or not text.isascii()) else None


def find_text(
    reply: str, is_expected: Callable[[str], bool], language: str | None = None, gold: str = ""
) -> str:
    """The answer that `reply` marks, or else all of it.

    `is_expected` only settles how much markup and punctuation belong to that one answer.
    """
    text = visible(reply)
    for whole in (text, unwrap(text)):
        if is_expected(whole):
            return whole
    if other := _foreign(text, language, [gold]):
        if (answer := marked_text(text, other, is_expected)) is not None:
            return answer
        bare = unwrap(other.pattern(r"<ending>?[.。!]?\Z").sub("", narrow(text[-400:])))
        return bare if len(text) < 400 and is_expected(bare) else text
    if (answer := _marked(text)) is not None:
        fuller = [f"{answer}.", f"{answer}!"]
        # The stop of "John F. Kennedy" looks like that of "Vitamin C. It prevents scurvy".
        rest = _REST_OF_NAME.match(text.rpartition(answer)[2]) if answer else None
        if rest and _ABBREVIATION.search(answer[-4:]):
            fuller += [answer + rest[0], f"{answer}{rest[0]}."]
        return next((form for form in fuller if form in text and is_expected(form)), answer)
    if REFUSAL.search(text[-400:]):
        raise NoAnswer("The reply declines to answer.")
    return text


def wordings(reply: str, pattern: str, language: str | None = None) -> list[str]:
    """Where to look for `pattern`: in the stated answer, or else anywhere.

    The cue is searched only by a pattern that spells it out, or `^A` would match "Answer: Brazil".
    """
    text = visible(reply)
    if other := _foreign(text, language):
        is_stated = other.pattern("<answer>").search(text) or statements(abridged(text))
        asks_for_denial = other.qualifies(re.sub(r"\W", " ", pattern))
        if asks_for_denial or not is_stated or (answer := marked_text(text, other)) is None:
            return [text]
        if other.pattern("<either>").search(answer):
            raise NoAnswer(f"The reply hedges: {answer}")
        # The answer as it was written, and with the words that a pattern may spell out.
        spells_out = other.pattern("<answer>|<ending>").search(pattern)
        wide = [line for line in text.splitlines() if answer in narrow(line) and answer not in line]
        return [answer, *([text] if spells_out else wide[-1:])]
    answer = _marked(text)
    if answer is None:
        return [text]
    ends = abridged(text)
    if not (stated := statements(ends)):
        return [text, answer]
    for each in [each for each in stated if answer and answer in each.text][:1]:
        cued = ends[each.start : each.end].strip()
        # Without its first letter, a word is also found in "[Aa]nswer".
        words = re.findall(r"\w(\w{2,})|(####)", cued.partition(each.text)[0].lower())
        if any((word or mark) in pattern.lower() for word, mark in words):
            return [answer, cued, "".join(sentences(ends[: each.start + 1])[-1:])[:-1] + cued]
    return [answer]


def alternatives(reply: str) -> list[str]:
    """The answers that a stated "this or that" offers."""
    text = abridged(visible(reply))
    offered = (_marked(text) or "").removeprefix("either ").split(" or ")
    return offered if len(offered) > 1 and statements(text) else []


def split_elements(text: str) -> list[str]:
    return [element for part in re.split(r"[,\n]", text) if (element := part.strip())]


def json_elements(text: str) -> list[str] | None:
    """The elements of a JSON array as text, or None if `text` is not one."""
    try:
        data = read_json(text)
    except ValueError:
        return None
    if not isinstance(data, list):
        return None
    return [element for item in data if (element := as_text(item).strip())]


def listed_elements(text: str) -> list[str]:
    """`text` split at the commas of any script."""
    return split_elements(re.sub("[、،]|(?<=」)(?=「)", ",", narrow(text)))


def find_elements(
    reply: str,
    is_expected: Callable[[list[str]], bool],
    language: str | None = None,
    expected: Sequence[str] = (),
) -> list[str]:
    """The list that `reply` ends with: stated, in bullets, or in its last sentence.

    `is_expected` only settles whether "and", brackets, markup and glosses are part of the elements.
    """
    text = visible(reply)
    if is_expected(whole := split_elements(text)):
        return whole
    if (elements := json_elements(text)) is not None:
        return elements
    if len(text) > len(ends := abridged(text)) and not statements(ends):
        return whole
    if other := _foreign(ends, language, expected):
        return _foreign_elements(ends, other, is_expected)
    listing = _listing(ends)
    if (elements := json_elements(listing)) is not None:
        return elements
    if is_expected(literal := split_elements(listing)):
        return literal
    bare = _without_stop(unstyled(listing)).replace("\\{", "{").replace("\\}", "}")
    if bare[:1] + bare[-1:] in ("{}", "[]", "()"):
        bare = bare[1:-1]
    parts = listed_elements(bare)
    readings = [
        [unwrap(element) for part in parts for element in re.split(joint, part) if element]
        for joint in (r"^(?:and|&) ", r"(?:^| )(?:and|&) |; ")
    ]
    # "**Red**: a warm colour" lists red, but "Red: no" does not.
    is_glossed = _BULLET.search(ends) and not (_NEGATION.search(bare) or DOUBT.search(bare))
    heads = [[unwrap(_GLOSS.sub("", line)) for line in bare.splitlines()]] if is_glossed else []
    return next(filter(is_expected, [*readings, *heads]), readings[-1])


def _foreign_elements(
    text: str, language: Language, is_expected: Callable[[list[str]], bool]
) -> list[str]:
    text = re.sub("(?m)^・", "- ", narrow(text))
    if bullets := _BULLET.findall(text):
        if language.qualifies(_BULLET.sub("", text)):
            raise NoAnswer("The reply denies or doubts its list.")
        listing = "\n".join(bullets)
    elif (marked := marked_text(text, language)) is not None:
        listing = marked
    else:
        listing = language.pattern(r"<ending>?[.。!]?\Z").sub("", text)
        lead = language.pattern(r"(?s).*(?::|<copula>| (?:sind|sont) )").match(listing[:400])
        is_plain = lead and not language.qualifies(lead[0])
        listing = listing[lead.end() :] if lead and is_plain and language.is_read else listing
    if (elements := json_elements(listing)) is not None:
        return elements
    parts = listed_elements(unstyled(listing).strip("{}[]\\"))
    joint = language.pattern("<both>|;")
    readings = [
        parts,
        # Only the last joint, since "と" and "和" are also parts of words.
        [*parts[:-1], *(each for part in parts[-1:] for each in joint.split(part, maxsplit=1))],
        [each for part in parts for each in joint.split(part)],
    ]
    readings = [[unwrap(each) for each in reading if each.strip()] for reading in readings]
    return next(filter(is_expected, readings), readings[-1])


def _listing(text: str) -> str:
    stated = statements(text)
    if stated and not stated[0].delimited:
        cue, _, rest = text[stated[0].start :].partition("\n")
        if stated[0].text not in cue and _BULLET.match(rest.strip()):
            return "\n".join(_BULLET.findall(rest.strip().partition("\n\n")[0]))
    if stated or FENCE.search(text):
        return _marked(text) or text
    if REFUSAL.search(text[-400:]):
        raise NoAnswer("The reply declines to answer.")
    listed = [
        block for block in text.replace(":\n\n", ":\n").split("\n\n") if _BULLET.search(block)
    ]
    # A later list may be of what does not belong.
    listed[1:] = [block for block in listed[1:] if not _LEFT_OUT.match(block)]
    blocks = list(map(_BULLET.findall, listed))
    last = "".join(sentences(text)[-1:])
    lead = _LIST_LEAD.match(last)
    if lead and (not blocks or "," in last) and not _NEGATION.search(lead[0]):
        return last[lead.end() :]
    if blocks:
        return "\n".join(bullet for bullets in blocks for bullet in bullets)
    return text.rpartition(":\n")[2]
