"""Making a draft, changing it by dotted path, and embedding its saved tool calls."""

import os
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.limits import MAX_NESTING
from pytest_verdict.core.text import one_line
from pytest_verdict.records.encoding import as_data, canonical, content_hash, parse, read_file
from pytest_verdict.records.folder import new_id
from pytest_verdict.records.responses import Change
from pytest_verdict.records.schema import (
    FORMAT,
    Authored,
    Capture,
    Record,
    Stored,
    check_shape,
    drop_nulls,
    refuse_unknown_fields,
)

_GIVEN = ("task_type", *Authored.model_fields, "author_model")

_REASON = "invalid_patch_path"
_INDEX = re.compile(r"\[-?[0-9]*\]")
_SET_BY_STORE = Stored.model_fields.keys() - Authored.model_fields.keys()
# Optional lists, which `append` may start.
_LISTS = ("choices", "captures", "metadata.source_provenance", "grader.normalize")

_ID = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]{0,199}")
_CITED_CHARACTERS = 2000


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def new_draft(fields: Mapping[str, Any]) -> Record:
    given = as_data(fields)
    for name in sorted(given.keys() - set(_GIVEN)):
        raise InputError(f"A draft is not given {name!r}.", remedy=suggest(name, _GIVEN))
    license = os.environ.get("EVALS_DEFAULT_LICENSE") or None
    defaults: dict[str, Record] = {
        "discrimination": {"positive": [], "negative": []},
        "metadata": {"tags": [], "license": license},
        "verification": {"method": "unspecified", "evidence": []},
    }
    for name, default in defaults.items():
        if given.get(name) is None:
            given[name] = {}
        if isinstance(part := given[name], dict):
            part.update({key: value for key, value in default.items() if part.get(key) is None})
    drop_nulls(given)
    author = given.pop("author_model", None) or "unknown"
    record = {"format": FORMAT, "id": new_id(), "status": "draft"}
    record |= {name: given[name] for name in _GIVEN if name in given}
    record["provenance"] = {"author_model": author, "created_at": now()}
    record["content_hash"] = content_hash(record)
    refuse_unknown_fields(record, but={})
    check_shape(record)
    return record


def patched(
    record: Record, set: Mapping[str, Any], append: Mapping[str, Any], unset: Sequence[str]
) -> tuple[Record, list[Change]]:
    """A changed copy of `record`: first `set`, then `append`, then `unset`."""
    if isinstance(unset, str) or not (isinstance(set, Mapping) and isinstance(append, Mapping)):
        raise InputError("A patch is `set` and `append` as mappings, and `unset` as a list.")
    result = deepcopy(record)
    changes = [_set(result, path, as_data(value)) for path, value in set.items()]
    changes += [_append(result, path, as_data(items)) for path, items in append.items()]
    changes += [_unset(result, path) for path in unset]
    if not changes:
        raise InputError("The patch is empty.", remedy="Set, append to or unset a field.")
    result = as_data(result)
    drop_nulls(result)
    refuse_unknown_fields(result, but=record, reason=_REASON)
    check_shape(result, reason=_REASON)
    return result, changes


def _set(record: Record, path: str, value: Any) -> Change:
    holder, key = _locate(record, path)
    before, holder[key] = holder.get(key), deepcopy(value)
    return Change(op="set", path=path, before=before, after=value)


def _append(record: Record, path: str, items: Any) -> Change:
    holder, key = _locate(record, path)
    before = holder.get(key)
    if not isinstance(items, list):
        raise _invalid(path, "what is appended must be a list", "Put the item in [ ].")
    if not (isinstance(before, list) or (before is None and path in _LISTS)):
        raise _invalid(path, "it is not a list", "Use set.")
    holder[key] = [*(before or []), *items]
    return Change(op="append", path=path, before=before, after=holder[key])


def _unset(record: Record, path: str) -> Change:
    holder, key = _locate(record, path)
    if key not in holder:
        raise _invalid(path, "it is not set", "Read the draft to see its fields.")
    return Change(op="unset", path=path, before=holder.pop(key))


def _locate(record: Record, path: str) -> tuple[dict[str, Any], str]:
    """The mapping that holds the last key of `path`, made if need be, and that key."""
    keys = path.split(".", MAX_NESTING) if isinstance(path, str) else [""]
    if not all(keys) or len(keys) > MAX_NESTING:
        raise _invalid(path, "it is not a path", "Join names with dots, as in metadata.domain.")
    if _INDEX.search(path):
        raise _into_list(path)
    if keys[0] in _SET_BY_STORE:
        remedy = "Create a new draft." if keys[0] == "task_type" else "Leave it out of the patch."
        raise _invalid(path, f"{keys[0]} is fixed by the store", remedy)
    holder = record
    for key in keys[:-1]:
        inner = holder.setdefault(key, {})
        if isinstance(inner, list):
            raise _into_list(path)
        if not isinstance(inner, dict):
            raise _invalid(path, f"{key} has no fields", f"Set all of {key}.")
        holder = inner
    return holder, keys[-1]


def _into_list(path: str) -> InputError:
    return _invalid(path, "a path cannot go into a list", "Set the whole list, or append to it.")


def _invalid(path: object, why: str, remedy: str) -> InputError:
    problem = f"Cannot change {one_line(repr(path))}: {why}."
    return InputError(problem, remedy=remedy, reason=_REASON)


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
