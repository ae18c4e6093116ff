"""What every report says alike: its figures, why a run has its verdict, and which cases to read."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pytest_verdict.analysis.outcomes import EXPLANATIONS, fails_item, why_tolerated
from pytest_verdict.core.plan import SuitePlan
from pytest_verdict.core.run import CaseResult, Run, SuiteResult, Verdict
from pytest_verdict.core.score import Difference
from pytest_verdict.core.summary import (
    BaselineChange,
    Estimate,
    MetricSummary,
    Tally,
    with_interval,
)
from pytest_verdict.core.text import count, one_line, some
from pytest_verdict.core.usage import Usage

# A case whose own test did not fail, but which made a gate fail.
CAUSE = "cause"
_URGENCY = {"error": 0, CAUSE: 1, "failed": 2}
_FINE = ("passed", "not_applicable")


def estimate(figure: Estimate | None) -> str:
    return with_interval(figure.value, figure.interval) if figure else "-"


def difference(each: Difference) -> str:
    return (
        f"{each.argument} is {each.actual or 'absent'}, expected {each.expected or 'none'}".strip()
    )


def dollars(amount: float | None) -> str:
    if amount is None:
        return "cost unknown"
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${max(amount, 0.0001):.4f}"


def usage_line(usage: Usage) -> str:
    parts = [count(usage.calls, "call"), f"{usage.cached:,} cached"]
    if usage.retries:
        parts.append(count(usage.retries, "retry", "retries"))
    if usage.input_tokens or usage.output_tokens:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    parts.append(dollars(usage.cost_usd))
    if usage.batch_saving_usd and usage.cost_usd:
        parts.append(f"or {dollars(usage.cost_usd - usage.batch_saving_usd)} with --evals-batch")
    return ", ".join(parts)


def repeats(name: str, metric: MetricSummary) -> str:
    k = max(metric.pass_at_k)
    either, every = estimate(metric.pass_at_k[k]), estimate(metric.pass_all_k[k])
    return f"{name} over {k} repeats: pass@{k} {either}, pass^{k} {every}"


def tags(metric: MetricSummary, *, only_short: bool) -> list[tuple[str, Tally]]:
    """The lowest first."""
    found = sorted(metric.by_tag.items(), key=lambda tag: tag[1].mean or 0)
    return [(tag, part) for tag, part in found if part.passed < part.scored or not only_short]


def blamed(suite: SuiteResult) -> Iterator[tuple[str, str, list[CaseResult]]]:
    """Each part of the system that is at fault, what that means, and the cases that show it."""
    known = [case for case in suite.cases if case.blame]
    for part, meaning in EXPLANATIONS.items():
        if cases := [case for case in known if case.blame == part]:
            yield part, meaning, cases


def unit(*plans: SuitePlan) -> str:
    """What one result is called. A comparison has one for each answer to a case, or each pair."""
    return "item" if any(plan.comparison for plan in plans) else "case"


def suite_size(plan: SuitePlan, *, with_share: bool = True) -> str:
    is_part = with_share and plan.selection != "whole"
    size = selected_share(plan) if is_part else count(len(plan.all_items), unit(plan))
    if plan.comparison:
        cases = {name.rpartition("/")[0] for name in plan.all_items}
        return f"{count(len(cases), 'case')}, {size}"
    return size


def selected_share(plan: SuitePlan) -> str:
    return f"{len(plan.expected_items):,} of {count(len(plan.all_items), unit(plan))}"


def cases_run(suite: SuiteResult) -> int:
    if suite.ran is not None:
        return suite.ran
    # An earlier release's outline does not say, but its metrics' counts do.
    if suite.plan.selection == "whole" and suite.verdict != "incomplete":
        return suite.size
    return max((m.scored + m.errors + m.not_applicable for m in suite.metrics.values()), default=0)


def partial_notes(suite: SuiteResult, change: BaselineChange) -> list[str]:
    """That either side of a comparison of two runs is not the whole suite."""
    found = [change.partial] if change.partial else []
    if len(suite.cases) < (size := len(suite.plan.all_items)):
        found.append(f"this run has only {len(suite.cases):,} of {count(size, unit(suite.plan))}")
    return [f"Partial: {each}." for each in found]


def judged(run: Run) -> list[SuiteResult]:
    """The suites that ran, those in trouble first."""
    suites = [suite for suite in run.suites if suite.plan.selection != "skipped"]
    return sorted(suites, key=lambda suite: suite.verdict not in ("failed", "incomplete"))


def run_title(run: Run) -> str:
    return run.run_id + (f" ({one_line(run.label, 40)})" if run.label else "")


def run_size(run: Run) -> str:
    """How many cases have a result, and of how many if that is not all."""
    suites = judged(run)
    ran, size = sum(map(cases_run, suites)), sum(suite.size for suite in suites)
    return f"{ran:,} of {size:,}" if ran < size else f"{ran:,}"


def generators(run: Run) -> str:
    plans = [suite.plan for suite in judged(run)]
    names = [p.comparison.candidates if p.comparison else [p.generator or ""] for p in plans]
    return ", ".join(dict.fromkeys(name for own in names for name in own if name))


def judges(run: Run) -> str:
    return ", ".join(dict.fromkeys(s.plan.judge for s in judged(run) if s.plan.judge))


def notes(run: Run) -> list[str]:
    of_suites = (note for suite in judged(run) for note in suite.plan.notes)
    return list(dict.fromkeys([*run.notes, *of_suites]))


def left_out(run: Run) -> list[str]:
    """The suites that did not run, which count neither for nor against."""
    kinds = {
        "Skipped": [suite.name for suite in run.suites if suite.plan.selection == "skipped"],
        "Not selected": run.deselected,
        "In the baseline, but not in this run": run.only_in_baseline,
    }
    return [f"{kind}: {some(names)}" for kind, names in kinds.items() if names]


def ungated(run: Run) -> list[str]:
    return [
        f"Nothing was gated in {suite.name}: it only measures, so a low score passes."
        for suite in judged(run)
        if _is_ungated(suite)
    ]


def _is_ungated(suite: SuiteResult) -> bool:
    """Whether its scores were only measured, so that none of them could have failed it."""
    design = suite.plan.comparison
    if design is None or any(gate.metric for gate in suite.gates):
        return False
    return all(
        name in design.only_measured or not metric.threshold
        for name, metric in suite.plan.metrics.items()
    )


def metric_verdict(suite: SuiteResult, metric: str) -> Verdict:
    """The suite's verdict, as far as this metric is the cause."""
    cases = [case for case in suite.cases if metric in case.scores]
    gates = {gate.status for gate in suite.gates if gate.metric == metric}
    # A gate on the whole suite concerns the metrics on which its causes did not pass.
    for gate in (gate for gate in suite.gates if gate.metric is None and gate.causes):
        causes = set(gate.causes)
        if any(case.scores[metric].status != "passed" and case.name in causes for case in cases):
            gates.add(gate.status)
    red = [case for case in cases if case.outcome in ("failed", "error")]
    has_errors = any(case.outcome == "error" == case.scores[metric].status for case in red)
    if suite.missing or has_errors or "incomplete" in gates:
        return "incomplete"
    if "failed" in gates or any(fails_item(metric, case, suite.plan) for case in red):
        return "failed"
    has_evidence = any(case.scores[metric].value is not None for case in cases)
    return "passed" if suite.plan.selection == "whole" and has_evidence else "partial"


