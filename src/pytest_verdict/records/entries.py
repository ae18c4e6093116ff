"""Reading stored records one by one, so that a damaged one costs only itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_verdict.core.case import Origin
from pytest_verdict.core.errors import InputError
from pytest_verdict.records.documents import check_size, parse, read_file
from pytest_verdict.records.hashing import checksum, content_hash
from pytest_verdict.records.layout import Status
from pytest_verdict.records.shape import Record, check_shape

_RESTORE = "Restore it from version control. To change a submitted record, author a new one."


@dataclass(frozen=True)
class Entry:
    """A stored record. With a `fault` it is not to be trusted, and `record` may be empty."""

    id: str
    status: Status
    origin: Origin
    record: Record = field(default_factory=dict)
    fault: InputError | None = None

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
