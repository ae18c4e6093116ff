"""Whether a suite's `cases:` are eval records."""

from pathlib import Path
from typing import TYPE_CHECKING

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import source_files
from pytest_verdict.records.layout import holds_records
from pytest_verdict.suites.source import SuiteSource
from pytest_verdict.suites.spec import SuiteSpec

if TYPE_CHECKING:
    from pytest_verdict.suites.record_cases import RecordCases


def records_of(spec: SuiteSpec, source: SuiteSource) -> "RecordCases | None":
    """None unless `cases:` names folders of records, or their jsonl exports."""
    given = spec.cases if isinstance(spec.cases, list | tuple) else [spec.cases]
    locations = [item for item in given if isinstance(item, str | Path)]
    named = source_files(locations, source.folder)
    if not (paths := list(filter(holds_records, named))):
        if spec.filter:
            problem = "Only eval records can be filtered, and these cases are not records."
            raise InputError(problem, remedy="Remove `filter`.", where=source.where("filter"))
        return None
    if len(paths) < len(named) or not all(source_files([item], source.folder) for item in given):
        raise InputError("Eval records are mixed with other cases.", remedy="Make two suites.")
    from pytest_verdict.suites.record_cases import record_cases

    return record_cases(paths, spec, source)
