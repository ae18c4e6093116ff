"""Reading one case's result: its labels, its outcome, the part at fault, and which task it is."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from operator import attrgetter
from typing import Literal

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.plan import GateRule, KnownFailure, SuitePlan
from pytest_verdict.core.run import CaseResult, Outcome
from pytest_verdict.core.score import Score, reaches
from pytest_verdict.core.statistics import estimate_mean
from pytest_verdict.core.summary import Tally
from pytest_verdict.core.text import one_line

_WORDS = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "1", "1.0", "y", "t"), True),
    **dict.fromkeys(("false", "no", "fail", "failed", "0", "0.0", "n", "f"), False),
    **dict.fromkeys(("good", "correct"), True),
    **dict.fromkeys(("bad", "incorrect", "wrong"), False),
    # In Japanese, a circle is right and a cross is wrong.
    **dict.fromkeys(("はい", "合格", "正解", "\u25cb", "\u3007", "\u25ef"), True),
    **dict.fromkeys(("いいえ", "不合格", "不正解", "\u00d7", "\u2715"), False),
}

# Whether the evidence arrived, by the most direct witness that a case has. Recall says so itself;
# the others say only that it was buried, or came with noise.
_WITNESSES = (
    ("contextual_recall",),
    ("recall@",),
    ("mrr", "ndcg@", "contextual_precision"),
    ("contextual_relevancy", "precision@"),
)
_RETRIEVAL = tuple(kind for kinds in _WITNESSES for kind in kinds)
_GROUNDING = ("faithfulness", "hallucination")
# With no evidence, even a perfect generator fails these.
_ANSWERING = (
    "answer_relevancy",
    "contains",
    "equals",
    "exact_match",
    "numeric",
    "grader",
    "correctness",
)

_UNMET = ("failed", "not_applicable")
# What makes a case the same task in two runs: what it asks, and what counts as right.
_TASK_FIELDS = (
    *("input", "expected_output", "acceptable", "unanswerable", "grader", "choices"),
    *("relevant_ids", "expected_tools", "turns", "simulate", "checks", "constraints"),
)
_task_values = attrgetter(*_TASK_FIELDS)

EXPLANATIONS = {
    "retriever": "the evidence was missing or buried",
    "generator": "the evidence was there, and the answer strayed from it",
    "both": "the evidence was missing, and the answer went beyond what was there",
}


def label_of(case: Case, metric: str) -> bool | None:
    """Whether people passed this case on `metric`; `None` if they did not say."""
    written = (case.metric_labels.get(metric.lower()) or "").strip()
    if not written:
        return None
    if written.lower() not in _WORDS:
        remedy = "Write true or false, yes or no, pass or fail, or 1 or 0; or leave it empty."
        if case.choices:
            remedy = "If it numbers the right choice, add `columns: {expected_output: label}`."
        raise InputError(
            f"The label {written!r:.60} of case {case.id} cannot be read.",
            remedy=remedy,
            where=case.origin,
        )
    return _WORDS[written.lower()]


def with_label_for(case: Case, metric: str) -> Case:
    """`case` with its plain `label` taken to be about `metric`, unless that has its own."""
    if not case.label:
        return case
    labels = {metric.lower(): case.label, **case.metric_labels}
    return case.model_copy(update={"metric_labels": labels})


def misspelt_labels(cases: Iterable[Case], metrics: Iterable[str]) -> Iterator[str]:
    """A note on each column that nearly names a metric. Others may be for another suite."""
    known = {name.lower() for name in metrics}
    columns = {name for case in cases for name in case.metric_labels}
    for name in sorted(columns - known):
        for meant in get_close_matches(name, known - columns, 1, cutoff=0.85):
            yield f"The column label.{name} is unused. Did you mean label.{meant}?"


def decide_outcome(result: CaseResult, plan: SuitePlan) -> Outcome:
    statuses = {name: score.status for name, score in result.scores.items()}
    if not statuses or "error" in statuses.values():
        return "error"
    if is_critical(result, plan):
        silent = not result.unanswerable and any(map(result.share_not_applicable, statuses))
        if silent or "failed" in statuses.values():
            return "failed"
    if failed := [name for name, status in statuses.items() if status == "failed"]:
        covered = all(why_tolerated(name, result, plan) for name in failed)
        return "tolerated" if covered else "failed"
    return "passed" if "passed" in statuses.values() else "not_applicable"


def why_tolerated(metric: str, result: CaseResult, plan: SuitePlan) -> str | None:
    """Why a failed score on `metric` does not fail this case's test, if it does not."""
    if excuse := _why_unheld(metric, result, plan):
        return excuse
    known = known_failure(metric, result, plan)
    if known and is_no_worse(result.scores[metric], known):
        return "a known failure" + (f" ({one_line(known.reason)})" if known.reason else "")
    # A gate decides in the case's place, but a partial run applies none.
    rules = () if plan.selection == "partial" else plan.rules
    gate = next((rule for rule in rules if rule.metric == metric and _covers(rule, result)), None)
    return f"gate[{gate.id}] decides" if gate else None


