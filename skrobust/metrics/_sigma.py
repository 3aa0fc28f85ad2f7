"""A noise scale that depends on the rows alone, and so is the same for every model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.tree import ExtraTreeRegressor

from skrobust._preprocessing._folds import assign_folds
from skrobust._preprocessing._rows import Rows, check_weights
from skrobust._utils._robust import residual_scale, weighted_quantile
from skrobust._utils._typing import Array
from skrobust.metrics._inputs import check_vectors, ranked_rows

_MAX_ROWS = 1000
_MIN_ROWS = 10
_N_TREES = 16


def estimate_sigma(X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Estimate the scale of the noise in `y`, without looking at any model or at bad rows.

    This is a robust scale of the held-out residuals of a small, seeded forest, fitted on at most
    1,000 rows. It includes what that forest fails to learn, so it errs upwards, most of all with
    few rows, many features or little noise. A large σ only makes the ℓ risk more like an
    absolute error, whereas a small one would make it noisy.

    Parameters
    ----------
    X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
        Features. Missing values, text and categories are accepted.
    y : array-like of shape (n_samples,)
        Targets, some of which may be wrong.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    float
        A positive scale, in the unit of `y`. It is 1 if `y` is constant.

    Examples
    --------
    >>> from skrobust.datasets import corrupt, make_smooth
    >>> from skrobust.metrics import estimate_sigma
    >>> X, y, _ = corrupt(*make_smooth(noise=0.5, random_state=0), random_state=0)
    >>> 0.45 < estimate_sigma(X, y) < 0.65
    True
    """
    (targets,) = check_vectors(y=y)
    rows = ranked_rows(X, targets, check_weights(sample_weight, len(targets)), _MAX_ROWS)
    rows = _without_common_targets(rows)
    deviations = rows.y - weighted_quantile(rows.y, 0.5, rows.weights)
    if not deviations.any():
        return 1.0
    spread = float(weighted_quantile(np.unique(np.abs(deviations[deviations != 0])), 0.5))
    if len(rows.y) < _MIN_ROWS:
        return spread
    # On noise-free rows a scale of 0 would give every inexact model the same score.
    return spread * max(_forest_scale(rows._replace(y=deviations / spread)), 0.02)


def _without_common_targets(rows: Rows) -> Rows:
    """Drop targets that fill a tenth of the rows: a floor, a cap or a code has no noise."""
    _, group = np.unique(rows.y, return_inverse=True)
    rare = np.bincount(group, rows.weights)[group] <= 0.1 * rows.weights.sum()
    return rows.take(rare) if len(np.unique(group[rare])) >= _MIN_ROWS else rows


def _forest_scale(rows: Rows) -> float:
    """Return the scale of the residuals, for targets whose median is 0."""
    rng = np.random.default_rng(0)
    fitted = np.zeros(len(rows.y))
    scale = residual_scale(rows.y, rows.weights) or 1.0
    for _ in range(3):
        # Clipping to the last fit keeps bad rows from pulling the next one far.
        clipped = np.clip(rows.y, fitted - 2 * scale, fitted + 2 * scale)
        fitted = _held_out_predictions(rows.X, clipped, rng)
        scale = residual_scale(rows.y - fitted, rows.weights)
    return scale


def _held_out_predictions(X: Array, y: Array, rng: np.random.Generator) -> Array:
    """Average, for each row, the trees that were grown on the half that does not hold it."""
    seeds = np.random.RandomState(rng.integers(2**31))
    tree = ExtraTreeRegressor(
        min_samples_leaf=2, max_features=min(X.shape[1], 20), random_state=seeds
    )
    total = np.zeros(len(y))
    for _ in range(_N_TREES // 2):
        half = assign_folds(len(y), rng, n_folds=2) == 0
        for train in (half, ~half):
            total[~train] += tree.fit(X[train], y[train]).predict(X[~train])
    return total / (_N_TREES // 2)
