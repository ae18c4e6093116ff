"""Trying a record's grader on its gold, its positive cases and its negative ones."""

import json
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.graders import Grade, grade, grade_with, needs_chat_judge, parse_grader
from pytest_verdict.records.cases import full_prompt
from pytest_verdict.records.shape import Record
from pytest_verdict.records.task_types import task_type_named

if TYPE_CHECKING:
    from pytest_verdict.judges.backend import Backend

Role = Literal["gold", "positive", "negative"]
_LETTERS = 26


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


def grade_as_it_stands(record: Record, answer: object) -> Grade:
    grader = parse_grader(record["grader"])
    return grade(grader, answer, gold=record["gold"], choices=record.get("choices"), extract=False)


def run_trials(record: Record) -> list[Trial]:
    """There are none for a rubric, which only `judge_trials` can run."""
    cases = [] if needs_judge(record) else _cases(record)
    return [Trial(role, answer, grade_as_it_stands(record, answer)) for role, answer in cases]


async def judge_trials(record: Record, judge: "Backend | None") -> list[Trial]:
    import asyncio

    from pytest_verdict.suites.evaluation import together

    if judge is None or not needs_judge(record):
        return await asyncio.to_thread(run_trials, record)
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
