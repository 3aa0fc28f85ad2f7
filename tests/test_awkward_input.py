"""Input as users have it gives the result of clean input, or an error that names the cause."""

import copy
import signal
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import OneHotEncoder
from skorch.callbacks import Callback
from threadpoolctl import threadpool_info, threadpool_limits

from skrobust import AdversarialPreprocessedRegressor, LTypeRegressor, NetworkClass
from skrobust.smoothers import SplineSmoother
from tests.data import GRID, base_data, error, rmse, truth

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::skrobust.exceptions.PlausibleOutliersWarning"
)
X, y = base_data()
ACCURATE = 0.035


def test_base_data_is_fitted_well_below_the_noise(fitted):
    assert error(fitted) < ACCURATE


def test_large_offsets_cost_no_accuracy(make):
    offset, unit = np.array([1.7e12, 0]), np.array([1e4, 1])
    model = make().fit(offset + unit * X, y + 1e9)
    assert rmse(model.predict(offset + unit * GRID) - 1e9, truth(GRID)) < ACCURATE


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_unit_of_y_changes_only_the_unit(make, fitted, unit):
    assert_allclose(make().fit(X, unit * y).predict(GRID) / unit, fitted.predict(GRID), atol=1e-6)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_unit_of_y_leaves_the_flags(unit):
    dirty = np.where(np.arange(200) < 20, y + 5, y)
    flags = LTypeRegressor(random_state=0).fit(X, unit * dirty).outliers_
    assert_array_equal(np.flatnonzero(flags), np.arange(20))


@pytest.mark.parametrize("wild", [1e12, 1e300])
def test_wild_feature_values_leave_the_other_rows(make, wild):
    dirty = X.copy()
    dirty[:4, 0] = wild
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "4 row.*left out")
        model = make().fit(dirty, y)
    assert error(model) < ACCURATE
    _, high = model.attack(GRID[:50], epsilon=0.01)
    assert np.abs(high - GRID[:50]).max() <= 0.02


def test_mostly_zero_target_is_learned(make):
    model = make().fit(X, np.maximum(X[:, 0] - 0.4, 0))
    assert_allclose(model.predict(GRID), np.maximum(GRID[:, 0] - 0.4, 0), atol=0.04)


@pytest.mark.parametrize("n_rows", [20, 200])
@pytest.mark.parametrize("wild", [50, 1e300])
def test_exact_line_with_one_wild_row(n_rows, wild):
    line = 2 * X[:n_rows, 0] + 1
    line[7] = wild
    model = LTypeRegressor(random_state=0).fit(X[:n_rows, :1], line)
    assert_allclose(model.predict(GRID[:, :1]), 2 * GRID[:, 0] + 1, atol=1e-4)
    assert np.flatnonzero(model.outliers_).tolist() == [7]


def test_constant_target(make):
    model = make().fit(X, np.full(200, 3.7))
    assert_allclose(model.predict(GRID), 3.7, rtol=1e-12)
    assert not np.any(getattr(model, "outliers_", False))


def test_constant_target_with_a_few_wild_rows():
    model = LTypeRegressor(random_state=0).fit(X, np.r_[40.0, 90.0, np.full(198, 3.0)])
    assert_allclose(model.predict(GRID), 3, atol=1e-3)
    assert np.flatnonzero(model.outliers_).tolist() == [0, 1]


def test_constant_column_is_ignored(make):
    model = make().fit(np.c_[X, np.full(200, 5.0)], y)
    predictions = [model.predict(np.c_[GRID, np.full(len(GRID), value)]) for value in (5, -1e6)]
    assert_array_equal(*predictions)
    assert rmse(predictions[0], truth(GRID)) < ACCURATE


