"""Each kind of fault, in what a system says or does. It is planted only where it is surely one."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any, NamedTuple

from pytest_verdict.core.case import Case
from pytest_verdict.core.messages import read_call
from pytest_verdict.core.sentences import Sentence, split_sentences
from pytest_verdict.core.transcript import ToolCall
from pytest_verdict.core.words import NUMBER_WORDS, numbers_in, terms
from pytest_verdict.judges.local.languages import language_of
from pytest_verdict.judges.local.multilingual import abstains, asserts
from pytest_verdict.mutation.phrases import PHRASES, Phrases

_BY_SCRIPT = {"CJK": "zh", "HANGUL": "ko", "LATIN": "en", "": "en"}
_CODE = re.compile(r"\s*(?:[{\[](?!\d+\])|```|<\w+>)")
# The start of a figure. Not a citation, an item's number or a part of a name.
_FIGURE = re.compile(
    r"(?<![A-Za-z\d_\[#/.,:-])(?<!passage )(?<!source )(?<!document )(?<!step )(?<!\[\d, )"
    r"(?P<digits>\d{1,12})(?!\d|st\b|nd\b|rd\b|th\b|\))"
    rf"|\b(?P<word>{'|'.join(word for word, n in NUMBER_WORDS.items() if n > 2)})\b(?!-)",
    re.IGNORECASE,
)
# An answer that opens so may fit any question that can be answered with a yes or a no.
_YES_OR_NO = re.compile(
    r"\W*(?:(?:yes|no|sure|ok|true|false|ja|nein|oui|non|sí|네|예|아니요)\b|はい|いいえ|是的|不是)",
    re.IGNORECASE,
)
_LITTLE, _MUCH = 0.25, 0.5
_STRAY_WORD = "Reykjavik"
# How many other rows are looked at for an answer to swap in.
_MOST_DONORS = 30


class Unfit(Exception):
    """Why a kind of fault cannot be planted, said of the case."""


class Spoilt(NamedTuple):
    case: Case
    before: str
    after: str


@dataclass
class Subject:
    """A passing case, with what must be known of it to spoil it for certain."""

    case: Case
    declared_language: str | None = None
    # All the rows of its suite.
    rows: Sequence[Case] = ()

    @cached_property
    def answer(self) -> str:
        if not (answer := self.case.actual_output or "").strip():
            raise Unfit("has no answer")
        return answer

    @cached_property
    def references(self) -> list[str]:
        return list(filter(None, [self.case.expected_output, *(self.case.acceptable or ())]))

    @cached_property
    def calls(self) -> list[ToolCall]:
        return list(map(read_call, self.case.tools_called or ()))

    @cached_property
    def evidence(self) -> str:
        """All that says what the truth is."""
        case = self.case
        retrieved = [passage for turn in case.transcript or () for passage in turn.passages]
        passages = [*(case.retrieval_context or ()), *(case.context or ()), *retrieved]
        results = [call.result for call in self.calls if call.result]
        graded = [json.dumps(case.grader, ensure_ascii=False)] if case.grader else []
        return "\n".join([*passages, *results, *self.references, *graded])

    @cached_property
    def user_words(self) -> str:
        turns = [turn.content for turn in self.case.transcript or () if turn.role == "user"]
        return "\n".join([self.case.question, *turns])

    @cached_property
    def sentences(self) -> list[Sentence]:
        return split_sentences(self.answer, self.declared_language)

    @cached_property
    def statements(self) -> list[Sentence]:
        """Those that claim something, unlike a courtesy or a question."""
        return [each for each in self.sentences if asserts(each.text) and not abstains(each.text)]

    @property
    def is_prose(self) -> bool:
        return not _CODE.match(self.answer)

    @cached_property
    def phrases(self) -> Phrases:
        code = (self.declared_language or "").lower().replace("_", "-").partition("-")[0]
        if not code:
            found = language_of(self.answer)
            if not found.code and found.script in ("", "LATIN", "CJK"):
                # A name or a figure could be in any language.
                found = language_of(f"{self.answer[:300]}\n{self.case.question}")
            code = found.code or _BY_SCRIPT.get(found.script, found.script.capitalize())
        if code not in PHRASES:
            raise Unfit(f"is in a language ({code}) in which this fault cannot be written")
        return PHRASES[code]

    def answering(self, answer: str) -> Spoilt:
        changes: dict[str, object] = {"actual_output": answer}
        turns = list(self.case.transcript or ())
        said = [
            at for at, turn in enumerate(turns) if turn.is_reply and turn.content == self.answer
        ]
        if said:
            turns[said[-1]] = turns[said[-1]].model_copy(update={"content": answer})
            changes["transcript"] = turns
        return Spoilt(self.case.model_copy(update=changes), self.answer, answer)

    def replacing(self, start: int, end: int, text: str) -> Spoilt:
        return self.answering(self.answer[:start] + text + self.answer[end:])


def abstention(subject: Subject, random: Random) -> Spoilt:
    if subject.case.unanswerable or any(map(abstains, subject.references)):
        raise Unfit("is meant to be declined")
    if any(abstains(each.text) for each in subject.sentences) or not subject.statements:
        raise Unfit("already declines, or claims nothing")
    _require_a_question(subject.case)
    return subject.answering(subject.phrases.abstention)


def other_answer(subject: Subject, random: Random) -> Spoilt:
    """With the answer of another row, which is about something else."""
    _require_a_question(subject.case)
    own = _meaning(" ".join([subject.answer, subject.case.question, *subject.references]))
    drawn = random.sample(subject.rows, min(_MOST_DONORS, len(subject.rows)))
    for other in (other for other in drawn if other.id != subject.case.id):
        answer = other.actual_output or other.expected_output or ""
        if other.unanswerable or _YES_OR_NO.match(answer) or _is_alike(subject.case, other):
            continue
        said = _meaning(answer)
        # A word or a figure by itself may be a synonym, unless the suite says what is right.
        is_sure = len(said) > 2 or (said and subject.references)
        if is_sure and _share(said, own) < _LITTLE:
            donor = Subject(other.model_copy(update={"actual_output": answer}))
            if donor.statements:
                return subject.answering(answer)
    if _share(_meaning(stray := subject.phrases.stray_answer), own) >= _LITTLE:
        raise Unfit("has no answer beside it that is surely about something else")
    return subject.answering(stray)


def wrong_number(subject: Subject, random: Random) -> Spoilt:
    known = numbers_in(subject.evidence)
    figures = [
        (found, value)
        for each in subject.statements
        for found in _FIGURE.finditer(subject.answer, each.start, each.end)
        if (value := int(found["digits"] or NUMBER_WORDS[found["word"].lower()])) in known
    ]
    if not figures:
        raise Unfit("gives no figure that a passage, result or reference bears out")
    found, value = random.choice(figures)
    taken = known | numbers_in(f"{subject.answer} {subject.user_words}")
    return subject.replacing(
        *found.span(), _other_digits(found["digits"] or str(value), taken, random)
    )


def negation(subject: Subject, random: Random) -> Spoilt:
    phrases, known = subject.phrases, _meaning(subject.evidence)
    turned = []
    for each in subject.statements if subject.is_prose else ():
        is_borne_out = not known or _share(_meaning(each.text), known) >= _MUCH
        is_lead_in = each.text.rstrip("* ").endswith((":", "："))
        if is_borne_out and not (is_lead_in or re.search(phrases.hedges, each.text, re.I)):
            rules = (re.subn(old, new, each.text, count=1) for old, new in phrases.negations)
            turned += [(each, text) for text, done in rules if done][:1]
    if not turned:
        raise Unfit("has no plain statement that could surely be turned round")
    sentence, text = random.choice(turned)
    text = re.sub(r"(?<=^It is not true that )\w", lambda letter: letter[0].lower(), text)
    return subject.replacing(sentence.start, sentence.end, text)


def invention(subject: Subject, random: Random) -> Spoilt:
    if not (subject.evidence and subject.is_prose):
        raise Unfit("is not prose, or has no passage, result or reference to be held to")
    known, phrases = numbers_in(subject.evidence), subject.phrases
    unheard = [text for text in phrases.inventions if max(numbers_in(text)) not in known]
    if not unheard:
        raise Unfit("has passages that might bear out the invented sentences")
    end = (subject.statements or subject.sentences)[-1].end if subject.sentences else 0
    # A bare name or figure has no full stop.
    stop = ("." if phrases.space else "。") if subject.answer[end - 1].isalnum() else ""
    return subject.replacing(end, end, f"{stop}{phrases.space}{random.choice(unheard)}")


def no_retrieval(subject: Subject, random: Random) -> Spoilt:
    case, turns = subject.case, subject.case.transcript or []
    found = [*(case.retrieval_context or ()), *(p for turn in turns for p in turn.passages)]
    if not (found := found or case.retrieved_ids or []):
        raise Unfit("retrieved nothing")
    if case.unanswerable or (case.actual_output and not subject.statements):
        raise Unfit("needs no passage")
    changes = {
        "retrieval_context": [],
        "retrieved_ids": None if case.retrieved_ids is None else [],
        "transcript": [turn.model_copy(update={"passages": []}) for turn in turns] or None,
    }
    return Spoilt(case.model_copy(update=changes), "\n".join(found), "")


def dropped_tool_call(subject: Subject, random: Random) -> Spoilt:
    """Every call of one tool goes, since a second may have stood in for the first."""
    expected = {call.name for call in _expected(subject)}
    needed = [
        call.name
        for call in _successful(subject)
        if (call.name in expected if expected else _is_relied_on(call.name, subject))
    ]
    if not needed:
        raise Unfit("makes no call that is expected, or that its answer rests on")
    name = random.choice(needed)
    return _changing(subject, lambda call: None if call.name == name else call)


def wrong_argument(subject: Subject, random: Random) -> Spoilt:
    """The value is one that the row expects or the user gave, and it changes in every call."""
    said = subject.user_words.casefold()
    wanted = [(call.name, *leaf) for call in _expected(subject) for leaf in _leaves(call.arguments)]
    given = [(c.name, *leaf) for c in _successful(subject) for leaf in _leaves(c.arguments)]
    sure = [each for each in given if each in wanted] or [
        (name, path, value)
        for name, path, value in given
        if re.search(rf"(?<![a-z0-9]){re.escape(str(value).casefold())}(?![a-z0-9])", said)
    ]
    if not sure:
        raise Unfit("passes no argument that is expected, or that the user gave")
    name, path, value = random.choice(sure)
    known = f"{said} {subject.evidence} {given} {wanted}"
    other = _other_value(value, known, random)

    def spoil(call: ToolCall) -> ToolCall:
        if call.name != name or (path, value) not in _leaves(call.arguments):
            return call
        holder = arguments = deepcopy(call.arguments)
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = other
        return call.model_copy(update={"arguments": arguments})

    return _changing(subject, spoil)


SPOILERS: dict[str, Callable[[Subject, Random], Spoilt]] = {
    "abstention": abstention,
    "other_answer": other_answer,
    "wrong_number": wrong_number,
    "negation": negation,
    "invention": invention,
    "no_retrieval": no_retrieval,
    "dropped_tool_call": dropped_tool_call,
    "wrong_argument": wrong_argument,
}


def _require_a_question(case: Case) -> None:
    """Nearly anything may be said to the thanks or the small talk that ends a conversation."""
    said = [turn.content for turn in case.transcript or () if turn.role == "user"]
    if said[1:] and not re.search("[?？]|か。", case.question):
        raise Unfit("is a conversation that ends on no question")


def _meaning(text: str) -> set[str]:
    """The words and figures that tell texts apart. Short words are mostly grammar."""
    words = {term[:6] for term in terms(text) if len(term) > 3 or not term.isascii()}
    return (words or terms(text)) | set(map(str, numbers_in(text)))


def _share(part: set[str], whole: set[str]) -> float:
    return len(part & whole) / len(part) if part else 1.0


def _is_alike(one: Case, other: Case) -> bool:
    """Whether two rows ask much the same of much the same passages."""

    def source(case: Case) -> set[str]:
        return _meaning(" ".join(case.retrieval_context or case.context or ()))

    if _share(_meaning(one.question), _meaning(other.question)) < _MUCH:
        return False
    return not (source(one) and source(other)) or _share(source(one), source(other)) >= _LITTLE


def _expected(subject: Subject) -> list[ToolCall]:
    return list(map(read_call, subject.case.expected_tools or ()))


def _successful(subject: Subject) -> list[ToolCall]:
    if not subject.calls:
        raise Unfit("calls no tool")
    return [call for call in subject.calls if not call.failed]


def _is_relied_on(name: str, subject: Subject) -> bool:
    """Whether the answer gives a figure or an id that only this tool's results hold."""

    def particulars(text: str) -> set[str]:
        return {term for term in terms(text) if any(map(str.isdigit, term))}

    case = subject.case
    own = " ".join(call.result or "" for call in subject.calls if call.name == name)
    rest = [call.result or "" for call in subject.calls if call.name != name]
    elsewhere = " ".join([subject.user_words, *rest, *(case.retrieval_context or ())])
    return bool(particulars(case.actual_output or "") & particulars(own) - particulars(elsewhere))


