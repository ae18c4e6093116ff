"""`NAME.known.yaml`, the file of a suite's accepted failures."""

import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field, ValidationError

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import write_whole
from pytest_verdict.core.plan import KnownFailure, KnownFailures
from pytest_verdict.core.score import Fraction
from pytest_verdict.core.validation import Section, keys_of, violations
from pytest_verdict.datasets.yaml import Lined, read_yaml

FORMAT = 1
_HEADER = """\
# Failures that are tolerated while they score no lower. Any other fails gate[no_new_failures].
# `verdict accept` rewrites this file and keeps each `reason`. An entry lapses when its case's
# input or reference, of which `task` is a hash, changes.
"""
_NO_FOLDING = 10**6
_Model = TypeVar("_Model", bound=Section)
_REMEDY = "Mend it, or delete the file and run `verdict accept` again."


class _File(Section):
    format: int = Field(ge=1)
    failures: list[Any] | None = None


class _Entry(Section):
    case: str
    metric: str
    question: str | None = None
    score: Fraction
    checks: list[str] | None = None
    task: str = Field(pattern=r"^[0-9a-f]{12}$")
    reason: str | None = None


def known_path(suite: str, root: Path) -> Path:
    """Beside the suite of this node id. A `Suite` adds its own name to its module's."""
    file, *inside = suite.split("::")
    path = root / file
    stem = re.sub(r"(?i)\.eval$", "", path.stem)
    # Of the suites that share a stem, the one in `NAME.eval.yaml` has first call on it.
    first = (path.with_name(f"{stem}.eval{end}") for end in (".yaml", ".yml"))
    if not inside and next(filter(Path.exists, first), path) != path:
        stem = path.name
    return path.with_name(".".join([stem, *inside, "known.yaml"]))


def read_known(path: Path) -> KnownFailures | None:
    """`None` if there is no such file."""
    if not path.exists():
        return None
    data = read_yaml(path)
    version = str(data.get("format")) if isinstance(data, Lined) else ""
    if version.isdecimal() and int(version) > FORMAT:
        raise InputError(
            f"This file is in format {version}, and this version reads up to {FORMAT}.",
            remedy="Upgrade pytest-verdict.",
            where=f"{path}:{data.key_lines['format']}",
        )
    known: KnownFailures = {}
    rows = _parse(_File, data, path, 1).failures or []
    line = data.key_lines.get("failures", 1)
    for row in rows:
        entry = _parse(_Entry, row, path, line)
        line = row.line
        if entry.metric in known.setdefault(entry.case, {}):
            problem = f"{entry.case} is listed twice for {entry.metric}."
            raise InputError(problem, remedy="Remove one.", where=f"{path}:{line}")
        known[entry.case][entry.metric] = KnownFailure(**entry.model_dump(exclude_none=True))
    return known


def _parse(model: type[_Model], data: object, path: Path, line: int) -> _Model:
    keys = keys_of(model)
    if not isinstance(data, Lined):
        problem = f"Expected the keys {', '.join(keys)} here or just below."
        raise InputError(problem, remedy=_REMEDY, where=f"{path}:{line}")
    try:
        return model.model_validate(data)
    except ValidationError as invalid:
        wrong = violations(invalid)[0]
        key = str(wrong.path[0])
        where = f"{path}:{data.key_lines.get(key, data.line)}"
        if wrong.is_unknown_key:
            raise InputError(
                f"Unknown key {key!r}.", remedy=suggest(key, keys), where=where
            ) from None
        problem = "is missing" if wrong.is_missing else f"is not valid: {wrong.message}"
        raise InputError(f"`{key}` {problem}.", remedy=_REMEDY, where=where) from None


def write_known(path: Path, known: KnownFailures) -> None:
    import yaml

    failures = [
        _Entry(case=case, metric=metric, **entry.model_dump()).model_dump(
            exclude=None if entry.checks else {"checks"}
        )
        for case in sorted(known)
        for metric, entry in sorted(known[case].items())
    ]
    data = {"format": FORMAT, "failures": failures}
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=_NO_FOLDING)
    write_whole(path, (_HEADER + text).encode())