def test_one_row_is_refused(make):
    with pytest.raises(ValueError, match="1 sample"):
        make().fit(X[:1], y[:1])


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (5, 2), (10, 2), (10, 40), (129, 2)])
def test_few_rows_give_a_modest_fit(make, shape):
    features = np.random.default_rng(0).uniform(-1, 1, shape)
    model = make().fit(features, truth(features))
    assert model.predict(features[:1]).shape == (1,)
    assert np.abs(model.predict(-features)).max() < 10


def test_rows_of_weight_zero_change_nothing(make, fitted):
    garbage = np.random.default_rng(0).normal(0, 1e3, (120, 3))
    weights = np.r_[np.zeros(120), np.ones(200)]
    model = make().fit(np.r_[garbage[:, :2], X], np.r_[garbage[:, 2], y], weights)
    assert_array_equal(model.predict(GRID), fitted.predict(GRID))
    assert_array_equal(model.predict_interval(GRID), fitted.predict_interval(GRID))


def test_weights_decide_between_conflicting_rows(make):
    weights = np.repeat([9, 1], 200)
    model = make().fit(np.r_[X, X], np.r_[y, y + 0.1], weights)
    assert abs(np.mean(model.predict(GRID) - truth(GRID)) - 0.01) < 0.015


@pytest.mark.parametrize(
    "params",
    [
        {"learning_rate": 1e6},
        {"depth": -1},
        {"width": 2.5},
        {"epsilon": -1},
        {"epsilon": "big"},
        {"activation": "swish"},
        {"device": "tpu"},
        {"max_epochs": 0},
        {"batch_size": np.nan},
        {"module": 3},
        {"module": torch.nn.Linear(7, 1)},
        {"callbacks": "stop"},
        {"constraints": {}},
        {"constraints": NetworkClass(max_weight=1), "module": torch.nn.Linear(2, 1)},
    ],
)
def test_a_bad_parameter_is_named(make, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        make(**params).fit(X, y)


class Explosive(torch.nn.Linear):
    def forward(self, rows):
        return (1e4 * super().forward(rows)).cosh()


def test_divergence_names_the_learning_rate(make):
    with pytest.raises(ValueError, match="learning rate"):
        make(module=Explosive(2, 1)).fit(X, y)


@pytest.mark.parametrize(
    ("features", "target", "message"),
    [
        (X[:, :1], np.r_[np.nan, y[1:]], "y contains NaN"),
        (X[:, :1], np.r_[np.inf, y[1:]], "y contains infinity"),
        (np.r_[[[np.inf]], X[1:, :1]], y, "X contains infinity"),
        (X[:, :1], y[1:], "inconsistent numbers of samples"),
        (X[:0, :1], y[:0], "0 sample"),
        (np.eye(3, 5001), y[:3], "limit"),
    ],
)
def test_bad_data_is_named_and_leaves_the_earlier_fit(fitted, features, target, message):
    model = copy.deepcopy(fitted)
    with pytest.raises(ValueError, match=message):
        model.fit(features, target)
    assert_array_equal(model.predict(GRID), fitted.predict(GRID))


def test_containers_give_the_same_fit_and_stay_unchanged(make):
    whole, target = np.round(50 * X[:60]), np.round(50 * y[:60])
    frozen = whole.copy()
    frozen.flags.writeable = False
    expected = make(max_epochs=1).fit(whole, target).predict(whole)
    for same in (whole.astype("f4"), whole.astype(int), whole.tolist(), frozen):
        assert_array_equal(make(max_epochs=1).fit(same, target).predict(same), expected)
    with pytest.warns(DataConversionWarning):
        assert_array_equal(make(max_epochs=1).fit(whole, target[:, None]).predict(whole), expected)
    assert_array_equal(whole, frozen)


def test_sparse_one_hot_columns(make):
    levels = np.arange(200)[:, None] % 5
    features = OneHotEncoder().fit_transform(levels)
    model = make().fit(features, levels[:, 0] + 0.1 * y)
    assert_allclose(model.predict(features), levels[:, 0], atol=0.1)


def test_a_refit_is_a_fresh_fit_and_leaves_the_users_objects(make):
    module = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    before = copy.deepcopy(module.state_dict())
    model = make(module=module, max_epochs=2)
    smoother = KNeighborsRegressor()
    if "preprocessor" in model.get_params():
        model.set_params(preprocessor=smoother)
    fresh = model.fit(X, y).predict(GRID)
    assert_array_equal(model.fit(X, -y).fit(X, y).predict(GRID), fresh)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert not hasattr(smoother, "n_features_in_")


@pytest.mark.parametrize(
    "params", [{}, {"random_state": None}, {"module": lambda n: torch.nn.Linear(n, 1)}]
)
def test_global_state_is_untouched(make, params):
    def state():
        generator = np.random.get_state()  # noqa: NPY002
        threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
        return generator[1].tolist(), generator[2], torch.get_rng_state().tolist(), threads, dtype

    before = state()
    make(max_epochs=1, **params).fit(X, y).predict_interval(X)
    assert state() == before


def test_the_fit_is_the_same_on_two_threads_and_restores_them(make, fitted):
    torch.set_num_threads(2)
    try:
        with threadpool_limits(2):
            pools = threadpool_info()
            model = make().fit(X, y)
            assert (torch.get_num_threads(), threadpool_info()) == (2, pools)
    finally:
        torch.set_num_threads(1)
    assert_array_equal(model.predict(GRID), fitted.predict(GRID))


def test_the_fit_ignores_torchs_global_modes(make, fitted):
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            predictions = make().fit(X, y).predict(GRID)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_array_equal(predictions, fitted.predict(GRID))


def test_a_parallel_search_is_silent_and_equal(make, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    searches = [
        GridSearchCV(make(max_epochs=2), {"width": [4, 16]}, cv=2, refit=False, n_jobs=n_jobs)
        for n_jobs in (1, 2)
    ]
    assert_allclose(*(search.fit(X, y).cv_results_["mean_test_score"] for search in searches))
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


class Interrupt(Callback):
    def on_epoch_end(self, net, **kwargs):
        signal.raise_signal(signal.SIGINT)


def test_ctrl_c_reaches_the_caller(make):
    model = make(callbacks=[Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not hasattr(model, "net_")


def test_the_radius_follows_each_range_and_spares_a_binary_column():
    seen = []

    class Spy(KNeighborsRegressor):
        def predict(self, X):
            seen.append(X)
            return super().predict(X)

    features = np.c_[X * [1e-3, 1e4], np.arange(200) % 2]
    model = AdversarialPreprocessedRegressor(preprocessor=Spy(), epsilon=0.1, max_epochs=1)
    model.fit(features, y)
    # The rows themselves are predicted first, in several orders, and then points near them.
    batches = [points for points in seen if len(points) == 200]
    are_rows = [np.allclose(np.sort(b, axis=0), np.sort(batches[0], axis=0)) for b in batches]
    centres, *moved = batches[are_rows.index(False) - 1 :]
    moves = np.abs(np.array(moved[:6]) - centres).max(axis=(0, 1))
    assert_allclose(moves, [0.1, 0.1, 0], atol=1e-6)
    assert set(np.concatenate(seen)[:, 2]) == {0, 1}


@pytest.mark.parametrize("preprocessor", ["auto", KNeighborsRegressor(weights="distance")])
def test_a_repeated_grid_fits_the_same_in_any_order(preprocessor):
    rng = np.random.default_rng(0)
    grid = np.tile(np.indices((5, 5)).reshape(2, -1).T, (8, 1))
    target = grid[:, 0] * grid[:, 1] + rng.normal(0, 0.1, 200)
    model = AdversarialPreprocessedRegressor(preprocessor=preprocessor, random_state=0)
    orders = [rng.permutation(200) for _ in range(2)]
    first, second = (model.fit(grid[order], target[order]).predict(grid) for order in orders)
    assert_array_equal(first, second)
    assert_allclose(first, grid[:, 0] * grid[:, 1], atol=0.25 if preprocessor == "auto" else 0.5)


def test_a_spline_on_many_features():
    features = np.random.default_rng(0).uniform(-1, 1, (500, 30))
    model = AdversarialPreprocessedRegressor(preprocessor=SplineSmoother(), random_state=0)
    assert model.fit(features, truth(features)).score(-features, truth(-features)) > 0.9


@pytest.mark.parametrize("factor", [100, 1e300])
def test_far_predictions_are_finite(fitted, factor):
    assert np.isfinite(fitted.predict(factor * X)).all()
    assert np.isfinite(fitted.predict_interval(factor * X)).all()


def test_too_few_rows_give_an_infinite_interval(make):
    intervals = make().fit(X[:10], y[:10]).predict_interval(X, confidence_level=0.99)
    assert_array_equal(intervals, np.tile([-np.inf, np.inf], (200, 1)))


@settings(max_examples=4)
@given(
    shifts=arrays(float, 3, elements=st.integers(-100, 100)),
    powers=arrays(float, 3, elements=st.integers(-20, 20)),
    order=st.permutations(range(40)),
)
def test_units_and_row_order_change_the_fit_only_as_they_should(make, shifts, powers, order):
    table, units = np.c_[X, y][:40], 3.0**powers
    expected = make(max_epochs=1).fit(X[:40], y[:40]).predict(X[:40])
    moved = (table + shifts) * units
    model = make(max_epochs=1).fit(moved[order, :2], moved[order, 2])
    assert_allclose(model.predict(moved[:, :2]) / units[2] - shifts[2], expected, atol=1e-5)


@settings(max_examples=25)
@given(arrays(float, st.tuples(st.integers(2, 12), st.just(3)), elements=st.floats(-1e150, 1e150)))
def test_finite_input_never_gives_nan(make, table):
    table[0, 0] = 1 if table[1, 0] == 0 else 0  # At least two rows differ.
    with warnings.catch_warnings(action="ignore"):
        model = make(max_epochs=1).fit(table[:, :2], table[:, 2])
        assert np.isfinite(model.predict(table[:, 1:])).all()


@pytest.mark.parametrize("heavy", ["uneven weights", "a repeated row"])
def test_a_few_heavy_rows_do_not_decide_the_noise(make, heavy):
    weights = np.random.default_rng(1).lognormal(0, 1.5, 201)
    if heavy == "a repeated row":
        weights = np.r_[np.ones(200), 300]
    model = make().fit(np.r_[X, [[0, 0]]], np.r_[y, 0], weights)
    assert error(model) < 0.06
    assert np.mean(getattr(model, "outliers_", 0)) < 0.04
    assert np.diff(model.predict_interval(GRID)).mean() < 0.4


def test_a_distant_group_of_many_rows_is_learned(make):
    extra = np.r_[np.linspace(50, 60, 10), np.linspace(0, 1, 20), np.zeros(170)]
    model = make().fit(np.c_[X, extra], y + extra / 10)
    assert_allclose(model.predict(np.c_[X, extra][:10]), y[:10] + extra[:10] / 10, atol=0.5)


@pytest.mark.parametrize("unit", [1e-200, 1e155])
def test_extreme_units_of_y(make, unit):
    assert rmse(make().fit(X, unit * y).predict(GRID) / unit, truth(GRID)) < ACCURATE


def test_a_robust_loss_survives_a_fill_value():
    model = AdversarialPreprocessedRegressor(loss="huber", random_state=0)
    assert error(model.fit(X, np.r_[3.4e38, y[1:]])) < 0.05


def test_reversed_and_integer_rows(fitted):
    assert_allclose(fitted.predict_bounds(X[2::-1]), fitted.predict_bounds(X[:3])[::-1])
    assert_allclose(fitted.to_torch()(torch.tensor([[1, 0]])).item(), fitted.predict([[1, 0]])[0])
