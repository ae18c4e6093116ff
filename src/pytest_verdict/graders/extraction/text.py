"""Answers that are text, or lists of it."""

import re
from collections.abc import Callable

from pytest_verdict.graders.extraction.conclusion import Reader
from pytest_verdict.graders.extraction.data import read_json
from pytest_verdict.graders.extraction.markup import BOLD, FENCE, stressed, unstyled, unwrap
from pytest_verdict.graders.extraction.reply import DOUBT, REFUSAL, abridged, sentences, visible
from pytest_verdict.graders.extraction.statements import statements
from pytest_verdict.graders.grader import NoAnswer, as_text

_NEGATION = re.compile(r"\b(?:not|never|no|neither|nor|or)\b|n['’]t\b", re.IGNORECASE)
# What is said of a bold phrase that is not the answer.
_SET_ASIDE = re.compile(
    r"\b(?:unlike|instead of|rather than|except|other than) \*\*"
    r"|\*\*(?: (?:is|was|would be) (?:wrong|incorrect|false)\b|,? but (?:it|the answer)\b"
    r"(?:['’]s| is) (?:actually |really )?(?-i:[A-Z\d]))",
    re.IGNORECASE,
)
_EXPLANATION = re.compile(r",? (?:because|since)\b|, (?:as|which)\b| [—–] ")
_BULLET = re.compile(r"^ {0,8}(?:[-*•+]|\d{1,3}[.)]) {1,4}(\S.*)", re.MULTILINE)
_ABBREVIATION = re.compile(r"\b[A-Z][a-z]{0,3}\Z")
_REST_OF_NAME = re.compile(r"\.(?: [A-Z][a-z]?\.){0,4} [^.*\n]{1,80}")
_GLOSS = re.compile(r"(?:: | [-–—] | \().*")
_LEFT_OUT = re.compile(r"[^\n]{0,200}?(?:\bnot\b|n['’]t\b|\bexcluded\b)[^\n.,]{0,40}:\**\n", re.I)
_LIST_LEAD = re.compile(r".*(?::|\b(?:are|is|were|include)\b:?) ")


class _Text(Reader[str]):
    noun = "a marked answer"

    def stated(self, text: str, *, delimited: bool) -> str | None:
        if delimited:
            return unwrap(text) or None
        if REFUSAL.search(text):
            return None
        if (bold := BOLD.match(text)) and not _NEGATION.search(text[bold.end() :]):
            text = bold[1]
        text = _EXPLANATION.split(text)[0]
        # The bold of "**Answer: Paris**" opens before the cue.
        text = text.replace("**", "") if text.count("**") == 1 else text
        return unwrap(_without_stop(unwrap(_without_stop(text)))) or None

    def concluded(self, said: list[str]) -> str | None:
        last = said[-1] if said else ""
        bold = [span[1] for span in stressed(last) if not _is_topic(span)]
        is_denied = _NEGATION.search(BOLD.sub("", last)) or _SET_ASIDE.search(last)
        if len(bold) == 1 and not (is_denied or DOUBT.search(last)):
            return unwrap(_without_stop(bold[0]))
        return None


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
        return _Text().find(text)
    except NoAnswer:
        if any(statement.text for statement in statements(abridged(text))):
            raise
    fenced = FENCE.split(text)
    return fenced[1].strip() if len(fenced) == 3 else None


def find_text(reply: str, is_expected: Callable[[str], bool]) -> str:
    """The answer that `reply` marks, or else all of it.

    `is_expected` only settles how much markup and punctuation belong to that one answer.
    """
    text = visible(reply)
    for whole in (text, unwrap(text)):
        if is_expected(whole):
            return whole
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


def wordings(reply: str, pattern: str) -> list[str]:
    """Where to look for `pattern`: in the stated answer, or else anywhere.

    The cue is searched only by a pattern that spells it out, or `^A` would match "Answer: Brazil".
    """
    text = visible(reply)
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


def find_elements(reply: str, is_expected: Callable[[list[str]], bool]) -> list[str]:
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
    listing = _listing(ends)
    if (elements := json_elements(listing)) is not None:
        return elements
    if is_expected(literal := split_elements(listing)):
        return literal
    bare = _without_stop(unstyled(listing)).replace("\\{", "{").replace("\\}", "}")
    if bare[:1] + bare[-1:] in ("{}", "[]", "()"):
        bare = bare[1:-1]
    parts = split_elements(bare)
    readings = [
        [unwrap(element) for part in parts for element in re.split(joint, part) if element]
        for joint in (r"^(?:and|&) ", r"(?:^| )(?:and|&) |; ")
    ]
    # "**Red**: a warm colour" lists red, but "Red: no" does not.
    is_glossed = _BULLET.search(ends) and not (_NEGATION.search(bare) or DOUBT.search(bare))
    heads = [[unwrap(_GLOSS.sub("", line)) for line in bare.splitlines()]] if is_glossed else []
    return next(filter(is_expected, [*readings, *heads]), readings[-1])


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
