"""Seeded simulations. tests/benchmarks/comparison.py runs ten thousand of each."""

import random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pytest_verdict.core.statistics import conclude, holm, within_margin

RUNS = 400


def told_apart(size, gap, comparisons=1):
    draw = random.Random(size)
    families = (
        [[draw.gauss(gap, 0.2) for _ in range(size)] for _ in range(comparisons)]
        for _ in range(RUNS)
    )
    return sum(any(o.conclusion != "cannot tell" for o in conclude(f)) for f in families) / RUNS


@pytest.mark.slow
@pytest.mark.parametrize(("size", "comparisons"), [(20, 1), (50, 1), (200, 1), (20, 6)])
def test_equal_candidates_are_seldom_told_apart(size, comparisons):
    # 5%, and three standard errors of so few runs.
    assert told_apart(size, 0, comparisons) <= 0.083


def test_a_true_gap_is_found():
    assert told_apart(50, 0.1) >= 0.89


@pytest.mark.slow
def test_a_candidate_that_is_just_past_the_margin_seldom_passes():
    draw = random.Random(0)
    for size in (10, 30, 40, 100):
        runs = ([-float(draw.random() < 0.1) for _ in range(size)] for _ in range(RUNS))
        found = (within_margin(each, 0.1, conclude([each])[0].p_value) for each in runs)
        assert sum(bool(margin.holds) for margin in found) / RUNS <= 0.05


@pytest.mark.slow
@given(st.lists(st.lists(st.integers(-8, 8), min_size=1, max_size=70), min_size=1, max_size=4))
@example([[3] * 8])
@example([[8] * 5])
@example([[8] * 6] * 3)
@example([[-1] * 3000])
def test_the_interval_and_a_margin_never_contradict_the_conclusion(eighths):
    family = [[each / 8 for each in differences] for differences in eighths]
    for differences, outcome in zip(family, conclude(family), strict=True):
        low, high = outcome.mean.interval
        assert -1 - 1e-9 <= low <= outcome.mean.value <= high <= 1 + 1e-9
        assert outcome.conclusion == (
            "better" if low > 0 else "worse" if high < 0 else "cannot tell"
        )
        holds = within_margin(differences, 0.1, outcome.corrected_p_value).holds
        assert holds == (True if low > -0.1 else False if high < -0.1 else None)


@pytest.mark.parametrize("size", [8, 30, 100])
@pytest.mark.parametrize("seen", [[1, 1, 0, 0, -1], [0.25, 0.25, 0.5, 0, -0.25], [0] * 9 + [-1]])
def test_the_interval_holds_the_true_difference(seen, size):
    draw = random.Random(size)
    found = [conclude([draw.choices(seen, k=size)])[0].mean.interval for _ in range(RUNS)]
    assert sum(low <= sum(seen) / len(seen) <= high for low, high in found) / RUNS >= 0.92


def test_the_cases_asked_for_do_settle_it():
    seen = [0.5, 0.25, 0, 0, -0.25, 0.25, 0, 0.5, -0.5, 0.25]
    [outcome] = conclude([seen])
    draw = random.Random(0)
    again = [conclude([draw.choices(seen, k=outcome.cases_needed)])[0] for _ in range(RUNS)]
    assert 0.7 <= sum(each.conclusion == "better" for each in again) / RUNS <= 0.9


def test_holm_steps_down():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
