"""Whether each statement is supported, or relevant: a model's verdict, weighed with the words."""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from pytest_verdict.core.errors import JudgeError
from pytest_verdict.core.score import Claim
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.text import one_line
from pytest_verdict.judges.local.english import ENGLISH, readable, terms
from pytest_verdict.judges.local.evidence import Evidence, Passages
from pytest_verdict.judges.local.languages import Language, first_not_in_english, language_of
from pytest_verdict.judges.local.model import Model, probability
from pytest_verdict.judges.local.multilingual import ANY_LANGUAGE
from pytest_verdict.judges.local.statements import (
    LONGEST_PART,
    Reading,
    Statement,
    find_statements,
    pieces,
)

# Characters of evidence for a sentence, for a second look at a doubtful one, and for a clause.
_ROOM, _WIDE_ROOM, _CLAUSE_ROOM = 600, 1200, 450
# Log-odds above which a second look would change nothing.
_SURE = 2
# Passages in another language share no words to search by, so this many stretches are read.
_MOST_STRETCHES = 32
# Passages that hold this share of a claim's terms can be searched, whatever their language.
_SAME_LANGUAGE = 0.6
# Models also say "no" to much that is only unmentioned, so they must prefer that by 9 to 1.
_CONTRADICTION = math.log(9)

_CLAUSE_START = re.compile(
    r"(; |,? (?:but|while|whereas|because|although|which|where) |, (?:and|as|with|so|plus) "
    r"|, (?=\w+ing\b))"
)
_CLAUSE_TERMS = 3
_QUESTION_ENDS = ("?", "か。", "か")

# The most that lenience may add against the model's "no", or where the words cannot be compared.
_LEAST_LENIENCE = 0.8
# Taken off for a figure that is nowhere in the passages or the question.
_NEW_FIGURE = 2.0
# The large model is asked about this many of an answer's claims, if their log-odds are below this.
_MOST_DOUBTFUL, _BEYOND_DOUBT = 4, 4
# An answer with more claims than this gains no more for its length.
_LONG_ANSWER = 8


class _Weights(NamedTuple):
    """What is added to or taken from a model's log-odds of support."""

    # Models doubt faithful paraphrases, so all are raised.
    lenience: float
    # Added for each doubling of an answer's claims, every one of which risks a false alarm.
    length: float
    # Taken off in proportion to the share of a claim's terms that are new to the passages.
    new_terms: float
    # Counted as known beside a claim's own, so that one new word does not sink a short claim.
    spare_terms: int


_BASE = _Weights(lenience=2.1, length=0.3, new_terms=5, spare_terms=2)
_LARGE = _Weights(lenience=2.25, length=0.3, new_terms=8, spare_terms=2)
_MULTILINGUAL = _Weights(lenience=4, length=1, new_terms=8, spare_terms=6)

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
    evidence: Evidence
    note: str = ""