def failed_metrics(result: CaseResult, plan: SuitePlan) -> list[str]:
    """Those on which the case falls short of a bar that it is held to."""
    failed = (name for name, score in result.scores.items() if score.status == "failed")
    return [name for name in failed if not _why_unheld(name, result, plan)]


def known_failure(metric: str, result: CaseResult, plan: SuitePlan) -> KnownFailure | None:
    """The entry for this score, unless it has lapsed or the row is critical."""
    entry = (plan.known or {}).get(result.name, {}).get(metric)
    if entry is None or result.critical or entry.task != task_hash(result, plan):
        return None
    return entry


def is_no_worse(score: Score, entry: KnownFailure) -> bool:
    return reaches(float(score), entry.score) and set(failed_checks(score)) <= set(entry.checks)


def failed_checks(score: Score) -> list[str]:
    """The names of the row's own checks that kept this score, which is their share, below 1."""
    checks = score.details.get("checks")
    # A custom metric may keep anything under that name.
    each = checks.items() if isinstance(checks, dict) else ()
    return [name for name, of in each if isinstance(of, dict) and of.get("status") in _UNMET]


def _why_unheld(metric: str, result: CaseResult, plan: SuitePlan) -> str | None:
    if is_control(result, plan):
        return f"{result.candidate} is a control"
    answered = (result.actual_output or "").strip()
    if plan.comparison and metric in plan.comparison.only_measured and answered:
        return f"the suite sets no bar for {metric}"
    return None


def is_control(result: CaseResult, plan: SuitePlan) -> bool:
    return plan.comparison is not None and result.candidate in plan.comparison.controls


def is_critical(result: CaseResult, plan: SuitePlan) -> bool:
    return result.critical and not is_control(result, plan)


def _covers(rule: GateRule, case: CaseResult) -> bool:
    if rule.candidate not in (None, case.candidate):
        return False
    if rule.kind == "agreement":
        return label_of(case, rule.metric) is not None
    return rule.kind in ("mean", "pass_rate") and rule.selects(case)


def fails_item(metric: str, result: CaseResult, plan: SuitePlan) -> bool:
    """Whether this metric is a reason why the case's own test failed."""
    status = result.scores[metric].status
    if result.outcome not in ("failed", "error") or status in ("passed", "error"):
        return False
    if is_critical(result, plan):
        return status == "failed" or not result.unanswerable
    return status == "failed" and not why_tolerated(metric, result, plan)


def assign_blame(scores: Mapping[str, Score]) -> Literal["retriever", "generator", "both"] | None:
    """Known only for a failed case that has scores of both kinds, and no error among them."""

    def statuses(kinds: tuple[str, ...]) -> set[str]:
        return {s.status for name, s in scores.items() if "".join(name.partition("@")[:2]) in kinds}

    if len(scores) < 2:
        return None
    retrieval, generation = statuses(_RETRIEVAL), statuses(_GROUNDING + _ANSWERING)
    witnesses = (statuses(kinds) - {"not_applicable"} for kinds in _WITNESSES)
    witness = next(filter(None, witnesses), None)
    if not witness or not generation or "error" in retrieval | generation:
        return None
    if "failed" not in generation:
        return "retriever" if "failed" in retrieval else None
    if "passed" in witness:
        return "generator"
    return "both" if "failed" in statuses(_GROUNDING) else "retriever"


def tally(metric: str, cases: Iterable[CaseResult]) -> Tally:
    return tally_scores([case.scores[metric] for case in cases if metric in case.scores])


def tally_scores(scores: Sequence[Score]) -> Tally:
    statuses = [score.status for score in scores]
    values = [score.value for score in scores if score.value is not None]
    mean = estimate_mean(values) if values else None
    return Tally(
        mean=mean.value if mean else None,
        interval=mean.interval if mean else None,
        scored=len(values),
        passed=statuses.count("passed"),
        errors=statuses.count("error"),
        not_applicable=statuses.count("not_applicable"),
    )


def is_same_task(old: CaseResult, new: CaseResult) -> bool:
    if _task_values(old) == _task_values(new):
        return True
    before, after = _task(old), _task(new)
    for name in before.keys() | after.keys():
        # A run from before a column had a meaning holds it only as metadata.
        if name not in before and name in old.metadata:
            if old.metadata[name] != new.metadata.get(name):
                return False
        elif before.get(name) != after.get(name):
            return False
    return True


def task_hash(case: CaseResult, plan: SuitePlan) -> str:
    """Committed files hold this, so a field that a case lacks never counts."""
    more = {"context": case.context, "conversation": plan.conversations.get(case.name)}
    return _hash(_task(case) | {name: value for name, value in more.items() if value})


def conversation_hashes(rows: Iterable[tuple[str, Case]]) -> dict[str, str]:
    """By item name. The replies in a recorded transcript are its answer, so they do not count."""
    return {
        name: _hash([turn.content for turn in case.transcript if turn.role == "user"])
        for name, case in rows
        if case.transcript
    }


def _task(case: Case) -> dict[str, object]:
    fields = zip(_TASK_FIELDS, _task_values(case), strict=True)
    task = {name: value for name, value in fields if value not in (None, False)}
    if case.turns or case.simulate:
        # It is the last turn of a conversation that is held anew in each run.
        task.pop("input", None)
    return task


def _hash(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]
