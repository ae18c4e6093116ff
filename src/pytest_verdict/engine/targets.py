"""Getting a fresh output for a case from the system under test."""

import asyncio
import inspect
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from pydantic import Field

from pytest_verdict.core.case import Case, missing_field
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages, read_transcript
from pytest_verdict.core.transcript import chat_messages, field
from pytest_verdict.core.validation import Section
from pytest_verdict.engine.returned import is_answer_key, read_returned
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.target_output import TargetError, TargetOutput
from pytest_verdict.engine.threads import UserCodeError

_HISTORY = ("messages", "session_id")
_THREAD_BOUND = (
    "\nTargets run on other threads. One that is not async runs on pytest's own if it takes a"
    " function-scoped fixture, which may just return a wider one."
)
_MOST_PIECES = 200_000


# The same for every turn of one conversation, and new for each case and repeat.
session_id: ContextVar[str] = ContextVar("verdict_session_id", default="")
# By name, the pytest fixtures that are up for the case.
fixture_values: ContextVar[Mapping[str, object]] = ContextVar("verdict_fixture_values")


class EndpointSpec(Section):
    url: str = Field(pattern="^https?://")
    """Each case is posted here as JSON."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Request headers. ${NAME} stands for an environment variable."""
    send: dict[str, Any] = Field(default_factory=lambda: {"id": "id", "input": "input"})
    """The request. Its values are fields of the case, messages, session_id, or constants."""
    receive: dict[str, str] | None = None
    """For each field of the case, its path in the reply. By default, names are matched."""


class Target(ABC):
    name: str
    takes_input = False
    # Whether it can know of a conversation's earlier turns.
    remembers = False
    # The pytest fixtures that it asks for. A decorator may supply some of these itself.
    fixtures: Sequence[str] = ()
    is_decorated = False

    @abstractmethod
    async def reply(self, case: Case) -> TargetOutput:
        """Raises `VerdictError` when there is no output to judge."""

    def check(self, cases: Sequence[Case]) -> list[str]:
        """Refuse before the run what will not do for these cases. Returns notes for the summary."""
        return []

    def require_input(self, case: Case) -> None:
        """A model or a server would answer an empty question all the same, and be judged on it."""
        if self.takes_input and case.input is None:
            raise missing_field("The target", ["input"], case)


class Streamed(NamedTuple):
    """A stream that has been read to its end."""

    pieces: list[Any]


class OwnTarget(Target):
    """The user's own system, whose spending we can neither see nor cap."""

    def __init__(self, name: str, runtime: Runtime, timeout: float | None) -> None:
        self.name = name
        self._runtime = runtime
        self._timeout = timeout

    @abstractmethod
    async def _call(self, case: Case) -> object: ...

    async def reply(self, case: Case) -> TargetOutput:
        self.require_input(case)
        if self._runtime.settings.dry_run:
            return stand_in(case)
        async with self._runtime.user_code.turn(self._runtime.target_slots):
            start = time.perf_counter()
            try:
                async with asyncio.timeout(self._timeout):
                    returned = await self._call(case)
            except TimeoutError:
                raise TargetError(
                    f"The target {self.name} gave no answer within {self._timeout:g} s.",
                    remedy="Allow more with `timeout:` or --evals-timeout.",
                    reason="target_timeout",
                ) from None
            latency = time.perf_counter() - start
        try:
            return TargetOutput(self._read(returned, case), latency)
        except InputError as error:
            problem = f"The target {self.name} {error.problem}"
            raise TargetError(problem, remedy=error.remedy) from None
        except Exception as error:  # Reading an object runs its properties.
            what = f"Reading the {type(returned).__name__} from the target {self.name}"
            raise UserCodeError(what, error, reason="target_error") from None

    def _read(self, returned: object, case: Case) -> Mapping[str, Any]:
        return read_returned(joined(returned), case)


def joined(returned: object) -> object:
    """What a target that does not stream would have returned. Raises `InputError`."""
    if not isinstance(returned, Streamed):
        return returned
    if len(returned.pieces) > _MOST_PIECES:
        problem = f"was stopped at the limit of {_MOST_PIECES:,} pieces."
        raise InputError(problem, remedy="Look for a loop that never ends.")
    from pytest_verdict.engine.streams import join

    return join(returned.pieces)