def reasons(run: Run) -> list[str]:
    """The gravest first: what is missing, then what failed, then what was only partly run."""

    def each(*kinds: Callable[[SuiteResult], Iterator[str]]) -> list[str]:
        return [f"{s.name}: {line}" for kind in kinds for s in run.suites for line in kind(s)]

    others = [f"{test} failed" for test in run.other_failures]
    found = each(_unscored, _incomplete_gates, _failed_gates, _failed_cases)
    return [*run.interruptions, *found, *others, *each(_partial)]


def _share(number: int, suite: SuiteResult) -> str:
    return f"{number:,} of {count(len(suite.cases) + len(suite.missing), unit(suite.plan))}"


def _unscored(suite: SuiteResult) -> Iterator[str]:
    if cases := [case for case in suite.cases if case.outcome == "error"]:
        line = f"{_share(len(cases), suite)} could not be scored"
        errors = [score for case in cases for score in case.scores.values() if score.error]
        for commonest, _ in Counter(score.error for score in errors).most_common(1):
            example = next(score.reason for score in errors if score.error == commonest)
            # What follows the first line is a traceback, which the case has.
            first = one_line(example.partition("\n")[0], 240)
            line += f". {'For example: ' if cases[1:] else ''}{first}"
        yield line
    if suite.missing:
        yield f"{_share(len(suite.missing), suite)} gave no result"


