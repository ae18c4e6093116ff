"""Answers that are a number."""

import re
from dataclasses import replace
from fractions import Fraction

from pytest_verdict.graders.extraction.conclusion import Reader
from pytest_verdict.graders.extraction.foreign import Foreign
from pytest_verdict.graders.extraction.quantities import Quantity, is_label, quantities
from pytest_verdict.graders.extraction.reply import (
    DOUBT,
    THEREFORE,
    WINDOW,
    hedge,
    stressed,
    unwrap,
)
from pytest_verdict.graders.grader import NoAnswer, regex
from pytest_verdict.graders.languages.language import Language, in_digits, narrow, unsettled
from pytest_verdict.graders.maths.values import Evaluator

_MARKUP = regex(
    r"\\[()\[\],;! ]|\\(?:text\w{0,6}|math\w\w|boxed|left|right)\b"
    r"|\\?[$€£¥₹]|</?(?:b|i|em|strong)>|[*_{}\"“”^]"
)
_SOFTENER = (
    r"(?:about|approximately|approx\.?|roughly|around|nearly|exactly|precisely|simply|just|only"
    r"|probably|likely|most|clearly|definitely|indeed|still|actually|therefore|thus|then|now"
    r"|equal to|a total of|USD|US|EUR|GBP|Rs\.?|\\approx|[≈~:,(\['])"
)
_LEADS = regex(rf"(?:{_SOFTENER} ?)*(?:[\w\\()' ]{{1,30}}(?:=|≈|\\approx) ?)?", re.IGNORECASE)
_EQUALS = regex(r"(?:=|≈|\\approx) ?\Z")
_CONTINUES = regex(r"[^,;:.]{0,30}?(?:=|≈|\\approx) ?|[\w/ ]{0,20}?[-+×x/÷] ?")
_RESULT = regex(
    r"(?:\b(?:is|are|was|were|be|as|equals?|gives?|gets?|makes?|leaves?"
    r"|leaving|giving|yields?|totals?"
    r"|totall?ing|total of|it['’]s|that['’]s|(?:comes?|reduces|simplifies"
    r"|rounds|amounts|up|out) to)"
    rf"(?: us)?|[=≈:]|\\approx) ?(?:{_SOFTENER} ?)*\Z",
    re.IGNORECASE,
)
_CIRCUMSTANCE = regex(
    r"\b(?:in|after|for|over|during|within|per|every|each|on|at|from|among|across|by|of|all"
    r"|the|these|those|his|her|their|than|into|when|if|since|because)(?: the"
    r"| all)?(?: \w{3,6}st| \w{3,9}ing)? \Z"
    r"|\A(?:more )?(?:[a-z]+ )?to (?!be )[a-z]+ \Z"
    r"|\b(?:after|before|when|if|while|by) [a-z ]{1,30}\Z",
    re.IGNORECASE,
)
_DENIED = regex(
    r"(?:(?:\bnot|n['’]t) (?:think|believe) [\w '’]{1,30}|\bnot|cannot"
    r"|n['’]t|\bnever|\bnor|\bneither"
    # In lower case, a bound that opens the text has followed a cue.
    r"|(?:answer is |\A)(?-i:at (?:least|most))|instead of|rather than"
    r"|(?:\bis |['’]s |\A)(?-i:(?:just |well )?(?:over|under|above|below|up to))"
    r"|(?:more|less|greater|fewer) than|anything but"
    r"|(?<![=-])[<>≠]|\\(?:neq?|[lg]eq?))(?: be| equal(?: to)?)? ?\Z",
    re.IGNORECASE,
)
_OR = regex(
    r"(?:[a-z/%]{1,15} ?){0,2}?[,(]? ?\b(?:or|(?:but|though|although) .{0,20}be"
    r"|maybe|possibly|perhaps)"
    r"(?: \w{1,15}){0,3},? ?(?:[a-z] ?= ?)?",
    re.IGNORECASE,
)
_LISTED = regex(r"(?:[,;]|,? ?and|to) ?(?:[a-z] ?= ?)?")
_RESTATED = regex(
    r"(?:[a-z]{1,15} ?)?[,(]? ?(?:which is |i\.e\.,? |that is,? )?" + f"(?:{_SOFTENER} ?)*"
)
# The parts of a sentence that give a reason, a condition or a breakdown, and not its point.
_SUBORDINATE = regex(
    r"(?:\A|, )(?:since|because|when|if|given|assuming)\b(?:[^,=]|,(?=\d))*(?=, |\Z)"
    r"|,? \(?(?:because|since)\b.*|, (?:as|which (?:matches|confirms|checks))\b.*"
    r"|, (?:who|whose|compared|\d+ of (?:which|whom)|which is (?:\S+ ){1,4}than)\b[^,=]*"
    r"|(?:, (?:consisting of|made up of|including)|:) "
    r"(?=[^=]{1,200}\Z)(?!.*\b(?:mak|giv|total|is\b|are\b))\D*\d.* and \D*\d.*",
    re.IGNORECASE,
)
_DISMISSED = regex(
    r"(?:is|was) (?:wrong|incorrect|not)\b|or (?:more|less|fewer|greater)\b|\+(?:\.?\Z| [a-z]{3})"
)
_GOES_ON = regex(r"(?:[a-z]{1,15} )?(?:costs?|makes?|gives?|times|plus|minus|divided) [a-z ]*")
_NO_SOLUTION = regex(r"\b(?:there is|has) no (?:real |such )?(?:solution|answer)\b")
_COMPOUND = regex(r"(?:hours?|hrs?|h|minutes?|min|feet|foot|ft|pounds?|lbs?),? (?:and )?")
_TOTAL = regex(r"\b(?:total|altogether|in all)\b", re.IGNORECASE)
_EXPLAINS = regex(r"\b(?:because|since|as|then|th(?:is|at) (?:is|means))\b|\A\(", re.IGNORECASE)
_DIGITS = regex(r"\d+(?:[.,]\d+)*")
_RANGE = regex(r"(\d{1,9})[-–](\d{1,9})")
_YIELDS = regex(r"[^,、;:=]{0,20}(?:=|≈|\\approx)[\s\0⟪$€£¥]*")
_OPERATES = regex(r"[^,、;:=]{0,20}(?:[-+×x*/÷·]|\\times|\\cdot)[\s$€£¥]*")
_ITEM_NUMBER = regex(r"\A(?:\d{1,2}[.)]|[-*•]) (?=\D)|\A[-*•] ")


