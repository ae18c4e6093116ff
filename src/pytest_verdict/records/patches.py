"""Changing a draft by dotted path."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.limits import MAX_NESTING
from pytest_verdict.core.text import one_line
from pytest_verdict.records.documents import as_data
from pytest_verdict.records.results import Change
from pytest_verdict.records.shape import (
    Authored,
    Record,
    Stored,
    check_shape,
    drop_nulls,
    refuse_unknown_fields,
)

_REASON = "invalid_patch_path"
_INDEX = re.compile(r"\[-?[0-9]*\]")
_SET_BY_STORE = Stored.model_fields.keys() - Authored.model_fields.keys()
# Optional lists, which `append` may start.
_LISTS = ("choices", "captures", "metadata.source_provenance", "grader.normalize")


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
