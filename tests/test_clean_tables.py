"""A robust fit must never be much worse than a plain one on clean data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skrobust import LTypeRegressor
from tests import structured_tables
from tests.clean_tables import clean_table, error_ratio
from tests.data import rmse

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit(X, y):
    return LTypeRegressor(random_state=0).fit(X, y)


def ratios_and_flags(seeds, most_rows):
    tables = (clean_table(seed, most_rows) for seed in seeds)
    models = ((fit(table.X, table.y), table) for table in tables)
    return np.array([(error_ratio(m, table), m.outliers_.mean()) for m, table in models]).T


@pytest.mark.slow
def test_generated_tables_are_fitted_as_well_as_by_ridge_or_boosting():
    ratios, flags = ratios_and_flags(range(1000, 1020), most_rows=300)
    assert ratios.max() < 1.5
    assert np.median(ratios) < 1.02
    assert flags.mean() < 0.025


@pytest.mark.slow
def test_three_hundred_generated_tables():
    ratios, flags = ratios_and_flags(range(2000, 2300), most_rows=2000)
    assert np.quantile(ratios, 0.97) < 1.5
    assert flags.mean() < 0.015


def test_a_machine_that_is_off_at_night_makes_nothing():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(24, size=300), rng.random(300)]
    is_off = X[:, 0] < 4
    model = fit(X, np.where(is_off, 0, 400 + 90 * X[:, 1] + rng.normal(0, 20, 300)))
    assert model.predict(X[is_off]).mean() < 15
    assert not model.outliers_.any()


@pytest.mark.parametrize("size", [4, 25])
def test_each_species_keeps_its_own_scale(size):
    weights = np.repeat([0.02, 3.0, 400.0, 25.0], size)
    frame = pd.DataFrame({"species": np.repeat(["mouse", "cat", "cow", "dog"], size)})
    y = weights * np.random.default_rng(1).gamma(25, 1 / 25, len(weights))
    assert_allclose(fit(frame, y).predict(frame[::size]), y.reshape(4, -1).mean(1), rtol=0.2)


def test_a_resonance_measured_at_forty_points_is_kept():
    x = np.linspace(-1, 1, 40)
    mean = 1 / (1 + (x / 0.08) ** 2)
    model = fit(x[:, None], mean + np.random.default_rng(0).normal(0, 0.005, 40))
    assert rmse(model.predict(x[:, None]), mean) < 0.025
    assert model.outliers_.sum() <= 1


@pytest.mark.parametrize(("seed", "shape"), [(2106, "peak"), (2225, "groups")])
def test_a_handful_of_true_rows_that_lie_together_are_kept(seed, shape):
    table = clean_table(seed)
    assert table.name.startswith(shape)
    assert error_ratio(fit(table.X, table.y), table) < 1.5


def test_a_few_large_flats_among_small_ones_are_learned():
    rng = np.random.default_rng(0)
    rooms = np.where(np.arange(300) < 15, 40, rng.integers(1, 5, 300))
    X = np.c_[rooms, rng.random(300)]
    mean = rooms * (3 + X[:, 1])
    assert_allclose(fit(X, mean + rng.normal(0, 0.5, 300)).predict(X[:15]), mean[:15], rtol=0.04)


@pytest.mark.parametrize("share_of_zeros", [0, 0.3, 0.9])
def test_claims_add_up_and_are_not_negative(share_of_zeros):
    rng = np.random.default_rng(0)
    X = rng.random((500, 3))
    y = rng.lognormal(2 * X[:, 0], 1.1) * (rng.random(500) >= share_of_zeros)
    model = fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.07)
    assert model.predict(3 * X - 1).min() >= 0
    assert model.outliers_.mean() < 0.01


def test_the_minority_class_of_a_binary_target_is_kept():
    rng = np.random.default_rng(0)
    X = rng.random((500, 2))
    model = fit(X, rng.random(500) < np.where(X[:, 0] > 0.5, 0.9, 0.1))
    assert not model.outliers_.any()


@pytest.mark.parametrize("claim_count", [1, 2, 3, 5])
def test_a_few_claims_among_zeros_are_kept(claim_count):
    rng = np.random.default_rng(0)
    X, y = rng.random((60, 3)), rng.gamma(2, 500, 60) * (np.arange(60) < claim_count)
    model = fit(X, y)
    assert not model.outliers_[claim_count:].any()
    if claim_count > 1:  # A single value cannot be told from an error.
        assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.1)


@pytest.mark.parametrize(
    ("make_case", "max_rmse", "max_misjudged_count"),
    [
        (structured_tables.make_high_step, 0.1, 2),
        (structured_tables.make_stuck_sensor, 0.05, 1),
        (structured_tables.make_sentinel_among_the_targets, 0.08, 2),
        (structured_tables.make_swapped_fields, 1.0, 1),
        (structured_tables.make_sparse_end_of_a_curve, 0.1, 0),
    ],
)
def test_structure_is_kept_and_errors_are_found(make_case, max_rmse, max_misjudged_count):
    X, y, mean, outlier_mask = make_case(np.random.default_rng(7))
    model, is_inlier = fit(X, y), ~np.broadcast_to(outlier_mask, len(y))
    assert rmse(model.predict(X[is_inlier]), mean[is_inlier]) < max_rmse
    assert np.sum(model.outliers_ == is_inlier) <= max_misjudged_count
