"""Getting a fresh output for a case from the system under test."""

import asyncio
import inspect
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import Field, ValidationError

from pytest_verdict.core.case import Case, missing_field, passages_seen
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.text import lettered
from pytest_verdict.core.transcript import TurnUsage, chat_messages
from pytest_verdict.core.usage import Usage
from pytest_verdict.core.validation import Section, violations
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.fields import fold_name
from pytest_verdict.engine.returned import (
    DOINGS,
    OUTPUTS,
    UNREAD_LISTS,
    read_returned,
    with_question,
)
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.threads import UserCodeRaised
from pytest_verdict.engine.user_code import UserCodeError
from pytest_verdict.metrics.metric import Metric
from pytest_verdict.models.spec import ModelSpec

# Only a recorded candidate, whose columns the suite names, has a context of its own.
_OUTPUTS = {*OUTPUTS, "context"}
_HISTORY = ("messages", "session_id")
_TOKEN_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}


# The same for every turn of one conversation, and new for each case and repeat.
session_id: ContextVar[str] = ContextVar("verdict_session_id", default="")
# By name, the pytest fixtures that are up for the case.
fixture_values: ContextVar[Mapping[str, object]] = ContextVar("verdict_fixture_values")


class EndpointSpec(Section):
    url: str = Field(pattern="^https?://")
    """Each case is posted here as JSON."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Request headers. ${NAME} stands for an environment variable."""
    send: dict[str, str] = Field(default_factory=lambda: {"id": "id", "input": "input"})
    """For each key of the request, the field of the case to put there."""
    receive: dict[str, str] | None = None
    """For each field of the case, its dotted path in the reply. By default, names are matched."""


class PromptedModel(ModelSpec):
    system: str | None = None
    """The system prompt."""
    prompt: str | None = None
    """The user's message, in which {input}, {context} and {choices} stand for the case's own."""


class TargetError(VerdictError):
    reason = "target_error"


@dataclass(frozen=True)
class TargetOutput:
    """The fields of the case that a target gave, and the seconds that it took."""

    fields: Mapping[str, Any]
    latency: float
    thinking: str | None = None
    # What the answer took when it was first given, if a model of ours gave it.
    usage: Usage | None = None
    cut_off: bool = False

    def applied_to(self, case: Case) -> Case:
        # What was recorded of the system's doings never stands in for what it did not do now.
        fields: dict[str, Any] = {**dict.fromkeys(DOINGS), "latency": self.latency}
        fields.update({name: self.fields[name] for name in _OUTPUTS & self.fields.keys()})
        if "context" in fields:
            fields.setdefault("retrieval_context", None)
        if fields["transcript"]:
            fields["transcript"] = with_question(fields["transcript"], case)
        # What the output is held against is the golden set's to say, whatever a reply calls it.
        unused = self.fields.keys() - _OUTPUTS - {"metadata", UNREAD_LISTS}
        others = {name: self.fields[name] for name in unused}
        returned = {**self.fields.get("metadata", {}), **dict(sorted(others.items()))}
        fields["metadata"] = {**case.metadata, **returned}
        if case.actual_output not in (None, fields["actual_output"]):
            # A label is a verdict on the recorded answer, and says nothing about another.
            fields.update(label=None, metric_labels={})
        try:
            return case.replace(**fields)
        except ValidationError as invalid:
            wrong = violations(invalid)[0]
            problem = f"The target's {wrong.path[0]} is not valid: {wrong.message}."
            raise TargetError(problem) from None

    def error_for(self, metric: Metric) -> TargetError | None:
        """A retriever is not scored on recorded passages when its own may be under another key."""
        if "retrieval_context" not in metric.needs or not (keys := self.fields.get(UNREAD_LISTS)):
            return None
        return TargetError(
            f"The target returned no passages, but a list under {keys[0]!r} that was not read.",
            remedy="Return the passages' text under 'contexts' (for an endpoint, with `receive:`)."
            " If that list is something else, put it under 'metadata'.",
        )

    def notes(self, case: Case, metrics: Iterable[Metric]) -> list[str]:
        """What the summary must say of `case`, as it was judged with this output."""
        retrieved = any(turn.passages for turn in self.fields.get("transcript") or ())
        if retrieved or "retrieval_context" in self.fields or not passages_seen(case):
            return []
        if not any(self._reads_recorded(metric, case) for metric in metrics):
            return []
        keys = self.fields.get(UNREAD_LISTS)
        unread = f" Its list under {keys[0]!r} was not read as passages." if keys else ""
        return [f"The target returned no passages, so the recorded ones stood in.{unread}"]

    def _reads_recorded(self, metric: Metric, case: Case) -> bool:
        if self.error_for(metric):
            return False
        # A model of ours was sent these very passages.
        if self.usage is not None:
            return "retrieval_context" in metric.needs
        choices = (need.split("|") for need in metric.needs if "retrieval_context" in need)
        if names := next(choices, None):
            return names[0] == "retrieval_context" or getattr(case, names[0]) is None
        # Criteria and custom metrics read whatever the case has.
        return case.retrieval_context is not None and bool(metric.asks or not metric.needs)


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

    def require_input(self, case: Case, *, where: object = None, of: str = "this case") -> None:
        """A model or a server would answer an empty question all the same, and be judged on it."""
        if self.takes_input and case.input is None:
            raise missing_field("The target", ["input"], case, where=where, of=of)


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
            return TargetOutput(self._fields(returned, case), latency)

    def _fields(self, returned: object, case: Case) -> Mapping[str, Any]:
        try:
            return read_returned(returned, case)
        except InputError as error:
            problem = f"The target {self.name} {error.problem}"
            raise TargetError(problem, remedy=error.remedy) from None
        except Exception as error:  # Reading an object runs its properties.
            what = f"Reading the {type(returned).__name__} from the target {self.name}"
            raise UserCodeError(what, error, reason="target_error") from None


