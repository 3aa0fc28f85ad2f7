"""Durations, dates, text and tensors as the target."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn import config_context

from skrobust import LTypeRegressor
from skrobust._preprocessing._target import check_target
from skrobust.metrics import make_adversarial_scorer, make_ell_scorer, make_sup_scorer
from skrobust.smoothers import LinearSmoother
from tests.data import base_data

X, y = base_data(60)
SECONDS = np.round(1000 + 100 * y)
DURATIONS = pd.Series(pd.to_timedelta(SECONDS, "s")).dt.as_unit("us")
DATES = pd.Timestamp("1970-01-01") + DURATIONS
SCORERS = [make_ell_scorer(), make_sup_scorer(), make_adversarial_scorer()]


@pytest.fixture(params=[LTypeRegressor, LinearSmoother])
def model(request):
    options = {"depth": 0} if request.param is LTypeRegressor else {}
    return request.param(random_state=0, **options)


@pytest.mark.parametrize(
    "target",
    [
        *(DURATIONS.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")),
        DURATIONS.to_numpy(),
        DURATIONS.tolist(),
        [duration.to_pytimedelta() for duration in DURATIONS],
        DURATIONS.astype("category"),
        pl.Series(DURATIONS.to_numpy()),
        np.ma.masked_array(DURATIONS.to_numpy()),
        DATES.dt.as_unit("ns"),
        DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    ],
)
def test_time_target_is_read_in_seconds(target):
    assert_array_equal(check_target(target, X), SECONDS)


def test_fit_and_scores_ignore_the_storage_unit(model):
    scorers = [type(model).score, *SCORERS]
    expected = [scorer(model.fit(X, SECONDS), X, SECONDS) for scorer in scorers]
    model.fit(X, DURATIONS)
    assert [scorer(model, X, DURATIONS.dt.as_unit("ns")) for scorer in scorers] == expected


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_each_of_several_targets_is_converted_separately(frame_type):
    targets, numbers = frame_type({"wait": DURATIONS.to_numpy(), "cost": y}), np.c_[SECONDS, y]
    model = LTypeRegressor(depth=0, random_state=0).fit(X, targets)
    expected = LTypeRegressor(depth=0, random_state=0).fit(X, numbers)
    assert model.score(X, targets) == expected.score(X, numbers)
    assert_array_equal(
        model.predict_inlier_proba(X, targets), expected.predict_inlier_proba(X, numbers)
    )


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (DURATIONS.mask(DURATIONS.index == 3), "y contains NaT"),
        (np.ma.masked_array(SECONDS, np.arange(60) == 3), "y contains NaN"),
        (["low", "high"] * 30, "y must hold a number.*'low'"),
        (pd.Series(["1,200", "7"] * 30, dtype="category"), "y must hold a number.*'1,200'"),
        (pl.Series(["low", "high"] * 30), "y must hold a number.*'low'"),
    ],
)
def test_invalid_target_is_named(model, target, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, target)


def test_tensors_are_accepted_under_array_api_dispatch(model, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    scorers, weights = [type(model).score, *SCORERS], np.arange(60.0) % 3
    model.fit(X, y, weights)
    expected = [scorer(model, X, y, weights) for scorer in scorers]
    tensors = torch.tensor(y), torch.tensor(weights)
    with config_context(array_api_dispatch=True):
        model.fit(X, *tensors)
        assert [scorer(model, X, *tensors) for scorer in scorers] == expected
