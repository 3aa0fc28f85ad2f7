"""The largest error, with or without the noise averaged out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import ExtraTreesRegressor

from skrobust._preprocessing._rows import Rows, check_weights
from skrobust.metrics._inputs import check_vectors, ranked_rows

_MAX_SMOOTHED_ROWS = 10_000


def sup_risk(
    y_true: ArrayLike, y_pred: ArrayLike, *, X: Any = None, sample_weight: ArrayLike | None = None
) -> float:
    """Return the largest absolute error, after smoothing the errors over `X` if it is given.

    On noisy targets the largest raw error mostly measures the noise. Smoothing leaves the part
    that neighbouring rows share. The smoother is always the same seeded forest, with leaves of
    about √n / 7 rows or more, fitted on at most 10,000 rows. It flattens narrow peaks, so the
    result is a figure for comparing models, not a bound. It does not resist wrong targets.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Values of the true function, or observed targets.
    y_pred : array-like of shape (n_samples,)
        Predictions.
    X : array-like, sparse matrix or dataframe of shape (n_samples, n_features), default=None
        The features to smooth over. Missing values, text and categories are accepted. If None,
        nothing is smoothed.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row in the smoother. Rows of weight 0 are ignored.

    Returns
    -------
    float
        The risk, in the unit of the targets. Lower is better.

    Examples
    --------
    >>> from skrobust.datasets import make_smooth, smooth_function
    >>> from skrobust.metrics import sup_risk
    >>> X, y = make_smooth(noise=1, random_state=0)
    >>> round(sup_risk(y, smooth_function(X)), 1)
    3.0
    >>> sup_risk(y, smooth_function(X), X=X) < 1
    True
    """
    truth, predictions = check_vectors(y_true=y_true, y_pred=y_pred)
    weights = check_weights(sample_weight, len(truth))
    errors = truth - predictions
    largest = float(np.abs(errors[weights > 0]).max())
    if X is None or largest == 0:
        return largest
    # A tree stops at a fixed impurity, which would otherwise depend on the unit.
    rows = ranked_rows(X, errors / largest, weights, _MAX_SMOOTHED_ROWS)
    return largest * _largest_smoothed(rows)


def _largest_smoothed(rows: Rows) -> float:
    n_rows, n_features = rows.X.shape
    leaf_size = max(np.sqrt(n_rows) / 7, 1.5)
    forest = ExtraTreesRegressor(
        n_estimators=16,
        min_weight_fraction_leaf=min(leaf_size / n_rows, 0.5),
        max_features=min(n_features, 20),
        random_state=0,
    )
    return float(np.abs(forest.fit(rows.X, rows.y, rows.weights).predict(rows.X)).max())
