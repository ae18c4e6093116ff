"""Known failures: accepting those of a run, and the gate that allows no others."""

from dataclasses import dataclass, field
from math import floor

from pytest_verdict.analysis.explain import caption, short_question, why_low
from pytest_verdict.analysis.outcomes import (
    failed_checks,
    failed_metrics,
    is_critical,
    is_no_worse,
    known_failure,
    task_hash,
)
from pytest_verdict.core.plan import KnownFailure, KnownFailures, SuitePlan
from pytest_verdict.core.run import CaseResult, Finding, SuiteResult
from pytest_verdict.core.score import reaches
from pytest_verdict.core.text import at_most, count, decimals, one_line, some

NO_NEW_FAILURES = "no_new_failures"
_SCORE_STEPS = 10_000


def no_new_failures(suite: SuiteResult) -> Finding:
    """For a whole suite, with a result for every case."""
    plan = suite.plan
    if errors := [case.name for case in suite.cases if case.outcome == "error"]:
        obstacle = f"{len(errors)} of {count(len(suite.cases), 'case')} could not be scored"
        return Finding.incomplete(obstacle, [some(errors)], errors)
    new: dict[str, str] = {}
    tolerated = 0
    short = [case for case in suite.cases if failed_metrics(case, plan)]
    for case in sorted(short, key=lambda case: case.margin):
        for metric in failed_metrics(case, plan):
            if (fault := _how_new(metric, case, plan)) is None:
                tolerated += 1
            else:
                new.setdefault(case.name, f"{caption(case)}: {fault}")
    news = [f"{tolerated:,} known", *_spent_entries(suite)]
    if not new:
        return Finding("passed", f"no new failures ({'; '.join(news)})")
    headline = f"{count(len(new), 'new failure')}: {some(list(new))} ({'; '.join(news)})"
    details = [*at_most(list(new.values())), "Mend them, or tolerate them with `verdict accept`."]
    return Finding("failed", headline, details, causes=list(new))


def _how_new(metric: str, case: CaseResult, plan: SuitePlan) -> str | None:
    """What is new about this failed score, if anything is."""
    score, entry = case.scores[metric], known_failure(metric, case, plan)
    if entry and is_no_worse(score, entry):
        return None
    fault = f"{metric} {decimals(float(score), entry.score if entry else score.threshold)}"
    if entry and reaches(float(score), entry.score):
        fault += f", but only {some(entry.checks) or 'another fault'} was accepted"
    elif entry:
        fault += f", worse than the accepted {entry.score:g}"
    elif metric in (plan.known or {}).get(case.name, {}):
        fault += ", but the row is critical" if case.critical else ", and its entry has lapsed"
    return f"{fault}: {one_line(why_low(score), 160)}".removesuffix(": ")


def _spent_entries(suite: SuiteResult) -> list[str]:
    """A few words on the entries that are no longer of use."""
    cases = {case.name: case for case in suite.cases}
    spent: dict[str, list[str]] = {"fixed": [], "lapsed": []}
    for name, entries in (suite.plan.known or {}).items():
        case = cases.get(name)
        for metric, entry in entries.items():
            if not (case and metric in case.scores and entry.task == task_hash(case, suite.plan)):
                spent["lapsed"].append(f"{one_line(name)} on {one_line(metric)}")
            elif _is_mended(metric, case):
                spent["fixed"].append(f"{name} on {metric}")
    said = [f"{state}: {some(names)}" for state, names in spent.items() if names]
    return [*said, "`verdict accept` updates the list"] if said else []


def _is_mended(metric: str, case: CaseResult) -> bool:
    status = case.scores[metric].status
    return status == "passed" or (status == "not_applicable" and case.unanswerable)


@dataclass
class Acceptance:
    entries: KnownFailures = field(default_factory=dict)
    # By item name, why a case that is red cannot be accepted.
    refused: dict[str, str] = field(default_factory=dict)


def accept(suite: SuiteResult, known: KnownFailures) -> Acceptance:
    """`known`, brought up to date for the cases and metrics that this run judged."""
    plan, done = suite.plan, Acceptance()
    is_whole, items = plan.selection == "whole" and not suite.missing, set(plan.all_items)
    for name, entries in known.items():
        done.entries[name] = {
            metric: entry
            for metric, entry in entries.items()
            if not is_whole or (name in items and metric in plan.metrics)
        }
    for case in suite.cases:
        entries = done.entries.setdefault(case.name, {})
        if case.outcome == "error":
            done.refused[case.name] = "it could not be scored"
        elif is_critical(case, plan):
            entries.clear()
            if case.outcome == "failed":
                done.refused[case.name] = "it is critical"
        else:
            _update(entries, case, plan)
    done.entries = {name: entries for name, entries in done.entries.items() if entries}
    return done


def _update(entries: dict[str, KnownFailure], case: CaseResult, plan: SuitePlan) -> None:
    failed = failed_metrics(case, plan)
    if not (entries or failed):
        return
    task = task_hash(case, plan)
    for metric in plan.metrics:
        earlier, score = entries.get(metric), case.scores.get(metric)
        if score is not None and metric in failed:
            entries[metric] = KnownFailure(
                # Rounded down, so that the same score is never taken for a worse one.
                score=floor(float(score) * _SCORE_STEPS + 1e-6) / _SCORE_STEPS,
                task=task,
                checks=failed_checks(score),
                question=short_question(case, 80),
                reason=earlier.reason if earlier else "",
            )
        elif earlier:
            # An abstention has mended nothing.
            stands = score is not None and score.value is None and not _is_mended(metric, case)
            if not (stands and earlier.task == task):
                del entries[metric]