class FunctionTarget(OwnTarget):
    def __init__(
        self, function: Callable[..., Any], name: str, runtime: Runtime, timeout: float | None
    ) -> None:
        super().__init__(name, runtime, timeout)
        self._function = function
        parameters = dict(inspect.signature(function).parameters)
        # The input goes to the first parameter, though a session's id may stand before it.
        self._after_session = list(parameters)[:1] == ["session_id"] and len(parameters) > 1
        self._first = first = [*parameters, ""][self._after_session]
        self.takes_input = first != "case"
        if first != "case":
            parameters.pop(first, None)
        named = [p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._required = [p.name for p in named if p.default is p.empty or p.name == "case"]
        self._history = [p.name for p in named if p.name in _HISTORY]
        self.remembers = bool(self._history) or first == "messages"
        self.fixtures = [name for name in self._required if name not in ("case", *_HISTORY)]
        self.is_decorated = hasattr(function, "__wrapped__")

    async def _call(self, case: Case) -> object:
        call = self._bound_to(case)
        try:
            return await self._runtime.user_code.call(call)
        except UserCodeRaised as raised:
            what = f"The target {self.name}"
            raise UserCodeError(what, raised.original, reason="target_error") from None

    def _bound_to(self, case: Case) -> Callable[[], object]:
        # A copy, so that a target which adds to a chat history cannot change the golden set.
        if not isinstance(case.input, str) or "case" in self._required:
            case = case.model_copy(deep=True)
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
        if self._first == "messages" and isinstance(case.input, str):
            arguments.append(offered["messages"])
        elif self.takes_input:
            arguments.append(case.input)
        return partial(self._function, *arguments, **keywords)


class ModelTarget(Target):
    takes_input = remembers = True

    def __init__(self, spec: PromptedModel, runtime: Runtime, *, capped: bool) -> None:
        self.name = runtime.check_model(spec, capped=capped)
        self._spec = spec
        self._runtime = runtime
        if spec.prompt is not None and "{input}" not in spec.prompt:
            raise InputError(
                "The prompt leaves out the case's input.", remedy="Put {input} where it belongs."
            )

    async def reply(self, case: Case) -> TargetOutput:
        self.require_input(case)
        try:
            generated = await self._runtime.gateway.generate(self._for(case), self.messages(case))
        except VerdictError as error:
            if error.reason != "dry_run":
                raise
            return stand_in(case)
        spent = generated.usage.model_dump(include={"input_tokens", "output_tokens", "cost_usd"})
        usage = TurnUsage(model=self.name, **spent)
        fields = {"actual_output": generated.text, "target_usage": [usage]}
        return TargetOutput(
            fields, generated.latency, generated.thinking, generated.usage, generated.cut_off
        )

    def _for(self, case: Case) -> PromptedModel:
        """A case's own `generation_params` beat the model's."""
        if not (own := generation_params(case)):
            return self._spec
        params = self._spec.params
        if own.keys() & _TOKEN_LIMITS:
            params = {name: value for name, value in params.items() if name not in _TOKEN_LIMITS}
        return self._spec.model_copy(update={"params": {**params, **own}})

    def messages(self, case: Case) -> list[dict[str, Any]]:
        system = [{"role": "system", "content": self._spec.system}] if self._spec.system else []
        *earlier, last = history(case)
        if not isinstance(text := last.get("content"), str):
            return [*system, *earlier, last]
        parts = {
            "context": "\n\n".join(passages_seen(case)),
            "input": text,
            "choices": lettered(case.choices or []),
        }
        if self._spec.prompt is None:
            # An eval record's input already holds its choices.
            around = (part for part in parts.values() if part is text or part not in text)
            text = "\n\n".join(around)
        else:
            # One pass, so that braces in the case's own text stay as they are.
            text = re.sub(r"\{(input|context|choices)\}", lambda m: parts[m[1]], self._spec.prompt)
        return [*system, *earlier, {**last, "content": text}]


def history(case: Case) -> list[dict[str, Any]]:
    """The conversation so far, which ends with what the user has just said."""
    turns = case.transcript or []
    for index in reversed(range(len(turns))):
        if turns[index].role == "user" and turns[index].content == case.input:
            return chat_messages(turns[: index + 1])
    return case.messages or [{"role": "user", "content": case.question}]


def generation_params(case: Case) -> dict[str, Any]:
    """The row's own parameters for a model, which a table holds as text."""
    for name, given in case.metadata.items():
        if given and fold_name(name) == "generationparams":
            try:
                return dict(cells.mapping(given) or {})
            except InputError as error:
                problem = f"In generation_params: {error.problem}"
                raise InputError(problem, remedy=error.remedy, where=case.origin) from None
    return {}


def stand_in(case: Case) -> TargetOutput:
    """For a dry run: the recorded output, or one of a usual size, so that judging can be priced."""
    sentence = f"This sentence stands in for part of what the target gives for case {case.id}. "
    fields: dict[str, Any] = {"actual_output": case.actual_output or sentence * 4}
    if case.retrieval_context is None and case.context is None:
        fields["retrieval_context"] = [sentence * 10] * 3
    return TargetOutput(fields, 0.0)
