"""Sample weights, and a form of the training rows that ignores their order and repetition."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skrobust._preprocessing._containers import unmask
from skrobust._preprocessing._folds import in_batches
from skrobust._utils._typing import Array


class Rows(NamedTuple):
    """Training rows with positive weights."""

    X: Array
    y: Array
    weights: Array

    def take(self, index: Array | slice) -> "Rows":
        """Return the rows at `index`."""
        return Rows(self.X[index], self.y[index], self.weights[index])


def check_weights(sample_weight: ArrayLike | None, n_samples: int) -> Array:
    """Return `sample_weight` as one finite, non-negative float per row."""
    if sample_weight is None:
        return np.ones(n_samples)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_array(
        unmask(sample_weight),
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected ({n_samples},).")
    if not weights.any():
        raise ValueError("Every sample_weight is zero: at least one must be positive.")
    return weights


def differs_from_previous(sorted_values: Array) -> Array:
    """Mark the rows of a sorted matrix that start a run of equal rows. NaN equals NaN."""
    return np.r_[True, _rows_differ(sorted_values[1:], sorted_values[:-1])]


def _rows_differ(left: Array, right: Array) -> Array:
    return ((left != right) & ~(np.isnan(left) & np.isnan(right))).any(axis=1)


def merge_rows(X: Array, y: Array, weights: Array) -> tuple[Rows, Array]:
    """Drop rows of weight 0, sort the others and merge equal ones, adding their weights.

    A fit on the result is the same in any row order, and the same for a weight of k as for k
    copies. Also returns the new position of each given row, or -1 where it was dropped.
    """
    order = np.lexsort((y, *X.T[::-1]))
    order = order[weights[order] > 0]
    # Neighbors are compared in batches, so that the result is the only copy of X.
    neighbors = np.column_stack([order, np.roll(order, 1)])
    first = in_batches(lambda pairs: _rows_differ(X[pairs[:, 0]], X[pairs[:, 1]]), neighbors)
    first |= differs_from_previous(y[order, None])
    position = np.full(len(weights), -1)
    position[order] = np.cumsum(first) - 1
    kept = order[first]
    return Rows(X[kept], y[kept], np.bincount(position[order], weights[order])), position


def effective_size(weights: Array) -> float:
    """Return the number of equally weighted rows that would hold as much information."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def cap_weights(weights: Array) -> Array:
    """Limit each row's share, so that a few heavy rows cannot decide the size of the noise."""
    share = max(0.02, 3 / np.count_nonzero(weights))
    for _ in range(5):
        weights = np.minimum(weights, share * weights.sum())
    return weights