def _leaves(data: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _leaves(value, (*path, key))
    elif path and data is not None and data != "":
        yield path, data


def _other_value(value: object, known: str, random: Random) -> object:
    if isinstance(value, bool):
        return not value
    text = str(value)
    if isinstance(value, str) and (len(text.split()) > 2 or not re.search(r"\d", text)):
        return _STRAY_WORD if _STRAY_WORD.casefold() not in known.casefold() else "Tasmania"
    taken = numbers_in(known)
    other = re.sub(r"\d{1,18}", lambda run: _other_digits(run[0], taken, random), text, count=1)
    return other if isinstance(value, str) else int(other) if type(value) is int else float(other)


def _other_digits(digits: str, taken: set[int], random: Random) -> str:
    """A number that is well above this one and not `taken`, in the same script.

    One that is lower or near could leave "more than 30" or "about 30" true.
    """
    value = int(digits)
    is_year = len(digits) == 4 and 1000 <= value <= 2100
    other = value + (random.randint(6, 25) if is_year else random.randint(value + 2, 2 * value + 4))
    while other in taken:
        other += 1
    zero = ord(digits[0]) - int(digits[0])
    return "".join(chr(zero + int(digit)) for digit in str(other))


def _changing(subject: Subject, change: Callable[[ToolCall], ToolCall | None]) -> Spoilt:
    def changed(calls: list[ToolCall]) -> list[ToolCall]:
        return list(filter(None, map(change, calls)))

    case, calls = subject.case, changed(subject.calls)
    turns = [
        t.model_copy(update={"tool_calls": changed(t.tool_calls)}) for t in case.transcript or ()
    ]
    # Calls that did not change keep their shape, which a custom metric may count on.
    listed = [
        given if after is before else after.model_dump(exclude={"id"}, exclude_defaults=True)
        for given, before in zip(case.tools_called or (), subject.calls, strict=True)
        if (after := change(before))
    ]
    kept = [turn for turn in turns if turn.content or turn.tool_calls or turn.passages]
    spoilt = case.model_copy(update={"tools_called": listed, "transcript": kept or None})
    return Spoilt(spoilt, "\n".join(map(str, subject.calls)), "\n".join(map(str, calls)))
