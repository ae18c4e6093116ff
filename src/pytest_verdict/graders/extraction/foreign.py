"""The answer of a reply that is not in English.

A value counts only if the words around it are understood. The rules here are the same for every
language; the words are in `languages/tables.py`.
"""

import re
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.text import one_line
from pytest_verdict.graders.extraction.clauses import UNREAD, Force, Reading, SentenceReader
from pytest_verdict.graders.extraction.markup import FENCE, strip_styles, unwrap
from pytest_verdict.graders.extraction.reply import DISAVOWED, WINDOW, is_cut_off
from pytest_verdict.graders.extraction.statements import with_last_marked
from pytest_verdict.graders.grader import NoAnswer
from pytest_verdict.graders.languages.language import Language
from pytest_verdict.graders.languages.numerals import narrow

T = TypeVar("T")

_LONGEST = 1000
_LINE_MARK = re.compile(
    r"^[ \t]{0,8}(?:#{1,6} |[-*+>] (?!\d+\W*$)|[•・]|\d\d?[.)] (?=[^\W\d]{2}|\*))", re.M
)
_BOLD = re.compile(r"\*\*([^*:]{1,300})\*\*(?!:)")
_STATED = (
    r"⟪([^⟫]*)⟫|<cue>[\s:、]*(?:\*\*\s+)?(?!.*⟪)(\S.*?)"
    r"(?=<ending>?(?:[.。!*\s]*\Z|[,、] ?<reason>))"
)


class Foreign(Generic[T]):
    """`mask` gives a sentence with `#` for each value, and the values. See `SentenceReader`."""

    def __init__(
        self,
        language: Language,
        mask: Callable[[str], tuple[str, list[T]]],
        agree: Callable[[T, T], bool],
        *,
        works: bool = False,
    ) -> None:
        self._language, self._mask, self._agree, self._works = language, mask, agree, works

    def find(self, text: str) -> T | None:
        """The final answer, or None if no value is named. Raises `NoAnswer`, as for a hedge."""
        said, is_corrected = self._sentences(text)
        readings = [self._read(sentence) for sentence in said]
        at = self._concluding(said, readings)
        if at is None:
            if is_corrected:
                raise NoAnswer("The reply takes back its answer and gives no other.")
            return None
        if readings[at].force is Force.IMPLIED and is_cut_off(text):
            raise NoAnswer("The reply is cut off before it concludes.")
        answer = self._committed(said[at], readings[at])
        for after, sentence in enumerate(said[at + 1 :], start=at + 1):
            if self._withdraws(sentence, readings[after], answer, is_next=after == at + 1):
                unread = "" if self._language.is_read else f" {UNREAD}"
                raise NoAnswer(f"The reply casts doubt on {answer}: {_shown(sentence)}{unread}")
        return answer

    def _sentences(self, text: str) -> tuple[list[str], bool]:
        """Those that follow the last correction, less asides, and whether there was one."""
        pattern = self._language.pattern
        text = narrow(with_last_marked(DISAVOWED.sub("", text))[-WINDOW:])
        text = _LINE_MARK.sub("", FENCE.sub("", strip_styles(text))).replace("#", " ")
        # A cue may be a heading, with its answer below.
        text = pattern(r"(?m)(<cue>|^\W{0,4}(?:<answer>|<result>))[*: ]{0,5}\n\s*").sub(
            r"\1: ", text
        )
        ends = [sentence.end for sentence in split_sentences(text, self._language.locale or "en")]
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

    def _read(self, sentence: str) -> Reading[T]:
        if len(sentence) > _LONGEST:
            return Reading(force=Force.STATED, fault="A sentence is too long to read")
        masked, values = self._mask(sentence)
        return SentenceReader(self._language, self._agree, self._works).read(masked, values)

    def _concluding(self, said: list[str], readings: list[Reading[T]]) -> int | None:
        """The last sentence that states an answer, or else the one that implies it."""
        naming = [at for at, each in enumerate(readings) if each.offered or each.denied]
        offering = [at for at in naming if readings[at].offered]
        if not offering:
            return naming[-1] if naming else None
        concludes = self._language.pattern(r"\W{0,4}<therefore>").match
        firm = [at for at in offering if readings[at].force]
        if stated := [at for at in firm if readings[at].force is Force.STATED]:
            at = stated[-1]
        elif firm:
            at = firm[0]
        elif readings[offering[0]].is_bare and offering[0] == 0:
            at = 0
        else:
            at = (naming if self._works else offering)[-1]
            others = [value for each in offering for value in readings[each].offered]
            is_sole = all(self._agree(value, others[0]) for value in others)
            if not (self._works or is_sole or concludes(said[at])):
                raise NoAnswer("The reply names several answers, and states none as its own.")
            return at
        later = [each for each in offering if each > at and concludes(said[each])]
        return later[-1] if later and not stated else at

    def _committed(self, sentence: str, reading: Reading[T]) -> T:
        if reading.fault == UNREAD:
            raise NoAnswer(UNREAD)
        if not reading.offered:
            raise NoAnswer(f"The reply only denies or bounds a value: {_shown(sentence)}")
        answer, *others = reading.offered
        if others := [other for other in others if not self._agree(answer, other)]:
            raise NoAnswer(f"The reply hedges between {answer} and {others[0]}.")
        if reading.is_doubtful:
            raise NoAnswer(f"The reply only wonders: {_shown(sentence)}")
        if reading.fault or any(self._agree(answer, other) for other in reading.denied):
            raise NoAnswer(f"{reading.fault or 'The reply denies its answer'}: {_shown(sentence)}")
        return answer

    def _withdraws(self, sentence: str, later: Reading[T], answer: T, *, is_next: bool) -> bool:
        """Whether a sentence after the answer denies it, doubts it, or offers another."""
        pattern = self._language.pattern
        offers, denies = (
            any(not self._agree(answer, other) for other in values)
            for values in (later.offered, later.denied)
        )
        if not self._language.is_read:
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


def _shown(sentence: str) -> str:
    return one_line(re.sub("[⟪⟫]", "", sentence), 120)


def marked_text(text: str, language: Language, is_expected: Callable[[str], bool]) -> str | None:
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
        is_qualified = language.pattern("<denial>|<doubt>").search(answer)
        if is_qualified and not is_expected(answer):
            return f"{sentence[:start]}#{sentence[start:]}", [answer]
        return f"{sentence[:start]}#{sentence[end:]}", [answer]

    return Foreign(language, mask, str.__eq__).find(text)
