"""From what an author gives to a new draft."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.records.documents import as_data
from pytest_verdict.records.folder import new_id
from pytest_verdict.records.hashing import content_hash
from pytest_verdict.records.shape import (
    FORMAT,
    Authored,
    Record,
    check_shape,
    drop_nulls,
    refuse_unknown_fields,
)

_GIVEN = ("task_type", *Authored.model_fields, "author_model")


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
