"""Splitting prose and Markdown into sentences, in any script, with exact positions."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from pytest_verdict.core.words import suite_language

_LINE = re.compile(r"[^\n\r\u2028\u2029]*+(?:\r\n|.|\Z)", re.DOTALL)
_FENCE = re.compile(r"\s*+(`{3,}+|~{3,}+)[^`]*")
_MARKS = re.compile(r"\s*+(?:>+\s++|[-*+–]\s++(?:\[[ xX]\]\s++)?|[•◦▪‣·]\s*+|#{1,6}\s++)*+")
_NUMBER_MARK = re.compile(
    r"(?<!\S)(?:\*\*|\()?(\d{1,3}|[a-h])(?:[.)](?:\*\*)?\s++|、|．(?!\d)\s*+)(?=\S)"
)
# What every such mark ends in. Most texts have none, and this is far quicker to look for.
_NUMBER_MARK_END = re.compile(r"[.)、．](?<=[\da-h].)(?<![a-z]{2}.)")
_UNFINISHED = re.compile(
    r"(?:,|\b(?:an?|the|of|to|in|on|at|by|for|from|with|within|and|or|than|that|is|are))\Z"
)
_WIDE_STOPS = "。！？｡।॥۔؟።။។։"
# `_STOP` is tried only at these signs, since a search for it would be slow.
_STOP_START = re.compile(f"[`「『（．.!?…:{_WIDE_STOPS}]")
_STOP = re.compile(
    rf"""
    `[^`\n]{{1,200}}+`                              # Inline code is stepped over.
    | (?P<quote>「[^「」\n]{{1,300}}+」|『[^『』\n]{{1,300}}+』|（[^（）\n]{{1,300}}+）)
    | (?P<wide>(?:[{_WIDE_STOPS}]|(?<![\dA-Za-zＡ-Ｚａ-ｚ])．|．(?![\dA-Za-zＡ-Ｚａ-ｚ]))++
      [」』”’）)"]*+)
    | (?<![.!?…])(?P<stop>[.!?…]++)(?:["'”’»)\]*_]|\ ?\[\^?\d{{1,3}}\])*+(?=\s)
    | (?P<colon>:)(?=\ 1[.)]\ )                     # A list that starts within the line.
    """,
    re.VERBOSE,
)
# A quotation that ends in a stop ends its sentence, unless a particle or a mark carries it on.
_QUOTED_STOP = re.compile(
    r"[。！？｡．][」』）]++(?![、，。．とのをがはにもでやへ]|って|など|」|』|）)"
)
_WORD_BEFORE = re.compile(r"(?<![\w.'’])[\w.]*\Z")
_WORD_AFTER = re.compile(r"\W{0,20}(\w{0,20})")
_INITIALS = re.compile(r"(?:[^\W\d]{1,2}\.)*[^\W\d]")

_NEVER_LAST = re.compile(
    r"Mrs?|Ms|Dr|Prof|Rev|Gen|Sen|Rep|Gov|Lt|Col|Sgt|Capt|Mt|Mme|Sra"
    r"|(?i:mrs?|dr|e\.g|i\.e|vs?|cf|viz|approx|incl|excl|esp|z\.b|bzw)"
    r"|Mlle|Srta|Dra|Uds?|aprox|pág|núm"
)
_BEFORE_A_NUMBER = re.compile(r"(?i:nos?|nr|figs?|vol|pp?|ch|sec|art|ext|tel|ca|est|max|min|rs)")
_SOMETIMES_LAST = re.compile(
    r"(?i:etc|inc|ltd|co|corp|bros|dept|jr|sr|st|ave|blvd|rd|al|ft|oz|lbs?|tb?sp|hrs?"
    r"|jan|feb|apr|aug|sept?|oct|nov|dec)|Mar|Ju[nl]|Mon|Tues?|Wed|Thu(?:rs)?|Fri|Sat|Sun"
)
# After an abbreviation or an initial, these words show that a new sentence has begun.
_OPENER = re.compile(
    r"An?|The|Th(?:is|at|ese|ose|ere|ey|eir|en)|I|Its?|He|She|His|Her|We|Our|Your?|If|In|On|For"
    r"|After|But|However|Please|When|What|All|No"
)

# German writes an ordinal with a stop, and every noun with a capital, so it has rules of its own.
_GERMAN_WORD = re.compile(
    r"\W(?:[Dd](?:er|ie|as|e[mn])|[Ee]ine?[mnr]?|und|ist|sind|nicht|[Ff]ür|mit|vo[mn]"
    r"|zu[mr]?|bis|auf|wird|[Ss]ie|[Ww]ir|[AaIi]m(?= \d\d?\. )|kostet|Mio|Mrd|[a-z]++[äöüß][a-z]+"
    r"|Januar|Februar|März|Mai|Ju[nl]i|Oktober|Dezember)\b"
)
_ENGLISH_WORD = re.compile(
    r"\W(?:[Tt]h(?:e|is|at|ey)|and|is|are|of|to|for|with|on|at|by|I|[Ii]t|[Hh]e|[Ss]he|[Yy]ou|has"
    r"|have)\b"
)
_COUNTED = re.compile(
    r"\s(?:J[aä]n(?:uar|ner)?|Feb(?:ruar)?|März|Apr(?:il)?|Mai|Ju[nl]i|Aug(?:ust)?|Sept?(?:ember)?"
    r"|Okt(?:ober)?|(?:Nov|Dez)(?:ember)?|Jahrhunderts?|Jh|Klasse|Stock|Etage|Quartal|Auflage)\b"
)
_BEFORE_ORDINAL = re.compile(
    r"(?i:\b(?:[aiu]m|vom|zu[mr]|beim|ins|d(?:e[mnrs]|ie|as)|(?:jed|[ms]?ein|ihr|unser)e[mnrs]?)"
    r"|\d\.(?: und| oder| bis)?) \d{1,3}\Z"
)
_GERMAN_NEVER_LAST = re.compile(
    r"(?i:ca|ggf|evtl|inkl|exkl|zzgl|abzgl|vgl|sog|bspw|bzgl|gem|mind|max|lt|nr|hr|dipl|ing)"
)
_GERMAN_SOMETIMES_LAST = re.compile(
    r"Mio|Mrd|Tsd|usw|Std|Min|Sek|Stk|\w*[Ss]tr|Jh|Chr|Abs|Abb|Kap|Bd|Okt|Dez|Mo|Di|Mi|Do|Fr|Sa|MwSt"
)
_GERMAN_OPENER = re.compile(
    r"D(?:e[mnr]|ie(?:se?[mnrs]?)?|as|a(?:nn|nach|bei|her|von|zu|für|mit)?)|Eine?[mnr]?|E[rs]|Sie"
    r"|Wir|Ich|Ihre?|[AI]m|In|Für|Bei|Mit|Nach|Wenn|Aber|Auch|Außerdem|Bitte|Alle"
)


class Sentence(NamedTuple):
    """`text` is the original's `[start:end]`, without a list mark or surrounding space."""

    text: str
    start: int
    end: int


def split_sentences(text: str, language: str | None = None) -> list[Sentence]:
    """The sentences of `text` that hold a letter or a digit.

    A heading, a list item and a table row each end one, and a fenced block of code is one.
    `language` is the suite's unless given.
    """
    return list(_split(text, language or suite_language.get() or ""))


# A case's metrics share its answer and passages, and cases share those that are retrieved often.
@lru_cache(256)
def _split(text: str, language: str) -> list[Sentence]:
    german = _is_german(text, language)
    marks = _numbered_marks(text)
    if german:
        marks = {start: end for start, end in marks.items() if not _is_date(text, end)}
    sentences = []
    for block_start, block_end, is_prose in _blocks(text, marks):
        if block_start == block_end:
            continue
        spans = _spans(text, block_start, block_end, marks, german) if is_prose else None
        for start, end in spans or [(block_start, block_end)]:
            piece = text[start:end].lstrip()
            if any(map(str.isalnum, piece)):
                start = end - len(piece)
                piece = piece.rstrip()
                sentences.append(Sentence(piece, start, start + len(piece)))
    return sentences


def _is_german(text: str, language: str) -> bool:
    """By its small words. Where they do not tell, by the language that was given."""
    opening = f" {text[:500]}"
    german = len(_GERMAN_WORD.findall(opening))
    if language.lower().replace("_", "-").partition("-")[0] == "de":
        return german >= len(_ENGLISH_WORD.findall(opening))
    return german > 0 and german > len(_ENGLISH_WORD.findall(opening))


def _is_date(text: str, end: int) -> bool:
    return text[end - 2] == "." and bool(_COUNTED.match(text, end - 1))


def _numbered_marks(text: str) -> dict[int, int]:
    """Start to end of what may number a list. A lone "30." is more likely to be an answer."""
    if not _NUMBER_MARK_END.search(text):
        return {}
    places = {
        found.span(): int(found[1]) if found[1].isdecimal() else ord(found[1]) - ord("a") + 1
        for found in _NUMBER_MARK.finditer(text)
    }
    seen = set(places.values())
    return dict(span for span, n in places.items() if n == 1 or n - 1 in seen or n + 1 in seen)


def _blocks(text: str, marks: dict[int, int]) -> Iterator[tuple[int, int, bool]]:
    """Each line, wrapped paragraph or block of code, and whether it may hold several sentences."""
    start, is_prose, fence, previous = 0, True, "", ""
    for found in _LINE.finditer(text):
        line = found[0].strip()
        if fence:
            if line.startswith(fence) and not line.strip(fence[0]):
                yield start, found.start(), False
                start, fence = found.end(), ""
            continue
        indent = len(found[0]) - len(found[0].lstrip())
        if found.start() + indent in marks or not _continues(previous, line):
            yield start, found.start(), is_prose
            start, is_prose = found.start(), not line.startswith("|")
        previous = line
        if opening := _FENCE.fullmatch(line):
            start, is_prose, fence, previous = found.end(), False, opening[1], ""
    yield start, len(text), is_prose


def _continues(previous: str, line: str) -> bool:
    """Whether a line break only wraps a sentence. Short lines are the items of a bare list."""
    if len(previous) < 40 or previous[0] in "#|" or previous[-1] == ":" or not line[:1].isalnum():
        return False
    return bool(_UNFINISHED.search(previous[-10:])) or (line[0].islower() and previous[-1] != ".")


def _spans(
    text: str, start: int, end: int, marks: dict[int, int], german: bool
) -> Iterator[tuple[int, int]]:
    start = _after_marks(text, start, end, marks)
    for stop in _stops(text, start, end):
        if stop.start() >= start and _ends_sentence(text, stop, start, german):
            yield start, stop.end()
            start = _after_marks(text, stop.end(), end, marks)
    yield start, end


def _stops(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    for sign in _STOP_START.finditer(text, start, end):
        if sign.start() >= start and (stop := _STOP.match(text, sign.start(), end)):
            yield stop
            start = stop.end()


def _after_marks(text: str, start: int, end: int, marks: dict[int, int]) -> int:
    if found := _MARKS.match(text, start, end):
        start = found.end()
    return min(marks.get(start, start), end)


def _ends_sentence(text: str, stop: re.Match[str], start: int, german: bool) -> bool:
    if stop["quote"]:
        # A remark in brackets belongs to the sentence around it, if there is one.
        is_remark = stop[0][0] == "（" and stop.start() > start
        return not is_remark and bool(_QUOTED_STOP.match(text, stop.end() - 2))
    if not stop["stop"]:
        return bool(stop["wide"] or stop["colon"])
    after = found[1] if (found := _WORD_AFTER.match(text, stop.end())) else ""
    # A small letter goes on with the sentence, but for writers who use no capitals.
    if after.islower() and after[0].islower() and not text[start].islower():
        return False
    if stop["stop"] != ".":
        return True
    found = _WORD_BEFORE.search(text, max(start, stop.start() - 12), stop.start())
    before = found[0] if found else ""
    if _NEVER_LAST.fullmatch(before) or (_BEFORE_A_NUMBER.fullmatch(before) and after.isdecimal()):
        return False
    is_short = _SOMETIMES_LAST.fullmatch(before) or _is_initials(before)
    if german:
        if _GERMAN_NEVER_LAST.fullmatch(before) or text.endswith(("z. B", "d. h"), 0, stop.start()):
            return False
        is_ordinal = before.isdecimal() and (
            (len(before) < 3 and _COUNTED.match(text, stop.end()))
            or _BEFORE_ORDINAL.search(text, max(start, stop.start() - 20), stop.start())
        )
        is_short = bool(is_short or is_ordinal or _GERMAN_SOMETIMES_LAST.fullmatch(before))
    if not is_short:
        return True
    opens = _OPENER.fullmatch(after) or (german and _GERMAN_OPENER.fullmatch(after))
    return bool(opens) and not text.startswith(f" {after}.", stop.end())


def _is_initials(word: str) -> bool:
    return bool(_INITIALS.fullmatch(word)) and word.lower() != word.upper()
