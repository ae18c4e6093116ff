"""Whether each statement of an English answer is relevant to its question."""

import re

from pytest_verdict.core.errors import JudgeError
from pytest_verdict.core.score import Claim
from pytest_verdict.core.text import one_line
from pytest_verdict.judges.local.assertions import LONGEST_PART, Statement, find_statements, pieces
from pytest_verdict.judges.local.english import readable, terms
from pytest_verdict.judges.local.languages import first_not_in_english
from pytest_verdict.judges.local.model import probability
from pytest_verdict.judges.local.t5 import T5Model

_RELEVANCY_PROMPT = (
    'Does the sentence "{statement}" answer the question "{asked}"?\n\nOPTIONS:\n- yes\n- no'
)

# The model says yes only to a whole answer, so its log-odds are raised by this much.
_RELEVANCY_LENIENCE = 3.0
# And by this much for a word shared with the question, and for a tie to a relevant statement.
_TIE = 2.0
_FOLLOWS_ON = re.compile(r"(?:its?|they|their|he|she|this|that|these|otherwise)\b", re.IGNORECASE)


def check_relevancy(model: T5Model, text: str, question: str) -> list[Claim]:
    if foreign := first_not_in_english(text) or first_not_in_english(question):
        raise JudgeError(
            f'The embedded judge rates relevancy in English alone, not "{one_line(foreign, 40)}".',
            remedy="Choose a chat judge with --evals-judge PROVIDER:MODEL.",
        )
    question = readable(question)
    statements = find_statements(text, question)
    # A long question, such as a whole chat, is met by its end or by the piece most like the answer.
    question_pieces = {piece: set(terms(piece)) for piece in pieces(question, 2 * LONGEST_PART)}
    last_piece = next(reversed(question_pieces))

    def by_itself(statement: Statement) -> float:
        words = _words(statement)
        nearest = max(question_pieces, key=lambda piece: len(question_pieces[piece] & words))
        replies = [
            model.ask(_RELEVANCY_PROMPT.format(statement=part, asked=piece))
            for part in statement.parts
            for piece in {nearest, last_piece}
        ]
        is_tied = statement.agrees is not None or bool(question_pieces[nearest] & words)
        return max(reply.yes - reply.no for reply in replies) + _RELEVANCY_LENIENCE + _TIE * is_tied

    scores = model.map(by_itself, statements)
    return [
        statement.judged("relevant" if likelihood >= 0.5 else "irrelevant", likelihood)
        for statement, likelihood in zip(statements, _in_context(statements, scores), strict=True)
    ]


def _in_context(statements: list[Statement], scores: list[float]) -> list[float]:
    """A follow-up answers nothing by itself, so it gains from a tie to a statement that does."""
    relevant = [one for one, score in zip(statements, scores, strict=True) if score >= 0]
    subject = set().union(*map(_words, relevant))
    likelihoods: list[float] = []
    for statement, score in zip(statements, scores, strict=True):
        if score < 0 and relevant:
            follows = (
                likelihoods and likelihoods[-1] >= 0.5 and _FOLLOWS_ON.match(statement.parts[0])
            )
            score += _TIE if follows or subject & _words(statement) else _TIE / 2
        likelihoods.append(probability(score))
    return likelihoods


def _words(statement: Statement) -> set[str]:
    return set(terms(" ".join(statement.parts)))
