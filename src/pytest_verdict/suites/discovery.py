"""Which files are suites, and what each holds."""

import re
from collections.abc import Mapping
from pathlib import Path

from pytest_verdict.datasets import source_files
from pytest_verdict.datasets.loading import suffix_of
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.source import SuiteSource
from pytest_verdict.engine.tasks import LoadedSuite
from pytest_verdict.suites.keys import ComparisonKeys, Overrides
from pytest_verdict.suites.load import SuiteLoader

_YAML = (".yaml", ".yml")
_GOLDEN_SETS = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
# `protocol` is a run config's.
_SUITE_KEYS = {"cases", "metrics", "candidates", "protocol"}
# pydantic-evals also lists its rows under `cases`.
_DATA_SET_KEYS = {"cases", "name", "evaluators", "report_evaluators", "$schema"}
_MARKED = re.compile(r".*\.(eval\.\w+(\.gz)?|evals\.ya?ml)", re.IGNORECASE)
# Excel and LibreOffice keep such a file beside an open workbook.
_LOCK_FILE = re.compile(r"~\$|\.~lock")


def is_eval_file(path: Path, *, named: bool) -> bool:
    """`named` says that the user gave this very file, so it need not be called `*.eval.*`."""
    if suffix_of(path) not in _YAML + _GOLDEN_SETS:
        return False
    return named or (bool(_MARKED.fullmatch(path.name)) and not _LOCK_FILE.match(path.name))


def read_source(path: Path, name: str) -> tuple[SuiteSource, bool]:
    """The suite in a file, and whether the file is only a golden set."""
    if path.suffix.lower() in _YAML:
        from pytest_verdict.datasets.yaml import read_yaml

        data = read_yaml(path)
        keys = set(data) if isinstance(data, dict) else set()
        is_data_set = {"cases"} < keys <= _DATA_SET_KEYS
        marked = isinstance(data, dict) and _MARKED.fullmatch(path.name)
        if (marked or keys & _SUITE_KEYS) and not is_data_set:
            return SuiteSource(name, path, data, getattr(data, "line", None)), False
    return SuiteSource(name, path, {"cases": path}), True


def load_suite(
    source: SuiteSource, runtime: Runtime, overrides: Overrides, *, debugging: bool = False
) -> LoadedSuite:
    if source.data.keys() & {*ComparisonKeys.model_fields, "protocol"}:
        from pytest_verdict.suites.comparison.load_candidates import ComparisonLoader

        return ComparisonLoader(source, runtime, overrides, debugging).load()
    return SuiteLoader(source, runtime, overrides, debugging).load()


def files_used_by(source: SuiteSource) -> list[Path]:
    cases = source.data.get("cases")
    if isinstance(dataset := source.data.get("dataset"), Mapping):
        return [Path(str(dataset.get("testcases_path")))]
    # Rows made by a generator can be read only once, and name no file.
    if isinstance(cases, str | Path) or (isinstance(cases, list) and cases):
        return (
            []
            if isinstance(cases, list) and isinstance(cases[0], Mapping)
            else source_files(cases, source.folder)
        )
    return []
