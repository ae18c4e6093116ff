"""Faults in what an agent does."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from random import Random
from typing import Any

from pytest_verdict.core.messages import read_call
from pytest_verdict.core.terms import numbers_in, terms
from pytest_verdict.core.transcript import ToolCall
from pytest_verdict.mutation.subject import Spoilt, Subject, Unfit, other_digits

_STRAY_WORD = "Reykjavik"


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
    other = re.sub(r"\d{1,18}", lambda run: other_digits(run[0], taken, random), text, count=1)
    return other if isinstance(value, str) else int(other) if type(value) is int else float(other)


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
