"""Rows that are held out together."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skrobust._preprocessing._folds import N_FOLDS, assign_folds
from skrobust._preprocessing._table import read_table

pytestmark = pytest.mark.filterwarnings("error")


def read(X, y, groups=None, weights=None):
    return read_table(X, y, weights, groups, np.random.default_rng(0))


def same_partition(first, second):
    return np.array_equal(pd.factorize(first)[0], pd.factorize(second)[0])


@settings(max_examples=30)
@given(seed=st.integers(0, 1000))
def test_groups_stay_whole_in_any_row_order_and_under_any_names(seed):
    rng = np.random.default_rng(seed)
    X, y, groups = rng.integers(3, size=(40, 1)), rng.integers(2, size=40), rng.integers(9, size=40)
    order = rng.permutation(40)
    table, other = read(X, y, groups), read(X[order], y[order], rng.permutation(9)[groups[order]])
    assert same_partition(table.groups[table.positions], groups)
    assert_array_equal(table.rows.y[table.positions], y)
    np.testing.assert_equal([*table.rows, table.groups], [*other.rows, other.groups])


@pytest.mark.parametrize(
    "convert",
    [
        lambda g: [f"p{i}" for i in g],
        lambda g: [("ward", i) for i in g],
        lambda g: [i if i % 2 else str(i) for i in g],
        lambda g: pd.Series(pd.to_datetime(g, unit="D"), index=g),
        lambda g: pd.DataFrame({"id": pd.Categorical(g)}),
        lambda g: pl.Series(g).cast(pl.String),
    ],
)
def test_labels_may_be_of_any_type(convert):
    X, groups = np.random.default_rng(0).random((60, 2)), np.arange(60) % 13
    assert_array_equal(read(X, X[:, 0], convert(groups)).groups, read(X, X[:, 0], groups).groups)


@pytest.mark.parametrize(
    "groups", [[1, 2], [1, 1, 1, 2], [1, None, 2, 2], [[1, 2]] * 4, np.eye(4), "abcd"]
)
def test_bad_groups_are_named(groups):
    with pytest.raises(ValueError, match="groups"):
        read(np.eye(4), np.arange(4), groups, weights=[1, 1, 1, 0])


def test_two_groups_are_enough(make):
    X = np.random.default_rng(0).random((40, 2))
    assert make().fit(X, X[:, 0], groups=np.arange(40) % 2).score(X, X[:, 0]) > 0.9


@settings(max_examples=30)
@given(sizes=st.lists(st.integers(1, 50), min_size=N_FOLDS, max_size=40))
def test_folds_differ_by_at_most_one_group(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    folds = assign_folds(len(groups), np.random.default_rng(0), groups)
    assert len(set(zip(groups, folds, strict=True))) == len(sizes)
    loads = np.bincount(folds, minlength=N_FOLDS)
    assert loads.min() > 0
    assert np.ptp(loads) <= max(sizes)


@pytest.mark.parametrize("n_copies", [10, 200, 800])
@pytest.mark.parametrize("decimals", [1, 9])
def test_records_that_differ_only_in_identifiers_share_a_group(n_copies, decimals):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4)).round(decimals)
    y = (X[:, 0] + rng.normal(size=200)).round(decimals)
    records = rng.permutation(np.arange(200 + n_copies) % 200)
    ids = np.arange(len(records))
    frame = pd.DataFrame(X[records]).assign(id=ids, entered=pd.to_datetime(ids, unit="h"))
    table = read(frame, y[records])
    assert same_partition(table.groups[table.positions], records)


@pytest.mark.parametrize("n_columns", [0, 1, 3, 6, 12])
@pytest.mark.parametrize("target", ["ratings", "rounded", "zeros"])
def test_honest_ties_are_not_grouped(n_columns, target):
    rng = np.random.default_rng(0)
    shared, x = rng.normal(size=(600, 1)), rng.random(600)
    discrete = (shared + rng.normal(size=(600, n_columns))).round().clip(-1, 1)
    y = shared[:, 0] + x + rng.normal(size=600)
    y = {"ratings": y.round().clip(0, 2), "rounded": y.round(2), "zeros": y.clip(0)}[target]
    assert read(np.c_[x, discrete], y).groups is None
