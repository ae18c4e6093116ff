"""The answer of a reply that is not in English.

A value counts only if the words around it are understood. The rules here are the same for every
language; the words are in `languages/tables.py`.
"""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from pytest_verdict.core.text import one_line
from pytest_verdict.graders.extraction.reply import (
    DISAVOWED,
    FENCE,
    WINDOW,
    hedge,
    is_cut_off,
    strip_styles,
    unwrap,
)
from pytest_verdict.graders.extraction.statements import with_last_marked
from pytest_verdict.graders.grader import NoAnswer, regex
from pytest_verdict.graders.languages.language import Language, narrow, unit_words

T = TypeVar("T")

UNREAD = (
    "The reply is not in a language that the graders read, so only a bare or clearly marked answer "
    "counts."
)
_MARKUP = regex(r"[*_⟪⟫「」『』【】\"“”„«»\[\]$€£¥₩`✓✔✅]")
_CLAUSE_END = r"[,;、]|(?=[()])|\. | [—–-] |<turn>"
_LISTS = r"[*⟫)]{0,3} ?(?:[,、;/&〜.-]|\x7e|(?:, ?)?(?:<both>|<either>))~"
_NEXT_TO = r"[^\w]{0,6}"
# What stands between two values of a list or a range, or the parts of "3 hours 20 minutes".
_BETWEEN_NAMES = rf"{_NEXT_TO}|\w?{_LISTS}"
_BETWEEN_NUMBERS = (
    rf"{_NEXT_TO}|[^\Wぁ-ん]{{1,2}} ?| (?:h|Stunden?|heures?|horas?) "
    rf"|[^,、;()\sぁ-ん]{{0,4}}?(?: \w{{1,12}})?{_LISTS}"
)
_BARE = r"~#\)?(?: ?[a-zà-ÿ/%°²]{1,12}|[^\sぁ-ん#]{1,3}?)?<ending>?"
_LONGEST = 1000
_LINE_MARK = regex(
    r"^[ \t]{0,8}(?:#{1,6} |[-*+>] (?!\d+\W*$)|[•・]|\d\d?[.)] (?=[^\W\d]{2}|\*))", re.M
)
_BOLD = regex(r"\*\*([^*:]{1,300})\*\*(?!:)")
_STATED = (
    r"⟪([^⟫]*)⟫|<cue>[\s:、]*(?:\*\*\s+)?(?!.*⟪)(\S.*?)"
    r"(?=<ending>?(?:[.。!*\s]*\Z|[,、] ?<reason>))"
)


class _Force(IntEnum):
    IMPLIED = 0
    AFFIRMED = 1
    STATED = 2


@dataclass
class _Reading(Generic[T]):
    """`fault` says why the sentence, though it may offer a value, commits to none."""

    offered: list[T] = field(default_factory=list)
    denied: list[T] = field(default_factory=list)
    force: _Force = _Force.IMPLIED
    fault: str = ""
    is_bare: bool = False
    is_doubtful: bool = False


class _Cue(NamedTuple):
    """How a clause answers. `first` counts the values that come before its answer."""

    force: _Force
    first: int = 0
    is_direct: bool = False  # "The answer is", and then the value.
    is_understood: bool = True


