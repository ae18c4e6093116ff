"""Eval records: tasks that carry their own grader, and the proof that it tells right from wrong.

The format is shared with evals-mcp-server. A record is kept as the JSON data that was read, so
that fields which we do not know survive, and its hashes stay the same.

This file tells where records are. Every run with `--evals` asks, so it imports next to nothing.
"""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

Status = Literal["draft", "submitted"]
SHELVES: dict[Status, str] = {"draft": "drafts", "submitted": "submitted"}
_SEALED = (b'"content_hash"', b'"checksum"', b'"discrimination"', b'"ev_')
_LONGEST_LINE = 50_000_000


def holds_records(path: Path) -> bool:
    return is_record_folder(path) or is_record_export(path)


def is_record_folder(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return any(any((path / shelf).glob("ev_*.json")) for shelf in SHELVES.values())
    return False


def is_record_export(path: Path) -> bool:
    """Whether this is a JSON Lines file of submitted records, rather than a golden set."""
    with suppress(OSError, ValueError):
        if path.suffix.lower() == ".jsonl" and path.is_file():
            with path.open("rb") as file:
                # Any of the first lines will do, so that one damaged line changes nothing.
                lines = islice(iter(lambda: file.readline(_LONGEST_LINE), b""), 5)
                return any(all(key in line for key in _SEALED) for line in lines)
    return False
