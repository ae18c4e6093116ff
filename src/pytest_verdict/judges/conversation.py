"""What an agent had seen when it gave each reply, for judges that check one text at a time."""

import calendar
import json
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pytest_verdict.core.concurrency import ask_each
from pytest_verdict.core.score import Claim
from pytest_verdict.core.transcript import ToolCall, Turn

_WITHIN_NAME = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_DATE = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)(?:T(\d\d:\d\d).*)?")
_ERROR = re.compile(r"""\W*error["']?(?!\w|:\s*(?:null|false|none|""))""", re.IGNORECASE)
_AMOUNT = re.compile(r"([$€£¥])(\d+(?:,\d{3})*(?:\.\d+)?)")
_FIGURE = re.compile(r"(?<=: )\d+(?:\.\d+)?(?=,|\.?$)", re.MULTILINE)
_CONSTANTS = {True: "yes", False: "no", None: "unknown"}


def speaks_before_calling(turns: Sequence[Turn], index: int) -> bool:
    """A model speaks and then calls, and is given another turn to read the results.

    Where it has no other, the turn sums up calls that were made before it spoke.
    """
    return index + 1 < len(turns) and turns[index + 1].role == "assistant"


def in_order_seen(turns: Sequence[Turn]) -> Iterator[tuple[int, Turn | ToolCall | str]]:
    """Each passage, call and message, with its turn's index, in the order that the agent met it."""
    for index, turn in enumerate(turns):
        speaks_first = speaks_before_calling(turns, index)
        said = [turn] if turn.content.strip() else []
        events: list[Turn | ToolCall | str] = [*turn.passages]
        events += [*said, *turn.tool_calls] if speaks_first else [*turn.tool_calls, *said]
        yield from ((index, event) for event in events)


async def check_each_turn(
    check_claims: Callable[..., Awaitable[list[Claim]]],
    turns: Sequence[Turn],
    passages: Sequence[str],
    contradictions: bool,
) -> list[Claim]:
    seen, question, replies = list(passages), "", []
    said = "\n".join(turn.content for turn in turns if turn.is_reply)
    signs = {float(figure.replace(",", "")): sign for sign, figure in _AMOUNT.findall(said)}
    for index, event in in_order_seen(turns):
        if not isinstance(event, Turn):
            seen.append(event if isinstance(event, str) else _signed(call_in_words(event), signs))
        elif event.is_reply:
            replies.append((index, len(seen), question))
        else:
            seen.append(event.content)
            question = event.content if event.role == "user" else question

    async def check(reply: tuple[int, int, str]) -> list[Claim]:
        index, known, asked = reply
        claims = await check_claims(
            turns[index].content, seen[:known], question=asked, contradictions=contradictions
        )
        return [replace(claim, turn=index) for claim in claims]

    return [claim for claims in await ask_each(replies, check) for claim in claims]


def _signed(text: str, signs: dict[float, str]) -> str:
    """Tools give money as bare numbers, and a small model takes 120 to contradict $120."""
    if re.search("(?i)currency|[$€£¥]", text):
        return text
    return _FIGURE.sub(lambda figure: signs.get(float(figure[0]), "") + figure[0], text)


def call_in_words(call: ToolCall) -> str:
    """A call and its result as sentences, since a small model reads JSON poorly."""
    name = _words(call.name)
    arguments = " ".join(_sentences(call.arguments or {}, "")).rstrip(".")
    action = f"The request to {name}{f' ({arguments})' if arguments else ''}"
    if call.failed or _ERROR.match(call.result or ""):
        return f"{action} failed, and was not carried out. {call.result or ''}".strip()
    if not call.result:
        # The arguments are the agent's own words, which nothing has borne out.
        return f"The request to {name} gave no result."
    try:
        lines = list(_sentences(json.loads(call.result, parse_float=str), ""))
    except (ValueError, RecursionError):
        lines = [call.result]
    return "\n".join([f"{action} gave this result.", *(lines or ["Nothing was found."])])


def _sentences(data: Any, subject: str) -> Iterator[str]:
    """One for each record. An inner record is headed by its key and its parent's first field."""
    if _is_flat(data):
        if data not in ({}, []):
            yield f"{subject}{_phrase(data)}."
    elif isinstance(data, list):
        for item in data:
            yield from _sentences(item, subject)
    else:
        flat = {key: value for key, value in data.items() if _is_value(value)}
        yield from _sentences(flat, subject)
        owner = f"{_phrase(dict([next(iter(flat.items()))]))}, " if flat else subject
        for key, value in data.items():
            if key not in flat:
                yield from _sentences(value, f"{owner}{_words(key)}: ")


def _is_value(data: Any) -> bool:
    return not any(isinstance(each, dict | list) for each in _items(data))


def _items(data: Any) -> list[Any]:
    return data if isinstance(data, list) else [data]


def _is_flat(data: Any) -> bool:
    return all(map(_is_value, data.values())) if isinstance(data, dict) else _is_value(data)


def _phrase(data: Any) -> str:
    if isinstance(data, dict):
        return ", ".join(f"{_words(key)}: {_phrase(value)}" for key, value in data.items())
    if isinstance(data, list):
        return " and ".join(map(_phrase, data)) or "none"
    if data is None or isinstance(data, bool):
        return _CONSTANTS[data]
    if date := _DATE.fullmatch(str(data)):
        day = f"{calendar.month_name[int(date[2])]} {int(date[3])}, {date[1]}"
        return f"{day} at {date[4]}" if date[4] else day
    return str(data).replace("_", " ")


def _words(name: str) -> str:
    return _WITHIN_NAME.sub(" ", name).lower()
