"""Tool calls that were saved as files, embedded in a record when it is submitted."""

import re
from pathlib import Path

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.records.documents import parse, read_file
from pytest_verdict.records.hashing import canonical
from pytest_verdict.records.shape import Capture, Record, check_shape

_ID = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]{0,199}")
_CITED_CHARACTERS = 2000


def with_captures(record: Record, folder: Path | None) -> tuple[Record, list[InputError]]:
    """`record` with the captures that could be read, and a refusal for each of the others."""
    if folder is None or not record.get("captures"):
        return record, []
    captures, refusals = [], []
    for id in dict.fromkeys(record["captures"]):
        try:
            captures.append(_read(id, folder))
        except InputError as error:
            refusal = InputError(
                f"The capture {one_line(id)!r} cannot be used. {error.problem}",
                remedy="Capture the call again into EVALS_CAPTURE_DIR, or take it out of captures.",
                reason="capture_unresolved",
            )
            refusals.append(refusal)
    sources = [*(record["metadata"].get("source_provenance") or []), *map(_citation, captures)]
    metadata = record["metadata"] | {"source_provenance": sources}
    return record | {"metadata": metadata, "captured_outputs": captures}, refusals


def _read(id: str, folder: Path) -> Record:
    if not _ID.fullmatch(id):
        raise InputError("An id is letters, digits, dots, hyphens and underscores.")
    capture: Record = parse(read_file(folder / f"{id}.json"))
    check_shape(capture, Capture)
    if capture["isError"]:
        raise InputError("The call failed.")
    return capture


def _citation(capture: Record) -> dict[str, str]:
    arguments, trace = capture.get("args", ""), capture.get("traceId")
    return {
        "server": capture["server"],
        "query": arguments if isinstance(arguments, str) else canonical(arguments),
        "value": canonical(capture.get("structuredContent"))[:_CITED_CHARACTERS],
        **({"uri": f"trace:{trace}"} if trace else {}),
        "retrieved_at": capture["ts"],
    }