def ambiguous(figure: str) -> NoAnswer:
    return NoAnswer(
        f"{figure} has a thousands separator in some languages, and a decimal mark in others. "
        "Set `language` to say which is meant."
    )


def _words(text: str) -> str:
    """The words around a number, without markup."""
    return re.sub(r"\s+", " ", _MARKUP.sub("", text)).lstrip()


def _same(one: Quantity, other: Quantity) -> bool:
    """Whether two numbers are equal, or one is the other's decimal form."""
    if one.value is None or other.value is None:
        return False
    gap = abs(one.value - other.value)
    return not gap or any(
        gap < Fraction(1, 10**rounded.places * (100 if rounded.percent else 1))
        for rounded, exact in ((one, other), (other, one))
        if rounded.places is not None
        and (rounded.places or rounded.percent)
        and (exact.places is None or exact.percent != rounded.percent)
    )


class NumberReader(Reader[Quantity]):
    noun = "a number"

    def __init__(self) -> None:
        # One allowance of work for the whole reply, however many numbers it holds.
        self._evaluator = Evaluator()

    def agree(self, one: Quantity, other: Quantity) -> bool:
        return any(_same(a, b) for a in one.forms for b in other.forms)

    def refuses(self, sentence: str) -> bool:
        return super().refuses(sentence) or bool(_NO_SOLUTION.search(sentence))

    def foreign(self, text: str, language: Language) -> Quantity | None:
        def mask(sentence: str) -> tuple[str, list[Quantity]]:
            return self.masked(in_digits(sentence, language))

        answer = Foreign(language, mask, self.agree, works=True).find(text)
        for figure in unsettled(narrow(text[-WINDOW:]), language):
            if answer and figure in str(answer):
                raise ambiguous(figure)
        if answer and (ends := _RANGE.fullmatch(str(answer))):
            raise hedge(*ends.groups())
        return answer

    def masked(self, sentence: str) -> tuple[str, list[Quantity]]:
        """The sentence with `#` for each number. A calculation and its result are one."""
        found = quantities(sentence.replace("**", "\0"), self._evaluator)
        links: list[str] = []
        numbers: list[Quantity] = []
        for quantity in found:
            also: tuple[Quantity, ...] = ()
            link = quantity.before
            if numbers and _YIELDS.fullmatch(link):
                also = tuple(form for form in numbers.pop().forms if _same(form, quantity))
                link = links.pop()
                while numbers and _OPERATES.fullmatch(link):
                    link, _ = links.pop(), numbers.pop()
                link += "\0" * quantity.before.count("\0")
            links.append(link)
            numbers.append(replace(quantity, also=also))
        masked = "#".join([*links, found[-1].after]) if found else sentence
        return masked.replace("\0", "**"), numbers

    def stated(self, text: str, *, delimited: bool) -> Quantity | None:
        found = quantities(text if delimited else _without_exclamation(text), self._evaluator)
        if not found or text.endswith("?"):
            return None
        lead = _words(found[0].before)
        if not _LEADS.fullmatch(lead.removeprefix("either ")[:80]):
            return None
        index = 0
        # A calculation is followed to its result: "9 eggs × $2 = $18".
        for ahead, later in enumerate(found[1:], start=1):
            link = _words(later.before)
            if not _CONTINUES.fullmatch(link) or _OR.fullmatch(link) or re.search(r"\(|and ", link):
                break
            if _EQUALS.search(link):
                index = ahead
        if _DISMISSED.match(_words(found[index].after)):
            return None
        for other in found[index + 1 : index + 2]:
            if _GOES_ON.fullmatch(_words(other.before)):
                return None  # It only opens a sum in words: "4 tickets cost 100".
            is_list = delimited or not other.unit or other.unit == found[index].unit
            is_calculation = other.places is None and "=" in other.after
            is_another = not is_calculation and not _same(found[index], other)
            if is_list and is_another and _LISTED.fullmatch(_words(other.before)):
                raise NoAnswer(f"The reply gives both {found[index]} and {other}.")
        return _commit(found, index)

    def concluded(self, said: list[str]) -> Quantity | None:
        # A reply may give the bare answer first and explain afterwards.
        opening = unwrap(said[0].rstrip("."))
        bare = re.fullmatch(r"[-−$]{0,2}\d[\d,./]*%?( [a-z]+)?", opening)
        if bare and said[0] != "1.":
            restated = any(THEREFORE.match(each) or (bare[1] and "=" in each) for each in said[1:])
            if not restated and not any(" " not in sentence for sentence in said[1:]):
                return self.stated(opening, delimited=True)
        numbered = [sentence for sentence in said[-12:] if self._mentions(sentence)]
        if not numbered:
            return None
        bold = [sentence for sentence in numbered[-3:] if self._bold_numbers(sentence)]
        sentence = numbered[-1]
        if bold and not self._moves_on(sentence, bold):
            sentence = bold[-1]
        if sentence.endswith("?") or DOUBT.search(sentence):
            raise NoAnswer(f"The reply only wonders: {sentence}")
        return self._conclusion_of(sentence)

    def _mentions(self, sentence: str) -> list[Quantity]:
        text = _without_exclamation(_ITEM_NUMBER.sub("", sentence))
        return [
            quantity for quantity in quantities(text, self._evaluator) if not is_label(quantity)
        ]

    def _bold_numbers(self, sentence: str) -> list[Quantity]:
        return [quantity for bold in stressed(sentence) for quantity in self._mentions(bold[1])]

    def _moves_on(self, closing: str, bold: list[str]) -> bool:
        """Whether the closing sentence shows that the bold numbers before it were only steps."""
        if THEREFORE.match(closing) or (len(bold) > 1 and _TOTAL.search(closing)):
            return True
        operands, _, result = closing.rpartition("=")
        last = self._bold_numbers(bold[-1])[-1]
        is_used = any(last.text in _DIGITS.findall(each.text) for each in self._mentions(operands))
        return is_used and not _EXPLAINS.search(operands) and bool(self._mentions(result))

    def _conclusion_of(self, sentence: str) -> Quantity | None:
        """The number that a sentence is about, as against those that say when, why or of what."""
        main = _SUBORDINATE.sub("", sentence)
        found = self._mentions(main) or self._mentions(sentence)
        bold = {quantity.text for quantity in self._bold_numbers(sentence)}
        ranked = []
        depth = 0
        for index, quantity in enumerate(found):
            before = _words(quantity.before)
            depth = max(depth + before.count("(") - before.count(")"), 0)
            if _DENIED.search(before) or _DISMISSED.match(_words(quantity.after)):
                continue
            rank = (
                quantity.text in bold,
                not depth and not (index and quantity.text.startswith(("(", "["))),
                bool(_RESULT.search(before[-80:])) or _is_subject(quantity, index),
                not _CIRCUMSTANCE.search(before),
            )
            ranked.append((rank, index))
        return _commit(found, max(ranked)[1]) if ranked else None


