"""What stands between a draft and its submission."""

from collections.abc import Iterator, Sequence

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.graders import parse_grader
from pytest_verdict.records.proof import Trial, grade_as_it_stands, needs_judge, shown
from pytest_verdict.records.results import GraderRun, Verified
from pytest_verdict.records.shape import Record

_REMEDIES = {
    "grader_failed_on_gold": "Correct the answer or the grader.",
    "missing_negative_case": "Append a likely wrong answer to discrimination.negative.",
    "negative_case_passed": "Tighten the grader, or drop the case if that answer is right.",
    "verification_incomplete": "Check the gold another way, and append to verification.evidence.",
    "decorrelation_violation": "Verify it by another method, and name that one.",
    "verification_disagrees_with_gold": "Find out which is wrong, and correct it.",
    "duplicate": "Discard this draft, or change its task.",
}


def objections(record: Record, trials: Sequence[Trial]) -> list[InputError]:
    """All that the record itself gives cause for, in the gate's order."""
    return [*grader_objections(record, trials), *_verification_objections(record)]


def duplicate_of(other: str) -> InputError:
    return _refusal("duplicate", f"The submitted record {other} sets the same task.")


def grader_objections(record: Record, trials: Sequence[Trial]) -> Iterator[InputError]:
    failed = [trial for trial in trials if not trial.holds]
    for trial in failed:
        if trial.role != "negative":
            yield _refusal("grader_failed_on_gold", f"{trial} {trial.grade}")
    if not record["discrimination"]["negative"]:
        yield _refusal("missing_negative_case", "No negative case shows that the grader can fail.")
    for trial in failed:
        if trial.role == "negative":
            yield _refusal("negative_case_passed", str(trial))
    if not trials:
        yield from _unjudged_objections(record)


def _unjudged_objections(record: Record) -> Iterator[InputError]:
    """What is plainly wrong with a rubric that no judge has run."""
    cases = record["discrimination"]
    if parse_grader(record["grader"]).model_dump().get("pass_threshold") == 0:
        yield _refusal("negative_case_passed", "With a pass_threshold of 0, every answer passes.")
    for answer in cases["negative"]:
        if answer in (record["gold"], *cases["positive"]):
            problem = f"The negative case {shown(answer)} is also given as a right answer."
            yield _refusal("negative_case_passed", problem)


def _verification_objections(record: Record) -> Iterator[InputError]:
    verification = record["verification"]
    if all(map(_is_blank, verification["evidence"])):
        yield _refusal("verification_incomplete", "There is no evidence that the gold is right.")
    elif generation := _folded(verification.get("generation_method")):
        # A review that was sent back can be followed by an independent one.
        methods = [review.get("method") for review in _evidence(record, "subagent_review")]
        if {_folded(m or verification["method"]) for m in methods or [None]} == {generation}:
            problem = f"The gold was made and verified by one method, {one_line(generation)}."
            yield _refusal("decorrelation_violation", problem)
    for problem in _disagreements(record):
        yield _refusal("verification_disagrees_with_gold", problem)


def _disagreements(record: Record) -> Iterator[str]:
    values = []
    for check in _evidence(record, "deterministic_check"):
        if not check["passed"]:
            yield f"The check {one_line(check['claim'])!r} did not pass."
        elif check.get("computed") is not None:
            values.append((f"The check {one_line(check['claim'])!r} computed", check["computed"]))
    for capture in record.get("captured_outputs") or []:
        if isinstance(value := capture.get("structuredContent"), str | int | float):
            values.append((f"The capture {shown(capture.get('evals_id'))} holds", value))
    for source, value in [] if needs_judge(record) else values:
        if not (verdict := grade_as_it_stands(record, value)):
            yield f"{source} {shown(value)}, which fails the grader. {verdict}"


def grader_run(trials: Sequence[Trial]) -> GraderRun:
    """The summary of trials that all held."""
    if not trials:
        skipped = "SKIPPED"
        return GraderRun(
            gold="SKIPPED", positives=skipped, negatives=skipped, server_verified=False
        )
    positives, negatives = (sum(t.role == r for t in trials) for r in ("positive", "negative"))
    return GraderRun(
        gold="PASS",
        positives=f"{positives}/{positives} PASS",
        negatives=f"{negatives}/{negatives} REJECTED",
        server_verified=True,
    )


def verified(record: Record) -> Verified:
    """The most independent kind of evidence that the record has."""
    verification = record["verification"]
    by = [f"subagent ({review['model']})" for review in _evidence(record, "subagent_review")]
    by += [f"lookup in {found['source']['server']}" for found in _evidence(record, "source_lookup")]
    by += [f"check with {check['tool']}" for check in _evidence(record, "deterministic_check")]
    by += [f"the author's note ({verification['method']})"]
    return Verified(decorrelated_by=by[0], evidence_count=len(verification["evidence"]))


def _evidence(record: Record, type: str) -> list[Record]:
    return [item for item in record["verification"]["evidence"] if item["type"] == type]


def _is_blank(evidence: Record) -> bool:
    words = {"note": "text", "subagent_review": "findings"}.get(evidence["type"])
    return words is not None and not evidence[words].strip()


def _folded(method: str | None) -> str:
    return (method or "").strip().casefold()


def _refusal(reason: str, problem: str) -> InputError:
    return InputError(problem, remedy=_REMEDIES[reason], reason=reason)
