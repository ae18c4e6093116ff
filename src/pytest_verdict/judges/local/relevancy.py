"""Whether each statement of an answer addresses the question."""

from pytest_verdict.core.score import Claim
from pytest_verdict.judges.local.model import Ask
from pytest_verdict.judges.local.support import statements

_PROMPT = (
    "Question: {}\nReply: {}\n\nIs the reply on the topic of the question?\n\nOPTIONS:\n- yes\n- no"
)


def check_relevancy(ask: Ask, text: str, question: str) -> list[Claim]:
    found = statements(text)
    probabilities = ask([_PROMPT.format(question, statement.text) for statement in found])
    return [
        Claim(
            statement.text,
            "relevant" if probability >= 0.1 else "irrelevant",
            span=(statement.start, statement.end),
            probability=probability,
        )
        for statement, probability in zip(found, probabilities, strict=True)
    ]
