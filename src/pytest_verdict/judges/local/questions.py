"""The two questions put to the model: is a claim supported, and is a statement relevant?"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from pytest_verdict.core.score import Claim
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.judges.local.assertions import LONGEST_PART, Statement, find_statements, pieces
from pytest_verdict.judges.local.english import (
    AUXILIARY,
    is_foreign,
    readable,
    require_english,
    terms,
)
from pytest_verdict.judges.local.evidence import Passages
from pytest_verdict.judges.local.t5 import T5Model, probability

# Word for word a question that Flan-T5 was trained on.
_SUPPORT_PROMPT = (
    "Premise: {premise}\n\nHypothesis: {claim}\n\nDoes the premise entail the hypothesis?\n\n"
    "OPTIONS:\n- yes\n- it is not possible to tell\n- no"
)
# Characters of evidence for a sentence, for a second look at a doubtful one, and for a clause.
_ROOM, _WIDE_ROOM, _CLAUSE_ROOM = 600, 1200, 450

# The model doubts faithful paraphrases, so its log-odds of support are raised by this much.
_SUPPORT_LENIENCE = 0.8
# And lowered by this much for a figure that is nowhere in the passages or the question.
_NEW_FIGURE = 2.0
# It also says "no" to much that is only unmentioned, so it must prefer that by 9 to 1.
_CONTRADICTION = math.log(9)

_CLAUSE_START = re.compile(
    r"(; |,? (?:but|while|whereas|because|although|which|where) |, (?:and|as|with|so|plus) "
    r"|, (?=\w+ing\b))"
)
_CLAUSE_TERMS = 3
_CLOSED_QUESTION = re.compile(rf"(?:.*, )?{AUXILIARY} (.+?)[ ?.!]*+", re.IGNORECASE)

_RELEVANCY_PROMPT = (
    'Does the sentence "{statement}" answer the question "{asked}"?\n\nOPTIONS:\n- yes\n- no'
)

# The model says yes only to a whole answer, so its log-odds are raised by this much.
_RELEVANCY_LENIENCE = 3.0
# And by this much for a word shared with the question, and for a tie to a relevant statement.
_TIE = 2.0
_FOLLOWS_ON = re.compile(r"(?:its?|they|their|he|she|this|that|these|otherwise)\b", re.IGNORECASE)


class _Finding(NamedTuple):
    # Log-odds.
    support: float
    contradicted: bool
    evidence: str
    note: str = ""


def check_support(model: T5Model, text: str, passages: Sequence[str], question: str) -> list[Claim]:
    question = readable(question)
    statements = find_statements(text, question)
    if not statements:
        return []
    if all(one.is_fragment or one.agrees is not None for one in statements):
        statements = _as_replies(statements, question)
    checker = _Checker(model, Passages(passages), set(terms(question)))
    return model.map(checker.judge, statements)


def _as_replies(statements: list[Statement], question: str) -> list[Statement]:
    """Such answers as "Yes." and "30 days." mean nothing without what was asked."""
    sentences = [found.text for found in split_sentences(question)] or [""]
    asked = ([sentence for sentence in sentences if sentence.endswith("?")] or sentences)[-1]
    asked = pieces(asked, LONGEST_PART)[-1]
    if statements[0].agrees is not None and (closed := _CLOSED_QUESTION.fullmatch(asked)):
        # "Is the pool open?" becomes "the pool open.", which the model reads well enough.
        return [statements[0]._replace(parts=[f"{closed[1]}."])]
    lead_in = f"{asked} " if asked.endswith("?") else ""
    return [Statement(one.sentence, [lead_in + one.parts[0], *one.parts[1:]]) for one in statements]


class _Checker(NamedTuple):
    model: T5Model
    passages: Passages
    question_terms: set[str]

    def judge(self, statement: Statement) -> Claim:
        finding = min(self._check(part, statement.agrees is False) for part in statement.parts)
        likelihood = probability(finding.support + _SUPPORT_LENIENCE)
        if likelihood >= 0.5:
            return statement.judged("supported", likelihood, finding.evidence)
        verdict = "contradicted" if finding.contradicted else "unsupported"
        return statement.judged(verdict, likelihood, finding.evidence, finding.note)

    def _check(self, claim: str, denied: bool) -> _Finding:
        finding = self._look(claim, denied, _ROOM)
        if finding.support < 0 and not finding.contradicted:
            wider = self.passages.evidence_for(claim, _WIDE_ROOM)
            if len(wider.quoted) > len(finding.evidence):
                finding = max(finding, self._look(claim, denied, _WIDE_ROOM))
        # A sentence that is mostly right hides a wrong clause, but a lone clause lacks its subject.
        if not denied and not finding.contradicted and len(clauses := _clauses(claim)) > 1:
            weakest, clause = min((self._look(one, False, _CLAUSE_ROOM), one) for one in clauses)
            finding = finding._replace(
                support=(finding.support + weakest.support) / 2,
                contradicted=weakest.contradicted,
                note=f'The weakest part is "{clause.rstrip(".")}".' if weakest.support < 0 else "",
            )
        return self._mind_unknown_terms(claim, finding)

    def _look(self, claim: str, denied: bool, room: int) -> _Finding:
        premise, quoted = self.passages.evidence_for(claim, room)
        if not premise:
            return _Finding(-math.inf, False, "")
        yes, no, cannot_tell = self.model.ask(_SUPPORT_PROMPT.format(premise=premise, claim=claim))
        if denied:
            yes, no = no - _CONTRADICTION, yes
        support = yes - math.log(math.exp(no) + math.exp(cannot_tell))
        return _Finding(support, no > yes and no - cannot_tell > _CONTRADICTION, quoted)

    def _mind_unknown_terms(self, claim: str, finding: _Finding) -> _Finding:
        for term in terms(claim):
            if term not in self.passages and any(map(is_foreign, term)):
                # To the model, all words of another script look alike.
                return finding._replace(support=-math.inf, note=f"The passages lack {term}.")
        for term in terms(" ".join(re.findall(r"\d[\d,.]*", claim))):
            if term != "0" and term not in self.passages and term not in self.question_terms:
                note = f"The passages lack the figure {term}."
                return finding._replace(support=finding.support - _NEW_FIGURE, note=note)
        return finding


def _clauses(sentence: str) -> list[str]:
    """Its clauses, with any that is too short to judge joined to the one before."""
    first, *rest = _CLAUSE_START.split(sentence)
    clauses = [first]
    for joint, clause in zip(rest[::2], rest[1::2], strict=True):
        if min(len(terms(clause)), len(terms(clauses[-1]))) < _CLAUSE_TERMS:
            clauses[-1] += joint + clause
        else:
            clauses.append(clause)
    return clauses


def check_relevancy(model: T5Model, text: str, question: str) -> list[Claim]:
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
