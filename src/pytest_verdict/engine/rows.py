"""What a row may bring of its own: a script or a goal for a conversation, and `checks`."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from pytest_verdict.core.case import Case, told_by
from pytest_verdict.core.concurrency import together
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count, plain
from pytest_verdict.core.validation import keys_of, violations
from pytest_verdict.datasets.values import typed
from pytest_verdict.judges.backend import Ability, Backend
from pytest_verdict.metrics.checks import not_contains
from pytest_verdict.metrics.metric import Metric

M = TypeVar("M", bound=BaseModel)

MAX_TURNS = 200
# The key of `Case.metadata` under which a conversation's ending and latencies are kept.
CONVERSATION = "conversation"
_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
CHECKS = "checks"
# Each of these implies the ones after it, in every judge that can do a row's checks.
_ABILITIES: tuple[Ability, ...] = ("chat", "claims", "relevancy")
_REFERENCES = {"expected_output", "acceptable", "expected_tools"}


class _Written(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)


class ScriptTurn(_Written):
    """What the user says, and what the reply to it is held to."""

    user: _Words = Field(validation_alias=AliasChoices("user", "content", "input"))
    role: Literal["user", "human"] = "user"
    checks: Any = None
    expected_output: str | None = Field(
        None, validation_alias=AliasChoices("expected_output", "expected", "reference")
    )
    acceptable: list[str] | None = None
    expected_tools: list[Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return {"user": given} if isinstance(given, str | int | float) else given

    @property
    def references(self) -> dict[str, Any]:
        """Those that it has, as fields of a case."""
        given = {"expected_output": self.expected_output, "acceptable": self.acceptable}
        given["expected_tools"] = typed(self.expected_tools)
        return {name: value for name, value in given.items() if value is not None}


class Simulation(_Written):
    goal: _Words
    persona: _Words | None = None
    max_turns: Annotated[int, Field(ge=1, le=MAX_TURNS)] = 10


def script_of(case: Case) -> list[ScriptTurn]:
    """Empty for a row whose `input` is asked, as it was before `turns` meant anything."""
    if not case.turns or (case.input is not None and CONVERSATION not in case.metadata):
        return []
    if len(case.turns) > MAX_TURNS:
        problem = f"The script has {len(case.turns):,} turns, past the limit of {MAX_TURNS}."
        raise InputError(problem, remedy="Split it into several.", where=case.origin)
    return [_read(ScriptTurn, turn, f"Turn {n}", case) for n, turn in enumerate(case.turns, 1)]


def simulation_of(case: Case) -> Simulation | None:
    if case.simulate is not None and case.turns:
        problem = "This row has both `turns` and `simulate`."
        remedy = "Keep one. To open a simulation with words of your own, give them as `input`."
        raise InputError(problem, remedy=remedy, where=case.origin)
    return None if case.simulate is None else _read(Simulation, case.simulate, "`simulate`", case)


def is_turn_by_turn(case: Case) -> bool:
    """Whether a target is to be called turn by turn. Raises `InputError` for a faulty script."""
    return bool(case.turns or case.simulate is not None) and bool(
        simulation_of(case) or script_of(case)
    )


def with_last_references(case: Case) -> Case:
    """What a script's last turn expects is the row's own, unless that has one."""
    references = script[-1].references if (script := script_of(case)) else {}
    absent = {name: value for name, value in references.items() if getattr(case, name) is None}
    # A row's expected calls are those of the whole conversation.
    if script and case.expected_tools is None:
        calls = [turn.references.get("expected_tools") for turn in script]
        if any(each is not None for each in calls):
            absent["expected_tools"] = [call for each in calls for call in each or ()]
    return case.model_copy(update=absent) if absent else case


def _read(model: type[M], given: object, what: str, case: Case) -> M:
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        wrong = violations(invalid)[0]
    key, remedy = wrong.dotted(), f"{wrong.message}."
    problem = f"{what} is not valid{f' at {key!r}' if key else ''}."
    if wrong.is_unknown_key:
        problem, remedy = f"{what} has the unknown key {key!r}.", suggest(key, keys_of(model))
    elif wrong.is_missing:
        problem, remedy = f"{what} has no {key!r}.", "Add it."
    raise InputError(problem, remedy=remedy, where=case.origin)


class Check(NamedTuple):
    metric: Metric
    # Which of the user's turns it is about, from 1; `None` for the whole row.
    turn: int | None = None

    def __str__(self) -> str:
        return self.metric.name + (f" after user turn {self.turn}" if self.turn else "")


class RowChecks:
    """The metrics that a row, or a turn of its script, names for itself alone.

    They make one score, so that a gate on a suite's metric of the same name cannot excuse them.
    `resolve` gives the metrics of one `checks:` entry.
    A turn that has a reference and no checks is held to those of `suite_metrics` that need one.
    """

    def __init__(
        self, resolve: Callable[[object, Case], list[Metric]], suite_metrics: Sequence[Metric] = ()
    ) -> None:
        self._resolve, self._suite_metrics = resolve, suite_metrics
        self._resolved: dict[str, list[Metric]] = {}

    @property
    def metrics(self) -> list[Metric]:
        """All that the rows seen so far have named."""
        return [metric for found in self._resolved.values() for metric in found]

    def of(self, case: Case) -> list[Check]:
        """Raises `InputError`, with the row's place, for an entry that cannot be used."""
        checks = [Check(metric) for metric in self._named(case.checks, case)]
        script = script_of(case)
        for number, turn in enumerate(script, 1):
            metrics = self._named(turn.checks, case)
            # The last turn's reference is the row's, so the suite's metrics see it anyway.
            if not metrics and number < len(script):
                metrics = [m for m in self._suite_metrics if _wanted(m) & turn.references.keys()]
            checks += [Check(metric, number) for metric in metrics]
        return checks

    def as_metric(self) -> Metric:
        asked = {metric.asks for metric in self.metrics}
        return Metric(
            CHECKS,
            self._score,
            "Share of the row's own checks that pass.",
            asks=next((ability for ability in _ABILITIES if ability in asked), None),
            threshold=1.0,
            condition=lambda case: bool(self.of(case)),
        )

    def _named(self, entry: object, case: Case) -> list[Metric]:
        if not entry:
            return []
        if (key := json.dumps(plain(entry))) not in self._resolved:
            self._resolved[key] = self._resolve(entry, case)
        return self._resolved[key]

    async def _score(self, case: Case, judge: Backend) -> Score:
        if not (checks := self.of(case)):
            raise InputError("This row has no checks, and the suite no metric for it.")
        if CONVERSATION not in case.metadata and any(check.turn for check in checks):
            raise InputError("A turn's checks need a conversation.", remedy="Add a `target`.")
        script = script_of(case)
        subjects = [_turn_as_case(case, script, c) if c.turn else case for c in checks]
        work = zip(checks, subjects, strict=True)
        scores = await together([check.metric.score(subject, judge) for check, subject in work])
        for check, score in zip(checks, scores, strict=True):
            if score.error:
                return Score(None, f"{check}: {score.reason}", error=score.error)
        if case.unanswerable and all(score.status == "not_applicable" for score in scores):
            return Score.not_applicable(scores[0].reason)
        # A check was asked for by name, so one with nothing to judge has not been met.
        met = ("passed", "not_applicable") if case.unanswerable else ("passed",)
        failed, claims, details, seen = [], list[Claim](), {}, Counter[str]()
        for check, subject, score in zip(checks, subjects, scores, strict=True):
            seen[name := str(check)] += 1
            key = name if seen[name] == 1 else f"{name} ({seen[name]})"
            details[key] = {"value": score.value, "status": score.status, "reason": score.reason}
            if score.status not in met:
                failed.append(name)
                claims += _faults(check, score, subject)
        reason = f"{len(checks) - len(failed)} of {count(len(checks), 'check')} passed"
        reason += f", but not {', '.join(failed)}." if failed else "."
        value = 1 - len(failed) / len(checks)
        return Score(value, reason, claims=tuple(claims), details={CHECKS: details})


