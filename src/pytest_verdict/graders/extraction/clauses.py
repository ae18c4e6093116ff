"""What one sentence of another language says of the values in it, by that language's table.

The sentence comes with `#` in the place of each value, and a box, tag or field between `⟪` and `⟫`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from pytest_verdict.graders.languages.language import Language
from pytest_verdict.graders.languages.numerals import unit_words

T = TypeVar("T")

UNREAD = (
    "The reply is not in a language that the graders read, so only a bare or clearly marked answer "
    "counts."
)
_MARKUP = re.compile(r"[*_⟪⟫「」『』【】\"“”„«»\[\]$€£¥₩`✓✔✅]")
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


class Force(IntEnum):
    IMPLIED = 0
    AFFIRMED = 1
    STATED = 2


@dataclass
class Reading(Generic[T]):
    """`fault` says why the sentence, though it may offer a value, commits to none."""

    offered: list[T] = field(default_factory=list)
    denied: list[T] = field(default_factory=list)
    force: Force = Force.IMPLIED
    fault: str = ""
    is_bare: bool = False
    is_doubtful: bool = False


class _Cue(NamedTuple):
    """How a clause answers. `first` counts the values that come before its answer."""

    force: Force
    first: int = 0
    is_direct: bool = False  # "The answer is", and then the value.
    is_understood: bool = True


@dataclass(frozen=True)
class SentenceReader(Generic[T]):
    """`works` tells that values are worked out from others, so a sentence may name several."""

    language: Language
    agree: Callable[[T, T], bool]
    works: bool

    def read(self, masked: str, values: list[T]) -> Reading[T]:
        masked, values = self._joined(masked, values)
        if not self.language.is_read:
            return self._by_marks(masked, values)
        pattern = self.language.pattern
        reading = Reading[T](is_bare=bool(pattern(_BARE).fullmatch(_plain(masked))))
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
            return _Cue(Force.STATED, clause.count("#", 0, found.end()) - 1, is_direct)
        if found := pattern("<cue>").search(clause):
            is_label = found[0].endswith((":", "】"))
            return _Cue(Force.STATED, clause.count("#", 0, found.end()), False, is_label)
        is_chosen = pattern("<chosen>").search(_plain(clause))
        return _Cue(Force.AFFIRMED if is_chosen else Force.IMPLIED)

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

    def _by_marks(self, masked: str, values: list[T]) -> Reading[T]:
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
        force = Force.STATED if values and is_marked else Force.IMPLIED
        return Reading(values[-1:], [], force, "" if is_clear else UNREAD, False, is_denied)


def _plain(text: str) -> str:
    return _MARKUP.sub("", text).strip(" .。!()¿¡")
