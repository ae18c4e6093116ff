"""What changed between two runs of a suite, case by case and word by word."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple, get_args

from pytest_verdict.core.changes import MovedCase, Movement, ScoreChange
from pytest_verdict.core.run import CaseResult, SuiteResult
from pytest_verdict.core.score import Score
from pytest_verdict.core.text import one_line

_GRAVEST_FIRST: tuple[Movement, ...] = get_args(Movement)
# Scripts that are written without spaces are compared by the character.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"\d+(?:[.,:]\d+)+|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u064b-\u0652\u0900-\u0963])+|\S"
)
# Matching is quadratic at worst. A changed stretch that is longer than this is marked whole.
_MOST_WORDS_MATCHED = 2000


class Piece(NamedTuple):
    text: str
    changed: bool


def word_diff(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    """Each text in pieces, with the words that the other lacks marked. Spacing does not count."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    edits = [(0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MOST_WORDS_MATCHED:
        steps = SequenceMatcher(None, old, new).get_opcodes()
        edits = [(a, b, c, d) for kind, a, b, c, d in steps if kind != "equal"]
    return (
        _pieces(before, [(head + start, head + end) for start, end, _, _ in edits]),
        _pieces(after, [(head + start, head + end) for _, _, start, end in edits]),
    )


def _shared_start(old: list[str], new: list[str]) -> int:
    unlike = (place for place, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(unlike, min(len(old), len(new)))


def _pieces(text: str, changed: Iterable[tuple[int, int]]) -> list[Piece]:
    """`changed` are ranges of words."""
    words, pieces, done = list(_WORD.finditer(text)), [], 0
    for first, past in changed:
        if first < past:
            start, end = words[first].start(), words[past - 1].end()
            pieces += [Piece(text[done:start], False), Piece(text[start:end], True)]
            done = end
    return [piece for piece in [*pieces, Piece(text[done:], False)] if piece.text]


def movement(was: Score, now: Score) -> Movement | None:
    """Both are held to today's threshold, so that moving it neither breaks nor fixes anything."""
    before, after = was.held_to(now.threshold).status, now.status
    if "error" in (before, after):
        return "unscored" if before != "error" else None
    if before == after:
        gain = round((now.value or 0) - (was.value or 0), 9)
        return "rose" if gain > 0 else "dropped" if gain else None
    if after == "passed":
        return "fixed"
    return "dropped" if before == "failed" else "broke"


def moved_cases(
    pairs: Iterable[tuple[CaseResult, CaseResult]], metrics: Sequence[str]
) -> list[MovedCase]:
    """Of each earlier and later result, those that moved on these metrics. New failures lead."""
    moved = []
    for old, new in pairs:
        scores = {}
        for name in metrics:
            was, now = old.scores.get(name), new.scores.get(name)
            if was is not None and now is not None and (how := movement(was, now)):
                scores[name] = ScoreChange(
                    movement=how,
                    before=was.value,
                    after=now.value,
                    status_before=was.held_to(now.threshold).status,
                    status_after=now.status,
                    threshold=now.threshold,
                )
        if scores:
            moved.append(
                MovedCase(
                    name=new.name,
                    title=case_title(new),
                    movement=min((s.movement for s in scores.values()), key=_GRAVEST_FIRST.index),
                    question=short_question(new, 300),
                    before=_answer(old),
                    after=_answer(new),
                    scores=scores,
                )
            )
    return sorted(moved, key=_rank)


def _rank(case: MovedCase) -> tuple[int, float]:
    size = max(abs((score.after or 0) - (score.before or 0)) for score in case.scores.values())
    return _GRAVEST_FIRST.index(case.movement), -size


def _answer(case: CaseResult) -> str | None:
    return case.pair.sides[case.pair.candidate].actual_output if case.pair else case.actual_output


def captions(names: Iterable[str], *suites: SuiteResult) -> dict[str, str]:
    """For these item names, the id as it was written with the question beside it."""
    wanted = set(names)
    return {c.name: caption(c) for suite in suites for c in suite.cases if c.name in wanted}


def case_title(case: CaseResult) -> str:
    """The id as it was written, which a test's name may have had to tidy."""
    return case.id if case.candidate is None else f"{case.id}/{case.candidate}"


def caption(case: CaseResult, limit: int = 60) -> str:
    """An id may be a hash that is in no spreadsheet, so its question goes with it."""
    title, question = one_line(case_title(case), 100), short_question(case, limit)
    return f'{title} "{question}"' if question else title


def short_question(case: CaseResult, limit: int) -> str:
    """On one line. Of a chat, it is the last turn, which is what was answered."""
    last = case.messages[-1].get("content") if case.messages else None
    return one_line(last if isinstance(last, str) else case.question, limit)
