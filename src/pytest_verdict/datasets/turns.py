"""Telling a recorded conversation from a script of the user's turns, in any tool's spelling."""

import re
from collections.abc import Mapping
from typing import Any

from pytest_verdict.core.transcript import Turn
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.fields import field_named

# Older releases of DeepEval save a conversation as one line.
_JOINED_TURN = re.compile(r"(?:^|\|)(user|assistant): ")
_JOINED_PASSAGES = re.compile(r" \[retrieval_context: (.*)\]$", re.DOTALL)


def recorded(value: object, *, needs_reply: bool) -> list[Turn] | None:
    """The transcript that `value` holds, if it does."""
    if isinstance(value, str) and needs_reply and _JOINED_TURN.match(value):
        value = _split(value)
    items = cells.data(value)
    if isinstance(items, list) and items and all(_is_exchange(item) for item in items):
        roles = ("user", "assistant")
        value = [{"role": role, "content": item[role]} for item in items for role in roles]
    turns = cells.transcript(value)
    has_reply = any(turn.role == "assistant" for turn in turns or ())
    return turns if has_reply or not needs_reply else None


def _is_exchange(item: object) -> bool:
    return isinstance(item, Mapping) and item.keys() >= {"user", "assistant"}


def _split(line: str) -> list[dict[str, Any]]:
    _, *parts = _JOINED_TURN.split(line)
    messages = []
    for role, said in zip(parts[::2], parts[1::2], strict=True):
        content, *passages = _JOINED_PASSAGES.split(said)
        messages.append({"role": role, "content": content, "passages": passages[:1]})
    return messages


def script(value: object) -> list[Any] | None:
    """Each of the user's turns: text, or `{user, expected_output, checks}`."""
    items = cells.data(value)
    if not isinstance(items, list | tuple) or not items:
        return None
    steps = [_step(item) for item in items]
    return None if None in steps else steps


def _step(item: object) -> object:
    if isinstance(item, str):
        return cells.text(item)
    if not isinstance(item, Mapping):
        return None
    if item.get("role") == "user" and isinstance(item.get("content"), str):
        return cells.text(item["content"])
    step = {}
    for key, value in item.items():
        name = {"input": "user"}.get(field := field_named(str(key)) or key, field)
        if value is not None:
            step[name] = cells.text(value) if name in ("user", "expected_output") else value
    if "user" not in step or "actual_output" in step:
        return None
    return step if len(step) > 1 else step["user"]


def with_references(steps: list[Any], references: object) -> list[Any] | None:
    """The script with a reference for each turn, as MT-Bench lists them. A blank one is none."""
    if not isinstance(references, list) or len(references) != len(steps):
        return None
    golds = ["" if each is None else cells.text(each) for each in references]
    return [
        {"expected_output": gold, **({"user": step} if isinstance(step, str) else step)}
        if gold.strip()
        else step
        for step, gold in zip(steps, golds, strict=True)
    ]
