"""A case as it is shown to a reader: each thing once, and with why it stands as it does."""

import json
from contextlib import suppress
from typing import Any

from pytest_verdict.analysis.attention import CAUSE, Placed
from pytest_verdict.analysis.changes import short_question
from pytest_verdict.core.case import told_by
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import read_transcript
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.transcript import Turn


def shown_case(case: CaseResult) -> CaseResult:
    """Without the copies of its conversation, and with media in a chat as placeholders."""
    changes: dict[str, Any] = {}
    if turns := case.transcript:
        own = {key: value for key, value in case.metadata.items() if not _holds(value, turns)}
        changes = {"metadata": own, "turns": None}
        if not case.transcript_is_aside:
            changes["input"] = short_question(case, 300)
        own.pop("turns", None)
        if case.tools_called == told_by(turns)["tools_called"]:
            changes["tools_called"] = None
    elif case.messages:
        with suppress(InputError):
            chat = read_transcript(case.messages)
            changes["input"] = [turn.model_dump(exclude_none=True) for turn in chat]
    return case.model_copy(update=changes) if changes else case


def _holds(value: object, turns: list[Turn]) -> bool:
    """Whether a column is this conversation, in any shape and under any name."""
    with suppress(InputError, ValueError):
        if isinstance(value, str) and value.startswith(("[", "{")):
            value = json.loads(value)
        if isinstance(value, list | dict) and (read := read_transcript(value)):
            return list(map(str, read)) == list(map(str, turns))
    return False


def remarks(row: Placed) -> list[tuple[str, str]]:
    """What its scores do not say about a case, each with the status that it is drawn in."""
    found = [("failed", row.case.failure)] if row.case.failure else []
    gates = (gate for gate in row.suite.gates if gate.id in row.gates)
    found += [(CAUSE, f"A cause of the failed gate[{g.id}]: {g.finding}") for g in gates]
    return found + [("tolerated", f"Tolerated: {excuse}") for excuse in row.excuses]
