"""Checks and subsampling that the metrics share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_consistent_length, column_or_1d

from skrobust._preprocessing._columns import check_eager
from skrobust._preprocessing._containers import split_columns, take_rows
from skrobust._preprocessing._encoding import rank_column
from skrobust._preprocessing._rows import Rows, merge_rows
from skrobust._preprocessing._target import check_numbers
from skrobust._utils._typing import Array

_MOST_SPARSE_COLUMNS = 200


def check_vectors(**vectors: ArrayLike) -> list[Array]:
    """Return the arguments as finite float vectors of one length. Errors quote their names."""
    checked = [column_or_1d(check_numbers(vector, name)) for name, vector in vectors.items()]
    check_consistent_length(*checked)
    return checked


def choose_rows(weights: Array, limit: int) -> Array:
    """Return the positions of at most `limit` rows of positive weight, the same on every call."""
    index = np.flatnonzero(weights)
    if len(index) <= limit:
        return index
    return np.sort(np.random.default_rng(0).choice(index, limit, replace=False))


def ranked_rows(X: Any, y: Array, weights: Array, limit: int) -> Rows:
    """Return at most `limit` distinct rows, with any kind of feature made fit for a tree."""
    check_eager(X)
    check_consistent_length(X, y)
    index = choose_rows(weights, limit)
    X = take_rows(X, index)
    if sparse.issparse(X):
        filled = np.bincount(X.nonzero()[1], minlength=X.shape[1])
        X = X[:, np.sort(np.argsort(-filled, stable=True)[:_MOST_SPARSE_COLUMNS])].toarray()
    ranks = np.column_stack([rank_column(column) for column in split_columns(X)])
    return merge_rows(ranks, y[index], weights[index])[0]
