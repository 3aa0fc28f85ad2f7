import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skrobust import datasets
from skrobust.datasets import CORRUPTIONS, corrupt, make_composed, make_smooth, make_uneven

MAKERS = [
    (make_smooth, datasets.smooth_function, 2),
    (make_composed, datasets.composed_function, 5),
    (make_uneven, datasets.uneven_function, 1),
]


@pytest.mark.parametrize(("make", "truth", "n_relevant"), MAKERS)
def test_targets_are_the_function_of_the_relevant_features_plus_noise(make, truth, n_relevant):
    X, y = make(4000, 8, noise=0.3, random_state=0)
    assert X.shape == (4000, 8)
    assert np.all((X >= 0) & (X <= 1))
    assert np.std(y - truth(X)) == pytest.approx(0.3, rel=0.05)
    for column in range(8):
        moved = np.where(np.arange(8) == column, 0.5, X)
        assert np.array_equal(truth(moved), truth(X)) == (column >= n_relevant)
    assert_array_equal(make(4000, n_relevant, noise=0.3, random_state=0)[1], y)
    assert not np.array_equal(make(4000, 8, noise=0.3, random_state=1)[1], y)


def test_the_global_generator_is_left_alone():
    before = str(np.random.get_state())  # noqa: NPY002
    corrupt(*make_smooth(20))
    assert str(np.random.get_state()) == before  # noqa: NPY002


@settings(max_examples=60)
@given(kind=st.sampled_from(CORRUPTIONS), share=st.floats(0, 1), n=st.integers(3, 50))
def test_exactly_the_masked_rows_change(kind, share, n):
    X, y = make_smooth(n, random_state=n)
    X.flags.writeable = y.flags.writeable = False
    X_bad, y_bad, mask = corrupt(X, y, kind=kind, share=share, random_state=0)

    assert mask.sum() == round(share * n)
    assert_array_equal((np.c_[X_bad, y_bad] != np.c_[X, y]).any(axis=1), mask)
    again = corrupt(X, y, kind=kind, share=share, random_state=0)
    assert_array_equal(np.column_stack(again), np.c_[X_bad, y_bad, mask])


def test_each_kind_does_what_it_says():
    X, y = make_smooth(300, random_state=0)
    spoiled = {kind: corrupt(X, y, kind=kind, random_state=0) for kind in CORRUPTIONS}
    mask = spoiled["gross"][2]
    wrong = {kind: result[1][mask] for kind, result in spoiled.items()}

    gross = (wrong["gross"] - y[mask]) / y.std()
    assert np.all((np.abs(gross) >= 3) & (np.abs(gross) <= 30))
    assert gross.min() < 0 < gross.max()
    assert_allclose(wrong["shift"] - y[mask], 2 * y.std())
    assert_array_equal(wrong["sentinel"], -999)
    assert np.isin(wrong["swap"], y).all()
    assert_allclose(wrong["unit"], 1000 * y[mask])
    assert_array_equal(wrong["sign"], -y[mask])
    assert_array_equal(wrong["leverage"], y[mask])
    assert_array_equal(np.sum(np.abs(spoiled["leverage"][0][mask]) > 3, axis=1), 1)
    assert_allclose(spoiled["cluster"][0][mask], 4, atol=0.15)
    assert_allclose(wrong["cluster"], y.mean() - 5 * y.std(), atol=0.1)


COLUMNS = {
    "size": [0.5, None, 2.5, 3.5, 1.0, 9.0],
    "rooms": [1, 2, 3, 4, 5, 6],
    "flag": [0, 1, 0, 1, 0, 1],
    "town": ["a", "b", None, "a", "c", "b"],
}


@pytest.mark.parametrize("kind", ["gross", "leverage", "cluster"])
def test_frames_stay_frames(kind):
    X = pd.DataFrame(COLUMNS, index=[5, 3, 3, 0, 9, 1]).astype({"rooms": "int8"})
    y = pd.Series(range(6), index=X.index, name="price")
    X_before, y_before = X.copy(), y.copy()
    options = {"kind": kind, "share": 0.9, "random_state": 0}
    X_bad, y_bad, mask = corrupt(X, y, **options)

    assert X.equals(X_before)
    assert y.equals(y_before)
    assert y_bad.name == "price"
    assert y_bad.index.equals(y.index)
    assert X_bad[["flag", "town"]].equals(X[["flag", "town"]])
    assert X_bad.isna().equals(X.isna())
    changed = (X_bad.fillna({"size": 0, "town": ""}) != X.fillna({"size": 0, "town": ""})).any(
        axis=1
    )
    assert_array_equal(changed | (y_bad != y), mask)

    X_polars, y_polars, _ = corrupt(pl.DataFrame(COLUMNS), pl.Series("price", range(6)), **options)
    assert X_polars["size"].null_count() == 1
    assert_allclose(X_polars["size", "rooms"].to_numpy(), X_bad[["size", "rooms"]])
    assert_allclose(y_polars.to_numpy(), y_bad)


def test_integer_arrays_do_not_overflow_and_a_column_stays_a_column():
    X = np.arange(100, dtype=np.int8)[:, None]
    X_bad, y_bad, mask = corrupt(X, X, kind="cluster", random_state=0)
    assert X_bad[mask].min() > 300
    assert y_bad.shape == (100, 1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: make_composed(n_features=4), "n_features"),
        (lambda: make_smooth(0), "n_samples"),
        (lambda: make_smooth(noise=-1), "noise"),
        (lambda: corrupt([[0]], [0], kind="typo"), "kind"),
        (lambda: corrupt([[0]], [0], share=20), "share"),
        (lambda: corrupt([[0]], [np.nan]), "y contains NaN"),
        (lambda: corrupt([[0]], [0, 1]), "inconsistent"),
        (lambda: corrupt([["a"], ["b"]], [0, 1], kind="leverage"), "numeric column"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
