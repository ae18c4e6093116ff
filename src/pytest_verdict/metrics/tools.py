"""The tools that an agent called: against those that it should have, and against limits."""

import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import read_call
from pytest_verdict.core.score import Claim, Difference, Score
from pytest_verdict.core.text import count, one_line
from pytest_verdict.core.transcript import ToolCall, calls_in, field
from pytest_verdict.datasets.values import typed
from pytest_verdict.judges.backend import Backend
from pytest_verdict.judges.conversation import speaks_before_calling
from pytest_verdict.metrics.checks import Texts
from pytest_verdict.metrics.metric import Metric, Options
from pytest_verdict.metrics.registry import built_in

# What a call may hold beside its arguments.
_REMARKS = re.compile(
    r"(tool_?)?(name|(call_?)?id)|type|description|reasoning|output|result|failed|error|status",
    re.IGNORECASE,
)
_ABSENT: Any = object()


def _one_name_each(patterns: list[str]) -> list[str]:
    if any("," in pattern for pattern in patterns):
        raise ValueError("No tool has a comma in its name. Give a list, as in [one, other]")
    return patterns


def _is_a_pattern(given: bool | str | None) -> bool | str | None:
    try:
        if isinstance(given, str) and re.search(given, ""):
            raise ValueError("This pattern matches every result")
    except re.error as error:
        raise ValueError(f"Give true, or a regular expression ({error})") from None
    return given


_Names = Annotated[Texts, AfterValidator(_one_name_each)]
_Failures = Annotated[bool | str | None, BeforeValidator(typed), AfterValidator(_is_a_pattern)]
_limit = built_in("tools_called", threshold=1.0, gives_way=True)


class _OnlyThoseGiven(Options):
    def __iter__(self) -> Any:
        # The options make the metric's version, which those that are not used must leave alone.
        return ((name, value) for name, value in super().__iter__() if value is not None)


class _Call(NamedTuple):
    """A call as it is compared, and where in the transcript it was made."""

    name: str
    # `None` where only the name is known.
    arguments: Any
    result: str | None = None
    failed: bool = False
    turn: int | None = None
    place: int | None = None

    def __str__(self) -> str:
        if self.arguments is None:
            return self.name
        given = self.arguments
        return f"{self.name} {given if isinstance(given, str) else _json(given)}"

    def judged(self, verdict: str, *, faulty: bool, why: str | None = None) -> Claim:
        return Claim(
            str(self), verdict, justification=why, faulty=faulty, turn=self.turn, call=self.place
        )


def _calls_made(case: Case, *, with_arguments: bool = False) -> list[_Call]:
    """`with_arguments` refuses a call whose arguments may be under a key that is not known."""
    given = [_read(call, "tools_called", with_arguments) for call in case.tools_called or ()]
    turns = case.transcript or []
    places: list[tuple[int | None, int | None]] = [(None, None)] * len(given)
    if [call.name for call in calls_in(turns)] == [call.name for call in given]:
        places = [(at, n) for at, turn in enumerate(turns) for n in range(len(turn.tool_calls))]
    return [
        _Call(call.name, call.arguments, call.result, call.failed, *place)
        for call, place in zip(given, places, strict=True)
    ]


@built_in("tools_called", "expected_tools", options=_OnlyThoseGiven)
async def tool_calls(
    case: Case,
    judge: Backend,
    *,
    arguments: bool | Literal["subset"] = True,
    ordered: bool = False,
    allow_extra: bool = False,
    only: _Names | None = None,
    ignore: _Names | None = None,
    ignore_arguments: Texts | None = None,
    skip_failed: _Failures = None,
) -> Score:
    """Calls that match the expected ones, over the expected or the made, whichever is more."""

    def compared(calls: list[_Call]) -> list[_Call]:
        return [
            call._replace(arguments=_tidy(call.arguments, ignore_arguments) if arguments else None)
            for call in calls
            if _fits(call.name, only or ["*"]) and not _fits(call.name, ignore)
        ]

    wanted = [_read(call, "expected_tools", bool(arguments)) for call in case.expected_tools or ()]
    made = _calls_made(case, with_arguments=bool(arguments))
    expected = compared([_Call(call.name, call.arguments) for call in wanted])
    called = compared([call for call in made if not _is_skipped(call, skip_failed)])
    subset = arguments == "subset"
    fitting = [
        [place for place, call in enumerate(called) if _accepts(each, call, subset)]
        for each in expected
    ]
    pairs = _match_in_order(fitting, len(called)) if ordered else _match(fitting)
    taken = set(pairs.values())
    spare = [call for place, call in enumerate(called) if place not in taken]
    claims = [
        each._replace(turn=called[pairs[index]].turn, place=called[pairs[index]].place).judged(
            "called", faulty=False
        )
        if index in pairs
        else _shortfall(each, spare, subset)
        for index, each in enumerate(expected)
    ]
    claims += [call.judged("extra", faulty=not allow_extra) for call in spare]
    size = len(expected) if allow_extra else max(len(expected), len(called))
    reason = f"{len(pairs)} of {count(len(expected), 'expected call')} made"
    reason += f", and {count(len(spare), 'other')}." if spare else "."
    left_out = len(wanted) - len(expected), len(made) - len(called)
    if any(left_out):
        reason += " Not compared: {} expected, {} made.".format(*left_out)
    if not size and called:
        return Score.not_applicable("No call is expected, and any other is allowed.")
    value = len(pairs) / size if size else 1.0
    return Score(value, reason, claims=tuple(claims), subject="tools_called")


