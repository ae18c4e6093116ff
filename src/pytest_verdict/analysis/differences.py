"""The difference between two runs, or two answers, as every report puts it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from pytest_verdict.core.statistics import SIGNIFICANCE
from pytest_verdict.core.summary import BaselineChange, MetricChange, MovedCase, Movement
from pytest_verdict.core.text import count, decimals, one_line, printable

MOVEMENTS: dict[Movement, str] = {
    "broke": "broke",
    "unscored": "could not be scored",
    "dropped": "dropped",
    "fixed": "fixed",
    "rose": "rose",
}
# The characters that an excerpt keeps on each side of a change.
_CONTEXT = 30
# Scripts that are written without spaces are compared by the character.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"\d+(?:[.,:]\d+)+|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u064b-\u0652\u0900-\u0963])+|\S"
# Matching is quadratic at worst. A changed stretch that is longer than this is marked whole.
_MOST_WORDS_MATCHED = 2000


class Reading(NamedTuple):
    """What a metric's change comes to. `figures` is empty when the runs cannot be compared."""

    name: str
    figures: str
    conclusion: str
    basis: str = ""


def readings(change: BaselineChange, arrow: str = "->") -> Iterator[Reading]:
    """One for each metric, or in a comparison for each metric and candidate."""
    for name, metric in change.metrics.items():
        if metric.problem:
            yield Reading(name, "", f"Cannot be compared: {metric.problem}.")
            continue
        for who, part in metric.by_candidate.items() or [(metric.candidate, metric)]:
            if part.before is not None and part.after is not None:
                figures = f"{decimals(part.before)} {arrow} {decimals(part.after)}"
                yield Reading(f"{name} of {who}" if who else name, figures, *_tested(part))


def _tested(change: MetricChange) -> tuple[str, str]:
    gain = round((change.after or 0) - (change.before or 0), 9)
    p_value, basis = change.p_gain if gain > 0 else change.p_value, count(change.paired, "pair")
    if not gain:
        return "No change in the average.", basis
    direction = "Higher" if gain > 0 else "Lower"
    if p_value is None:
        return f"{direction}.", basis
    basis += f", p = {p_value:.2g} for a {'gain' if gain > 0 else 'drop'}"
    if p_value < SIGNIFICANCE:
        return f"{'Better' if gain > 0 else 'Worse'}, by more than chance explains.", basis
    return f"{direction}, but that could be chance.", basis


def unpaired(change: BaselineChange) -> list[tuple[str, list[str]]]:
    """The item names of the cases that have no earlier or later self, by the reason."""
    kinds = (("Added", change.added), ("Edited", change.changed), ("Removed", change.removed))
    return [(kind, names) for kind, names in kinds if names]


def movement_counts(moved: Sequence[MovedCase]) -> str:
    """`4 broke, 1 fixed`."""
    counts = Counter(case.movement for case in moved)
    return ", ".join(f"{counts[how]:,} {word}" for how, word in MOVEMENTS.items() if counts[how])


def score_moves(case: MovedCase, arrow: str = "->") -> str:
    """`faithfulness 1.00 -> 0.50`, for each score that moved."""

    def shown(value: float | None, status: str, threshold: float) -> str:
        return status.replace("_", " ") if value is None else decimals(value, threshold)

    return ", ".join(
        f"{name} {shown(score.before, score.status_before, score.threshold)} {arrow}"
        f" {shown(score.after, score.status_after, score.threshold)}"
        for name, score in case.scores.items()
    )


def moved_lines(case: MovedCase) -> list[str]:
    """As plain text, with the changed words marked the way `git diff --word-diff` does."""
    lines = [f"{one_line(case.title)} {MOVEMENTS[case.movement]}: {score_moves(case)}"]
    lines += [f"  {'question':<12} {case.question}"] if case.question else []
    return [*lines, *marked_lines(marked_case(case, 300))]


class Piece(NamedTuple):
    text: str
    changed: bool


# Two answers, or one, each with its label.
Sides = list[tuple[str, list[Piece]]]


def marked_lines(sides: Sides) -> list[str]:
    lines = []
    for label, pieces in sides:
        mark = "[-{}-]" if label.endswith("before") else "{{+{}+}}"
        text = "".join(mark.format(text) if changed else text for text, changed in pieces)
        lines.append(f"  {label:<12} {text or '(no answer)'}")
    return lines


def marked_case(case: MovedCase, limit: int | None = None) -> Sides:
    """Its answers, and its tool calls if those have changed."""
    calls = marked_texts(*case.calls, limit) if case.calls else []
    answers = marked_texts(case.before, case.after, limit)
    return [*answers, *((f"calls {label}", pieces) for label, pieces in calls)]


def marked_texts(
    before: str | None, after: str | None, limit: int | None = None, later: str = "now"
) -> Sides:
    """Both answers with their labels, or the one if it is the same. `limit` makes them excerpts."""
    if before == after:
        sides = [("same answer", [Piece(after, False)])] if after else []
    elif before is None or after is None:
        both = (("before", before), (later, after))
        sides = [(label, [Piece(text, False)] if text else []) for label, text in both]
    else:
        sides = list(zip(("before", later), word_diff(before, after), strict=True))
    return [(label, _excerpt(pieces, limit) if limit else pieces) for label, pieces in sides]


def _excerpt(pieces: list[Piece], limit: int) -> list[Piece]:
    """On one line. What did not change gives way first, so that a late change is still seen."""
    pieces = [Piece(printable(re.sub(r"\s+", " ", text)), changed) for text, changed in pieces]
    crowded = bool(pieces[1:]) and sum(len(piece.text) for piece in pieces) > limit
    kept: list[Piece] = []
    for text, changed in pieces:
        if crowded and not changed and len(text) > 3 * _CONTEXT:
            text = f"{text[:_CONTEXT]}...{text[-_CONTEXT:]}"
        if len(text) > limit:
            return [*kept, Piece(f"{text[:limit]}...", changed)]
        kept.append(Piece(text, changed))
        limit -= len(text)
    return kept


def word_diff(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    """Each text in pieces, with the words that the other lacks marked. Spacing does not count."""
    old, new = re.findall(_WORD, before), re.findall(_WORD, after)
    sizes, head = (len(old), len(new)), _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    edits = [(0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MOST_WORDS_MATCHED:
        steps = SequenceMatcher(None, old, new).get_opcodes()
        edits = [(a, b, c, d) for kind, a, b, c, d in steps if kind != "equal"]
    shared = sizes[0] - sum(end - start for start, end, _, _ in edits)
    if shared < min(sizes) / 3:
        # Two unrelated texts share a few words by chance, and marks around those are noise.
        return _pieces(before, [(0, sizes[0])]), _pieces(after, [(0, sizes[1])])
    return (
        _pieces(before, [(head + start, head + end) for start, end, _, _ in edits]),
        _pieces(after, [(head + start, head + end) for _, _, start, end in edits]),
    )


def _shared_start(old: list[str], new: list[str]) -> int:
    unlike = (place for place, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(unlike, min(len(old), len(new)))


def _pieces(text: str, changed: Iterable[tuple[int, int]]) -> list[Piece]:
    """`changed` are ranges of words."""
    words, pieces, done = list(re.finditer(_WORD, text)), [], 0
    for first, past in changed:
        if first < past:
            start, end = words[first].start(), words[past - 1].end()
            pieces += [Piece(text[done:start], False), Piece(text[start:end], True)]
            done = end
    return [piece for piece in [*pieces, Piece(text[done:], False)] if piece.text]
