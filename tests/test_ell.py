from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad

from skrobust._utils._ell import row_tests, select_epsilon_minimizers
from skrobust.metrics import ell_risk, ell_statistic

means = st.floats(-4, 4).map(lambda value: round(value, 2))
sigmas = st.sampled_from([0.3, 1.0, 2.5])
LEVELS = (np.arange(10_000) + 0.5) / 10_000
GRID = np.linspace(-40, 40, 20_001)


def total_variation(density, other):
    return np.trapezoid(np.abs(density - other), GRID) / 2


def gaussian(mean, sigma):
    return stats.norm.pdf(GRID, mean, sigma)


def statistic_of_constants(y, f, g, sigma, weights=None):
    f, g = np.full(len(y), f), np.full(len(y), g)
    return ell_statistic(y, f, g, sigma=sigma, sample_weight=weights)


@settings(max_examples=25)
@given(f=means, g=means, sigma=sigmas)
def test_risk_is_the_total_variation_distance(f, g, sigma):
    expected = total_variation(gaussian(f, sigma), gaussian(g, sigma))
    assert ell_risk([f], [g], sigma=sigma) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("y", "f", "g", "sigma"),
    [(0.9, 0, 1, 1), (0.1, 0, 1, 0.3), (-3, 2, -1, 2), (5, 2, -1, 2), (0.5, 0, 1, 1)],
)
def test_statistic_matches_its_definition_by_densities(y, f, g, sigma):
    def prefers_g(value):
        return abs(value - g) < abs(value - f)

    density = stats.norm(f, sigma).pdf
    chance, _ = quad(lambda v: prefers_g(v) * density(v), -20, 20, points=[(f + g) / 2])
    assert ell_statistic([y], [f], [g], sigma=sigma) == pytest.approx(prefers_g(y) - chance)


@settings(max_examples=40)
@given(f=means, g=means, centre=means, outlier=means, sigma=sigmas, share=st.floats(0, 0.5))
def test_lemma_1_holds_under_contamination(f, g, centre, outlier, sigma, share):
    clean, wrong = stats.norm(centre, sigma), stats.laplace(3 * outlier, 0.5)
    law = (1 - share) * clean.pdf(GRID) + share * wrong.pdf(GRID)
    y = np.r_[clean.ppf(LEVELS), wrong.ppf(LEVELS)]
    expectation = statistic_of_constants(y, f, g, sigma, np.repeat([1 - share, share], len(LEVELS)))

    lower = ell_risk([f], [g], sigma=sigma) - total_variation(law, gaussian(g, sigma))
    assert lower - 1e-3 <= expectation <= total_variation(law, gaussian(f, sigma)) + 1e-3


def test_expectation_is_zero_for_a_true_f_and_the_distance_for_a_true_g():
    y = stats.norm.ppf(LEVELS)
    assert statistic_of_constants(y, 0, 1.3, 1) == pytest.approx(0, abs=1e-4)
    distance = ell_risk([0], [1.3], sigma=1)
    assert statistic_of_constants(y, 1.3, 0, 1) == pytest.approx(distance, abs=1e-4)


def test_equal_predictions_give_no_evidence():
    assert ell_statistic([0, 5], [1, 2], [1, 2], sigma=1) == 0


@pytest.mark.parametrize("wild", [1e3, 1e300])
def test_a_wild_target_counts_once_whatever_its_size(wild):
    assert ell_statistic([wild, 0], [0, 0], [100, 100], sigma=1) == 0.5
    assert ell_risk([wild, 0], [0, 0], sigma=1) == 0.5


def test_the_truth_minimises_the_risk_on_noisy_rows_at_a_floor_of_0_295():
    y = 2 * stats.norm.ppf(LEVELS)
    risks = [ell_risk(y, np.full(len(y), guess), sigma=2) for guess in (0, -0.2, 0.2, 3)]
    assert risks[0] == pytest.approx(2 / np.pi * np.arctan(1 / 2), abs=1e-4)
    assert round(risks[0], 3) == 0.295
    assert np.argmin(risks) == 0


@pytest.mark.parametrize(("epsilon", "accepted_count"), [(0, 1), (0.5, 2), (1, 3)])
def test_epsilon_minimizers_face_their_strongest_challenger(epsilon, accepted_count):
    y = stats.norm.ppf(LEVELS)
    statistics, accepted = select_epsilon_minimizers(
        [0.0, 1.0, 3.0], partial(row_tests, y, sigma=1), np.ones(len(y)), epsilon
    )
    assert statistics == pytest.approx(1 - 2 * stats.norm.cdf([0, -0.5, -1.5]), abs=1e-3)
    assert accepted.tolist() == [index < accepted_count for index in range(3)]
