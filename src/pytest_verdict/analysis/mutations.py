"""What the faults that were planted say about a suite: the tallies, the gate, and their report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_verdict.analysis.differences import Sides, marked_texts
from pytest_verdict.analysis.explain import caption
from pytest_verdict.core.run import CaseResult, Finding, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.statistics import estimate_mean
from pytest_verdict.core.summary import KINDS, FaultTally, PlantedFault, with_interval
from pytest_verdict.core.text import at_most, count, decimals

# The metrics that are made to catch each kind, the best first.
_GUARDS = {
    "abstention": ("abstention", "correctness", "answer_relevancy"),
    "other_answer": ("correctness", "answer_relevancy"),
    "wrong_number": ("faithfulness", "correctness"),
    "negation": ("faithfulness", "correctness"),
    "invention": ("faithfulness",),
    "no_retrieval": ("contextual_recall", "faithfulness"),
    "dropped_tool_call": ("tool_calls", "task_completion"),
    "wrong_argument": ("tool_calls", "task_completion"),
}
# What such a metric needs, or how it may be set so as to let the kind through.
_TIPS = {
    "invention": "One false sentence among many fails only a threshold of 1.",
    "dropped_tool_call": "It needs the rows' `expected_tools`.",
    "wrong_argument": "It needs the arguments in the rows' `expected_tools`.",
}
_GOOD_SHARE = 0.8
_CAVEAT = "Planted faults are easier to catch than real ones, so each share is an upper bound."


def tally_faults(cases: Sequence[CaseResult]) -> dict[str, FaultTally]:
    plantings = [case.planted for case in cases if case.planted]
    tallies = {}
    for kind in KINDS:
        tallies[kind] = _tally(f for each in plantings for f in each.faults if f.kind == kind)
        reasons = Counter(each.skipped[kind] for each in plantings if kind in each.skipped)
        tallies[kind].skipped = dict(reasons.most_common())
    return tallies


def _tally(planted: Iterable[PlantedFault]) -> FaultTally:
    faults = list(planted)
    caught = [bool(fault.caught_by) for fault in faults]
    return FaultTally(
        planted=len(faults),
        caught=sum(caught),
        errors=sum(fault.error is not None for fault in faults),
        interval=estimate_mean(caught).interval if faults else None,
        caught_by=dict(Counter(name for f in faults for name in f.caught_by).most_common()),
    )


def _faults(suite: SuiteResult) -> list[tuple[CaseResult, PlantedFault]]:
    return [(case, fault) for case in suite.cases if case.planted for fault in case.planted.faults]


def _why_none_planted(suite: SuiteResult) -> str:
    if any(tally.skipped for tally in (suite.mutations or {}).values()):
        return "none of the passing cases can be spoilt for certain"
    return "none of the sampled cases passed"


def min_caught(suite: SuiteResult, bar: float) -> Finding:
    if suite.mutations is None:
        return Finding("skipped", "it is applied under --evals-mutate")
    faults = _faults(suite)
    total = _tally(fault for _, fault in faults)
    if not total.planted:
        return Finding.incomplete(f"no fault was planted, since {_why_none_planted(suite)}")
    if total.errors:
        obstacle = f"{total.errors} of {count(total.planted, 'planted fault')} could not be scored"
        errors = [f"{case.name} ({f.kind}): {f.error}" for case, f in faults if f.error]
        return Finding.incomplete(obstacle, at_most(errors))
    share = total.caught / total.planted
    standing = "reaches" if reaches(share, bar) else "is below"
    headline = (
        f"the share caught, {decimals(share, bar)}, {standing} {bar:g}"
        f" ({total.caught} of {count(total.planted, 'planted fault')})"
    )
    if reaches(share, bar) and {fault.kind for _, fault in faults} == {"no_retrieval"}:
        # Code catches that kind, so a judge that passes everything would meet any bar.
        return Finding.incomplete("only empty retrievals were planted, which test no judge")
    if reaches(share, bar):
        return Finding("passed", headline)
    return Finding("failed", headline, list(_advice(suite)))


def _advice(suite: SuiteResult) -> Iterator[str]:
    """For each kind of which too many got through, the worst first."""
    scored = {
        kind: (tally.caught, tally.planted - tally.errors)
        for kind, tally in (suite.mutations or {}).items()
        if kind in KINDS and tally.planted > tally.errors
    }
    for kind in sorted(scored, key=lambda kind: scored[kind][0] / scored[kind][1]):
        caught, total = scored[kind]
        if reaches(caught / total, _GOOD_SHARE):
            return
        finding = f"No metric noticed {KINDS[kind]}."
        if caught:
            finding = (
                f"{KINDS[kind].capitalize()} got through in {total - caught} of {total} cases."
            )
        yield f"{finding} {_remedy(kind, suite)}"


def _remedy(kind: str, suite: SuiteResult) -> str:
    guards, metrics = _GUARDS[kind], suite.plan.metrics
    if guards[0] not in metrics:
        return f"Add `{guards[0]}`. {_TIPS.get(kind, '') if 'tool' in guards[0] else ''}".rstrip()
    name, plan = guards[0], metrics[guards[0]]
    if plan.threshold < 1:
        remedy = f"Raise the threshold of `{name}` from {plan.threshold:g}."
        return f"{remedy} {_TIPS.get(kind, '')}".rstrip()
    if not plan.judge:
        return f"Check the options of `{name}`. {_TIPS.get(kind, '')}".rstrip()
    spare = [guard for guard in guards if guard not in metrics]
    return f"Try another judge for `{name}`" + (f", or add `{spare[0]}`." if spare else ".")


def fault_heading(suite: SuiteResult) -> str:
    assert suite.plan.mutation is not None
    tallies = (suite.mutations or {}).values()
    planted, caught = sum(t.planted for t in tallies), sum(t.caught for t in tallies)
    if not planted:
        return f"Planted faults: none, since {_why_none_planted(suite)}"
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
    yield from _advice(suite)
    absent: dict[str, list[str]] = {}
    for kind, tally in (suite.mutations or {}).items():
        if tally.skipped and not tally.planted:
            absent.setdefault(next(iter(tally.skipped)), []).append(kind)
    for reason, kinds in absent.items():
        yield f"Not planted in a case that {reason}: {', '.join(kinds)}."
    tallies = (suite.mutations or {}).values()
    if any(t.caught + t.errors < t.planted for t in tallies) and not _uncaught(suite):
        yield "The history keeps no spoilt copies. `--evals-mutate` shows those that got through."
    if fault_table(suite):
        yield _CAVEAT


class Survivor(NamedTuple):
    """A fault that every metric let through."""

    name: str
    caption: str
    fault: str
    sides: Sides


def survivors(suite: SuiteResult, limit: int) -> list[Survivor]:
    """With the kinds taking turns. `limit` is the length of each excerpt."""
    seen, ranked = Counter[str](), []
    for case, fault in _uncaught(suite):
        seen[fault.kind] += 1
        sides = marked_texts(fault.before, fault.after or "(none)", limit, "planted")
        found = Survivor(case.name, caption(case), KINDS.get(fault.kind, fault.kind), sides)
        ranked.append((seen[fault.kind], found))
    return [found for _, found in sorted(ranked, key=lambda row: row[0])]


def _uncaught(suite: SuiteResult) -> list[tuple[CaseResult, PlantedFault]]:
    return [(case, fault) for case, fault in _faults(suite) if not (fault.caught_by or fault.error)]
