"""What every smoother promises, whatever its method."""

import doctest
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from skrobust.smoothers import LOSSES, AutoSmoother, SplineSmoother
from skrobust.smoothers._auto import SMOOTHERS
from skrobust.smoothers._base import finite_differences

CLASSES = [*SMOOTHERS.values(), AutoSmoother]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
every_smoother = pytest.mark.parametrize("cls", CLASSES)


def truth(X):
    return np.sin(3 * X[:, 0]) + X[:, 1]


def draw(n_rows, seed=0, n_features=2):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, n_features))
    return X, truth(X) + rng.normal(scale=0.05, size=n_rows)


X, y = draw(200)
X_NEW, Y_NEW = draw(1000, seed=1)


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture(scope="module", params=CLASSES)
def fitted(request):
    return request.param(random_state=0).fit(X, y)


@parametrize_with_checks([cls() for cls in CLASSES])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_smoother
def test_docstring_example(cls):
    assert doctest.testmod(inspect.getmodule(cls)).failed == 0


def test_recovers_the_function(fitted):
    limit = 0.12 if isinstance(fitted, SMOOTHERS["wavelet"]) else 0.04
    assert rmse(fitted.predict(X_NEW) - truth(X_NEW)) < limit
    assert_array_equal(fitted.transform(X_NEW), fitted.predict(X_NEW)[:, None])


def test_held_out_errors_match_errors_on_new_rows(fitted):
    ratio = rmse(fitted.oof_prediction_ - y) / rmse(fitted.predict(X_NEW) - Y_NEW)
    assert 0.8 < ratio < 1.3


def test_gradient_matches_finite_differences(fitted):
    points = np.r_[X_NEW[:100], 50 * X_NEW[:5]]
    gaps = np.abs(fitted.gradient(points) - finite_differences(fitted.predict, points, 1e-5))
    assert np.quantile(gaps, 0.95) < 1e-3


def test_is_constant_far_outside_the_data(fitted):
    assert_allclose(fitted.predict([[100, -100]]), fitted.predict([[1e308, -1e308]]))


def test_units_and_row_order_change_nothing(fitted):
    order = np.random.default_rng(0).permutation(len(y))
    units = np.array([1e-3, 1e4])
    other = type(fitted)(random_state=0).fit((X * units + 1)[order], 1e8 * y[order], 7.0)
    assert_allclose(other.predict(X_NEW * units + 1) / 1e8, fitted.predict(X_NEW), atol=1e-7)
    assert_allclose(other.oof_prediction_ / 1e8, fitted.oof_prediction_[order], atol=1e-7)


def test_rows_of_weight_zero_and_constant_columns_are_ignored(fitted):
    junk = 100 * X_NEW[:120]
    padded = np.c_[np.r_[X, junk], np.ones(320)]
    weights = np.r_[np.ones(200), np.zeros(120)]
    other = type(fitted)(random_state=0).fit(padded, np.r_[y, junk[:, 0]], weights)
    assert_allclose(other.predict(np.c_[X_NEW, np.zeros(1000)]), fitted.predict(X_NEW), atol=1e-9)
    assert_array_equal(np.isnan(other.oof_prediction_), weights == 0)


def test_saved_state_is_plain_and_small(fitted):
    saved = skops.io.dumps(fitted)
    types = skops.io.get_untrusted_types(data=saved)
    assert all(name.startswith("skrobust.smoothers.") for name in types)
    assert_array_equal(skops.io.loads(saved, trusted=types).predict(X_NEW), fitted.predict(X_NEW))
    assert len(pickle.dumps(fitted)) < 200_000


@every_smoother
@pytest.mark.parametrize("shape", [(1, 2), (2, 2), (3, 2), (5, 2), (10, 2), (6, 40)])
def test_tiny_data(cls, shape):
    X, y = draw(shape[0], n_features=shape[1])
    smoother = cls(random_state=0).fit(X, y)
    assert np.isfinite(smoother.predict(100 * X)).all()
    assert np.isfinite(smoother.gradient(X)).all()


@every_smoother
@pytest.mark.parametrize("loss", LOSSES)
def test_constant_target(cls, loss):
    smoother = cls(loss=loss).fit(X, np.full(len(X), 3.0))
    assert_array_equal(smoother.predict(X_NEW), 3)
    assert_array_equal(smoother.gradient(X_NEW), 0)


@every_smoother
def test_noise_free_grid_with_repeats(cls):
    grid = np.tile(np.indices((5, 5)).reshape(2, -1).T, (8, 1))
    values = grid[:, 0] + 2 * grid[:, 1]
    errors = cls(random_state=0).fit(grid, values).predict(grid) - values
    assert np.abs(errors).max() < (3 if cls is SMOOTHERS["wavelet"] else 0.05)


@pytest.mark.parametrize("wild", [1e12, 1e300])
def test_wild_feature_values_do_not_spoil_the_other_rows(wild):
    spoiled = X.copy()
    spoiled[:4, 1] = wild
    smoother = AutoSmoother(random_state=0).fit(spoiled, y)
    assert np.median(np.abs(smoother.predict(X_NEW) - truth(X_NEW))) < 0.03


@pytest.mark.parametrize("cls", SMOOTHERS.values())
@settings(max_examples=15)
@given(
    table=arrays(
        float,
        st.tuples(st.integers(1, 12), st.integers(2, 4)),
        elements=st.floats(-1e100, 1e100) | st.integers(0, 2),
    ),
    loss=st.sampled_from(["squared", "squared", *LOSSES]),
)
def test_finite_input_gives_finite_output(cls, table, loss):
    smoother = cls(loss=loss, random_state=0).fit(table[:, 1:], table[:, 0])
    assert np.isfinite(smoother.predict(table[:, 1:])).all()
    assert np.isfinite(smoother.oof_prediction_).all()


def test_global_generator_is_untouched():
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    AutoSmoother(random_state=0).fit(X[:30], y[:30])
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize(
    "bad", [{"loss": "l2"}, {"quantile": 1}, {"candidates": "net"}, {"candidates": ["tree"]}]
)
def test_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        AutoSmoother(**bad).fit(X, y)


def test_failed_fit_leaves_the_earlier_one_usable():
    frame = pd.DataFrame(X, columns=["a", "b"])
    smoother = SplineSmoother().fit(frame, y)
    before = smoother.predict(frame)
    with pytest.raises(ValueError, match="NaN"):
        smoother.fit(X[:, :1], np.full(len(X), np.nan))
    assert_array_equal(smoother.predict(frame), before)
