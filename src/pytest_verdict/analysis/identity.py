"""What makes a case the same task in two runs: what it asks, and what counts as right."""

import hashlib
import json
from collections.abc import Iterable

from pytest_verdict.core.case import Case
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult

_FIELDS = (
    *("input", "expected_output", "acceptable", "unanswerable", "grader", "choices"),
    *("relevant_ids", "expected_tools", "turns", "simulate", "checks", "constraints"),
)


def is_same_task(old: CaseResult, then: SuitePlan, new: CaseResult, now: SuitePlan) -> bool:
    before, after = _task(old), _task(new)
    for name in before.keys() | after.keys():
        # A run from before a column had a meaning holds it only as metadata.
        if name not in before and name in old.metadata:
            if old.metadata[name] != new.metadata.get(name):
                return False
        elif before.get(name) != after.get(name):
            return False
    conversations = {plan.conversations.get(new.name) for plan in (then, now)}
    return len(conversations - {None}) < 2


def task_hash(case: CaseResult, plan: SuitePlan) -> str:
    """Committed files hold this, so a field that a case lacks never counts."""
    more = {"context": case.context, "conversation": plan.conversations.get(case.name)}
    return _hash(_task(case) | {name: value for name, value in more.items() if value})


def conversation_hashes(rows: Iterable[tuple[str, Case]]) -> dict[str, str]:
    """By item name. The replies in a recorded transcript are its answer, so they do not count."""
    return {
        name: _hash([turn.content for turn in case.transcript if turn.role == "user"])
        for name, case in rows
        if case.transcript
    }


def _task(case: Case) -> dict[str, object]:
    task = {name: value for name in _FIELDS if (value := getattr(case, name)) not in (None, False)}
    if case.turns or case.simulate:
        # It is the last turn of a conversation that is held anew in each run.
        task.pop("input", None)
    return task


def _hash(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]
