import numpy as np
import pytest
from scipy import stats

from pytest_verdict.core.statistics import chance_of_gain, estimate_mean


def wilson_width(share, size):
    z = stats.norm.ppf(0.975)
    return 2 * z * np.sqrt(share * (1 - share) / size + (z / 2 / size) ** 2) / (1 + z * z / size)


def test_the_wilson_formula_of_these_tests_is_scipys():
    low, high = stats.binomtest(17, 20).proportion_ci(method="wilson")
    assert wilson_width(17 / 20, 20) == pytest.approx(high - low)


@pytest.mark.parametrize("size", [20, 21, 25, 30, 50, 100, 400])
def test_passes_and_fails_are_covered_at_every_true_rate(size):
    """Exact, from the binomial distribution, so no seed can be lucky."""
    passes = np.arange(size + 1)
    ends = np.array([estimate_mean([1] * k + [0] * (size - k)).interval for k in passes])
    rates = np.linspace(0.001, 0.999, 999)[:, None]
    covered = (ends[:, 0] <= rates) & (rates <= ends[:, 1])
    assert (stats.binom.pmf(passes, size, rates) * covered).sum(axis=1).min() >= 0.93
    assert (np.diff(ends)[:, 0] / wilson_width(passes / size, size)).max() <= 1.3


DISTRIBUTIONS = {
    "uniform": (lambda random, shape: random.random(shape), 0.5),
    "piled near 1": (lambda random, shape: random.beta(5, 0.3, shape), 5 / 5.3),
    "claims": (lambda random, shape: random.binomial(4, 0.95, shape) / 4, 0.95),
    "rare zeros": (lambda random, shape: 0.9 * (random.random(shape) < 0.95), 0.855),
    "narrow": (lambda random, shape: random.beta(60, 20, shape), 0.75),
}


@pytest.mark.slow
@pytest.mark.parametrize("size", [20, 50, 200])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_graded_scores_are_covered(name, size):
    draw, truth = DISTRIBUTIONS[name]
    found = [estimate_mean(row) for row in draw(np.random.default_rng(0), (1000, size)).tolist()]
    assert np.mean([e.interval[0] <= truth <= e.interval[1] for e in found]) >= 0.93
    assert max((e.interval[1] - e.interval[0]) / wilson_width(e.value, size) for e in found) <= 1.3


@pytest.mark.parametrize(("wins", "losses"), [(3, 1), (5, 0), (0, 4), (35, 25), (70, 50)])
def test_on_passes_and_fails_the_paired_test_is_mcnemars(wins, losses):
    expected = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    found = chance_of_gain([1] * wins + [-1] * losses + [0] * 30)
    assert found == pytest.approx(expected, abs=1e-12 if wins + losses <= 60 else 1e-3)


def test_on_graded_scores_it_is_the_permutation_test():
    differences = [0.5, 0.25, -0.25, 1 / 3, 1, -0.5, 0.75, 0.2, 0, 0.6]
    expected = stats.permutation_test(
        (differences,), np.sum, permutation_type="samples", alternative="greater"
    )
    assert chance_of_gain(differences) == pytest.approx(expected.pvalue)
