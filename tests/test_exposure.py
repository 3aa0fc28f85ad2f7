"""Targets that are means over different amounts of exposure."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from skrobust import LTypeRegressor
from tests.data import rmse

pytestmark = pytest.mark.filterwarnings("error")


def draw_rates(row_count, seed):
    """Return X, Poisson counts over exposures that span four decades, the exposures and means."""
    rng = np.random.default_rng(seed)
    X, exposure = rng.random((row_count, 3)), 10 ** rng.uniform(-2, 2, row_count)
    mean = 2 * np.exp(X[:, 0] - X[:, 1])
    return X, rng.poisson(mean * exposure) / exposure, exposure, mean


@pytest.fixture(scope="module")
def model():
    X, y, exposure, _ = draw_rates(1000, seed=0)
    return LTypeRegressor(random_state=0).fit(X, y, exposure=exposure)


def test_no_row_is_flagged_and_each_quartile_of_exposure_is_covered(model):
    X, y, exposure, mean = draw_rates(4000, seed=1)
    assert not model.outliers_.any()
    assert rmse(model.predict(X), mean) < 0.08
    low, high = model.predict_interval(X, 0.9, exposure=exposure).T
    quartiles = np.split(np.argsort(exposure), 4)
    assert min(np.mean(((low <= y) & (y <= high))[rows]) for rows in quartiles) >= 0.85
    assert np.median((high - low)[quartiles[3]]) < np.median((high - low)[quartiles[1]]) / 4


def test_a_rate_is_judged_against_its_exposure(model):
    X, y = np.full((2, 3), 0.5), np.full(2, 20.0)
    proba = pickle.loads(pickle.dumps(model)).predict_inlier_proba(X, y, exposure=[0.05, 50])
    assert_array_equal(proba > 0.5, [True, False])


def test_exposure_as_sample_weight_keeps_the_rows_and_the_total():
    X, y, exposure, _ = draw_rates(1000, seed=0)
    model = LTypeRegressor(random_state=0).fit(X, y, sample_weight=exposure)
    assert model.outliers_.mean() < 0.005
    assert exposure @ model.predict(X) == pytest.approx(exposure @ y, rel=0.01)
    with pytest.raises(ValueError, match="exposure"):
        model.predict_interval(X, exposure=exposure)


def test_exposure_is_routed():
    X, y, exposure, _ = draw_rates(120, seed=0)
    model = LTypeRegressor(depth=0, random_state=0)
    with config_context(enable_metadata_routing=True):
        results = cross_validate(
            make_pipeline(model.set_fit_request(exposure=True)),
            X,
            y,
            params={"exposure": exposure},
            cv=[(np.arange(100), np.arange(100, 120))],
            return_estimator=True,
        )
    expected = model.fit(X[:100], y[:100], exposure=exposure[:100]).predict(X)
    assert_array_equal(results["estimator"][0].predict(X), expected)


@pytest.mark.parametrize("exposure", [[1, 2], [0] * 30, [-1] * 30, [np.nan] * 30, ["a"] * 30])
def test_invalid_exposure_is_named(exposure):
    X, y, *_ = draw_rates(30, seed=0)
    with pytest.raises(ValueError, match="exposure"):
        LTypeRegressor().fit(X, y, exposure=exposure)