class _Checker(ABC):
    reading: Reading

    def __init__(self, model: Model, passages: Sequence[str], question: str) -> None:
        self._model = model
        self._passages = Passages(passages, self.reading)
        self._question = self.reading.readable(question)
        self._asked = set(self.reading.terms(self._question))
        self._claims, self._is_bare_reply = 1, False

    def check(self, text: str) -> list[Claim]:
        statements = find_statements(text, self._question, self.reading)
        self._is_bare_reply = bool(statements) and all(map(self._is_reply, statements))
        if self._is_bare_reply:
            statements = self._as_replies(statements)
        self._claims = len(statements)
        unsettled = [one for one in statements if not self._repeated(one)]
        parts = [(part, one.agrees is False) for one in unsettled for part in one.parts]
        findings = iter(self._find_all(parts))
        claims = []
        for statement in statements:
            if sentence := self._repeated(statement):
                claims.append(statement.judged("supported", 1.0, sentence))
            else:
                claims.append(_verdict(statement, min(next(findings) for _ in statement.parts)))
        return claims

    def _find_all(self, parts: list[tuple[str, bool]]) -> list[_Finding]:
        return self._model.map(lambda part: self._find(*part), parts)

    @abstractmethod
    def _find(self, claim: str, denied: bool) -> _Finding:
        """`denied` is for a bare "No.", which holds where the passages rule `claim` out."""

    def _look(self, claim: str, denied: bool, room: int) -> _Finding:
        return _ask(self._model, self._passages.evidence_for(claim, room), claim, denied)

    def _repeated(self, statement: Statement) -> str | None:
        whole = self.reading.readable(statement.sentence.text)
        # Under a lead-in, a sentence may say something other than it did in the passages.
        stands_alone = statement.agrees is None and statement.parts[0] in whole
        said = [whole, " ".join(statement.parts)] if stands_alone else []
        return next(filter(None, map(self._passages.repeated_by, said)), None)

    def _is_reply(self, statement: Statement) -> bool:
        is_short = statement.agrees is not None or self.reading.is_fragment(statement.parts[0])
        return is_short and not self._repeated(statement)

    def _as_replies(self, statements: list[Statement]) -> list[Statement]:
        """Such answers as "Yes." and "30 days." mean nothing without what was asked."""
        sentences = [found.text for found in split_sentences(self._question)] or [""]
        asked = ([one for one in sentences if one.endswith(_QUESTION_ENDS)] or sentences)[-1]
        asked = pieces(asked, LONGEST_PART)[-1]
        closed = self.reading.closed_question.fullmatch(asked)
        if statements[0].agrees is not None and closed:
            # "Is the pool open?" becomes "the pool open.", which the model reads well enough.
            return [statements[0]._replace(parts=[f"{closed[1]}."])]
        lead_in = f"{asked} " if asked.endswith(_QUESTION_ENDS) else ""
        return [
            Statement(one.sentence, [lead_in + one.parts[0], *one.parts[1:]]) for one in statements
        ]

    def _weigh(self, claim: str, finding: _Finding, weights: _Weights | None) -> _Finding:
        """The words can tip a doubtful claim, but the model decides on negations and figures."""
        shift, note = _LEAST_LENIENCE, finding.note
        # The words of a bare reply are mostly the question's.
        if weights and not self._is_bare_reply:
            said = set(self.reading.telling_terms(claim))
            new = sum(term not in self._passages for term in said)
            share = new / (len(said) + weights.spare_terms)
            length = math.log2(min(self._claims, _LONG_ANSWER))
            shift = weights.lenience + weights.length * length - weights.new_terms * share
        if finding.contradicted:
            shift = min(shift, _LEAST_LENIENCE)
        for figure in self.reading.figures(claim):
            if figure != "0" and figure not in self._passages and figure not in self._asked:
                shift = min(shift, _LEAST_LENIENCE) - _NEW_FIGURE
                note = f"The passages lack the figure {figure}."
                break
        return finding._replace(support=finding.support + shift, note=note)


class EnglishChecker(_Checker):
    """`large` gives a second opinion on the most doubtful claims, which counts for half."""

    reading = ENGLISH

    def __init__(
        self,
        model: Model,
        passages: Sequence[str],
        question: str,
        large: Model | None = None,
    ) -> None:
        super().__init__(model, passages, question)
        self._large = large

    def _find_all(self, parts: list[tuple[str, bool]]) -> list[_Finding]:
        first = super()._find_all(parts)
        findings = [self._weigh(parts[at][0], one, _BASE) for at, one in enumerate(first)]
        if large := self._large:
            ranked = sorted((one.support, at) for at, one in enumerate(findings))
            doubtful = [at for odds, at in ranked if -math.inf < odds < _BEYOND_DOUBT]
            doubtful = doubtful[:_MOST_DOUBTFUL]
            second = large.map(lambda at: _ask(large, first[at].evidence, *parts[at]), doubtful)
            for at, opinion in zip(doubtful, second, strict=True):
                support = (first[at].support + opinion.support) / 2
                both = first[at]._replace(support=support, contradicted=opinion.contradicted)
                findings[at] = self._weigh(parts[at][0], both, _LARGE)
        return findings

    def _find(self, claim: str, denied: bool) -> _Finding:
        finding = self._look(claim, denied, _ROOM)
        if finding.support < 0 and not finding.contradicted:
            wider = self._passages.evidence_for(claim, _WIDE_ROOM)
            if len(wider.quoted) > len(finding.evidence.quoted):
                finding = max(finding, _ask(self._model, wider, claim, denied))
        # A sentence that is mostly right hides a wrong clause, but a lone clause lacks its subject.
        if not denied and not finding.contradicted and len(clauses := _clauses(claim)) > 1:
            weakest, clause = min((self._look(one, False, _CLAUSE_ROOM), one) for one in clauses)
            finding = finding._replace(
                support=(finding.support + weakest.support) / 2,
                contradicted=weakest.contradicted,
                note=f'The weakest part is "{clause.rstrip(".")}".' if weakest.support < 0 else "",
            )
        for term in terms(claim):
            if term not in self._passages and any(map(_is_foreign, term)):
                # To the model, all words of another script look alike.
                return finding._replace(support=-math.inf, note=f"The passages lack {term}.")
        return finding