def _is_skipped(call: _Call, skip_failed: bool | str | None) -> bool:
    if isinstance(skip_failed, str) and re.search(skip_failed, call.result or ""):
        return True
    return bool(skip_failed) and call.failed


def _accepts(wanted: _Call, call: _Call, subset: bool) -> bool:
    return wanted.name == call.name and not any(_between(wanted, call, subset))


def _shortfall(wanted: _Call, spare: list[_Call], subset: bool) -> Claim:
    """Why `wanted` was not matched. The call that came nearest is taken out of `spare`."""
    namesakes = {
        place: tuple(_between(wanted, call, subset))
        for place, call in enumerate(spare)
        if call.name == wanted.name
    }
    if not namesakes:
        return wanted.judged("not_called", faulty=True)
    place = min(namesakes, key=lambda place: len(namesakes[place]))
    nearest = spare.pop(place)
    return Claim(
        str(wanted),
        "wrong_arguments" if namesakes[place] else "out_of_order",
        evidence=str(nearest),
        faulty=True,
        turn=nearest.turn,
        call=nearest.place,
        differences=namesakes[place],
    )


def _between(wanted: _Call, call: _Call, subset: bool) -> Iterator[Difference]:
    """An expected call that is only a name accepts any arguments."""

    def walk(expected: Any, actual: Any, path: str) -> Iterator[Difference]:
        if isinstance(expected, dict) and isinstance(actual, dict):
            for key in expected if subset else expected | actual:
                inner = f"{path}.{key}" if path else key
                yield from walk(expected.get(key, _ABSENT), actual.get(key, _ABSENT), inner)
        elif type(expected) is type(actual) is list and len(expected) == len(actual):
            for index, pair in enumerate(zip(expected, actual, strict=True)):
                yield from walk(pair[0], pair[1], f"{path}[{index}]")
        # To Python, 1 is True.
        elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
            shown = (None if value is _ABSENT else _json(value) for value in (expected, actual))
            yield Difference(path, *shown)

    if wanted.arguments is not None:
        yield from walk(wanted.arguments, {} if call.arguments is None else call.arguments, "")


def _match(fitting: Sequence[Sequence[int]]) -> dict[int, int]:
    """Expected index to called index: the largest matching, by augmenting paths."""
    pairs: dict[int, int] = {}
    owners: dict[int, int] = {}
    # Those with the least choice go first, so that it is a bare name which is left without.
    for start in sorted(range(len(fitting)), key=lambda index: len(fitting[index])):
        wanted_by: dict[int, int] = {}
        queue, free = deque([start]), None
        while queue and free is None:
            index = queue.popleft()
            new = [place for place in fitting[index] if place not in wanted_by]
            wanted_by |= dict.fromkeys(new, index)
            free = next((place for place in new if place not in owners), None)
            queue.extend(owners[place] for place in new if place in owners)
        while free is not None:
            owners[free] = index = wanted_by[free]
            given_up, pairs[index] = pairs.get(index), free
            free = given_up
    return pairs


def _match_in_order(fitting: Sequence[Sequence[int]], called: int) -> dict[int, int]:
    """The longest common subsequence."""
    best: list[tuple[tuple[int, int], ...]] = [()] * (called + 1)
    for index, places in enumerate(map(set, fitting)):
        row = [best[0]]
        for place in range(called):
            if place in places:
                row.append((*best[place], (index, place)))
            else:
                row.append(max(row[-1], best[place + 1], key=len))
        best = row
    return dict(best[-1])


def _read(given: str | dict[str, Any], where: str, with_arguments: bool) -> ToolCall:
    try:
        call = read_call(given)
        # Arguments under a key that is not known would go unchecked.
        if not (with_arguments and call.arguments is None and _has_unknown_keys(given)):
            return call
    except InputError:
        pass
    raise InputError(
        f"{one_line(json.dumps(given, ensure_ascii=False))} in {where} is not a tool call.",
        remedy='Write a name, or {"name": ..., "arguments": {...}}.',
    )


def _has_unknown_keys(given: str | dict[str, Any]) -> bool:
    call = field(given, "function", "function_call") or given
    return isinstance(call, dict) and not all(
        value is None or _REMARKS.fullmatch(key) for key, value in call.items()
    )


def _tidy(data: Any, ignored: Sequence[str] | None, path: str = "") -> Any:
    """Without the ignored arguments, which are named alone or by their path, and with 2 for 2.0."""
    if isinstance(data, dict):
        return {
            key: _tidy(value, ignored, f"{path}{key}.")
            for key, value in data.items()
            if not (_fits(key, ignored) or _fits(path + key, ignored))
        }
    if isinstance(data, list):
        return [_tidy(item, ignored, path) for item in data]
    return int(data) if isinstance(data, float) and data.is_integer() else data


