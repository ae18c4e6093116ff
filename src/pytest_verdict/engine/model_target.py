"""A model as a target, and its prompt filled from the row."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_verdict.core.case import Case, passages_seen
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.text import lettered
from pytest_verdict.core.transcript import TurnUsage
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.names import ALIASES, fold_name
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.target_output import TargetOutput
from pytest_verdict.engine.targets import Target, history, stand_in
from pytest_verdict.models.spec import ModelSpec

# Not `${NAME}`, nor `{{name}}`, nor the braces of JSON.
PLACEHOLDER = re.compile(r"(?<![{$])\{([^\W\d][\w -]*)\}")
# The answers are left out: a prompt that happens to hold `{answer}` must not give it away.
_SHOWN = ("id", "input", "tags")
_PARTS = ("context", "input", "choices")
_TOKEN_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}


class PromptedModel(ModelSpec):
    system: str | None = None
    """The system prompt."""
    prompt: str | None = None
    """The user's message, in which {input}, {context}, {choices} and {COLUMN} are the case's."""


class ModelTarget(Target):
    def __init__(self, spec: PromptedModel, runtime: Runtime, *, capped: bool) -> None:
        self.name = runtime.check_model(spec, capped=capped)
        self._spec = spec
        self._runtime = runtime
        self.takes_input = self.remembers = spec.prompt is None or "{input}" in spec.prompt
        # The placeholders that some row fills, and so every row must.
        self._columns: set[str] = set()
        if not self.takes_input and not _columns_in(spec.prompt):
            raise _no_input()

    def check(self, cases: Sequence[Case]) -> list[str]:
        own = _columns_in(self._spec.prompt)
        names = own | _columns_in(self._spec.system)
        known = {name for case in cases for name in columns_of(case)} if names else set()
        self._columns = {name for name in names if fold_name(name) in known}
        if not self.takes_input and not own & self._columns:
            raise _no_input()
        return [
            f"Warning: the prompt's {{{name}}} is sent as it stands, as no column may fill it."
            for name in sorted(names - self._columns)
        ]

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
        columns = columns_of(case)
        for name in sorted(name for name in self._columns if fold_name(name) not in columns):
            problem = f"The prompt needs {name!r}, which this case lacks."
            raise InputError(problem, remedy="Fill it in.", reason="missing_field")
        columns = {name: value for name, value in columns.items() if name not in _PARTS}
        instructions = _fill(self._spec.system or "", {}, columns)
        system = [{"role": "system", "content": instructions}] if instructions else []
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
            text = _fill(self._spec.prompt, parts, columns)
        return [*system, *earlier, {**last, "content": text}]


def columns_of(case: Case) -> dict[str, Any]:
    """The row's values, by the folded name of each column."""
    values = {name: getattr(case, field) for field in _SHOWN for name in (field, *ALIASES[field])}
    own = case.origin.columns if case.origin else ()
    found = {fold_name(name): values.get(name.strip().lower()) for name in own}
    nested = case.input if isinstance(case.input, dict) else {}
    found |= {fold_name(name): value for name, value in {**nested, **case.metadata}.items()}
    return {name: value for name, value in found.items() if value is not None}


def _columns_in(template: str | None) -> set[str]:
    return set(PLACEHOLDER.findall(template or "")) - set(_PARTS)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _fill(template: str, parts: Mapping[str, str], columns: Mapping[str, Any]) -> str:
    """In one pass, so that braces in the row's own text stay as they are, as do unknown names."""

    def value(found: re.Match[str]) -> str:
        name = found[0][1:-1]
        return parts[name] if name in parts else as_text(columns.get(fold_name(name), found[0]))

    own = [re.escape(f"{{{name}}}") for name in parts]
    return re.sub("|".join([*own, PLACEHOLDER.pattern]), value, template)


def _no_input() -> InputError:
    remedy = "Put {input}, or a {column} of the golden set, where it belongs."
    return InputError("The prompt leaves out the case's input.", remedy=remedy)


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
