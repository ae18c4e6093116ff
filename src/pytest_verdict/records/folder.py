"""A folder of records: `drafts/`, `submitted/` and `exports/`.

There is no index, because git and other tools add files too. Records are read one by one, so a
damaged one costs only itself. A listing checks no hashes, which keeps it quick among 10,000.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from pytest_verdict.core.case import Case, Origin
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import write_whole, writing_to
from pytest_verdict.core.text import one_line
from pytest_verdict.graders.grader import as_text
from pytest_verdict.records import SHELVES, Status, is_record_export
from pytest_verdict.records.encoding import (
    check_size,
    checksum,
    content_hash,
    encoded,
    parse,
    read_file,
)
from pytest_verdict.records.responses import LeftOut
from pytest_verdict.records.schema import Record, check_shape, full_prompt

_RESTORE = "Restore it from version control. To change a submitted record, author a new one."

_ID = re.compile(r"ev_[A-Za-z0-9_-]{10}")
_HASH = re.compile(rb'"content_hash"\s*:\s*"(sha256:[0-9a-f]{64})"')
_LOCK_SECONDS = 60
# The key of a case's metadata which shows that it came from a record.
_CHECKSUM = "record_checksum"


@dataclass(frozen=True)
class Entry:
    """A stored record. With a `fault` it is not to be trusted, and `record` may be empty."""

    id: str
    status: Status
    origin: Origin
    record: Record = field(default_factory=dict)
    fault: InputError | None = None

    @property
    def is_gone(self) -> bool:
        return self.fault is not None and self.fault.reason == "not_found"

    def intact(self) -> Record:
        if self.fault:
            raise self.fault
        return self.record


@dataclass(frozen=True)
class Selection:
    """Which records to take. Letter case does not count."""

    domain: str | None = None
    task_type: str | None = None
    tag: str | None = None

    def takes(self, record: Record) -> bool:
        metadata = record["metadata"]
        return (
            _among(self.domain, [metadata["domain"]])
            and _among(self.task_type, [record["task_type"]])
            and _among(self.tag, metadata["tags"])
        )


def _among(wanted: str | None, values: list[str]) -> bool:
    return not wanted or wanted.casefold() in map(str.casefold, values)


def read_entry(path: Path, status: Status) -> Entry:
    origin, record = Origin(str(path)), {}
    try:
        check_shape(data := parse(read_file(path)))
        record = data
        if record["id"] != path.stem:
            raise InputError(
                f"The file holds the record {record['id']!r}.",
                remedy="Name it after its id, or remove it if it is a copy.",
            )
        _check_seal(record, status)
    except InputError as fault:
        return Entry(path.stem, status, origin, record, _placed(fault, origin))
    return Entry(path.stem, status, origin, record)


def read_export(path: Path) -> Iterator[Entry]:
    seen: dict[str, int] = {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            name, origin, record, fault = f"line-{number}", Origin(str(path), number), {}, None
            try:
                check_size(len(line))
                check_shape(data := parse(line))
                if (first := seen.setdefault(data["id"], number)) != number:
                    raise InputError(f"Line {first} has this id too.", remedy="Remove one.")
                name, record = data["id"], data
                _check_seal(record, "submitted")
            except InputError as error:
                fault = _placed(error, origin)
            yield Entry(name, "submitted", origin, record, fault)


def _check_seal(record: Record, status: Status) -> None:
    if record["status"] != status:
        raise InputError(
            f"Its status is {record['status']}, but it is among the {status} records.",
            remedy="Move it back. Only `verdict record submit` makes a draft a submitted record.",
        )
    if status == "draft":
        return
    if record["content_hash"] != content_hash(record):
        edited = "Its task was edited after it was submitted: content_hash does not match."
    elif record.get("checksum") != checksum(record):
        edited = "It was edited after it was submitted: checksum does not match."
    else:
        return
    raise InputError(edited, remedy=_RESTORE)


def _placed(fault: InputError, origin: Origin) -> InputError:
    reason = "record_damaged" if fault.reason == InputError.reason else fault.reason
    remedy = fault.remedy or "Mend the file, or restore it from version control."
    return InputError(fault.problem, remedy=remedy, where=origin, reason=reason)


def entries_at(path: Path) -> Iterator[Entry]:
    """The records of a folder, or of a jsonl export."""
    return RecordFolder(path).entries() if path.is_dir() else read_export(path)


class RecordFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Submitted records are frozen, so each file is read for its hash only once.
        self._hashes: dict[tuple[str, int], list[bytes]] = {}

    def file(self, id: str, status: Status) -> Path:
        if not isinstance(id, str) or not _ID.fullmatch(id):
            raise self._not_found(id)
        return self.path / SHELVES[status] / f"{id}.json"

    def is_shelved(self, path: Path) -> bool:
        """Whether `path` is in drafts/ or submitted/."""
        shelves = (os.path.realpath(self.path / shelf) for shelf in SHELVES.values())
        return any(map(Path(os.path.realpath(path)).is_relative_to, shelves))

    def find(self, id: str) -> Entry:
        # A submit writes the new file and then removes the draft, so this order misses neither.
        draft = read_entry(self.file(id, "draft"), "draft")
        for entry in (read_entry(self.file(id, "submitted"), "submitted"), draft):
            if not entry.is_gone:
                return entry
        raise self._not_found(id)

    def entries(self) -> Iterator[Entry]:
        found = (read_entry(Path(file), status) for status, file in self._files())
        return (entry for entry in found if not entry.is_gone)

    def rows(self, selection: Selection, status: str | None) -> tuple[list[Record], list[LeftOut]]:
        """What a listing shows of each record, the newest first, and the unreadable files."""
        rows, unreadable = [], []
        for shelf, file in self._files():
            if status and shelf != status:
                continue
            id = file.name.removesuffix(".json")
            try:
                record = json.loads(read_file(file.path))
                row = _row(record, id)
                if selection.takes(record):
                    rows.append(row | {"id": id, "status": shelf})
            except (InputError, ValueError, LookupError, TypeError, RecursionError):
                if (entry := read_entry(Path(file), shelf)).fault and not entry.is_gone:
                    unreadable.append(LeftOut(id=id, why=str(entry.fault)))
        return sorted(rows, key=lambda row: row["created_at"], reverse=True), unreadable

    def submitted_with(self, content_hash: str) -> str | None:
        """The id of a submitted record that sets this same task."""
        wanted = content_hash.encode()
        for file in self._shelf("submitted"):
            key = file.name, file.inode()
            if not self._hashes.get(key):
                with suppress(InputError):
                    self._hashes[key] = _HASH.findall(read_file(file.path))
            # The text may only quote the hash, so a hit is read in full.
            if wanted in self._hashes.get(key, ()):
                entry = read_entry(Path(file), "submitted")
                if entry.record.get("content_hash") == content_hash:
                    return entry.id
        return None

    def write(self, record: Record) -> Path:
        path, content = self.file(record["id"], record["status"]), encoded(record, indent=2)
        check_size(len(content))
        write_whole(path, content)
        return path

    def remove_draft(self, id: str) -> None:
        with writing_to(path := self.file(id, "draft")):
            path.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps out other threads and processes. The system frees it if this one dies."""
        from filelock import FileLock, Timeout

        with ExitStack() as stack:
            with writing_to(self.path):
                try:
                    stack.enter_context(FileLock(self.path / ".lock", timeout=_LOCK_SECONDS))
                except Timeout:
                    raise InputError(
                        f"Another process has held this folder for {_LOCK_SECONDS} s.",
                        remedy="Try again when it has finished.",
                        where=self.path,
                        reason="folder_busy",
                    ) from None
            yield

    def _files(self) -> list[tuple[Status, os.DirEntry[str]]]:
        """A draft that a crash left beside its submitted record is not among them."""
        shelves = [(status, self._shelf(status)) for status in SHELVES]
        by_name = {file.name: (status, file) for status, files in shelves for file in files}
        return [by_name[name] for name in sorted(by_name)]

    def _shelf(self, status: Status) -> list[os.DirEntry[str]]:
        shelf = self.path / SHELVES[status]
        try:
            with os.scandir(shelf) as found:
                named = (f for f in found if f.name.endswith(".json") and f.name[0] != ".")
                return [file for file in named if file.is_file()]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(f"This cannot be read: {error.strerror}.", where=shelf) from None

    def _not_found(self, id: object) -> InputError:
        return InputError(
            f"There is no record {one_line(repr(id), 60)}.",
            remedy="List the records to see their ids.",
            where=self.path,
            reason="not_found",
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


def as_case(entry: Entry) -> Case:
    if not (record := entry.record):
        return Case(id=entry.id, origin=entry.origin, metadata={_CHECKSUM: None})
    metadata = record["metadata"]
    return Case(
        id=entry.id,
        input=full_prompt(record),
        expected_output=as_text(record["gold"]),
        context=record.get("context") or None,
        choices=record.get("choices") or None,
        grader=record["grader"],
        tags=metadata["tags"],
        metadata={
            "domain": metadata["domain"],
            "task_type": record["task_type"],
            _CHECKSUM: record.get("checksum"),
        },
        origin=entry.origin,
    )


def is_from_record(case: Case, root: Path) -> bool:
    if _CHECKSUM not in case.metadata or case.origin is None:
        return False
    # A golden set that was exported from such cases has the key too.
    return case.origin.line is None or is_record_export(root / case.origin.path)


def entries_behind(cases: Sequence[Case], root: Path) -> Iterator[Entry]:
    """The whole records that these cases were made from, read again."""
    exported = cache(lambda path: {entry.id: entry for entry in read_export(path)})
    for case in cases:
        assert case.origin is not None
        path, gone = root / case.origin.path, Entry(str(case.id), "submitted", case.origin)
        is_line = case.origin.line is not None
        entry = exported(path).get(gone.id, gone) if is_line else read_entry(path, "submitted")
        if not entry.fault and entry.record.get("checksum") != case.metadata[_CHECKSUM]:
            entry = replace(entry, fault=InputError("It changed during the run."))
        yield entry