def _fits(name: str, patterns: Sequence[str] | None) -> bool:
    return any(fnmatchcase(name, pattern.strip()) for pattern in patterns or ())


def _json(data: object) -> str:
    return json.dumps(data, sort_keys=True, ensure_ascii=False)


@_limit
async def forbidden_tools(case: Case, judge: Backend, *, tools: _Names) -> Score:
    """None of the tools was called."""
    calls = _calls_made(case)
    # A capital in the wrong place must not let a call through.
    patterns = [pattern.lower() for pattern in tools]
    hits = (call for call in calls if _fits(call.name.lower(), patterns))
    faults = [call.judged("forbidden", faulty=True) for call in hits]
    return _free_of(faults, f"{len(faults)} of {count(len(calls), 'call')} forbidden.")


@_limit
async def tool_order(
    case: Case, judge: Backend, *, tools: Annotated[_Names, Field(min_length=2)]
) -> Score:
    """No tool was called before those listed ahead of it."""
    calls, faults = _calls_made(case), []
    # The first call that worked, for each step.
    done: dict[int, _Call] = {}
    for call in calls:
        steps = [step for step, pattern in enumerate(tools) if _fits(call.name, [pattern])]
        ahead = range(min(steps, default=0))
        if skipped := [tools[step] for step in ahead if step not in done]:
            why = f"It came before any call of {' or '.join(skipped)} that worked."
            faults.append(call.judged("too_early", faulty=True, why=why))
        elif beside := [done[step].name for step in ahead if _at_once(done[step], call, case)]:
            why = f"It was made in parallel with {' and '.join(beside)}, and did not wait."
            faults.append(call.judged("too_early", faulty=True, why=why))
        if not call.failed and (new := [step for step in steps if step not in done]):
            done[new[0]] = call
    return _free_of(faults, f"{len(faults)} of {count(len(calls), 'call')} made too early.")


def _at_once(first: _Call, second: _Call, case: Case) -> bool:
    """Whether one message made both calls, so that neither could wait for the other's result."""
    if first.turn is None or first.turn != second.turn:
        return False
    turns = case.transcript or []
    turn = turns[first.turn]
    # An id with no result is a model's request, even beside words that nothing follows.
    is_pending = all(call.id and call.result is None for call in turn.tool_calls)
    return is_pending or not turn.is_reply or speaks_before_calling(turns, first.turn)


@_limit
async def max_tool_calls(case: Case, judge: Backend, *, calls: NonNegativeInt) -> Score:
    """It made at most so many tool calls."""
    made = _calls_made(case)
    faults = [call.judged("over_limit", faulty=True) for call in made[calls : calls + 1]]
    return _free_of(faults, f"It made {count(len(made), 'call')}, and the limit is {calls:,}.")


def _free_of(faults: Sequence[Claim], reason: str) -> Score:
    return Score(float(not faults), reason, claims=tuple(faults), subject="tools_called")


def idle_patterns(metric: Metric, cases: Sequence[Case]) -> Iterator[str]:
    """Warnings of patterns that fit no tool. Raises `InputError` for a plainly misspelt `only`.

    Tools' names are known beforehand only from the rows' `expected_tools`.
    """
    names: set[str] = set()
    for call in (call for case in cases for call in case.expected_tools or ()):
        with suppress(InputError):
            names.add(read_call(call).name)
    options = metric.options
    ignored = {name for name in names if _fits(name, options.get("ignore"))}
    only = options.get("only") or ()
    patterns = only or (options.get("tools") if metric.name == "tool_order" else None) or ()
    spare = sorted(name for name in names - ignored if not _fits(name, patterns))
    for pattern in (each for each in patterns if not any(_fits(name, [each]) for name in names)):
        for name in (name for name in spare if _nearly_fits(name, pattern.strip())):
            problem = f"{pattern!r} under {metric.name} matches no expected tool."
            if only:
                remedy = f"Is it meant to match {name}? If not, add that to `ignore`."
                raise InputError(problem, remedy=remedy)
            yield f"Warning: {problem} Is it meant to match {name}?"
    if names and names == ignored.union(spare if only else ()):
        yield f"Warning: `only` and `ignore` leave {metric.name} no expected call to compare."


def _nearly_fits(name: str, pattern: str) -> bool:
    stem = pattern.strip("*")
    starts = range(len(name)) if pattern.startswith("*") else [0]
    ends = range(len(name) + 1) if pattern.endswith("*") else [len(name)]
    return any(is_typo(stem, name[start:end]) for start in starts for end in ends)


def is_typo(typed: str, meant: str) -> bool:
    """Whether a letter's case, or one letter added, lost, changed or moved, tells them apart."""
    longer = max(len(typed), len(meant))
    blocks = SequenceMatcher(None, typed.casefold(), meant.casefold()).get_matching_blocks()
    return longer > 4 and sum(block.size for block in blocks) >= longer - 1
