"""The faults that were planted in a suite, in the words that every report uses."""

from collections.abc import Iterator
from typing import NamedTuple

from pytest_verdict.analysis.changes import Piece, caption, marked_texts
from pytest_verdict.analysis.mutations import advice, survivors, why_none_planted
from pytest_verdict.core.mutation import KINDS
from pytest_verdict.core.run import SuiteResult
from pytest_verdict.core.text import count
from pytest_verdict.reports.wording import with_interval

CAVEAT = "Planted faults are easier to catch than real ones, so each share is an upper bound."


class Survivor(NamedTuple):
    name: str
    caption: str
    fault: str
    sides: list[tuple[str, list[Piece]]]


def fault_heading(suite: SuiteResult) -> str:
    assert suite.plan.mutation is not None
    tallies = (suite.mutations or {}).values()
    planted, caught = sum(t.planted for t in tallies), sum(t.caught for t in tallies)
    if not planted:
        return f"Planted faults: none, since {why_none_planted(suite)}"
    plan = suite.plan.mutation
    sample = f"at most {plan.most_faults:,} are planted; seed {plan.seed}"
    return f"Planted faults: {caught:,} of {planted:,} caught ({sample})"


def fault_table(suite: SuiteResult) -> list[list[str]]:
    """Empty if none was planted."""
    rows = [
        [
            kind,
            f"{tally.planted:,}",
            f"{tally.caught:,}" + (f" ({count(tally.errors, 'error')})" if tally.errors else ""),
            with_interval(tally.caught / tally.planted, tally.interval),
            ", ".join(f"{name} {number:,}" for name, number in tally.caught_by.items()) or "-",
        ]
        for kind, tally in (suite.mutations or {}).items()
        if tally.planted
    ]
    return rows and [["fault", "planted", "caught", "share [95% interval]", "caught by"], *rows]


def fault_remarks(suite: SuiteResult) -> Iterator[str]:
    """The advice, the kinds that were left out, and how to read the shares."""
    yield from advice(suite)
    absent: dict[str, list[str]] = {}
    for kind, tally in (suite.mutations or {}).items():
        if tally.skipped and not tally.planted:
            absent.setdefault(next(iter(tally.skipped)), []).append(kind)
    for reason, kinds in absent.items():
        yield f"Not planted in a case that {reason}: {', '.join(kinds)}."
    tallies = (suite.mutations or {}).values()
    if any(t.caught + t.errors < t.planted for t in tallies) and not survivors(suite):
        yield "The history keeps no spoilt copies. `--evals-mutate` shows those that got through."
    if fault_table(suite):
        yield CAVEAT


def marked_survivors(suite: SuiteResult, limit: int) -> list[Survivor]:
    return [
        Survivor(
            case.name,
            caption(case),
            KINDS.get(fault.kind, fault.kind),
            marked_texts(fault.before, fault.after or "(none)", limit, "planted"),
        )
        for case, fault in survivors(suite)
    ]
