"""What the faults that were planted say about a suite: the tallies, the gate and the advice."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pytest_verdict.core.mutation import KINDS, FaultTally, PlantedFault
from pytest_verdict.core.run import CaseResult, Finding, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.statistics import estimate_mean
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


def survivors(suite: SuiteResult) -> list[tuple[CaseResult, PlantedFault]]:
    """The faults that every metric let through, with the kinds taking turns."""
    seen, ranked = Counter[str](), []
    for case in suite.cases:
        for fault in case.planted.faults if case.planted else ():
            if not (fault.caught_by or fault.error):
                seen[fault.kind] += 1
                ranked.append((seen[fault.kind], case, fault))
    return [(case, fault) for _, case, fault in sorted(ranked, key=lambda row: row[0])]


def why_none_planted(suite: SuiteResult) -> str:
    if any(tally.skipped for tally in (suite.mutations or {}).values()):
        return "none of the passing cases can be spoilt for certain"
    return "none of the sampled cases passed"


def min_caught(suite: SuiteResult, bar: float) -> Finding:
    if suite.mutations is None:
        return Finding("skipped", "it is applied under --evals-mutate")
    faults = [(c, fault) for c in suite.cases if c.planted for fault in c.planted.faults]
    total = _tally(fault for _, fault in faults)
    if not total.planted:
        return Finding.incomplete(f"no fault was planted, since {why_none_planted(suite)}")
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
    return Finding("failed", headline, list(advice(suite)))


def advice(suite: SuiteResult) -> Iterator[str]:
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
