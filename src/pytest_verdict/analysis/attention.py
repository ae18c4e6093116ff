"""Which cases a person should look at first, and what each has to do with the verdict."""

import re
from collections import defaultdict
from typing import NamedTuple

from pytest_verdict.analysis.outcomes import why_tolerated
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.run import CaseResult, Run, SuiteResult

# A case whose own test did not fail, but which made a gate fail.
CAUSE = "cause"
_URGENCY = {"error": 0, CAUSE: 1, "failed": 2}


class Placed(NamedTuple):
    """A case in the suite at `number` in its run, with the ids of the gates that it made fail."""

    number: int
    suite: SuiteResult
    case: CaseResult
    gates: list[str]
    # The case's, which takes time to work out.
    name: str

    @property
    def standing(self) -> str:
        """Its outcome, or `CAUSE`."""
        outcome = self.case.outcome
        return CAUSE if self.gates and outcome not in ("error", "failed") else outcome

    @property
    def standing_in_words(self) -> str:
        if self.gates:
            return f"fails gate[{self.gates[0]}]"
        is_known = self.name in (self.suite.plan.known or ())
        return "a known failure" if is_known and self.excuses else self.case.outcome

    @property
    def fell_short(self) -> bool:
        return self.standing not in ("passed", "not_applicable")

    @property
    def is_waiting(self) -> bool:
        """Whether all that is wrong with it is that a batch has not come back yet."""
        short = (s for s in self.case.scores.values() if s.status in ("failed", "error"))
        return {score.error for score in short} == {"batch_waiting"}

    @property
    def excuses(self) -> list[str]:
        """Why its low scores fail nothing."""
        if self.standing != "tolerated":
            return []
        failed = (name for name, score in self.case.scores.items() if score.status == "failed")
        whys = (why_tolerated(name, self.case, self.suite.plan) for name in failed)
        return list(dict.fromkeys(filter(None, whys)))


def most_urgent_first(run: Run) -> list[Placed]:
    """Errors, the causes of failed gates, failed tests and then the rest, each from the lowest."""

    def urgency(row: Placed) -> tuple[int, bool, float]:
        return _URGENCY.get(row.standing, 3), not row.gates, row.case.margin

    rows = []
    for number, suite in enumerate(run.suites):
        blamed = defaultdict(list)
        for gate in (gate for gate in suite.gates if gate.status == "failed"):
            for name in gate.causes:
                blamed[name].append(gate.id)
        for case in suite.cases:
            name = case.name
            rows.append(Placed(number, suite, case, blamed.get(name, []), name))
    return sorted(rows, key=urgency)


def pytest_name(suite: SuiteResult, case: CaseResult) -> str:
    """Its test's name. A plain test that judges several cases gives each a number after that."""
    return re.sub(r" \(\d+\)$", "", case.id) if suite.plan.kind == "tests" else case.name


def find_cases(run: Run, wanted: str) -> list[Placed]:
    """Those with this id, test name or node id, or else the one whose id starts so."""

    def names(row: Placed) -> set[str]:
        own = {row.case.id, row.name, f"{row.case.id}/{row.case.candidate}"}
        own.add(pytest_name(row.suite, row.case))
        return own | {f"{row.suite.name}::{name}" for name in own}

    rows = most_urgent_first(run)
    # pytest spells a parameter's id in ASCII.
    spellings = {wanted, wanted.encode("unicode_escape").decode()}
    if found := [row for row in rows if spellings & names(row)]:
        return found
    found = [row for row in rows if wanted and row.case.id.startswith(wanted)]
    if len({row.case.id for row in found}) == 1:
        return found
    problem = f"Run {run.run_id} has no case {wanted!r}."
    remedy = suggest(wanted, {row.case.id for row in found or rows})
    if any(wanted in suite.plan.all_items for suite in run.suites):
        problem, remedy = f"Run {run.run_id} has no result for {wanted!r}.", "It was not run."
    elif not rows or len(remedy) > 200:
        remedy = f"`verdict show {run.run_id}` lists its cases."
    raise InputError(problem, remedy=remedy, reason="not_found")


def is_ungated(suite: SuiteResult) -> bool:
    """Whether its scores were only measured, so that none of them could have failed it."""
    design = suite.plan.comparison
    if design is None or any(gate.metric for gate in suite.gates):
        return False
    return all(
        name in design.only_measured or not metric.threshold
        for name, metric in suite.plan.metrics.items()
    )