def _is_subject(quantity: Quantity, index: int) -> bool:
    """As 6 is, in "So 6 is the GCD of 48 and 18"."""
    return not index and _words(quantity.after).startswith("is the ")


def _without_exclamation(text: str) -> str:
    text = text.replace("**", "") if text.count("**") == 1 and "**" in text[-4:] else text
    return re.sub(r"!+(?=[*\s]{0,3}\Z|\s[A-Z])", ".", text.strip())


def _commit(found: list[Quantity], index: int) -> Quantity:
    """The number at `index`, unless a neighbour is offered in its place."""
    chosen = found[index]
    ends = _RANGE.fullmatch(chosen.text)
    if ends and int(ends[1]) < int(ends[2]):
        raise hedge(*ends.groups())
    forms = [chosen]
    for left in range(max(index - 1, 0), min(index + 1, len(found) - 1)):
        first, second = found[left : left + 2]
        other = second if first is chosen else first
        link = _words(second.before)[:80]
        is_range = (
            re.search(r"\bbetween \Z", _words(first.before)) and re.search(r"\band \Z", link)
        ) or (link == "to " and "from" not in first.before)
        if _same(first, second):
            if _EQUALS.search(link) or _OR.fullmatch(link) or _RESTATED.fullmatch(link):
                forms.append(other)
        elif _COMPOUND.fullmatch(link) and second.unit.startswith(("min", "sec", "in", "o")):
            whole = f"{first} {link}{second} {second.unit}"
            return Quantity(whole, None, "it is in two units")
        elif is_range or _OR.fullmatch(link):
            # "12 hours, or 720 minutes" says one thing twice.
            units = {first.unit.rstrip("s"), second.unit.rstrip("s")}
            if is_range or "" in units or len(units) == 1 or "either" in first.before:
                raise hedge(first, second)
            forms = [first]
    return replace(forms[0], also=tuple(forms[1:]))
