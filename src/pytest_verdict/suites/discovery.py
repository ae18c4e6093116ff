"""Which files are suites, what each holds, and the known failures that are kept beside it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, ValidationError

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import LABELS_SUFFIX, write_whole
from pytest_verdict.core.plan import KnownFailure, KnownFailures
from pytest_verdict.core.score import Fraction
from pytest_verdict.core.validation import Section, SuiteSource, keys_under, violations
from pytest_verdict.datasets import source_files
from pytest_verdict.datasets.sources import suffix_of
from pytest_verdict.datasets.yaml import read_yaml

if TYPE_CHECKING:
    from pytest_verdict.engine.evaluate import LoadedSuite
    from pytest_verdict.engine.runtime import Runtime
    from pytest_verdict.suites.keys import Overrides

_YAML = (".yaml", ".yml")
_GOLDEN_SETS = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
# `protocol` is a run config's.
_SUITE_KEYS = {"cases", "metrics", "candidates", "protocol"}
# pydantic-evals also lists its rows under `cases`.
_DATA_SET_KEYS = {"cases", "name", "evaluators", "report_evaluators", "$schema"}
_MARKED = re.compile(r".*\.(eval\.\w+(\.gz)?|evals\.ya?ml)", re.IGNORECASE)
# Excel and LibreOffice keep such a file beside an open workbook.
_LOCK_FILE = re.compile(r"~\$|\.~lock")

_KNOWN_FORMAT = 1
_KNOWN_HEADER = """\
# Failures that are tolerated while they score no lower. Any other fails gate[no_new_failures].
# `verdict accept` rewrites this file and keeps each `reason`. An entry lapses when its case's
# input or reference, of which `task` is a hash, changes.
"""
_NO_FOLDING = 10**6


def is_eval_file(path: Path, *, named: bool) -> bool:
    """`named` says that the user gave this very file, so it need not be called `*.eval.*`."""
    if suffix_of(path) not in _YAML + _GOLDEN_SETS:
        return False
    return named or (bool(_MARKED.fullmatch(path.name)) and not _LOCK_FILE.match(path.name))


def read_source(path: Path, name: str) -> tuple[SuiteSource, bool]:
    """The suite in a file, and whether the file is only a golden set."""
    if path.suffix.lower() in _YAML:
        data = read_yaml(path)
        keys = set(data) if isinstance(data, dict) else set()
        is_data_set = {"cases"} < keys <= _DATA_SET_KEYS
        marked = isinstance(data, dict) and _MARKED.fullmatch(path.name)
        if (marked or keys & _SUITE_KEYS) and not is_data_set:
            return SuiteSource(name, path, data, getattr(data, "line", None)), False
    return SuiteSource(name, path, {"cases": path}), True


def load_suite(
    source: SuiteSource, runtime: "Runtime", overrides: "Overrides", *, debugging: bool = False
) -> "LoadedSuite":
    from pytest_verdict.suites.keys import ComparisonKeys
    from pytest_verdict.suites.load import SuiteLoader

    loader = SuiteLoader
    if source.data.keys() & {*ComparisonKeys.model_fields, "protocol"}:
        from pytest_verdict.suites.load_comparison import ComparisonLoader

        loader = ComparisonLoader
    # A suite that a program made up has no file, and so no labels.
    is_saved = os.path.isfile(source.path)  # noqa: PTH113 (never raises)
    labels_file = labels_path(source.name, runtime.settings.root) if is_saved else None
    return loader(source, runtime, overrides, debugging, labels_file).load()


def files_used_by(source: SuiteSource) -> list[Path]:
    if isinstance(dataset := source.data.get("dataset"), Mapping):
        return [Path(str(dataset.get("testcases_path")))]
    cases: Any = source.data.get("cases")
    # Rows made by a generator can be read only once, and name no file.
    is_list = isinstance(cases, list) and cases and not isinstance(cases[0], Mapping)
    return source_files(cases, source.folder) if is_list or isinstance(cases, str | Path) else []


def labels_path(suite: str, root: Path) -> Path:
    return _beside(suite, root, LABELS_SUFFIX)


def known_path(suite: str, root: Path) -> Path:
    return _beside(suite, root, ".known.yaml")


def _beside(suite: str, root: Path, suffix: str) -> Path:
    """Beside the suite of this node id. A `Suite` adds its own name to its module's."""
    file, *inside = suite.split("::")
    path = root / file
    stem = re.sub(r"(?i)\.eval$", "", path.stem)
    # Of the suites that share a stem, the one in `NAME.eval.yaml` has first call on it.
    first = (path.with_name(f"{stem}.eval{end}") for end in (".yaml", ".yml"))
    if not inside and next(filter(Path.exists, first), path) != path:
        stem = path.name
    return path.with_name(".".join([stem, *inside]) + suffix)


class _KnownEntry(Section):
    case: str
    metric: str
    question: str | None = None
    score: Fraction
    checks: list[str] | None = None
    task: str = Field(pattern=r"^[0-9a-f]{12}$")
    reason: str | None = None


class _KnownFile(Section):
    format: int = Field(ge=1)
    failures: list[_KnownEntry] | None = None


def read_known(path: Path) -> KnownFailures | None:
    """`None` if there is no such file."""
    if not path.exists():
        return None
    source = SuiteSource("", path, read_yaml(path), line=1)
    known: KnownFailures = {}
    for index, entry in enumerate(_parse_known(source).failures or ()):
        if entry.metric in known.setdefault(entry.case, {}):
            problem = f"{entry.case} is listed twice for {entry.metric}."
            raise InputError(problem, remedy="Remove one.", where=source.where("failures", index))
        known[entry.case][entry.metric] = KnownFailure(**entry.model_dump(exclude_none=True))
    return known


def _parse_known(source: SuiteSource) -> _KnownFile:
    version = str(source.data.get("format")) if isinstance(source.data, dict) else ""
    if version.isdecimal() and int(version) > _KNOWN_FORMAT:
        problem = f"This file is in format {version}, and this version reads up to {_KNOWN_FORMAT}."
        raise InputError(problem, remedy="Upgrade pytest-verdict.", where=source.where("format"))
    try:
        return _KnownFile.model_validate(source.data)
    except ValidationError as invalid:
        wrong = violations(invalid)[0]
    path = wrong.path
    key = next((key for key in reversed(path) if isinstance(key, str)), "")
    remedy = "Mend it, or delete the file and run `verdict accept` again."
    if wrong.is_unknown_key:
        problem = f"Unknown key {key!r}."
        remedy = suggest(key, keys_under(_KnownFile, path[:-1]))
    elif wrong.kind == "model_type":
        keys = ", ".join(keys_under(_KnownFile, path))
        problem = f"Expected the keys {keys} here or just below."
        # Only a mapping knows its line, so this points at the entry before.
        path = tuple(part - 1 if isinstance(part, int) and part else part for part in path)
    else:
        problem = f"`{key}` is {'missing' if wrong.is_missing else f'not valid: {wrong.message}'}."
    raise InputError(problem, remedy=remedy, where=source.where(*path))


def write_known(path: Path, known: KnownFailures) -> None:
    import yaml

    failures = [
        _KnownEntry(case=case, metric=metric, **entry.model_dump()).model_dump(
            exclude=None if entry.checks else {"checks"}
        )
        for case in sorted(known)
        for metric, entry in sorted(known[case].items())
    ]
    data = {"format": _KNOWN_FORMAT, "failures": failures}
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=_NO_FOLDING)
    write_whole(path, (_KNOWN_HEADER + text).encode())
