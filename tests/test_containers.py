"""Containers of X: their size limits, and the types that NumPy lacks."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context

from skrobust import LTypeRegressor, datasets, inspection, metrics, plotting, smoothers
from skrobust._preprocessing._rows import merge_rows
from tests.data import base_data

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::skrobust.exceptions.PlausibleOutliersWarning"
)
X, y = base_data(40)


@pytest.fixture(scope="module")
def model():
    return fit_line(X, y)


def fit_line(X, y, sample_weight=None):
    return LTypeRegressor(depth=0, random_state=0).fit(X, y, sample_weight)


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def assert_refused_without_copy(function):
    def call():
        with pytest.raises(ValueError, match=r"encoded columns.*limit"):
            function()

    assert measure_peak_bytes(call) < 1e7


@pytest.mark.parametrize(
    "make_table",
    [
        lambda: np.broadcast_to(np.uint8(1), (300_000, 4000)),
        lambda: torch.ones(1, dtype=torch.bfloat16).expand(300_000, 4000),
        lambda: sparse.csr_array((2000, 40_000)),
        lambda: pd.DataFrame.sparse.from_spmatrix(sparse.csc_matrix((2000, 5001))),
    ],
)
def test_size_limits_are_checked_before_conversion(model, make_table):
    table = make_table()
    assert_refused_without_copy(lambda: fit_line(table, np.arange(table.shape[0])))
    assert_refused_without_copy(lambda: model._encoder.read(table))


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ma.masked_invalid,
        torch.from_numpy,
        sparse.csr_array,
        pd.DataFrame,
        lambda values: pl.DataFrame(values, nan_to_null=True),
    ],
)
def test_missing_value_indicators_count_before_conversion(convert):
    values = np.zeros((1000, 2501), dtype=np.float32)
    values[0] = np.nan
    table = convert(values)
    assert_refused_without_copy(lambda: fit_line(table, np.arange(1000)))


def test_missing_value_indicators_count_in_a_list():
    with pytest.raises(ValueError, match="5002 encoded columns"):
        fit_line([[np.nan] * 2501, [1.0] * 2501], [1, 2])


def test_merge_rows_makes_one_copy():
    values = np.random.default_rng(0).random((50_000, 50))
    peak_bytes = measure_peak_bytes(lambda: merge_rows(values, values[:, 0], np.ones(50_000)))
    assert peak_bytes < 1.3 * values.nbytes


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_128_bit_integers_are_read_as_numbers(dtype):
    frame = pl.DataFrame({"a": [None, *range(39)]})
    expected, wide = fit_line(frame, y), frame.cast(dtype)
    model = fit_line(wide, y)
    assert_array_equal(model.predict(wide), expected.predict(frame))
    assert model.attack(wide)[0].equals(expected.attack(frame)[0])


@pytest.mark.parametrize("dispatch", [False, True])
def test_tensors_give_the_fit_of_arrays(model, dispatch, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    tensor = torch.tensor(X, requires_grad=True)
    with config_context(array_api_dispatch=dispatch):
        result = fit_line(tensor, torch.tensor(y), torch.ones(len(y)))
        assert_array_equal(result.predict(tensor), model.predict(X))
        assert_array_equal(result.predict_interval(tensor), model.predict_interval(X))
        assert_array_equal(result.attack(tensor), model.attack(X))


def test_lazy_frame_is_named_in_fit(make):
    with pytest.raises(ValueError, match="lazy frame"):
        make().fit(pl.LazyFrame({"a": [1, 2, 3]}), [1, 2, 3])


@pytest.mark.parametrize(
    "call",
    [
        lambda model, X: model.predict(X),
        lambda model, X: model.score(X, y),
        lambda model, X: model.attack(X),
        lambda model, X: model.predict_inlier_proba(X, y),
        lambda model, X: metrics.adversarial_risk(model, X, y),
        lambda model, X: plotting.SliceDisplay.from_estimator(model, X, y),
        lambda model, X: plotting.AttackDisplay.from_estimator(model, X, y),
        lambda model, X: plotting.OutlierDisplay.from_estimator(model, X, y),
        lambda _, X: inspection.review(X, y),
        lambda _, X: metrics.estimate_sigma(X, y),
        lambda _, X: metrics.sup_risk(y, y + 1, X=X),
        lambda _, X: datasets.corrupt(X, y),
        lambda _, X: datasets.smooth_function(X),
        lambda _, X: smoothers.SplineSmoother().fit(X, y),
    ],
)
def test_lazy_frame_is_named_in_every_function(model, call):
    with pytest.raises(ValueError, match="lazy frame"):
        call(model, pl.LazyFrame(X))
