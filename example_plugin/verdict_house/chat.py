"""An exporter: records as chats, one to a line."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_verdict.extend import Exporter, hookimpl


def render(records: Sequence[Mapping[str, Any]]) -> bytes:
    chats = (
        {"messages": [{"role": "user", "content": record["prompt"]}], "ideal": record["gold"]}
        for record in records
    )
    return "".join(json.dumps(chat) + "\n" for chat in chats).encode()


@hookimpl
def verdict_exporters() -> list[Exporter]:
    return [Exporter("chat", ".jsonl", render)]
