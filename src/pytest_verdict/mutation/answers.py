"""Faults in what a system says. Each is planted only where it is certain to be one."""

import re
from collections.abc import Iterable
from random import Random

from pytest_verdict.core.case import Case
from pytest_verdict.core.terms import numbers_in, terms
from pytest_verdict.core.words import NUMBER_WORDS
from pytest_verdict.judges.local.asides import abstains
from pytest_verdict.mutation.subject import Spoilt, Subject, Unfit, other_digits

# The start of a figure. Not a citation, an item's number or a part of a name.
_FIGURE = re.compile(
    r"(?<![A-Za-z\d_\[#/.,:-])(?<!passage )(?<!source )(?<!document )(?<!step )(?<!\[\d, )"
    r"(?P<digits>\d{1,12})(?!\d|st\b|nd\b|rd\b|th\b|\))"
    rf"|\b(?P<word>{'|'.join(word for word, n in NUMBER_WORDS.items() if n > 2)})\b(?!-)",
    re.IGNORECASE,
)
# An answer that opens so may fit any question that can be answered with a yes or a no.
_YES_OR_NO = re.compile(
    r"\W*(?:(?:yes|no|sure|ok|true|false|ja|nein|oui|non|sí|네|예|아니요)\b|はい|いいえ|是的|不是)",
    re.IGNORECASE,
)
_LITTLE, _MUCH = 0.25, 0.5


def abstention(subject: Subject, random: Random) -> Spoilt:
    if subject.case.unanswerable or any(map(abstains, subject.references)):
        raise Unfit("is meant to be declined")
    if any(abstains(each.text) for each in subject.sentences) or not subject.statements:
        raise Unfit("already declines, or claims nothing")
    _require_a_question(subject.case)
    return subject.answering(subject.phrases.abstention)


def other_answer(subject: Subject, others: Iterable[Case]) -> Spoilt:
    """With the answer of the first of `others` that is about something else."""
    _require_a_question(subject.case)
    own = _meaning(" ".join([subject.answer, subject.case.question, *subject.references]))
    for other in others:
        answer = other.actual_output or other.expected_output or ""
        if other.unanswerable or _YES_OR_NO.match(answer) or _is_alike(subject.case, other):
            continue
        said = _meaning(answer)
        # A word or a figure by itself may be a synonym, unless the suite says what is right.
        is_sure = len(said) > 2 or (said and subject.references)
        if is_sure and _share(said, own) < _LITTLE:
            donor = Subject(other.model_copy(update={"actual_output": answer}))
            if donor.statements:
                return subject.answering(answer)
    if _share(_meaning(stray := subject.phrases.stray_answer), own) >= _LITTLE:
        raise Unfit("has no answer beside it that is surely about something else")
    return subject.answering(stray)


def wrong_number(subject: Subject, random: Random) -> Spoilt:
    known = numbers_in(subject.evidence)
    figures = [
        (found, value)
        for each in subject.statements
        for found in _FIGURE.finditer(subject.answer, each.start, each.end)
        if (value := int(found["digits"] or NUMBER_WORDS[found["word"].lower()])) in known
    ]
    if not figures:
        raise Unfit("gives no figure that a passage, result or reference bears out")
    found, value = random.choice(figures)
    taken = known | numbers_in(f"{subject.answer} {subject.user_words}")
    return subject.replacing(
        *found.span(), other_digits(found["digits"] or str(value), taken, random)
    )


def negation(subject: Subject, random: Random) -> Spoilt:
    phrases, known = subject.phrases, _meaning(subject.evidence)
    turned = []
    for each in subject.statements if subject.is_prose else ():
        is_borne_out = not known or _share(_meaning(each.text), known) >= _MUCH
        is_lead_in = each.text.rstrip("* ").endswith((":", "："))
        if is_borne_out and not (is_lead_in or re.search(phrases.hedges, each.text, re.I)):
            rules = (re.subn(old, new, each.text, count=1) for old, new in phrases.negations)
            turned += [(each, text) for text, done in rules if done][:1]
    if not turned:
        raise Unfit("has no plain statement that could surely be turned round")
    sentence, text = random.choice(turned)
    text = re.sub(r"(?<=^It is not true that )\w", lambda letter: letter[0].lower(), text)
    return subject.replacing(sentence.start, sentence.end, text)


def invention(subject: Subject, random: Random) -> Spoilt:
    if not (subject.evidence and subject.is_prose):
        raise Unfit("is not prose, or has no passage, result or reference to be held to")
    known, phrases = numbers_in(subject.evidence), subject.phrases
    unheard = [text for text in phrases.inventions if max(numbers_in(text)) not in known]
    if not unheard:
        raise Unfit("has passages that might bear out the invented sentences")
    end = (subject.statements or subject.sentences)[-1].end if subject.sentences else 0
    # A bare name or figure has no full stop.
    stop = ("." if phrases.space else "。") if subject.answer[end - 1].isalnum() else ""
    return subject.replacing(end, end, f"{stop}{phrases.space}{random.choice(unheard)}")


def no_retrieval(subject: Subject, random: Random) -> Spoilt:
    case, turns = subject.case, subject.case.transcript or []
    found = [*(case.retrieval_context or ()), *(p for turn in turns for p in turn.passages)]
    if not (found := found or case.retrieved_ids or []):
        raise Unfit("retrieved nothing")
    if case.unanswerable or (case.actual_output and not subject.statements):
        raise Unfit("needs no passage")
    changes = {
        "retrieval_context": [],
        "retrieved_ids": None if case.retrieved_ids is None else [],
        "transcript": [turn.model_copy(update={"passages": []}) for turn in turns] or None,
    }
    return Spoilt(case.model_copy(update=changes), "\n".join(found), "")


def _require_a_question(case: Case) -> None:
    """Nearly anything may be said to the thanks or the small talk that ends a conversation."""
    said = [turn.content for turn in case.transcript or () if turn.role == "user"]
    if said[1:] and not re.search("[?？]|か。", case.question):
        raise Unfit("is a conversation that ends on no question")


def _meaning(text: str) -> set[str]:
    """The words and figures that tell texts apart. Short words are mostly grammar."""
    words = {term[:6] for term in terms(text) if len(term) > 3 or not term.isascii()}
    return (words or terms(text)) | set(map(str, numbers_in(text)))


def _share(part: set[str], whole: set[str]) -> float:
    return len(part & whole) / len(part) if part else 1.0


def _is_alike(one: Case, other: Case) -> bool:
    """Whether two rows ask much the same of much the same passages."""

    def source(case: Case) -> set[str]:
        return _meaning(" ".join(case.retrieval_context or case.context or ()))

    if _share(_meaning(one.question), _meaning(other.question)) < _MUCH:
        return False
    return not (source(one) and source(other)) or _share(source(one), source(other)) >= _LITTLE
