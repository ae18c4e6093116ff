import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.runs import make_case, make_run, make_suite

from pytest_verdict.analysis.differences import word_diff
from pytest_verdict.core.score import Score


@pytest.mark.parametrize(
    ("before", "after", "removed", "added"),
    [
        ("Return it in 30 days.", "Return it in 60 days, free.", ["30"], ["60", ", free"]),
        ("It costs $6.50.", "It costs $6.90.", ["6.50"], ["6.90"]),
        ("Same  words.", "Same\nwords.", [], []),
        (
            "It is in the post by now.",
            "Ask at the front desk for it.",
            ["It is in the post by now."],
            ["Ask at the front desk for it."],
        ),
        ("", "New.", [], ["New."]),
        ("返品は30日以内です。", "返品は60日以内です。", ["30"], ["60"]),
        ("यह किताब है", "यह कुर्सी है", ["किताब"], ["कुर्सी"]),
        ("a " * 50_000 + "old", "a " * 50_000 + "new", ["old"], ["new"]),
    ],
    ids=range(8),
)
def test_only_the_words_that_differ_are_marked(before, after, removed, added):
    marked = [[text for text, changed in side if changed] for side in word_diff(before, after)]
    assert marked == [removed, added]


@given(st.text("ab 1.語\n"), st.text("ab 1.語\n"))
def test_the_pieces_are_the_whole_text_and_what_is_unmarked_is_shared(before, after):
    sides = word_diff(before, after)
    assert ["".join(text for text, _ in side) for side in sides] == [before, after]
    old, new = ("".join(text for text, changed in side if not changed) for side in sides)
    assert "".join(old.split()) == "".join(new.split())


def test_new_failures_come_first_and_a_drop_above_the_threshold_is_listed():
    silent, error = Score.not_applicable("Nothing."), Score(None, "Down.", error="late")
    moves = {
        "rose": (Score(0.8), Score(0.9)),
        "same": (Score(0.2, threshold=0.1), Score(0.2)),
        "fixed": (Score(0), Score(1)),
        "dipped": (Score(1), Score(0.8)),
        "error": (Score(1), error),
        "slipped": (Score(0.8), Score(0.6)),
        "Q&A-1": (Score(1), silent),
    }
    before, after = (
        [make_case(id, 1, scores={"m": both[side]}) for id, both in moves.items()]
        for side in (0, 1)
    )
    change = make_suite(after, baseline=make_run(make_suite(before))).baseline
    assert [(case.title, case.movement) for case in change.moved] == [
        ("Q&A-1", "broke"),
        ("slipped", "broke"),
        ("error", "unscored"),
        ("dipped", "dropped"),
        ("fixed", "fixed"),
        ("rose", "rose"),
    ]
