"""`checks`: the metrics that a row, or a turn of its script, names for itself alone.

They make one score, so that a gate on a suite's metric of the same name cannot excuse them.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pytest_verdict.core.case import Case, told_by
from pytest_verdict.core.concurrency import together
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.text import count, plain
from pytest_verdict.engine.conversation import CONVERSATION, ScriptTurn, script_of
from pytest_verdict.judges.backend import Ability, Backend
from pytest_verdict.metrics.checks import not_contains
from pytest_verdict.metrics.metric import Metric

CHECKS = "checks"
# Each of these implies the ones after it, in every judge that can do a row's checks.
_ABILITIES: tuple[Ability, ...] = ("chat", "claims", "relevancy")
_REFERENCES = {"expected_output", "acceptable", "expected_tools"}


class Check(NamedTuple):
    metric: Metric
    # Which of the user's turns it is about, from 1; `None` for the whole row.
    turn: int | None = None

    def __str__(self) -> str:
        return self.metric.name + (f" after user turn {self.turn}" if self.turn else "")


class RowChecks:
    """`resolve` gives the metrics of one `checks:` entry.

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
        pairs = list(zip(checks, subjects, strict=True))
        scores = await together([check.metric.score(subject, judge) for check, subject in pairs])
        for check, score in zip(checks, scores, strict=True):
            if score.error:
                return Score(None, f"{check}: {score.reason}", error=score.error)
        if case.unanswerable and all(score.status == "not_applicable" for score in scores):
            return Score.not_applicable(scores[0].reason)
        # A check was asked for by name, so one with nothing to judge has not been met.
        met = ("passed", "not_applicable") if case.unanswerable else ("passed",)
        claims = [
            claim
            for (check, subject), score in zip(pairs, scores, strict=True)
            if score.status not in met
            for claim in _faults(check, score, subject)
        ]
        failed = [
            str(c) for c, score in zip(checks, scores, strict=True) if score.status not in met
        ]
        reason = f"{len(checks) - len(failed)} of {count(len(checks), 'check')} passed"
        reason += f", but not {', '.join(failed)}." if failed else "."
        details, seen = {}, Counter[str]()
        for name, score in zip(map(str, checks), scores, strict=True):
            seen[name] += 1
            key = name if seen[name] == 1 else f"{name} ({seen[name]})"
            details[key] = {"value": score.value, "status": score.status, "reason": score.reason}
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
