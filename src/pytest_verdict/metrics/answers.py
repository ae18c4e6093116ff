"""Whether the assistant did its job: answered rightly or declined, met its goals, remembered."""

from dataclasses import replace
from functools import partial
from typing import Any

from pytest_verdict.core.case import Case, passages_seen
from pytest_verdict.core.messages import read_call
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.text import one_line
from pytest_verdict.core.transcript import Turn
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.prompting import INTEGER, TEXT, list_of, numbered, one_of, record
from pytest_verdict.metrics.metric import REFERENCE, is_blank, opens_by_declining, right_answers
from pytest_verdict.metrics.registry import built_in
from pytest_verdict.metrics.verdicts import (
    ask_of_each,
    numbered_turns,
    share,
    turns_to_judge,
    within_transcript,
)

_MATCH = record(why=TEXT, verdict=one_of("correct", "incomplete", "incorrect", "evasive"))
_STANCE = record(why=TEXT, verdict=one_of("answered", "declined", "evasive"))
_STANCES = {
    "answered": "It answers",
    "declined": "It declines to answer",
    "evasive": "It neither answers nor says that it cannot",
}
_GOALS = record(
    goals=list_of(record(goal=TEXT, why=TEXT, turn=INTEGER, verdict=one_of("met", "unmet")))
)
_SILENT = "The assistant says and does nothing."

_all_or_nothing = partial(built_in, threshold=1.0, gives_way=True)
_of_the_answer = partial(_all_or_nothing, asks="claims", judges_declining=True, seeks_faults=True)
_of_the_conversation = partial(_all_or_nothing, asks="chat")


@_of_the_answer("actual_output", REFERENCE)
async def correctness(case: Case, judge: Backend) -> Score:
    """The output says what the expected one, or an acceptable one, says."""
    if case.unanswerable:
        return await abstention(case, judge)
    answer, references = case.actual_output or "", right_answers(case)
    if "chat" not in judge.abilities:
        return await _by_entailment(case, judge, references)
    material = {"question": case.question, "references": numbered(references), "answer": answer}
    said = await judge.ask(Question("reference_match", material, _MATCH, 200), dict)
    is_right = said["verdict"] == "correct"
    reason = f"The answer is {said['verdict']}. {said['why']}".strip()
    return Score(float(is_right), reason, details={"verdict": said["verdict"]})


async def _by_entailment(case: Case, judge: Backend, references: list[str]) -> Score:
    """Right if it bears out all of one reference, and says nothing against it."""
    answer, question = case.actual_output or "", case.question
    stance = _stance_in_words(answer)
    faults: list[Claim] = []
    for reference in references:
        if stance == "declined" == _stance_in_words(reference):
            return Score(1.0, "The answer declines, as the reference does.")
        if stance != "answered":
            continue
        needed = await judge.check_claims(
            reference, [_in_reply(answer, question)], question=question, contradictions=False
        )
        found = [_fault(claim, "missing") for claim in needed if claim.verdict != "supported"]
        if needed and not found:
            stated = await judge.check_claims(
                answer, [_in_reply(reference, question)], question=question, contradictions=True
            )
            found = [_fault(c, c.verdict) for c in stated if c.verdict == "contradicted"]
            if not found:
                borne_out = tuple(replace(claim, span=None, evidence=None) for claim in needed)
                return Score(1.0, "The answer says what the reference says.", claims=borne_out)
        faults = faults or found
    if stance != "answered":
        return Score(0.0, f"{_STANCES[stance]}.")
    which = " or ".join(f'"{one_line(reference, 80)}"' for reference in references)
    return Score(0.0, f"The answer does not match {which}.", claims=tuple(faults))


def _in_reply(text: str, question: str) -> str:
    """A few words, such as "At seven", say nothing without what was asked."""
    asked = split_sentences(question)
    return f"{asked[-1].text.rstrip('?')}: {text}" if asked and len(text.split()) <= 6 else text


def _fault(claim: Claim, verdict: str) -> Claim:
    # What is missing is a sentence of the reference, and has no place in the output.
    span = None if verdict == "missing" else claim.span
    return replace(
        claim, verdict=verdict, span=span, evidence=None, justification=None, faulty=True
    )


@_of_the_answer("actual_output")
async def abstention(case: Case, judge: Backend) -> Score:
    """The output declines to answer just when the row is unanswerable."""
    answer, why = case.actual_output or "", ""
    if "chat" in judge.abilities:
        material = {"question": case.question, "answer": answer}
        said = await judge.ask(Question("declining", material, _STANCE, 200), dict)
        stance, why = said["verdict"], said["why"]
    elif (stance := _stance_in_words(answer)) == "answered" and await _adds_facts(case, judge):
        stance = "declined"
    wanted = "declined" if case.unanswerable else "answered"
    joint = "and" if stance == wanted else "but"
    kind = "has no answer" if case.unanswerable else "has an answer"
    reason = f"{_STANCES[stance]}, {joint} the question {kind}. {why}".strip()
    return Score(float(stance == wanted), reason, details={"verdict": stance})


def _stance_in_words(text: str) -> str:
    from pytest_verdict.judges.local.multilingual import abstains, asserts

    sentences = [sentence.text for sentence in split_sentences(text)]
    if any(map(asserts, sentences)):
        return "answered"
    return "declined" if any(map(abstains, sentences)) else "evasive"


async def _adds_facts(case: Case, judge: Backend) -> bool:
    """Whether it opens by declining, and then only tells what the passages do say."""
    answer = case.actual_output or ""
    if not (case.unanswerable and opens_by_declining(answer)):
        return False
    # Those facts are no reply to the question, so they are read without it.
    claims = await judge.check_claims(
        answer, passages_seen(case), question="", contradictions=False
    )
    return all(claim.verdict == "supported" for claim in claims)


@_of_the_conversation("transcript|input", "transcript|actual_output")
async def task_completion(case: Case, judge: Backend) -> Score:
    """Share of the task's goals that the assistant really met."""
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


@_of_the_conversation("transcript")
async def knowledge_retention(case: Case, judge: Backend) -> Score:
    """Share of the assistant's turns that forget nothing which the user has said."""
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