@dataclass(frozen=True)
class Foreign(Generic[T]):
    """Reads one sort of value. A box, tag or field is between `⟪` and `⟫` by the time it does.

    `mask` gives a sentence with `#` in the place of each value, and the values. `works` tells that
    values are worked out from others, so a sentence may name several.
    """

    language: Language
    mask: Callable[[str], tuple[str, list[T]]]
    agree: Callable[[T, T], bool]
    works: bool = False

    def find(self, text: str) -> T | None:
        """The final answer, or None if no value is named. Raises `NoAnswer`, as for a hedge."""
        said, is_corrected = self._sentences(text)
        readings = [self._read(sentence) for sentence in said]
        at = self._concluding(said, readings)
        if at is None:
            if is_corrected:
                raise NoAnswer("The reply takes back its answer and gives no other.")
            return None
        if readings[at].force is _Force.IMPLIED and is_cut_off(text):
            raise NoAnswer("The reply is cut off before it concludes.")
        answer = self._committed(said[at], readings[at])
        for after, sentence in enumerate(said[at + 1 :], start=at + 1):
            if self._withdraws(sentence, readings[after], answer, is_next=after == at + 1):
                unread = "" if self.language.is_read else f" {UNREAD}"
                raise NoAnswer(f"The reply casts doubt on {answer}: {_shown(sentence)}{unread}")
        return answer

    def _sentences(self, text: str) -> tuple[list[str], bool]:
        """Those that follow the last correction, less asides, and whether there was one."""
        from pytest_verdict.core.sentences import split_sentences

        pattern = self.language.pattern
        text = narrow(with_last_marked(DISAVOWED.sub("", text))[-WINDOW:])
        text = _LINE_MARK.sub("", FENCE.sub("", strip_styles(text))).replace("#", " ")
        # A cue may be a heading, with its answer below.
        text = pattern(r"(?m)(<cue>|^\W{0,4}(?:<answer>|<result>))[*: ]{0,5}\n\s*").sub(
            r"\1: ", text
        )
        ends = [sentence.end for sentence in split_sentences(text, self.language.locale or "en")]
        said: list[str] = []
        is_corrected = False
        for start, end in zip([0, *ends], ends, strict=False):
            sentence = text[start:end].strip()
            for turn in deque(pattern("<retraction>").finditer(sentence), maxlen=1):
                if said or turn.start() > 2:
                    said, sentence, is_corrected = [], sentence[turn.end() :], True
            is_aside = said and pattern(r"\W{0,4}<aside>(?!.*(?:<cue>|⟪))").match(sentence)
            if not is_aside:
                said.append(sentence.lstrip(",、 "))
        return said, is_corrected

    def _concluding(self, said: list[str], readings: list[_Reading[T]]) -> int | None:
        """The last sentence that states an answer, or else the one that implies it."""
        naming = [at for at, each in enumerate(readings) if each.offered or each.denied]
        offering = [at for at in naming if readings[at].offered]
        if not offering:
            return naming[-1] if naming else None
        concludes = self.language.pattern(r"\W{0,4}<therefore>").match
        firm = [at for at in offering if readings[at].force]
        if stated := [at for at in firm if readings[at].force is _Force.STATED]:
            at = stated[-1]
        elif firm:
            at = firm[0]
        elif readings[offering[0]].is_bare and offering[0] == 0:
            at = 0
        else:
            at = (naming if self.works else offering)[-1]
            others = [value for each in offering for value in readings[each].offered]
            is_sole = all(self.agree(value, others[0]) for value in others)
            if not (self.works or is_sole or concludes(said[at])):
                raise NoAnswer("The reply names several answers, and states none as its own.")
            return at
        later = [each for each in offering if each > at and concludes(said[each])]
        return later[-1] if later and not stated else at

    def _committed(self, sentence: str, reading: _Reading[T]) -> T:
        if reading.fault == UNREAD:
            raise NoAnswer(UNREAD)
        if not reading.offered:
            raise NoAnswer(f"The reply only denies or bounds a value: {_shown(sentence)}")
        answer, *others = reading.offered
        if others := [other for other in others if not self.agree(answer, other)]:
            raise hedge(answer, others[0])
        if reading.is_doubtful:
            raise NoAnswer(f"The reply only wonders: {_shown(sentence)}")
        if reading.fault or any(self.agree(answer, other) for other in reading.denied):
            raise NoAnswer(f"{reading.fault or 'The reply denies its answer'}: {_shown(sentence)}")
        return answer

    def _withdraws(self, sentence: str, later: _Reading[T], answer: T, *, is_next: bool) -> bool:
        """Whether a sentence after the answer denies it, doubts it, or offers another."""
        pattern = self.language.pattern
        offers, denies = (
            any(not self.agree(answer, other) for other in values)
            for values in (later.offered, later.denied)
        )
        if not self.language.is_read:
            return later.is_doubtful or offers
        turns = pattern(r"\W{0,4}(?:<therefore>|<either>)").match(sentence)
        # In bytes, which is fair to scripts with fewer and denser letters.
        is_short = len(sentence.encode()) < 60
        if offers or denies:
            is_another = offers and (
                later.force or turns or (later.is_bare and "=" not in sentence)
            )
            return bool(is_another or (later.is_doubtful and (is_short or turns)))
        is_negative = later.denied or later.is_doubtful or pattern("<denial>").search(sentence)
        is_about_it = (is_next or later.denied or later.is_doubtful) and (turns or is_short)
        return bool(is_negative and (is_about_it or pattern("<answer>").search(sentence)))

    def _read(self, sentence: str) -> _Reading[T]:
        """What one sentence says of the values in it."""
        if len(sentence) > _LONGEST:
            return _Reading(force=_Force.STATED, fault="A sentence is too long to read")
        masked, values = self._joined(*self.mask(sentence))
        if not self.language.is_read:
            return self._by_marks(masked, values)
        pattern = self.language.pattern
        reading = _Reading[T](is_bare=bool(pattern(_BARE).fullmatch(_plain(masked))))
        candidates: list[tuple[tuple[bool, bool], T, str]] = []
        position = depth = 0
        may_choose = self.works
        for written in pattern(_CLAUSE_END).split(masked):
            depth = max(depth + written.startswith("(") - written.startswith(")"), 0)
            clause = _plain(written)
            own = values[position : (position := position + clause.count("#"))]
            doubts = pattern("<doubt>").search(clause)
            if pattern("<reason>").search(clause) and not (doubts and own):
                continue
            reading.is_doubtful |= bool(doubts or pattern("<either>").search(clause))
            cue = self._cue(written)
            if pattern("<denial>|<bound>").search(clause):
                reading.denied += own
                reading.fault = reading.fault if own else "The reply denies or bounds its answer"
            elif cue.force > reading.force or not (self.works and depth and candidates):
                if cue.force > reading.force and self.works and not reading.is_doubtful:
                    candidates.clear()  # What came before was only the working.
                if own and not cue.is_understood:
                    reading.fault = "The words before its answer are not understood"
                may_choose &= not cue.is_direct
                for at in range(cue.first, len(own)):
                    rank, fault = self._weigh(written, at, cue)
                    candidates.append((rank, own[at], fault))
            reading.force = max(reading.force, cue.force)
        reading.offered = [value for _, value, _ in candidates]
        if candidates:
            _, best, fault = max(reversed(candidates), key=lambda candidate: candidate[0])
            if may_choose and not (reading.is_doubtful or fault):
                reading.offered = [best]
            reading.fault = reading.fault or fault
        return reading

    def _joined(self, masked: str, values: list[T]) -> tuple[str, list[T]]:
        """Neighbours that agree become one, as in "B (Venus)". Others are tied by `&`."""
        if not values:
            return masked, values
        opening, *links, closing = masked.split("#")
        between = self.language.pattern(_BETWEEN_NUMBERS if self.works else _BETWEEN_NAMES)
        text, kept = f"{opening}#", values[:1]
        for value, link in zip(values[1:], links, strict=True):
            letters = len(re.findall(r"\w", link))
            if letters > (0 if self.works else 1) or not self.agree(kept[-1], value):
                text += "&#" if between.fullmatch(link) else f"{link}#"
                kept.append(value)
        return text + closing, kept

    def _cue(self, clause: str) -> _Cue:
        pattern = self.language.pattern
        if found := pattern("<cue>~#|⟪~#").search(clause):
            is_direct = not re.search("[:⟪】]", found[0])
            return _Cue(_Force.STATED, clause.count("#", 0, found.end()) - 1, is_direct)
        if found := pattern("<cue>").search(clause):
            is_label = found[0].endswith((":", "】"))
            return _Cue(_Force.STATED, clause.count("#", 0, found.end()), False, is_label)
        is_chosen = pattern("<chosen>").search(_plain(clause))
        return _Cue(_Force.AFFIRMED if is_chosen else _Force.IMPLIED)

    def _weigh(self, clause: str, at: int, cue: _Cue) -> tuple[tuple[bool, bool], str]:
        """How likely a value is to be the clause's point, and why its neighbours leave doubt."""
        pattern = self.language.pattern
        before, after = _plain(clause).split("#")[at : at + 2]
        is_stressed = clause.split("#")[at].rstrip("$€£¥ ").endswith(("**", "⟪"))
        rank = (is_stressed, not pattern("<circumstance>").search(f"{before}#{after}"))
        if before.endswith("&") or after.startswith("&"):
            return rank, "The reply gives more than one answer"
        if not (cue.force or is_stressed or self._implies(before, after)):
            return rank, "It is not clear that the reply gives this as its answer"
        closing = "<ending>?" if cue.is_direct else "(?:<ending>|<predicate>)?"
        is_understood = pattern(f" ?<unit>? ?{closing}").fullmatch(after)
        return rank, "" if is_understood else "The words after its answer are not understood"

    def _implies(self, before: str, after: str) -> bool:
        """Uncued, "is 18" and "earns 18 euros" answer; "beats 18" and "B is a trap" do not."""
        pattern = self.language.pattern
        if self.works:
            return bool(after or pattern(r"(?:\A|[:=]|<equals>|<therefore>)~\Z").search(before))
        return bool(pattern(r"\w?<ending>?|[:)].*|.*<best>.*").fullmatch(after))

    def _by_marks(self, masked: str, values: list[T]) -> _Reading[T]:
        """In a language that is not read, nothing may stand by a value but a mark and a unit."""
        pattern = self.language.pattern
        before, _, after = _plain(masked).rpartition("#")
        is_boxed = re.search(r"⟪[^\w#]*#[^#]*\Z", masked) and not before.endswith("&")
        is_marked = bool(is_boxed or pattern(r"(?:[^#]*, (?=.*:))?\W*<cue>~").fullmatch(before))
        is_bare = not re.search(r"[\w#]", before)
        words = re.findall(r"[^\s.,()%°।]+", after.lower())
        is_known = not words or unit_words(self.language).issuperset(words)
        is_denied = bool(pattern("<denial>|<bound>|<doubt>|<either>").search(masked))
        is_clear = (is_marked or is_bare) and is_known and not is_denied
        force = _Force.STATED if values and is_marked else _Force.IMPLIED
        return _Reading(values[-1:], [], force, "" if is_clear else UNREAD, False, is_denied)


def _plain(text: str) -> str:
    return _MARKUP.sub("", text).strip(" .。!()¿¡")


def _shown(sentence: str) -> str:
    return one_line(re.sub("[⟪⟫]", "", sentence), 120)


def marked_text(
    text: str, language: Language, is_expected: Callable[[str], bool] = lambda _: False
) -> str | None:
    """The words that the reply marks as its answer: boxed, after a cue, or alone in bold.

    `is_expected` only tells that a "not" or an "or" among them is part of the answer.
    """

    def mask(sentence: str) -> tuple[str, list[str]]:
        bold = list(_BOLD.finditer(sentence))
        found = language.pattern(_STATED).search(sentence) or (bold[0] if len(bold) == 1 else None)
        if found is None:
            return sentence, []
        start, end = found.span(found.lastindex or 0)
        answer = unwrap(unwrap(sentence[start:end].strip("* ")))
        if language.qualifies(answer) and not is_expected(answer):
            return f"{sentence[:start]}#{sentence[start:]}", [answer]
        return f"{sentence[:start]}#{sentence[end:]}", [answer]

    return Foreign(language, mask, str.__eq__).find(text)
