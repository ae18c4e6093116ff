"""Getting a fresh output for a case from the system under test."""

import asyncio
import inspect
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import Field, ValidationError

from pytest_verdict.core.case import Case, missing_field, passages_seen
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.text import lettered
from pytest_verdict.core.usage import Usage
from pytest_verdict.core.validation import Section, violations
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.fields import fields_from, fold_name
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.threads import UserCodeRaised
from pytest_verdict.engine.user_code import UserCodeError
from pytest_verdict.models.spec import ModelSpec

_DOINGS = ("actual_output", "tools_called", "retrieved_ids", "transcript", "target_usage")
_OUTPUTS = {*_DOINGS, "context", "retrieval_context", "latency"}
_TOKEN_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}


# The same for every turn of one conversation, and new for each case and repeat.
session_id: ContextVar[str] = ContextVar("verdict_session_id", default="")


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
        fields: dict[str, Any] = {**dict.fromkeys(_DOINGS), "latency": self.latency}
        fields.update({name: self.fields[name] for name in _OUTPUTS & self.fields.keys()})
        if "context" in fields:
            fields.setdefault("retrieval_context", None)
        # What the output is held against is the golden set's to say, whatever a reply calls it.
        others = {name: self.fields[name] for name in self.fields.keys() - _OUTPUTS - {"metadata"}}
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


class Target(ABC):
    name: str
    takes_input = False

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
            return TargetOutput(self._fields(returned), time.perf_counter() - start)

    def _fields(self, returned: object) -> Mapping[str, Any]:
        if isinstance(returned, str | int | float):
            return {"actual_output": returned}
        if isinstance(returned, Case):
            return returned.model_dump(include={*_OUTPUTS, "metadata"}, exclude_none=True)
        if not isinstance(returned, Mapping):
            kind = "None" if returned is None else f"a {type(returned).__name__}"
            raise TargetError(
                f"The target {self.name} returned {kind}.",
                remedy="Return text, or a mapping such as {'answer': ..., 'contexts': [...]}.",
            )
        fields = fields_from(returned)
        if not fields.keys() & _OUTPUTS - {"latency"}:
            keys = ", ".join(map(str, returned)) or "none"
            raise TargetError(
                f"The target {self.name} returned no answer. Its keys: {keys}.",
                remedy="Put the text under 'answer', and any passages under 'contexts'.",
            )
        return fields


class FunctionTarget(OwnTarget):
    def __init__(
        self, function: Callable[..., Any], name: str, runtime: Runtime, timeout: float | None
    ) -> None:
        super().__init__(name, runtime, timeout)
        self._function = function
        parameters = list(inspect.signature(function).parameters)
        self._takes_case = "case" in parameters
        self.takes_input = parameters[:1] != ["case"]

    async def _call(self, case: Case) -> object:
        # A copy, so that a target which adds to a chat history cannot change the golden set.
        if not isinstance(case.input, str) or self._takes_case:
            case = case.model_copy(deep=True)
        arguments = [case.input] if self.takes_input else []
        keywords = {"case": case} if self._takes_case else {}
        try:
            return await self._runtime.user_code.call(
                partial(self._function, *arguments, **keywords)
            )
        except UserCodeRaised as raised:
            what = f"The target {self.name}"
            raise UserCodeError(what, raised.original, reason="target_error") from None


class ModelTarget(Target):
    takes_input = True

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
        fields = {"actual_output": generated.text}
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
        *history, last = case.messages or [{"role": "user", "content": case.question}]
        if not isinstance(text := last.get("content"), str):
            return [*system, *history, last]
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
        return [*system, *history, {**last, "content": text}]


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
