"""A folder's records as rows. Hashes are left to the tests, so that 10,000 files list quickly."""

import json
from typing import Any

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.records.documents import read_file
from pytest_verdict.records.entries import Selection, read_entry
from pytest_verdict.records.folder import RecordFolder
from pytest_verdict.records.layout import SHELVES
from pytest_verdict.records.results import LeftOut, Listing, Row
from pytest_verdict.records.shape import Record


def list_records(
    folder: RecordFolder, selection: Selection, status: str | None, limit: int
) -> Listing:
    if status and status not in SHELVES:
        raise InputError(f"Unknown status {status!r}.", remedy=suggest(status, SHELVES))
    if limit < 1:
        raise InputError(f"The limit is {limit}.", remedy="Give a whole number, 1 or more.")
    rows, unreadable = [], []
    for shelf, file in folder.files():
        if status and shelf != status:
            continue
        id = file.name.removesuffix(".json")
        try:
            record = json.loads(read_file(file.path))
            row = _row(record, id)
            if selection.takes(record):
                rows.append(row | {"id": id, "status": shelf})
        except (InputError, ValueError, LookupError, TypeError, RecursionError):
            fault = read_entry(folder.path / SHELVES[shelf] / file.name, shelf).fault
            if fault and fault.reason != "not_found":
                unreadable.append(LeftOut(id=id, why=str(fault)))
    rows.sort(key=lambda row: row["created_at"], reverse=True)
    return Listing(
        records=[Row.model_validate(row) for row in rows[:limit]],
        totalCount=len(rows),
        truncated=len(rows) > limit,
        shown=min(len(rows), limit),
        cap=limit,
        unreadable=unreadable,
    )


def _row(record: Record, id: str) -> dict[str, Any]:
    if record["id"] != id:
        raise ValueError
    metadata = record["metadata"]
    texts = {
        "task_type": record["task_type"],
        "domain": metadata["domain"],
        "created_at": record["provenance"]["created_at"],
    }
    if record.get("submitted_at") is not None:
        texts["submitted_at"] = record["submitted_at"]
    tags = metadata["tags"]
    if type(tags) is not list or {*map(type, texts.values()), *map(type, tags)} != {str}:
        raise TypeError
    return texts | {"tags": tags}
