"""Whether the output is the right answer, and whether it declines just when it should."""

from dataclasses import replace

from pytest_verdict.core.case import Case, passages_seen
from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.text import one_line
from pytest_verdict.judges.backend import Backend, Question
from pytest_verdict.judges.local.asides import abstains, asserts
from pytest_verdict.judges.prompting import TEXT, numbered, one_of, record
from pytest_verdict.metrics.metric import REFERENCE, Metric, opens_by_declining, right_answers

_MATCH = record(why=TEXT, verdict=one_of("correct", "incomplete", "incorrect", "evasive"))
_STANCE = record(why=TEXT, verdict=one_of("answered", "declined", "evasive"))
_STANCES = {
    "answered": "It answers",
    "declined": "It declines to answer",
    "evasive": "It neither answers nor says that it cannot",
}


async def correctness(case: Case, judge: Backend) -> Score:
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


async def abstention(case: Case, judge: Backend) -> Score:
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


@hookimpl
def verdict_metrics() -> list[Metric]:
    return [
        Metric(
            each.__name__,
            each,
            description,
            needs,
            asks="claims",
            threshold=1.0,
            gives_way=True,
            judges_declining=True,
            seeks_faults=True,
        )
        for each, needs, description in (
            (
                correctness,
                ("actual_output", REFERENCE),
                "The output says what the expected one, or an acceptable one, says.",
            ),
            (
                abstention,
                ("actual_output",),
                "The output declines to answer just when the row is unanswerable.",
            ),
        )
    ]
