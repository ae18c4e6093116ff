"""What a target gave for a case, and what of the golden set's row it may replace."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from pytest_verdict.core.case import Case, passages_seen
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.messages import read_transcript
from pytest_verdict.core.text import plain
from pytest_verdict.core.transcript import Turn
from pytest_verdict.core.usage import Usage
from pytest_verdict.core.validation import violations
from pytest_verdict.metrics.metric import Metric

_DOINGS = ("actual_output", "tools_called", "retrieved_ids", "transcript", "target_usage")
_NOTHING_DONE = {**dict.fromkeys(_DOINGS), "transcript_is_aside": False}
OUTPUTS = {*_DOINGS, "retrieval_context", "latency"}
# Only a recorded candidate, whose columns the suite names, has a context of its own.
_REPLACEABLE = {*OUTPUTS, "context"}

# Beside those of a case, a target's fields may say how they were got:
# The keys of lists that may have been meant as passages, when none were found.
UNREAD_LISTS = "unread_lists"
# Whether the calls were found in what a judge used not to be shown.
CALLS_FROM_METADATA = "calls_from_metadata"
# What the summary is to say.
NOTES = "target_notes"
_KNOWN = {*_REPLACEABLE, "metadata", UNREAD_LISTS, CALLS_FROM_METADATA, NOTES}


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
        changes = {**_NOTHING_DONE, "latency": self.latency, **self._checked(case)}
        if case.actual_output not in (None, self.fields.get("actual_output")):
            # A label is a verdict on the recorded answer, and says nothing about another.
            changes.update(label=None, metric_labels={})
        return case.model_copy(update=changes)

    def _checked(self, case: Case) -> dict[str, Any]:
        """These fields as a case has them. Those of the row have been checked already."""
        if len(self.fields) == 1 and type(text := self.fields.get("actual_output")) is str:
            return {"actual_output": plain(text)}
        fields = {name: self.fields[name] for name in _REPLACEABLE & self.fields.keys()}
        if "context" in fields:
            fields.setdefault("retrieval_context", None)
        if turns := fields.get("transcript"):
            turns = _with_question(turns, case)
            fields.update(transcript=turns, transcript_is_aside=False, input=case.input)
        # What the output is held against is the golden set's to say, whatever a reply calls it.
        others = {name: self.fields[name] for name in sorted(self.fields.keys() - _KNOWN)}
        try:
            own = Case(**fields, metadata={**self.fields.get("metadata", {}), **others})
        except ValidationError as invalid:
            wrong = violations(invalid)[0]
            problem = f"The target's {wrong.path[0]} is not valid: {wrong.message}."
            raise TargetError(problem) from None
        checked = {name: getattr(own, name) for name in own.model_fields_set}
        return {**checked, "metadata": case.metadata | own.metadata}

    def error_for(self, metric: Metric) -> TargetError | None:
        """Why `metric` cannot be scored on this output, if so."""
        if "actual_output" in metric.needs and self.fields.get("actual_output") is None:
            remedy = "Put the text under 'answer'."
            return TargetError("The target gave no answer.", remedy=remedy, reason="missing_field")
        if not (keys := self.fields.get(UNREAD_LISTS)):
            return None
        if "tools_called" in metric.needs and "tools_called" not in self.fields:
            return TargetError(
                f"The target returned no calls, but a list under {keys[0]!r} that was not read.",
                remedy="Return the calls under 'tools_called', as [] if there were none.",
                reason="missing_field",
            )
        # A retriever is not scored on recorded passages when its own may be under another key.
        if "retrieval_context" not in metric.needs:
            return None
        return TargetError(
            f"The target returned no passages, but a list under {keys[0]!r} that was not read.",
            remedy="Return the passages' text under 'contexts' (for an endpoint, with `receive:`)."
            " If that list is something else, put it under 'metadata'.",
        )

    def shown_to(self, metric: Metric, case: Case) -> Case:
        """A judge that did not ask for the calls gets the request that cassettes have."""
        hides = self.fields.get(CALLS_FROM_METADATA) and "tools_called" not in metric.needs
        return case.model_copy(update={"tools_called": None}) if hides and metric.asks else case

    def notes(self, case: Case, metrics: Sequence[Metric]) -> list[str]:
        """What the summary must say of `case`, as it was judged with this output."""
        notes = [*self.fields.get(NOTES, ()), *self._on_passages(case, metrics)]
        # Only in a conversation, where a turn of plain text is one with no calls.
        is_silent = self.fields.keys().isdisjoint({"tools_called", UNREAD_LISTS})
        is_assumed = case.tools_called == [] and is_silent
        if is_assumed and any("tools_called" in metric.needs for metric in metrics):
            notes.append("The target returned only text, so it is taken to have called no tool.")
        return notes

    def _on_passages(self, case: Case, metrics: Iterable[Metric]) -> list[str]:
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


class Answer(NamedTuple):
    """One repeat: the case with what its target gave, or the error that left it unanswered."""

    case: Case
    output: TargetOutput | None = None
    error: VerdictError | None = None
    notes: Sequence[str] = ()


def new_turns(turns: list[Turn], case: Case) -> list[Turn]:
    """Those after the user's latest words. A target may return the history too."""
    return turns[_asked_at(turns, case) + 1 :]


def _asked_at(turns: list[Turn], case: Case) -> int:
    asked = str(case.messages[-1].get("content")) if case.messages else case.question
    users = [(index, turn.content) for index, turn in enumerate(turns) if turn.role == "user"]
    same = [index for index, said in users if said.strip() == asked.strip()]
    # Failing that, the target has put the words into a prompt of its own.
    return (same or [index for index, said in users if asked.strip() in said] or [-1])[-1]


def _with_question(turns: list[Turn], case: Case) -> list[Turn]:
    """The turns with what the user said before them, if the target left that out."""
    if case.input is None or _asked_at(turns, case) >= 0:
        return turns
    start = next((i for i, turn in enumerate(turns) if turn.role != "system"), len(turns))
    asked = [Turn(role="user", content=case.question)]
    with suppress(InputError):
        asked = read_transcript(case.messages) if case.messages else asked
    return [*turns[:start], *asked, *turns[start:]]
