"""Why a run has its verdict, and what the verdict does not cover."""

from collections import Counter
from collections.abc import Callable, Iterator

from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.text import count, one_line
from pytest_verdict.reports.wording import unit
from pytest_verdict.suites.gates import some
from pytest_verdict.suites.outcomes import fails_item


def reasons(run: Run) -> list[str]:
    """The gravest first: what is missing, then what failed, then what was only partly run."""

    def each(*kinds: Callable[[SuiteResult], Iterator[str]]) -> list[str]:
        return [f"{s.name}: {line}" for kind in kinds for s in run.suites for line in kind(s)]

    others = [f"{test} failed" for test in run.other_failures]
    found = each(_unscored, _incomplete_gates, _failed_gates, _failed_cases)
    return [*run.interruptions, *found, *others, *each(_partial)]


def left_out(run: Run) -> list[str]:
    """The suites that did not run, which count neither for nor against."""
    kinds = {
        "Skipped": [suite.name for suite in run.suites if suite.plan.selection == "skipped"],
        "Not selected": run.deselected,
        "In the baseline, but not in this run": run.only_in_baseline,
    }
    return [f"{kind}: {some(names)}" for kind, names in kinds.items() if names]


def judged(run: Run) -> list[tuple[int, SuiteResult]]:
    """The suites that ran, with their places in the run, those in trouble first."""
    suites = [(n, suite) for n, suite in enumerate(run.suites) if suite.plan.selection != "skipped"]
    return sorted(suites, key=lambda pair: pair[1].verdict not in ("failed", "incomplete"))


def notes(run: Run) -> list[str]:
    return list(dict.fromkeys(note for _, suite in judged(run) for note in suite.plan.notes))


def _share(number: int, suite: SuiteResult) -> str:
    return f"{number:,} of {count(len(suite.cases) + len(suite.missing), unit(suite.plan))}"


def _unscored(suite: SuiteResult) -> Iterator[str]:
    if cases := [case for case in suite.cases if case.outcome == "error"]:
        line = f"{_share(len(cases), suite)} could not be scored"
        errors = [score for case in cases for score in case.scores.values() if score.error]
        for commonest, _ in Counter(score.error for score in errors).most_common(1):
            example = next(score.reason for score in errors if score.error == commonest)
            line += f". {'For example: ' if cases[1:] else ''}{one_line(example, 240)}"
        yield line
    if suite.missing:
        yield f"{_share(len(suite.missing), suite)} gave no result"


def _incomplete_gates(suite: SuiteResult) -> Iterator[str]:
    """Those that a missing or unscored case does not explain already."""
    with_errors = {name for name, metric in suite.metrics.items() if metric.errors}
    for gate in suite.gates:
        if gate.status == "incomplete" and not suite.missing and gate.metric not in with_errors:
            yield f"{gate.id} cannot be decided: {gate.headline.removeprefix('incomplete: ')}"


def _failed_gates(suite: SuiteResult) -> Iterator[str]:
    return (gate.headline for gate in suite.gates if gate.status == "failed")


def _failed_cases(suite: SuiteResult) -> Iterator[str]:
    if cases := [case for case in suite.cases if case.outcome == "failed"]:
        metrics = Counter(m for c in cases for m in c.scores if fails_item(m, c, suite.plan))
        on = f" on {some([metric for metric, _ in metrics.most_common()])}" if metrics else ""
        yield f"{_share(len(cases), suite)} failed{on}"


def _partial(suite: SuiteResult) -> Iterator[str]:
    plan = suite.plan
    if plan.selection in ("partial", "shard"):
        share = f"{len(plan.expected_items):,} of {count(len(plan.all_items), unit(plan))}"
        yield f"only {share} ran, so no gate was applied"
