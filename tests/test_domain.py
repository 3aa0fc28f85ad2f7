import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skrobust._preprocessing._domain import feature_domain, is_continuous

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
COLUMNS = {
    "uniform": rng.uniform(-1, 1, 200),
    "timestamp": 1.7e9 + 1e4 * rng.random(200),
    "lognormal": rng.lognormal(sigma=2, size=200),
    "zero-heavy": np.r_[np.zeros(185), rng.lognormal(size=15)],
    "rare flag": np.r_[np.zeros(198), 1, 1],
    "two clusters": np.r_[rng.random(170), 1e4 + rng.random(30)],
}


def column_domain(values, weights=None):
    return np.ravel(feature_domain(values[:, None], weights))


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("wild", [[], [1e12] * 4, [1e300] * 4, [-1.7e308], [np.nan] * 300])
def test_a_column_is_kept_whole_and_far_out_values_are_left_out(name, wild):
    values = COLUMNS[name]
    assert_array_equal(column_domain(np.r_[values, wild]), [values.min(), values.max()])


def test_far_out_values_on_both_sides_of_a_short_column():
    assert_array_equal(column_domain(np.r_[-1.7e308, np.arange(8), 1.7e308]), [0, 7])


def test_empty_constant_and_single_values():
    X = np.array([[np.nan, 3, np.nan], [np.nan, 3, -2]])
    assert_array_equal(feature_domain(X), [[0, 3, -2], [0, 3, -2]])


@settings(max_examples=40)
@given(seed=st.integers(0, 1000), factor=st.sampled_from([-1e8, -1, 1e-8]), n=st.integers(1, 40))
def test_domain_follows_the_unit_and_counts_weights_as_copies(seed, factor, n):
    rng = np.random.default_rng(seed)
    values, counts = rng.standard_cauchy(n) ** 3, np.r_[1, rng.integers(4, size=n - 1)]
    moved = column_domain(factor * (values + 5))
    assert_allclose(moved, np.sort(factor * (column_domain(values) + 5)))
    assert_array_equal(column_domain(values, counts), column_domain(np.repeat(values, counts)))


def test_continuous_columns_have_more_than_two_values():
    X = np.array([[0, 0, 5, np.nan, 1], [1, 1, 5, np.nan, 2], [2, np.nan, 5, np.nan, 1]])
    assert_array_equal(is_continuous(X), [True, False, False, False, False])
