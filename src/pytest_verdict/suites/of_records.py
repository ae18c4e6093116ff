"""Eval records as the cases of a suite that puts them to a target."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.run import CaseResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.text import count, one_line
from pytest_verdict.engine.source import SuiteSource
from pytest_verdict.engine.tasks import Task
from pytest_verdict.records.folder import Entry, Selection, entries_at
from pytest_verdict.records.verify import as_case
from pytest_verdict.suites.keys import SuiteSpec


@dataclass(frozen=True)
class RecordCases:
    cases: list[Case]
    # No filter leaves these out, since what they say of themselves cannot be trusted.
    damaged: list[Entry]

    @property
    def notes(self) -> list[str]:
        names = one_line(", ".join(entry.id for entry in self.damaged))
        return [f"Damaged, and so not put to the target: {names}."] if self.damaged else []

    def failing_tasks(self, metrics: list[str]) -> list[Task]:
        """An error for each damaged record, so that no gate passes without it."""
        return [Task(as_case(entry), partial(_fail, entry, metrics)) for entry in self.damaged]


async def _fail(entry: Entry, metrics: list[str], case: Case) -> CaseResult:
    assert entry.fault is not None
    score = Score(None, f"{entry.fault.problem} {entry.fault.remedy}", error=entry.fault.reason)
    return CaseResult.of(case, scores=dict.fromkeys(metrics, score))


def record_cases(paths: list[Path], spec: SuiteSpec, source: SuiteSource) -> RecordCases:
    by_id: dict[str, Entry] = {}
    for entry in (entry for path in paths for entry in entries_at(path)):
        if entry.status == "submitted" and by_id.setdefault(entry.id, entry) is not entry:
            problem = f"The record {entry.id} is also at {by_id[entry.id].origin}."
            raise InputError(problem, remedy="Name one of the two.", where=entry.origin)
    intact = [entry for entry in by_id.values() if not entry.fault]
    damaged = [entry for entry in by_id.values() if entry.fault]
    if not intact:
        nothing = InputError("There is no submitted record.", remedy="Submit a draft first.")
        raise (damaged[0].fault if damaged else None) or nothing
    selection = Selection(**dict(spec.filter or {}))
    if not (cases := [as_case(entry) for entry in intact if selection.takes(entry.record)]):
        raise InputError(
            f"The filter takes none of {count(len(intact), 'submitted record')}.",
            remedy="`verdict record list` shows their domains, task types and tags.",
            where=source.where("filter"),
        )
    return RecordCases(cases, damaged)
