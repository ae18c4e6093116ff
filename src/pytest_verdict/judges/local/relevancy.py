"""Whether each statement of an answer keeps to the subject of the question."""

import re

from pytest_verdict.core.score import Claim
from pytest_verdict.judges.local.english import readable, require_english, terms
from pytest_verdict.judges.local.layout import pieces
from pytest_verdict.judges.local.model import Model, probability
from pytest_verdict.judges.local.statements import LONGEST_PART, Statement, find_statements

_PROMPT = 'Does the sentence "{statement}" answer the question "{asked}"?\n\nOPTIONS:\n- yes\n- no'

# The model says yes only to a whole answer, so its log-odds are raised by this much.
_LENIENCE = 3.0
# And by this much for a word shared with the question, and for a tie to a relevant statement.
_TIE = 2.0
_FOLLOWS_ON = re.compile(r"(?:its?|they|their|he|she|this|that|these|otherwise)\b", re.IGNORECASE)


def check_relevancy(model: Model, text: str, question: str) -> list[Claim]:
    require_english(question, "the question")
    question = readable(question)
    statements = find_statements(text, question)
    # A long question, such as a whole chat, is met by its end or by the piece most like the answer.
    question_pieces = {piece: set(terms(piece)) for piece in pieces(question, 2 * LONGEST_PART)}
    last_piece = next(reversed(question_pieces))

    def by_itself(statement: Statement) -> float:
        words = _words(statement)
        nearest = max(question_pieces, key=lambda piece: len(question_pieces[piece] & words))
        replies = [
            model.ask(_PROMPT.format(statement=part, asked=piece))
            for part in statement.parts
            for piece in {nearest, last_piece}
        ]
        is_tied = statement.agrees is not None or bool(question_pieces[nearest] & words)
        return max(reply.yes - reply.no for reply in replies) + _LENIENCE + _TIE * is_tied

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