class FunctionTarget(OwnTarget):
    def __init__(
        self, function: Callable[..., Any], name: str, runtime: Runtime, timeout: float | None
    ) -> None:
        super().__init__(name, runtime, timeout)
        self._function = function
        parameters = dict(inspect.signature(function).parameters)
        first, second, *_ = *parameters, "", ""
        # The input goes to the first parameter, though a session's id may stand before it.
        self._after_session = first == "session_id" and bool(second)
        self._first = first = second if self._after_session else first
        self.takes_input = first != "case"
        if self.takes_input:
            parameters.pop(first, None)
        named = [p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._required = [p.name for p in named if p.default is p.empty or p.name == "case"]
        self._history = [p.name for p in named if p.name in _HISTORY]
        self.remembers = bool(self._history) or first == "messages"
        self.fixtures = [name for name in self._required if name not in ("case", *_HISTORY)]
        self.is_decorated = hasattr(function, "__wrapped__")
        self._run = _drain_async if inspect.iscoroutinefunction(function) else drain

    async def _call(self, case: Case) -> object:
        call, what = partial(self._run, self._bound_to(case)), f"The target {self.name}"
        try:
            return await self._runtime.user_code.call(call, what, reason="target_error")
        except UserCodeError as error:
            if self.fixtures and "thread" in str(error.original).lower():
                error.remedy = _THREAD_BOUND
            raise

    def _bound_to(self, case: Case) -> Callable[[], object]:
        # A copy, so that a target which adds to a chat history cannot change the golden set.
        if not isinstance(case.input, str) or "case" in self._required:
            case = case.model_copy(deep=True)
            # If it comes back, only what has been set on it since is the target's.
            case.model_fields_set.clear()
        offered = {**fixture_values.get({}), "case": case, "session_id": session_id.get()}
        if self.remembers:
            offered["messages"] = history(case)
        # Outside a conversation, a parameter that has a default keeps it.
        names = [*self._required, *(self._history if case.transcript is not None else ())]
        if (absent := [name for name in names if name not in offered]) and not self.is_decorated:
            raise TargetError(
                f"The target {self.name} takes {absent[0]!r}, and only pytest has fixtures.",
                remedy="Run the suite with `pytest --evals`, or give the parameter a default.",
            )
        keywords = {name: offered[name] for name in names if name in offered}
        arguments = [keywords.pop("session_id", session_id.get())] if self._after_session else []
        # Outside a conversation, the first parameter gets the input whatever its name.
        if self._first == "messages" and (case.turns or case.simulate) and case.transcript:
            arguments.append(offered["messages"])
        elif self.takes_input:
            arguments.append(case.input)
        return partial(self._function, *arguments, **keywords)


def drain(call: Callable[[], Any]) -> object:
    """What `call` returns, with any stream in it read to its end where the target runs.

    It may be awaitable, as an async stream must be read on the user's loop.
    """
    if isinstance(returned := call(), str):
        return returned
    if inspect.isawaitable(returned) or isinstance(_stream_in(returned)[0], AsyncIterable):
        return _drain_async(lambda: returned)
    return _drained(returned)


async def _drain_async(call: Callable[[], Any]) -> object:
    if inspect.isawaitable(returned := call()):
        returned = await returned
    stream, after = _stream_in(returned)
    if not isinstance(stream, AsyncIterable):
        return _drained(returned)
    pieces = []
    async for piece in stream:
        pieces.append(piece)
        if len(pieces) > _MOST_PIECES:
            break
    return Streamed(pieces + after)


def _drained(returned: object) -> object:
    stream, after = _stream_in(returned)
    return returned if stream is None else Streamed([*islice(stream, _MOST_PIECES + 1), *after])


def _stream_in(returned: Any) -> tuple[Any, list[object]]:
    """The stream, if there is one, and the pieces that stand beside it."""
    if isinstance(returned, Iterator | AsyncIterable):
        return returned, []
    if isinstance(returned, Mapping):
        for key, value in returned.items():
            if isinstance(value, Iterator | AsyncIterable) and is_answer_key(key):
                return value, [{name: each for name, each in returned.items() if name != key}]
    # LlamaIndex's streaming responses.
    elif not field(returned, "response") and hasattr(returned, "source_nodes"):
        is_async = field(returned, "achat_stream") is not None
        stream = returned.async_response_gen() if is_async else field(returned, "response_gen")
        return stream, [{"source_nodes": returned.source_nodes}]
    return None, []


def history(case: Case) -> list[dict[str, Any]]:
    """The conversation so far, which ends with what the user has just said."""
    turns = case.transcript or []
    for index in reversed(range(len(turns))):
        if turns[index].role == "user" and turns[index].content == case.input:
            return chat_messages(turns[: index + 1])
    if case.messages is None and not isinstance(case.input, str) and holds_messages(case.input):
        # Such as LangChain's, which have a type and no role.
        with suppress(InputError):
            return chat_messages(read_transcript(case.input))
    return case.messages or [{"role": "user", "content": case.question}]


def stand_in(case: Case) -> TargetOutput:
    """For a dry run: the recorded output, or one of a usual size, so that judging can be priced."""
    sentence = f"This sentence stands in for part of what the target gives for case {case.id}. "
    fields: dict[str, Any] = {"actual_output": case.actual_output or sentence * 4}
    if case.retrieval_context is None and case.context is None:
        fields["retrieval_context"] = [sentence * 10] * 3
    return TargetOutput(fields, 0.0)
