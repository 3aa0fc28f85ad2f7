"""Intervals follow the law of the target, and widen where the fit is unsure."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("error")


def missed(model, X, y):
    low, high = model.predict_interval(X, confidence_level=0.9).T
    return np.mean(y < low), np.mean(y > high)


def test_costs_get_equal_tails_and_no_negative_end(make):
    rng = np.random.default_rng(0)
    X = rng.random((4500, 2))
    y = np.exp(3 * X[:, 0]) * rng.gamma(1.5, 1, 4500)
    model = make().fit(X[:500], y[:500])
    assert_allclose(missed(model, X[500:], y[500:]), 0.05, atol=0.025)
    assert model.predict_interval(X).min() >= 0


def test_the_lower_end_is_zero_where_zeros_are_common(make):
    rng = np.random.default_rng(0)
    X = rng.random((400, 2))
    y = np.maximum(4 * X[:, 0] - 1.5 + rng.normal(0, 0.2, 400), 0)
    low = make().fit(X, y).predict_interval([[0.1, 0.5], [0.9, 0.5]])[:, 0]
    assert low[0] == 0
    assert 1.5 < low[1] < 2


def test_intervals_widen_in_a_gap_past_the_range_and_for_a_new_level(make):
    rng = np.random.default_rng(0)
    x, level = np.r_[rng.uniform(0, 1, 120), rng.uniform(2, 3, 120)], np.arange(240) % 4
    y = np.sin(4 * x) + np.array([0, 2, -1, 1])[level] + rng.normal(0, 0.1, 240)
    model = make().fit(pd.DataFrame({"x": x, "level": np.array(list("abcd"))[level]}), y)
    new = pd.DataFrame({"x": [0.5, 1.5, 4, 0.5], "level": ["a", "a", "a", "new"]})
    usual, *unsure = np.diff(model.predict_interval(new))[:, 0]
    assert min(unsure) > 2 * usual
    usual, *unsure = model.predict(new, return_std=True)[1]
    assert min(unsure[:2]) > 2 * usual


@pytest.mark.slow
def test_groups_give_intervals_for_new_groups(make):
    site, shares = np.arange(400) % 80, []
    for rng in map(np.random.default_rng, range(3)):  # With 80 groups, one draw says little.
        traits = rng.random((2080, 3))
        means = 2 * traits[:, 0] + rng.normal(0, 0.5, 2080)
        model = make().fit(traits[site], means[site] + rng.normal(0, 0.05, 400), groups=site)
        shares.append(sum(missed(model, traits[80:], means[80:])))
    assert np.mean(shares) < 0.15