def _wanted(metric: Metric) -> set[str]:
    return {name for need in metric.needs for name in need.split("|")} & _REFERENCES


def _turn_as_case(case: Case, script: Sequence[ScriptTurn], check: Check) -> Case:
    """The conversation as it stood after that turn, with only that turn's doings and references."""
    assert check.turn is not None
    turns = case.transcript or []
    starts = [index for index, turn in enumerate(turns) if turn.role == "user"]
    start, end = [*starts, len(turns)][check.turn - 1 : check.turn + 1]
    before, own = turns[:start], turns[start:end]
    if check.metric.asks == "claims" or check.metric.function is not_contains:
        # These judge every reply of a transcript, and the earlier ones are not this check's.
        before = [t.model_copy(update={"content": ""}) if t.is_reply else t for t in before]
    told = told_by(own)
    passages = [passage for turn in own for passage in turn.passages]
    # What another turn retrieved never stands in for what this one did not.
    is_retrieving = any(turn.passages for turn in turns)
    return case.model_copy(
        update={
            **dict.fromkeys(_REFERENCES),
            **script[check.turn - 1].references,
            **told,
            "actual_output": told["actual_output"] or "",
            "transcript": [*before, *own],
            "retrieval_context": passages if is_retrieving else case.retrieval_context,
            "latency": case.metadata[CONVERSATION]["latencies"][check.turn - 1],
        }
    )


def _faults(check: Check, score: Score, subject: Case) -> Iterator[Claim]:
    """At least one claim, so that every failed check is shown, and at its turn."""
    place = partial(replace, turn=len(subject.transcript) - 1) if subject.transcript else replace
    faulty = [claim for claim in score.claims if claim.faulty]
    for claim in faulty:
        # A span counts in the field that its own score names.
        span = claim.span if score.subject == "actual_output" else None
        why = claim.justification or f"{check}: {score.reason}"
        claim = replace(claim, span=span, justification=why)
        yield place(claim) if check.turn and claim.turn is None else claim
    if not faulty:
        claim = Claim(str(check), score.status, justification=score.reason, faulty=True)
        yield place(claim) if check.turn else claim
