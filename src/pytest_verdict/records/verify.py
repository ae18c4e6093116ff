"""Trying a record's grader on its own cases, and what keeps a draft from being submitted."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.graders import Grade, grade, grade_with, needs_chat_judge, parse_grader
from pytest_verdict.graders.grader import as_text
from pytest_verdict.records.schema import Record, full_prompt, task_type_named

if TYPE_CHECKING:
    from pytest_verdict.judges.backend import Backend


Role = Literal["gold", "positive", "negative"]
_LETTERS = 26

_REMEDIES = {
    "grader_failed_on_gold": "Correct the answer or the grader.",
    "missing_negative_case": "Append a likely wrong answer to discrimination.negative.",
    "negative_case_passed": "Tighten the grader, or drop the case if that answer is right.",
    "verification_incomplete": "Check the gold another way, and append to verification.evidence.",
    "decorrelation_violation": "Verify it by another method, and name that one.",
    "verification_disagrees_with_gold": "Find out which is wrong, and correct it.",
    "duplicate": "Discard this draft, or change its task.",
}


class Trial(NamedTuple):
    role: Role
    answer: Any
    grade: Grade

    @property
    def holds(self) -> bool:
        return self.grade.passed != (self.role == "negative")

    def __str__(self) -> str:
        subject = "The gold" if self.role == "gold" else f"The {self.role} case"
        return f"{subject} {shown(self.answer)} {'passes' if self.grade else 'fails'} the grader."


def shown(answer: object) -> str:
    return one_line(json.dumps(answer, ensure_ascii=False), 80)


def needs_judge(record: Record) -> bool:
    return needs_chat_judge(record["grader"])


def check_task(record: Record) -> None:
    """Refuse a task whose parts do not fit together."""
    task_type, choices = record["task_type"], record.get("choices") or []
    task_type_named(task_type)
    problem = None
    if task_type == "mcq" and not choices:
        problem = "An mcq record needs choices.", "Give `choices`, the correct one among them."
    elif task_type == "mcq" and record["grader"].get("correct", choices[0]) not in choices:
        problem = "The grader's `correct` is not one of the choices.", "Give that choice's text."
    elif len(choices) > _LETTERS:
        problem = f"There are {len(choices)} choices.", f"Give up to {_LETTERS}, one to a letter."
    elif task_type == "free_response" and record["grader"].get("kind") != "llm_rubric":
        problem = "A free_response record needs an llm_rubric grader.", "Change one of the two."
    if problem:
        raise InputError(problem[0], remedy=problem[1], reason="task_type_constraint")
    parse_grader(record["grader"])


def _grade(record: Record, answer: object) -> Grade:
    """The answer as it stands: nothing is extracted from it."""
    grader = parse_grader(record["grader"])
    return grade(grader, answer, gold=record["gold"], choices=record.get("choices"), extract=False)


def run_trials(record: Record) -> list[Trial]:
    """There are none for a rubric, which only `judge_trials` can run."""
    trials = []
    for role, answer in [] if needs_judge(record) else _cases(record):
        verdict = _grade(record, answer)
        if role == "negative" and verdict and _failed_when_written(record, answer):
            verdict = replace(verdict, outcome="wrong")
        trials.append(Trial(role, answer, verdict))
    return trials


def _failed_when_written(record: Record, answer: object) -> bool:
    """Whether a negative case that passes now was rightly rejected by the record's own tool."""
    from pytest_verdict.graders.numeric import Numeric, has_unit

    if not isinstance(grader := parse_grader(record["grader"]), Numeric):
        return False
    # evals-mcp-server subtracts floats, and so admits a negative just at the tolerance.
    is_theirs = "format" not in record and grader.fails_in_floats(answer)
    # A record may have been frozen when a number with a unit was no number.
    return is_theirs or (record.get("status") == "submitted" and has_unit(as_text(answer)))


async def judge_trials(record: Record, judge: "Backend") -> list[Trial]:
    """A rubric's trials. There are none if the judge cannot chat.

    Not through `Judge.score`, which would report each rejected negative case as a failed score.
    """
    from pytest_verdict.core.concurrency import together

    if "chat" not in judge.abilities:
        return []
    grader, prompt, gold = parse_grader(record["grader"]), full_prompt(record), record["gold"]

    async def trial(role: Role, answer: object) -> Trial:
        verdict = await grade_with(judge, grader, answer, prompt=prompt, gold=gold, extract=False)
        return Trial(role, answer, verdict)

    return await together([trial(role, answer) for role, answer in _cases(record)])


def _cases(record: Record) -> list[tuple[Role, Any]]:
    cases: list[tuple[Role, Any]] = [("gold", record["gold"])]
    cases += [("positive", answer) for answer in record["discrimination"]["positive"]]
    cases += [("negative", answer) for answer in record["discrimination"]["negative"]]
    return cases


def duplicate_of(other: str) -> InputError:
    return _refusal("duplicate", f"The submitted record {other} sets the same task.")


def objections(record: Record, trials: Sequence[Trial]) -> list[InputError]:
    """All that the record itself gives cause for, in the gate's order."""
    return [*grader_objections(record, trials), *_verification_objections(record)]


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
        if not (verdict := _grade(record, value)):
            yield f"{source} {shown(value)}, which fails the grader. {verdict}"


def most_independent_evidence(record: Record) -> str:
    by = [f"subagent ({review['model']})" for review in _evidence(record, "subagent_review")]
    by += [f"lookup in {found['source']['server']}" for found in _evidence(record, "source_lookup")]
    by += [f"check with {check['tool']}" for check in _evidence(record, "deterministic_check")]
    return by[0] if by else f"the author's note ({record['verification']['method']})"


def _evidence(record: Record, type: str) -> list[Record]:
    return [item for item in record["verification"]["evidence"] if item["type"] == type]


def _is_blank(evidence: Record) -> bool:
    words = {"note": "text", "subagent_review": "findings"}.get(evidence["type"])
    return words is not None and not evidence[words].strip()


def _folded(method: str | None) -> str:
    return (method or "").strip().casefold()


def _refusal(reason: str, problem: str) -> InputError:
    return InputError(problem, remedy=_REMEDIES[reason], reason=reason)
