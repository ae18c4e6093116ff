"""A record as a case to put to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.graders.grader import as_text
from pytest_verdict.records.entries import Entry, read_entry, read_export
from pytest_verdict.records.layout import is_record_export
from pytest_verdict.records.shape import Record

# The key of a case's metadata which shows that it came from a record.
_CHECKSUM = "record_checksum"


def full_prompt(record: Record) -> str:
    """All that the model is shown: the context, the prompt and the lettered choices."""
    parts = [record.get("context"), record["prompt"]]
    if choices := record.get("choices"):
        from pytest_verdict.suites.targets import lettered

        parts.append(lettered(choices))
    return "\n\n".join(filter(None, parts))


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
    exports: dict[Path, dict[str, Entry]] = {}
    for case in cases:
        assert case.origin is not None
        path = root / case.origin.path
        if case.origin.line is None:
            entry = read_entry(path, "submitted")
        else:
            if path not in exports:
                exports[path] = {entry.id: entry for entry in read_export(path)}
            entry = exports[path].get(case.id or "") or Entry(
                str(case.id), "submitted", case.origin
            )
        if not entry.fault and entry.record.get("checksum") != case.metadata[_CHECKSUM]:
            entry = replace(entry, fault=InputError("It changed during the run."))
        yield entry
