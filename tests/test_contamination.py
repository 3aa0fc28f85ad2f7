"""The contamination model, on rows whose true location is given."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from skrobust._contamination._calibration import make_inlier_cdf
from skrobust._contamination._classification import _fit_trend
from skrobust._contamination._data import OutOfFoldData
from skrobust._contamination._em import estimate_marginal
from skrobust._contamination._mixture import FIRST_COPY, Copy
from skrobust._contamination._point_masses import find_point_masses, find_resolution
from skrobust._contamination._posterior import ContaminationPrior, fit_outlier_posterior
from skrobust._contamination._ramps import RampSelector, evaluate_ramps, find_boxes
from skrobust._preprocessing._target_transformer import (
    IDENTITY,
    BoundedTransformer,
    TargetTransformer,
)
from skrobust._utils._ell import row_tests
from skrobust._utils._student import TwoPieceStudent
from skrobust.ltype._selection import MixtureDensity

pytestmark = pytest.mark.filterwarnings("error")
ROW_COUNT = 1500
FEATURES = np.random.default_rng(0).normal(size=(ROW_COUNT, 3))
ONES, INDEX = np.ones(ROW_COUNT), np.arange(ROW_COUNT)
NOISE = np.random.default_rng(1).normal(size=ROW_COUNT)
LOG = TargetTransformer(0.01)
GRID = np.sinh(np.linspace(-12, 12, 48_001))


def fit_posterior(y, mode, transformer=IDENTITY):
    location = transformer.transform(mode * ONES)
    data = OutOfFoldData(FEATURES, y, ONES, location, ONES, 0 * ONES, ONES)
    prior = ContaminationPrior(
        0.0, find_point_masses(y, ONES, 0.0, zero=0.0), max_contamination=0.5
    )
    return fit_outlier_posterior(data, transformer, prior)


@settings(max_examples=15)
@given(degrees=st.floats(2.5, 30), skew=st.floats(-0.8, 0.8))
def test_student_density_distribution_and_draws_agree(degrees, skew):
    shape = TwoPieceStudent(degrees, skew)
    integral = cumulative_trapezoid(np.exp(shape.compute_log_density(GRID)), GRID, initial=0)
    assert_allclose(shape.compute_cdf(GRID), integral, atol=1e-5)
    draws = shape.sample((5000,), np.random.default_rng(0))
    assert stats.kstest(draws, shape.compute_cdf).statistic < 0.03


@pytest.mark.parametrize("transformer", [IDENTITY, LOG, BoundedTransformer(0, 3)])
def test_every_component_is_a_density_that_its_draws_follow(transformer):
    posterior = fit_posterior(np.exp(0.2 * NOISE), 1, transformer)
    copies = Copy(factor=-1), Copy(factor=10, extra_scale=0.1), Copy(shift=2, extra_scale=0.3)
    marginal = estimate_marginal(posterior.noise, ONES)
    mixture = replace(
        posterior.mixture, copies=copies, weights=np.full(6, 1 / 6), marginal=marginal
    )
    rows = posterior.data.take(0 * INDEX)
    noise = mixture.locate(rows.take(slice(1)))
    densities = np.exp(mixture.compute_log_densities(GRID, noise))
    integrals = cumulative_trapezoid(densities, GRID, initial=0)
    assert_allclose(integrals[:, -1], 1, atol=0.02)
    rates = mixture.compute_rates(rows)
    draws = mixture.sample(rates, mixture.locate(rows), 8, np.random.default_rng(0)).ravel()
    assert stats.kstest(draws, lambda y: np.interp(y, GRID, integrals.mean(0))).statistic < 0.02


@pytest.mark.parametrize("shift", [0.1, 0.5])
def test_the_test_between_densities_has_the_closed_form_of_gaussians(shift):
    y = FEATURES[:, 0] + 0.3 * NOISE
    posterior = fit_posterior(y, FEATURES[:, 0])
    mixture = replace(posterior.mixture, weights=np.eye(3)[0], shape=TwoPieceStudent(1e6))
    posterior = replace(posterior, mixture=mixture)
    mode, sigma = posterior.noise.mode, posterior.noise.compute_scale()
    tests = MixtureDensity(posterior, shift).compute_tests(MixtureDensity(posterior))
    assert tests.mean() == pytest.approx(row_tests(y, mode + shift, mode, sigma).mean(), abs=0.025)


def test_em_recovers_the_scale_and_the_kinds_of_error():
    mode, scale = np.exp(FEATURES[:, 0]), np.where(FEATURES[:, 1] > 0, 0.15, 0.05)
    factors = np.select([INDEX < 150, INDEX < 225], [3.0, 100.0], 1)
    posterior = fit_posterior(mode * np.exp(scale * NOISE) * factors, mode, LOG)
    mixture = posterior.mixture
    fitted = np.c_[mixture.collect(lambda copy: copy.factor), mixture.weights][FIRST_COPY:]
    assert_allclose(sorted(fitted.tolist()), [(3, 0.1), (100, 0.05)], rtol=0.1)
    assert np.median(np.abs(np.log(posterior.noise.scale / scale))) < 0.15
    assert np.mean(posterior.inlier_mask == (factors > 1)) < 0.005


@pytest.mark.parametrize("name", ["normal", "laplace", "exponential", "gumbel", "uniform"])
def test_clean_noise_is_seldom_flagged(name):
    noise = getattr(np.random.default_rng(2), name)(size=ROW_COUNT)
    assert fit_posterior(noise, noise.mean()).inlier_mask.mean() > 0.997


@pytest.mark.parametrize("depends_on_x", [False, True])
def test_an_offset_is_an_error_unless_its_rate_depends_on_x(depends_on_x):
    rate = 0.4 * stats.norm.cdf(2 * FEATURES[:, 1]) if depends_on_x else 0.2
    is_shifted = np.random.default_rng(2).random(ROW_COUNT) < rate
    posterior = fit_posterior(FEATURES[:, 0] + 0.1 * NOISE + 2 * is_shifted, FEATURES[:, 0])
    assert_array_equal(~posterior.inlier_mask, is_shifted & (not depends_on_x))


@pytest.mark.parametrize("run_length", [1, 4])
def test_swapped_targets_are_inliers_where_neighbors_share_them(run_length):
    rng, x = np.random.default_rng(1), np.linspace(-2, 2, ROW_COUNT)
    is_swapped = (rng.random(ROW_COUNT) < 0.1)[INDEX // run_length]
    y = np.where(is_swapped, rng.uniform(-2, 2, ROW_COUNT)[INDEX // run_length], x) + 0.05 * NOISE
    y[::200] += 50
    data = OutOfFoldData(x[:, None], y, ONES, x, ONES, 0 * ONES, ONES)
    posterior = fit_outlier_posterior(data, IDENTITY, ContaminationPrior(0.0, y[:0], 0.5))
    assert not posterior.inlier_mask[::200].any()
    kept_share = posterior.inlier_mask[is_swapped].mean()
    assert kept_share > 0.95 if run_length > 1 else kept_share < 0.2


def test_a_floor_and_a_cap_are_inliers_and_a_sentinel_is_not():
    y = np.where(INDEX < 150, -99, np.clip(FEATURES[:, 0] + 1 + 0.3 * NOISE, 0, 2.5))
    posterior = fit_posterior(y, FEATURES[:, 0] + 1)
    assert sorted(posterior.prior.point_values) == [-99, 0, 2.5]
    assert_array_equal(posterior.inlier_mask, INDEX >= 150)
    cdf = make_inlier_cdf(posterior.model, posterior.data)
    shares = cdf(np.outer([-50, 0, 1e3], ONES)).mean(axis=1)
    assert_allclose(shares, [0, np.mean(y[150:] == 0), 1], atol=0.03)


@pytest.mark.parametrize(
    ("y", "expected"),
    [(NOISE, 0), (np.maximum(NOISE, 0), 0), (np.round(4 * NOISE) / 2, 0.5), (1.0 * (NOISE > 0), 1)],
)
def test_resolution_is_the_step_between_counts(y, expected):
    assert find_resolution(y) == expected


def test_a_box_is_found_among_scattered_outliers():
    is_inside = (FEATURES[:, 0] > 1) & (FEATURES[:, 2] < -0.5)
    boxes = find_boxes(
        FEATURES, is_inside | (np.random.default_rng(3).random(ROW_COUNT) < 0.2), ONES
    )
    masks = [evaluate_ramps(box, FEATURES).all(axis=1) for box in boxes]
    assert np.sum(max(masks, key=np.sum) != is_inside) <= 10


def test_a_rate_does_not_depend_on_rare_levels_by_chance():
    rng = np.random.default_rng(0)
    covariates = np.c_[NOISE, 2 * np.eye(300)[rng.integers(300, size=ROW_COUNT)]]

    def compute_evidence(rate):
        membership = 1.0 * (rng.random(ROW_COUNT) < rate)
        return _fit_trend(RampSelector(covariates, membership, ONES), membership, ONES)[1]

    assert max(compute_evidence(0.03) for _ in range(10)) < 0
    assert compute_evidence(0.3 * (NOISE > 0.5)) > 10


@pytest.mark.parametrize("zero_share", [0, 0.4])
def test_an_offset_is_found_under_a_wide_noise_on_a_log_scale(zero_share):
    rng, mode = np.random.default_rng(2), np.exp(0.3 * FEATURES[:, 0])
    y = mode * rng.gamma(2, 0.5, ROW_COUNT) * (rng.random(ROW_COUNT) >= zero_share)
    is_shifted = INDEX % 5 == 0
    posterior = fit_posterior(y + 6 * y.std() * is_shifted, mode, LOG)
    assert np.mean(posterior.inlier_mask == is_shifted) < 0.02


def test_a_factor_is_an_error_where_the_targets_start_at_zero():
    mode, is_scaled = np.abs(FEATURES[:, 0]) + 0.5, INDEX % 8 == 0
    posterior = fit_posterior((mode + 0.1 * NOISE) * np.where(is_scaled, 60, 1), mode)
    assert_array_equal(~posterior.inlier_mask, is_scaled)


def test_a_sharp_and_a_diffuse_mode_are_both_kept_beside_an_exact_formula():
    rng, mode = np.random.default_rng(2), 4 + FEATURES[:, 0]
    is_sharp = (FEATURES[:, 1] > 0) & (rng.random(ROW_COUNT) < 0.25)
    is_diffuse = ~is_sharp & (FEATURES[:, 2] > 0) & (rng.random(ROW_COUNT) < 0.2)
    y = mode + 1e-5 * NOISE + 2 * is_sharp + is_diffuse * rng.normal(3, 0.7, ROW_COUNT)
    assert fit_posterior(y, mode).inlier_mask.mean() > 0.99


def test_an_offset_does_not_adjoin_the_inliers_through_its_own_second_mode():
    rng, mode = np.random.default_rng(2), FEATURES[:, 0]
    is_second = rng.random(ROW_COUNT) < 0.4 * (FEATURES[:, 1] > 0)
    is_shifted = INDEX % 6 == 0
    posterior = fit_posterior(mode + 0.05 * NOISE + 4 * is_second + 13 * is_shifted, mode)
    posterior = fit_outlier_posterior(posterior.data, IDENTITY, posterior.prior, posterior.mixture)
    assert_array_equal(posterior.inlier_mask[~is_second], ~is_shifted[~is_second])
    assert posterior.inlier_mask[is_second & ~is_shifted].mean() > 0.99
