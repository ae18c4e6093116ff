"""Judged metrics of a conversation as a whole, which name the turn at fault."""

from dataclasses import replace
from typing import Any

from pytest_verdict.core.case import Case
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.messages import read_call
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.transcript import Turn
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.prompting import INTEGER, TEXT, list_of, one_of, record
from pytest_verdict.metrics.metric import Metric, is_blank
from pytest_verdict.metrics.transcripts import numbered_turns, turns_to_judge, within_transcript
from pytest_verdict.metrics.verdicts import ask_of_each, share

_GOALS = record(
    goals=list_of(record(goal=TEXT, why=TEXT, turn=INTEGER, verdict=one_of("met", "unmet")))
)
_SILENT = "The assistant says and does nothing."


async def task_completion(case: Case, judge: Backend) -> Score:
    turns = turns_to_judge(case) if case.transcript else _as_exchange(case)
    if not (own := _assistants(turns)):
        return Score(0.0, _SILENT)
    material = {"transcript": numbered_turns(turns)}
    if goal := (case.simulate or {}).get("goal"):
        material["task"] = str(goal)
    elif (case.expected_output or "").strip():
        material["expected_outcome"] = case.expected_output or ""
    elif not any(turn.role == "user" for turn in turns):
        material["task"] = case.question

    def read(reply: Any) -> list[Claim]:
        if not reply["goals"]:
            raise ValueError("it lists no goal")
        return [judged(**goal) for goal in reply["goals"]]

    def judged(goal: str, why: str, turn: int, verdict: str, **_: object) -> Claim:
        if verdict == "met" and not 1 <= turn <= len(turns):
            raise ValueError("it calls a goal met in a turn that does not exist")
        # The fault is never the user's, so their turn stands for the assistant's next.
        index = next((index for index in own if 1 <= turn <= index + 1), own[-1])
        return Claim(goal, verdict, justification=why, turn=index)

    goals = await judge.ask(Question("task_completion", material, _GOALS, 900), read)
    return share(within_transcript(goals, case), "met", "goal", subject="transcript")


def _as_exchange(case: Case) -> list[Turn]:
    calls = [read_call(call) for call in case.tools_called or ()]
    return [
        Turn(role="user", content=case.question),
        *([Turn(role="assistant", tool_calls=calls)] if calls else []),
        Turn(role="assistant", content=case.actual_output or ""),
    ]


async def knowledge_retention(case: Case, judge: Backend) -> Score:
    turns = turns_to_judge(case)
    if not (own := _assistants(turns)):
        return Score(0.0, _SILENT)
    first = next((index for index, turn in enumerate(turns) if turn.role == "user"), len(turns))
    if not (own := [index for index in own if index > first]):
        return Score.not_applicable("The user tells the assistant nothing to remember.")
    material = {"transcript": numbered_turns(turns)}
    items = [(f"Turn {index + 1}", None) for index in own]
    verdicts = ("consistent", "forgetful")
    said = await ask_of_each(judge, "knowledge_retention", material, "turns", items, verdicts)
    claims = [
        replace(claim, text=_gist(turns[index]), turn=index)
        for claim, index in zip(said, own, strict=True)
    ]
    return share(within_transcript(claims, case), "consistent", "turn", subject="transcript")


def _assistants(turns: list[Turn]) -> list[int]:
    """The turns in which the assistant says or does something."""
    return [
        index
        for index, turn in enumerate(turns)
        if turn.role == "assistant" and (turn.tool_calls or not is_blank(turn.content))
    ]


def _gist(turn: Turn) -> str:
    return turn.content.strip() or ", ".join(map(str, turn.tool_calls))


@hookimpl
def verdict_metrics() -> list[Metric]:
    return [
        Metric(each.__name__, each, description, needs, "chat", threshold=1.0, gives_way=True)
        for each, needs, description in (
            (
                task_completion,
                ("transcript|input", "transcript|actual_output"),
                "Share of the task's goals that the assistant really met.",
            ),
            (
                knowledge_retention,
                ("transcript",),
                "Share of the assistant's turns that forget nothing which the user has said.",
            ),
        )
    ]
