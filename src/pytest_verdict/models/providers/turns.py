"""Reading chat turns, which users write in OpenAI's shape, for the other protocols."""

from collections.abc import Mapping
from typing import Any

from pytest_verdict.models.faults import Fault

SYSTEM_ROLES = ("system", "developer")


def text_of(turn: Mapping[str, Any]) -> str:
    """The content of a turn, whether it is text or a list of text parts."""
    content = turn.get("content") or ""
    if not isinstance(content, list):
        return str(content)
    if not all(isinstance(part, dict) and "text" in part for part in content):
        raise Fault("rejected", "only text can be sent to this provider")
    return "\n".join(part["text"] for part in content)
