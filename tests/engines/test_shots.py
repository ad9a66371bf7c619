"""Shots have the right distribution, and are independent of each other. The seeds are fixed, so no test is flaky."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from qdp.engines.cpu.shots import draw

stats = pytest.importorskip("scipy.stats")
ROWS = 20_000


def drawn(row, shots, seed=0, file="a", rows=range(ROWS), joint=False):
    values = np.tile(np.asarray(row, np.float64), (len(rows), 1))
    draw(values, shots, seed, file, np.array(rows), joint)
    return values


def fit(counts, shots, probability):
    """The p-value of a chi-squared test against the binomial distribution, in bins of about equal weight."""
    law = stats.binom(shots, probability)
    edges = np.unique(np.r_[-1, law.ppf(np.linspace(0.02, 0.98, 25)), shots])
    seen, expected = np.histogram(counts, edges + 0.5)[0], len(counts) * np.diff(law.cdf(edges))
    return stats.chisquare(seen, expected).pvalue


@pytest.mark.parametrize("shots", [1, 7, 64, 1000, 100_000])
def test_expectations_are_binomial(shots):
    exact = np.array([0, 0.5, -0.3, 0.9, -0.94])
    counts = np.rint((drawn(exact, shots) + 1) / 2 * shots)
    assert (
        min(fit(column, shots, (1 + value) / 2) for column, value in zip(counts.T, exact, strict=True)) > 1e-3
    )
    assert fit(counts[:, 0], shots, 0.5 + 0.03 / shots**0.5) < 1e-4  # The test would see a small bias.


def test_certain_values_stay_certain():
    assert_array_equal(drawn([1, -1], 999, rows=range(50)), [[1, -1]] * 50)
    assert_array_equal(drawn([0, 0, 1, 0], 999, rows=range(50), joint=True), [[0, 0, 1, 0]] * 50)


def test_probabilities_are_multinomial():
    exact, shots = np.array([0.4, 0, 0.05, 0.2, 0.1, 0.15, 0.1, 0]), 200
    counts = np.rint(drawn(exact, shots, joint=True) * shots)
    assert (counts.sum(axis=1) == shots).all()
    assert not counts[:, exact == 0].any()
    assert min(fit(counts[:, k], shots, exact[k]) for k in np.flatnonzero(exact)) > 1e-3
    covariance = shots * (np.diag(exact) - np.outer(exact, exact))
    assert abs(np.cov(counts.T) - covariance).max() < 4 * covariance.max() * (2 / ROWS) ** 0.5


def test_columns_rows_files_and_seeds_are_independent():
    first = drawn([0.2, 0.2], 100)
    others = (
        drawn([0.2], 100, file="b"),
        drawn([0.2], 100, seed=1),
        drawn([0.2], 100, rows=range(1, ROWS + 1)),
    )
    correlations = np.corrcoef(np.hstack([first, *others]).T) - np.eye(5)
    assert abs(correlations).max() < 4 / ROWS**0.5


def test_rounding_changes_next_to_no_draw():
    """Values from a CPU and a GPU differ in their last bits, and those near 0 in their signs."""
    for shots in (999, 1000):
        assert (drawn([1e-8, 0.3], shots) != drawn([-1e-8, 0.3 + 1e-7], shots)).mean() < 2e-4


def test_the_draws_never_change():
    """An output that is resumed by a later release must get the same shots."""
    assert drawn([0.0, 0.5], 1000, seed=7, rows=[3]).tolist() == [[-0.054, 0.536]]
    assert drawn([0.25, 0.75], 1000, seed=7, rows=[3], joint=True).tolist() == [[0.236, 0.764]]
