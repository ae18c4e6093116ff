"""The tools that an agent called, against those that it should have."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count, one_line
from pytest_verdict.judges.backend import Backend
from pytest_verdict.metrics.metric import Metric, Options

# As OpenAI, Anthropic, Gemini, LangChain and DeepEval write a call.
_WRAPPERS = ("function", "function_call", "functionCall")
_ARGUMENT_KEYS = ("arguments", "args", "input", "input_parameters", "parameters")
_REMARKS = {"name", "id", "call_id", "type", "description", "reasoning", "output"}


class _ToolOptions(Options):
    arguments: bool = True
    ordered: bool = False
    allow_extra: bool = False


class _Call(NamedTuple):
    """`arguments` is JSON in one spelling, or `None` where only the name is known."""

    name: str
    arguments: str | None

    def __str__(self) -> str:
        return self.name if self.arguments is None else f"{self.name} {self.arguments}"

    def accepts(self, called: "_Call") -> bool:
        return self.name == called.name and self.arguments in (None, called.arguments or "{}")


async def tool_calls(
    case: Case,
    judge: Backend,
    *,
    arguments: bool = True,
    ordered: bool = False,
    allow_extra: bool = False,
) -> Score:
    expected = [_read(call, "expected_tools", arguments) for call in case.expected_tools or ()]
    called = [_read(call, "tools_called", arguments) for call in case.tools_called or ()]
    pairs = (_match_in_order if ordered else _match)(expected, called)
    spare = [call for index, call in enumerate(called) if index not in pairs.values()]
    claims = [
        Claim(str(call), "called") if index in pairs else _shortfall(call, spare)
        for index, call in enumerate(expected)
    ]
    claims += [Claim(str(call), "extra", faulty=not allow_extra) for call in spare]
    size = len(expected) if allow_extra else max(len(expected), len(called))
    reason = f"{len(pairs)} of {count(len(expected), 'expected call')} made"
    reason += f", and {count(len(spare), 'other')}." if spare else "."
    if not size and called:
        return Score.not_applicable("No call is expected, and any other is allowed.")
    value = len(pairs) / size if size else 1.0
    return Score(value, reason, claims=tuple(claims), subject="tools_called")


def _shortfall(wanted: _Call, spare: list[_Call]) -> Claim:
    """Why `wanted` was not matched. The call that came nearest is taken out of `spare`."""
    namesakes = [call for call in spare if call.name == wanted.name]
    if not namesakes:
        return Claim(str(wanted), "not_called", faulty=True)
    nearest = max(namesakes, key=wanted.accepts)
    spare.remove(nearest)
    verdict = "out_of_order" if wanted.accepts(nearest) else "wrong_arguments"
    return Claim(str(wanted), verdict, evidence=str(nearest), faulty=True)


def _match(expected: Sequence[_Call], called: Sequence[_Call]) -> dict[int, int]:
    """Expected index to called index. A bare name chooses last, since any namesake suits it."""
    free, pairs = dict(enumerate(called)), {}
    for index, wanted in sorted(enumerate(expected), key=lambda pair: pair[1].arguments is None):
        found = next((place for place, call in free.items() if wanted.accepts(call)), None)
        if found is not None:
            pairs[index] = found
            del free[found]
    return pairs


def _match_in_order(expected: Sequence[_Call], called: Sequence[_Call]) -> dict[int, int]:
    """The longest common subsequence."""
    best: list[tuple[tuple[int, int], ...]] = [()] * (len(called) + 1)
    for index, wanted in enumerate(expected):
        row = [best[0]]
        for place, call in enumerate(called):
            if wanted.accepts(call):
                row.append((*best[place], (index, place)))
            else:
                row.append(max(row[-1], best[place + 1], key=len))
        best = row
    return dict(best[-1])


def _read(given: str | dict[str, Any], field: str, with_arguments: bool) -> _Call:
    if isinstance(given, str):
        return _Call(given.strip(), None)
    call = next((given[key] for key in _WRAPPERS if isinstance(given.get(key), dict)), given)
    key = next((key for key in _ARGUMENT_KEYS if call.get(key) is not None), None)
    # Arguments under a key that is not known would go unchecked.
    strays = with_arguments and key is None and call.keys() - _REMARKS - set(_ARGUMENT_KEYS)
    if not isinstance(call.get("name"), str) or strays:
        raise InputError(
            f"{one_line(json.dumps(given, ensure_ascii=False))} in {field} is not a tool call.",
            remedy='Write a name, or {"name": ..., "arguments": {...}}.',
        )
    if key is None or not with_arguments:
        return _Call(call["name"], None)
    return _Call(call["name"], _canonical(call[key]))


def _canonical(arguments: object) -> str:
    """The same for any order of keys and for 2 and 2.0, but not for 1 and true."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    text = (arguments.strip() or "{}") if isinstance(arguments, str) else json.dumps(arguments)
    # What a model wrote need not be JSON. It is then compared as it stands.
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(text, parse_float=number), sort_keys=True, ensure_ascii=False)
    return text


@hookimpl
def verdict_metrics() -> list[Metric]:
    return [
        Metric(
            "tool_calls",
            tool_calls,
            "Calls that match the expected ones, over the expected or the made, whichever is more.",
            needs=("tools_called", "expected_tools"),
            options_model=_ToolOptions,
        )
    ]