def _incomplete_gates(suite: SuiteResult) -> Iterator[str]:
    """Those that a missing or unscored case does not explain already."""
    with_errors = {name for name, metric in suite.metrics.items() if metric.errors}
    for gate in suite.gates:
        if gate.status == "incomplete" and not suite.missing and gate.metric not in with_errors:
            yield f"{gate.id} cannot be decided: {gate.finding}"


def _failed_gates(suite: SuiteResult) -> Iterator[str]:
    return (gate.headline for gate in suite.gates if gate.status == "failed")


def _failed_cases(suite: SuiteResult) -> Iterator[str]:
    failed = [case for case in suite.cases if case.outcome == "failed"]
    raised = {pytest_name(suite, case): case.failure for case in failed if case.failure}
    for test, failure in raised.items():
        yield f"{one_line(test)} failed: {one_line(failure, 240)}"
    if cases := [case for case in failed if not case.failure]:
        metrics = Counter(m for c in cases for m in c.scores if fails_item(m, c, suite.plan))
        on = f" on {some([metric for metric, _ in metrics.most_common()])}" if metrics else ""
        yield f"{_share(len(cases), suite)} failed{on}"


def _partial(suite: SuiteResult) -> Iterator[str]:
    if suite.plan.selection in ("partial", "shard"):
        yield f"only {selected_share(suite.plan)} ran, so no gate was applied"


def pytest_name(suite: SuiteResult, case: CaseResult) -> str:
    """Its test's name. A plain test that judges several cases gives each a number after that."""
    return re.sub(r" \(\d+\)$", "", case.id) if suite.plan.kind == "tests" else case.name


class Placed(NamedTuple):
    """A case in the suite at `number` in its run, with the ids of the gates that it made fail."""

    number: int
    suite: SuiteResult
    case: CaseResult
    gates: list[str]
    # Its outcome, or `CAUSE`.
    standing: str

    @property
    def standing_in_words(self) -> str:
        if self.gates:
            return f"fails gate[{self.gates[0]}]"
        is_known = self.case.name in (self.suite.plan.known or ())
        return "a known failure" if is_known and self._excuses() else self.case.outcome

    @property
    def remarks(self) -> list[tuple[str, str]]:
        """What its scores do not say about it, each with the status that it is drawn in."""
        found = [("failed", self.case.failure)] if self.case.failure else []
        gates = (gate for gate in self.suite.gates if gate.id in self.gates)
        found += [(CAUSE, f"A cause of the failed gate[{g.id}]: {g.finding}") for g in gates]
        return found + [("tolerated", f"Tolerated: {excuse}") for excuse in self._excuses()]

    def _excuses(self) -> list[str]:
        """Why its low scores fail nothing."""
        if self.standing != "tolerated":
            return []
        failed = (name for name, score in self.case.scores.items() if score.status == "failed")
        whys = (why_tolerated(name, self.case, self.suite.plan) for name in failed)
        return list(dict.fromkeys(filter(None, whys)))


def most_urgent_first(run: Run, *, only_short: bool = False) -> list[Placed]:
    """Errors, the causes of failed gates, failed tests and then the rest, each from the lowest.

    `only_short` leaves out the cases that are fine, and those that only wait for a batch.
    """
    rows = []
    for number, suite in enumerate(run.suites):
        gates_failed = defaultdict(list)
        for gate in (gate for gate in suite.gates if gate.status == "failed"):
            for name in gate.causes:
                gates_failed[name].append(gate.id)
        for case in suite.cases:
            gates = gates_failed.get(case.name, []) if gates_failed else []
            standing = CAUSE if gates and case.outcome not in ("error", "failed") else case.outcome
            if not (only_short and (standing in _FINE or _is_waiting(case))):
                rows.append(Placed(number, suite, case, gates, standing))
    return sorted(rows, key=lambda r: (_URGENCY.get(r.standing, 3), not r.gates, r.case.margin))


def _is_waiting(case: CaseResult) -> bool:
    scores = case.scores.values()
    errors = {score.error for score in scores if score.error}
    return errors == {"batch_waiting"} and all(score.status != "failed" for score in scores)
