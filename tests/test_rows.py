import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skrobust._preprocessing._rows import check_weights, merge_rows


@pytest.mark.parametrize(("weights", "expected"), [(None, [1, 1]), (2, [2, 2]), ([0, 3], [0, 3])])
def test_weights_become_one_float_per_row(weights, expected):
    assert_array_equal(check_weights(weights, 2), np.array(expected, dtype=float), strict=True)


@pytest.mark.parametrize("weights", [[1], [[1], [1]], [1, -1], [0, 0], [1, np.nan], [1, np.inf]])
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        check_weights(weights, 2)


@settings(max_examples=40)
@given(seed=st.integers(0, 1000), n_rows=st.integers(1, 30))
def test_merging_ignores_order_and_counts_weights_as_copies(seed, n_rows):
    rng = np.random.default_rng(seed)
    X, y = rng.choice([0, 1, np.nan], (n_rows, 2)), rng.choice([0.0, 1.0], n_rows)
    counts = np.r_[1, rng.integers(3, size=n_rows - 1)]
    copies = rng.permutation(np.repeat(np.arange(n_rows), counts))

    rows, position = merge_rows(X, y, counts)
    repeated, _ = merge_rows(X[copies], y[copies], np.ones(len(copies)))

    for part, same_part in zip(rows, repeated, strict=True):
        assert_array_equal(part, same_part)
    assert len(rows.y) == len({str((X[row], y[row])) for row in copies})
    assert rows.weights.sum() == counts.sum()
    assert_array_equal(position < 0, counts == 0)
    kept = rows.take(position[counts > 0])
    assert_array_equal(np.c_[kept.X, kept.y], np.c_[X, y][counts > 0])