class MultilingualChecker(_Checker):
    reading = ANY_LANGUAGE

    def __init__(self, model: Model, passages: Sequence[str], question: str) -> None:
        super().__init__(model, passages, question)
        self._languages = [(language_of(text), text) for text in passages if text.strip()]
        self._language = Language("")

    def check(self, text: str) -> list[Claim]:
        self._language = language_of(text)
        return super().check(text)

    def _find(self, claim: str, denied: bool) -> _Finding:
        language = language_of(claim)
        # A sentence alone is easily taken for a related language.
        if language.script in ("", self._language.script):
            language = self._language
        foreign = [text for other, text in self._languages if not language.may_be(other)]
        said = set(self.reading.telling_terms(claim))
        shares_words = sum(term in self._passages for term in said) > _SAME_LANGUAGE * len(said)
        findings = []
        if shares_words or len(foreign) < len(self._languages) or not foreign:
            findings.append(self._within_language(claim, denied))
        if foreign and not any(one.support >= 0 or one.contradicted for one in findings):
            findings.append(self._across_languages(claim, denied, foreign))
        return max(findings, key=lambda one: (one.support >= 0, one.contradicted, one.support))

    def _within_language(self, claim: str, denied: bool) -> _Finding:
        finding = self._look(claim, denied, _ROOM)
        # This model learnt from single sentences, and is misled by those around the right one.
        best = self._passages.evidence_for(claim, 0)
        if finding.support < _SURE and best.premise != finding.evidence.premise:
            narrow = _ask(self._model, best, claim, denied)
            support = max(finding.support, narrow.support)
            contradicted = support < 0 and (finding.contradicted or narrow.contradicted)
            finding = finding._replace(support=support, contradicted=contradicted)
        return self._weigh(claim, finding, _MULTILINGUAL)

    def _across_languages(self, claim: str, denied: bool, passages: list[str]) -> _Finding:
        stretches = Passages(passages, self.reading).stretches(claim, _ROOM)
        findings = []
        for evidence in stretches[:_MOST_STRETCHES] or [Evidence("", "")]:
            finding = self._weigh(claim, _ask(self._model, evidence, claim, denied), None)
            if finding.support >= 0:
                return finding
            findings.append(finding)
        finding = max(findings, key=lambda one: (one.contradicted, one.support))
        if len(stretches) > _MOST_STRETCHES:
            read = f"{_MOST_STRETCHES} of {len(stretches)} stretches"
            return finding._replace(note=f"Only {read} in another language were read.")
        return finding


def _ask(model: Model, evidence: Evidence, claim: str, denied: bool) -> _Finding:
    if not evidence.premise:
        return _Finding(-math.inf, False, evidence)
    yes, no, cannot_tell = model.entails(evidence.premise, claim)
    if denied:
        yes, no = no - _CONTRADICTION, yes
    support = yes - math.log(math.exp(no) + math.exp(cannot_tell))
    return _Finding(support, no > yes and no - cannot_tell > _CONTRADICTION, evidence)


def _verdict(statement: Statement, finding: _Finding) -> Claim:
    likelihood = probability(finding.support)
    if likelihood >= 0.5:
        return statement.judged("supported", likelihood, finding.evidence.quoted)
    verdict = "contradicted" if finding.contradicted else "unsupported"
    return statement.judged(verdict, likelihood, finding.evidence.quoted, finding.note)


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


def _is_foreign(character: str) -> bool:
    return character.isalpha() and "LATIN" not in unicodedata.name(character, "")


def check_relevancy(model: Model, text: str, question: str) -> list[Claim]:
    if foreign := first_not_in_english(text) or first_not_in_english(question):
        raise JudgeError(
            f'The embedded judge rates relevancy in English alone, not "{one_line(foreign, 40)}".',
            remedy="Choose a chat judge with --evals-judge PROVIDER:MODEL.",
        )
    question = readable(question)
    statements = find_statements(text, question, ENGLISH)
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
