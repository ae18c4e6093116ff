"""Answers that are one of several options, named by its letter or by its text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from pytest_verdict.graders.extraction.conclusion import Reader
from pytest_verdict.graders.extraction.foreign import Foreign
from pytest_verdict.graders.extraction.numbers import NumberReader
from pytest_verdict.graders.extraction.quantities import Quantity
from pytest_verdict.graders.extraction.reply import BOLD, DOUBT, REFUSAL, THEREFORE, hedge, unstyled
from pytest_verdict.graders.grader import NoAnswer, regex
from pytest_verdict.graders.languages.language import Language, in_digits, narrow

_NARROW = str.maketrans("ＡＢＣＤＥＦＧＨＩＪ’−", "ABCDEFGHIJ'-")
_LABEL = regex(r"\(?([A-Za-z])[.):] +(?=\S)")
_FILLER = regex(
    r"(?:[\s:\"'“*_-](?!\d)|(?:either|both|probably|likely|most|clearly|definitely|therefore|thus"
    r"|indeed|still|actually|then|maybe|possibly|perhaps)\b,?){0,9}",
    re.IGNORECASE,
)
_LETTER = regex(
    r"(?P<named>(?i:(?:the )?(?:answer )?(?:option|choice|letter|answer|alternative)s?):? )?"
    r"(?:[(\[（] ?(?P<bracketed>[A-Za-z]) ?[)\]）]"
    r"|(?P<bare>[A-Za-z])(?![A-Za-z0-9^=+]|'\w|-\w|\.[a-z\d]|\.[A-Z]\b| [=+*/^<>]))"
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_ORDINAL = regex(rf"the ({'|'.join(_ORDINALS)}) (?:option|choice|one)\b", re.IGNORECASE)
# After "A" or "I", these show a letter and not an article or a pronoun.
_AFTER_LETTER = regex(
    r"\W*\Z|[^\w\s]|\s(?:\W|(?:is|or|and|because|since|as|was|seems|which|with|for|in|here"
    r"|based on|due to|given (?:that|the|its))\b)"
)
_ALSO = regex(r"[\s.)\"'”]{0,3}(?:,? ?\(?(?:or|and/or|and|&)\b|[,/&]) ?", re.IGNORECASE)
_ALL_BUT = regex(r"(?:all|any|anything|everything) but\b", re.IGNORECASE)
_RUNS_ON = regex(r"\w|[./^]\d")
# "Venus Williams" is not Venus.
_LONGER_NAME = regex(r"[A-Z][a-z]")
_SURNAME = regex(r"(?<=[a-z]) (?!The|This|That|Because|Is|Its?\b)[A-Z][a-z]+(?=[.!]?\Z|,| is\b)")
_FOREIGN_LETTER = (
    r"(?<![A-Za-zÀ-ɏ°'\d])(?:(?!A (?:mi|mon|la|el|partir|continuación|resposta)\b)[A-Z]"
    r"|[a-z](?=\))|[a-j](?=\W*\Z|です|입니다))(?![A-Za-zÀ-ɏ'\d型형])"
)
_PLURAL = regex(r"s\b")
_PREDICATE = regex(r" (?:is|are|was|were|has|have|does|do|would|can|being|isn|doesn)")
_CLAUSE = regex(
    r"[;—]|,? \b(?:but|so|while|whereas|because|since|although|though|leav(?:ing|es)"
    r"|therefore|thus)\b"
    r"|,? (?=(?:and )?not\b(?<!is not)(?<!are not)(?<! be not)(?<!es not)(?<!do not)(?<!ld not)"
    r"(?<!ly not)(?<!as not)(?<!'s not)|(?:rather )?than|instead of|unlike)"
    r"|, (?=which|it\b|as\b|and [A-Z] is)",
    re.IGNORECASE,
)
_DESCRIPTION = regex(
    r"(?<=[a-z]) that (?:(?:is|are|does|do|can) ?(?:not|n't)|is false|is incorrect)\b",
    re.IGNORECASE,
)
_CONCESSION = regex(r"(?:although|though|while|despite|even though) [^,]*,", re.IGNORECASE)
_RULED_OUT = regex(
    r"\b(?:not|no|never|neither|nor|cannot|incorrect|wrong|false|eliminat\w+|rul\w+(?: \w+)? out"
    r"|exclud\w+|than|instead of|unlike|fails?|distractor|many|some (?:people|might|may)|tempting"
    r"|unlikely|too|except|apart from)\b|n['’]t\b|[✗❌]",
    re.IGNORECASE,
)
_AFFIRMED = regex(
    r"\b(?:correct|right (?:one|answer|choice)|is right|best|answer|guess|choose|chose|pick|select"
    r"|go(?:ing)? with|my choice|must be|most (?:likely|appropriate"
    r"|accurate)|leaves|remains)\b|[✓✔✅]",
    re.IGNORECASE,
)
_THE_OTHERS = regex(r"\b(?:other|incorrect|wrong)(?:s| options| choices| answers)\b", re.I)
_REPLACES = regex(
    r"\b(?:however|though|actually|instead|therefore|thus|then|even|\w{3,9}est)\b|\A\S+\Z", re.I
)
_DECIDES = regex(r"\b(?:best|most|answer|choose|pick|select|go with|only)\b", re.IGNORECASE)
_POINTS_AT = regex(
    r"(?:\b(?:is|be|it['’]s|choose|pick|select|with|say|think|believe|leaves|leaving|only|so|or|and"
    r"|either|both|but|guess|not|out|than|of|to|statement|therefore|thus"
    r"|hence)|[:,]|\A\W{0,3}) ?[\"'“]?\Z",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Choice:
    index: int
    text: str = ""

    @property
    def letter(self) -> str:
        return ascii_uppercase[self.index] if self.index < 26 else str(self.index + 1)

    def __str__(self) -> str:
        return f"({self.letter}) {self.text}".strip()


def _plain(text: str) -> str:
    """Text as options are compared: no markup, thousands separators or spare spaces."""
    text = re.sub(r"(?<=\d),(?=\d{3})|\\(?=[% ])", "", unstyled(text))
    return " ".join(text.translate(_NARROW).split())


class ChoiceReader(Reader[Choice]):
    """With no `choices`, it reads letters alone."""

    noun = "one of the options"

    def __init__(self, choices: Sequence[str]) -> None:
        labels = [_LABEL.match(choice) for choice in choices]
        letters = "".join(label[1].upper() if label else "?" for label in labels)
        if ascii_uppercase.startswith(letters):
            choices = [_LABEL.sub("", choice, count=1) for choice in choices]
        self._choices = self.quoted = choices
        self._numbers = NumberReader()
        self._has_numbers = bool(choices) and all(re.search(r"\d", choice) for choice in choices)
        self._count = len(choices) or 26
        texts = [_plain(choice).rstrip(".") for choice in choices]
        # Case tells options apart only where nothing else does, as with "Co" and "CO".
        distinct = len({text.lower() for text in texts}) == len(set(texts))
        self._fold = str.lower if distinct else str
        self._texts = sorted(
            ((self._fold(text), index) for index, text in enumerate(texts) if text),
            key=lambda entry: -len(entry[0]),
        )

    def choice(self, index: int) -> Choice:
        return Choice(index, self._choices[index] if index < len(self._choices) else "")

    def named(self, text: str) -> Choice | None:
        """The option of which `text` is the whole text or the letter, or both."""
        text = _plain(text).rstrip(".")
        found = self._leading(text)
        return self.choice(found[0]) if found and not text[found[1] :].strip(".) ") else None

    def agree(self, one: Choice, other: Choice) -> bool:
        return one == other or bool(one.text and one.text == other.text)

    def refuses(self, sentence: str) -> bool:
        said = self._fold(_plain(sentence))
        refusals = (option for option, _ in self._texts if REFUSAL.search(option))
        return super().refuses(sentence) and not any(option in said for option in refusals)

    def foreign(self, text: str, language: Language) -> Choice | None:
        def plain(words: str) -> str:
            return self._fold(in_digits(_plain(narrow(words)), language).rstrip(".。"))

        options = {plain(choice): index for index, choice in enumerate(self._choices)}
        texts = "|".join(map(re.escape, sorted(filter(None, options), key=len, reverse=True)))
        # In Japanese, kanji or katakana next to an option's text make it part of another word.
        letters = "A-Za-zÀ-ɏ" + "一-鿿ァ-ヶ" * (language.tags == ("ja",))
        mention = re.compile(
            rf"(?<![{letters}\d-])(?<!\d[./])(?i:{texts or '(?!)'})(?![{letters}\d]|[./]\d)"
            rf"|{_FOREIGN_LETTER}"
        )

        def mask(sentence: str) -> tuple[str, list[Choice]]:
            named: list[Choice] = []

            def hide(found: re.Match[str]) -> str:
                index = options.get(self._fold(found[0]), ascii_uppercase.find(found[0].upper()))
                is_longer = len(found[0]) > 1 and _SURNAME.match(found.string, found.end())
                if is_longer or not 0 <= index < self._count:
                    return found[0]
                named.append(self.choice(index))
                return "#"

            sentence = in_digits(sentence, language)
            masked = mention.sub(hide, sentence)
            if named or not self._has_numbers:
                return masked, named
            masked, numbers = self._numbers.masked(sentence)
            by_value = [choice for each in numbers if (choice := self._with_value(each))]
            return (masked, by_value) if len(by_value) == len(numbers) else (sentence, [])

        return Foreign(language, mask, self.agree).find(text)

    def stated(self, text: str, *, delimited: bool) -> Choice | None:
        text = _plain(text)
        if _ALL_BUT.match(text) and not self.named(text):
            raise NoAnswer("The reply only says which option is not the answer.")
        if (found := self._leading(text)) is None:
            return self._by_value(text)
        index, end = found
        if (also := _ALSO.match(text, end)) and (other := self._leading(text[also.end() :])):
            is_remark = _PREDICATE.match(text, also.end() + other[1])
            if not is_remark and not self.agree(self.choice(index), self.choice(other[0])):
                raise hedge(self.choice(index), self.choice(other[0]))
        if re.match(r"\W{0,3} (?:is|are) (?:not|wrong|incorrect)\b", text[end:]):
            return None
        return self.choice(index)

    def _leading(self, text: str) -> tuple[int, int] | None:
        """The option that `text` starts with, and where its name ends."""
        filler = _FILLER.match(text)
        start = filler.end() if filler else 0
        article = re.compile(r"(?:the|an?) ", re.IGNORECASE).match(text, start)
        starts = (0, start, article.end() if article else start)
        by_text = next(filter(None, (self._text_at(text, at) for at in starts)), None)
        by_letter = self._letter_at(text, start)
        if by_letter is None or (by_text and by_text[1] >= by_letter[1]):
            if by_text is None and (ordinal := _ORDINAL.match(text, start)):
                return _ORDINALS.index(ordinal[1].lower()), ordinal.end()
            return by_text
        index, end = by_letter
        gap = re.compile(r"[.):\s–—-]{0,4}?\s\(?").match(text, end)
        if gap and (quoted := self._text_at(text, gap.end())):
            if self.agree(self.choice(index), self.choice(quoted[0])):
                return index, quoted[1]
            if not text[quoted[1] :].strip(".) ") and index < self._count:
                raise NoAnswer(
                    f"Its letter names {self.choice(index)}, but its text another option."
                )
        return by_letter

    def _text_at(self, text: str, start: int) -> tuple[int, int] | None:
        for option, index in self._texts:
            end = start + len(option)
            if self._fold(text[start:end]) != option:
                continue
            if option[-4:].isalpha() and len(option) > 3 and _PLURAL.match(text, end):
                end += 1
            if _RUNS_ON.match(text, end) or (
                _LONGER_NAME.match(text, start, end + 30) and _SURNAME.match(text, end)
            ):
                continue
            is_letter = len(option) == 1 and option.upper() in ascii_uppercase
            if not is_letter or self._letter_at(text, start, 26):
                return index, end
        return None

    def _letter_at(self, text: str, start: int, count: int = 0) -> tuple[int, int] | None:
        if (found := _LETTER.match(text, start)) is None:
            return None
        letter = found["bracketed"] or found["bare"]
        index = ascii_uppercase.index(letter.upper())
        if index >= (count or self._count):
            return None
        could_be_word = letter in "AI" or letter.islower()
        if found["bare"] and could_be_word and not found["named"]:
            is_quoted = count == 0 and (self._text_at(text, found.end() + 1) or (-1,))[0] == index
            if not (is_quoted or _AFTER_LETTER.match(text, found.end())):
                return None
        return index, found.end()

    def _by_value(self, text: str) -> Choice | None:
        """The one option that is the number in `text`, however either is written."""
        return self._with_value(
            self._numbers.stated(text, delimited=False) if self._choices else None
        )

    def _with_value(self, answer: Quantity | None) -> Choice | None:
        if answer is None or answer.value is None:
            return None
        matches = []
        for index, option in enumerate(self._choices):
            is_one_number = not re.search(r"\s\D{0,9}\d", option.strip())
            its = self._numbers.stated(option, delimited=True) if is_one_number else None
            if its and its.value == answer.value and answer.unit in ("", its.unit):
                matches.append(index)
        return self.choice(matches[0]) if len(matches) == 1 else None

    def concluded(self, said: list[str]) -> Choice | None:
        if len(said) == 1 and (alone := self.named(said[0]) or self._bare_value(said[0])):
            return alone
        offered = [self._offered(sentence) for sentence in said]
        affirming = [
            (sentence, affirmed)
            for sentence, options in zip(said, offered, strict=True)
            if (affirmed := {index for index, clause in options if _AFFIRMED.search(clause)})
        ]
        if affirming:
            sentence, affirmed = affirming[-1]
            if not (THEREFORE.match(sentence) or _DECIDES.search(sentence)):
                affirmed = affirmed.union(*(earlier for _, earlier in affirming))
            return self._only(affirmed, sentence)
        headings = [self._heading(sentence) for sentence in said]
        # "B. Venus", and then why the others are wrong.
        is_explained = len(said) > 1 and headings[1] is None and _THE_OTHERS.search(said[1])
        if is_explained and not THEREFORE.match(said[-1]) and (opening := self.named(said[0])):
            return opening
        if len({heading for heading in headings if heading is not None}) > 1:
            # The options are listed or gone through, so only what follows can conclude.
            last = max(at for at, heading in enumerate(headings) if heading is not None)
            said, offered = said[last + 1 :], offered[last + 1 :]
        elif headings[0] is not None and offered[0]:
            return self.stated(said[0], delimited=False)
        naming = [
            (sentence, {index for index, _ in options})
            for sentence, options in zip(said, offered, strict=True)
            if options
        ]
        for sentence, named in reversed(naming):
            bold = {self.named(span) for span in BOLD.findall(sentence)}
            if indexes := {choice.index for choice in bold if choice} & named:
                return self._only(indexes, sentence)
        if not naming:
            worked_out = self._numbers.concluded(said[-1:]) if self._has_numbers and said else None
            return self._with_value(worked_out)
        sentence, indexes = naming[-1]
        # "The hottest is Venus. Mercury has no air" answers first, and then remarks on another.
        is_remark = self._leading(_plain(sentence)) and not _REPLACES.search(sentence)
        if is_remark and naming[0][0] is said[0] and (opening := self._asserted(said[0])):
            return self._only(naming[0][1] | {opening.index}, said[0])
        is_sole = all(others == indexes for _, others in naming)
        is_short = len(self.choice(min(indexes)).text) < 4
        if sentence is said[-1] or (is_sole and (sentence is said[0] or not is_short)):
            return self._only(indexes, sentence)
        return None

    def _asserted(self, sentence: str) -> Choice | None:
        """The option that the sentence says something is."""
        _, verb, rest = _plain(sentence).partition(" is ")
        found = self._leading(rest) if verb else None
        return self.choice(found[0]) if found else None

    def _bare_value(self, sentence: str) -> Choice | None:
        return self._by_value(_plain(sentence)) if len(sentence.split()) <= 2 else None

    def _only(self, indexes: set[int], sentence: str) -> Choice:
        first, *others = map(self.choice, sorted(indexes))
        if others := [other for other in others if not self.agree(first, other)]:
            raise hedge(first, *others)
        is_question = sentence.endswith("?") and not first.text.endswith("?")
        if is_question or (DOUBT.search(sentence) and not DOUBT.search(first.text)):
            raise NoAnswer(f"The reply only wonders about {first}.")
        return first

    def _heading(self, sentence: str) -> int | None:
        """The option that opens this line as a label: "B. Venus", "(B)", "Venus."."""
        text = _plain(sentence).lstrip("-*•# ")
        letter = self._letter_at(text, 0)
        if letter and (text[letter[1] - 1] in ")]" or text[letter[1] :][:1] in ("", *".):,")):
            return letter[0]
        quoted = self._text_at(text, 0)
        return quoted[0] if quoted and text[quoted[1] :][:1] in ("", *".:,!") else None

    def _offered(self, sentence: str) -> list[tuple[int, str]]:
        """Each option that the sentence names without ruling it out, and the clause it is in."""
        text = _plain(sentence)
        mentions = []
        position = 0
        for word in re.finditer(r"(?<![\w.^/-])[^\s,]", text):
            if word.start() >= position and (found := self._mention_at(text, word.start())):
                mentions.append((found[0], word.start(), position := found[1]))
        # An option's own words, such as "not" or "but", say nothing about it.
        for _, start, end in mentions:
            text = text[:start] + "X".ljust(end - start, "_") + text[end:]
        # Nor does the "not" of "the one that is not cold is B". A concession offers nothing.
        text = _DESCRIPTION.sub(lambda found: " " * len(found[0]), text)
        if conceded := _CONCESSION.match(text):
            mentions = [mention for mention in mentions if mention[1] >= conceded.end()]
            text = " " * conceded.end() + text[conceded.end() :]
        cuts = [0, *(cut.start() for cut in _CLAUSE.finditer(text)), len(text)]
        offered: list[tuple[int, str]] = []
        for index, start, _ in mentions:
            opens = max(cut for cut in cuts if cut <= start)
            clause = text[opens : min(cut for cut in cuts if cut > start)]
            is_reason = re.match(r",? (?:because|since|while|whereas|although|though)", clause)
            if _RULED_OUT.search(clause) or (is_reason and offered):
                continue
            if re.match(r",? (?:but|so|therefore|thus|leaving)\b", clause):
                offered = [earlier for earlier in offered if earlier[1] == clause]
            offered.append((index, clause))
        return offered

    def _mention_at(self, text: str, start: int) -> tuple[int, int] | None:
        by_text = self._text_at(text, start)
        letter = _LETTER.match(text, start)
        if letter and (by_letter := self._letter_at(text, start)):
            is_capital = (letter["bracketed"] or letter["bare"]).isupper()
            is_pointed_at = _POINTS_AT.search(text[max(start - 12, 0) : start])
            is_marked = letter["named"] or (is_capital and (letter["bracketed"] or is_pointed_at))
            if is_marked and not (by_text and by_text[1] > by_letter[1]):
                gap = re.compile(r"[.):,\s]{1,3}\(?").match(text, by_letter[1])
                quoted = self._text_at(text, gap.end()) if gap else None
                return quoted if quoted and quoted[0] == by_letter[0] else by_letter
        return by_text
