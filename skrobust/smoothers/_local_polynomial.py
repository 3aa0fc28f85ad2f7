"""Local polynomial regression on nearest neighbours."""

import math
from functools import cached_property
from itertools import combinations_with_replacement, product

import numpy as np
from scipy.spatial import KDTree

from skrobust._preprocessing._folds import in_batches, sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._utils._linalg import leave_one_out
from skrobust._utils._persistence import public
from skrobust._utils._typing import Array
from skrobust.smoothers._base import BaseSmoother
from skrobust.smoothers._numerics._relevance import rank_features

MAX_FEATURES = 6
NEIGHBOURS = (6, 10, 16, 25, 40, 64, 100, 160, 256)
TUNING_ROWS = 400
# Keeps the slopes finite where the neighbours lie on a line, or are too few.
SLOPE_PENALTY = 1e-5


class LocalFit:
    """Weighted least-squares polynomials on some columns. Rows that agree on them are pooled."""

    def __init__(self, rows: Rows, columns: Array, degree: int, n_neighbors: int) -> None:
        self.columns = columns
        self.degree = degree
        self.slope_penalty = SLOPE_PENALTY
        self.sites, site_of_row = np.unique(rows.X[:, columns], axis=0, return_inverse=True)
        self.weights = np.bincount(site_of_row.ravel(), rows.weights)
        self.means = np.bincount(site_of_row.ravel(), rows.weights * rows.y) / self.weights
        self.n_neighbors = min(n_neighbors, len(self.sites))

    def evaluate(self, X: Array) -> Array:
        """Return the fit at each row of `X`, and the leverage of a row of weight 1 there."""
        return in_batches(self._solve, X[:, self.columns], 256).T

    def held_out_residuals(self, rows: Rows) -> Array:
        """Return the leave-one-out residuals of some of the training rows."""
        fitted, unit_leverage = self.evaluate(rows.X)
        return leave_one_out(rows.y - fitted, rows.weights * unit_leverage)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.sites)

    def _solve(self, points: Array) -> Array:
        distances, index = self._tree.query(points, np.arange(1, self.n_neighbors + 1))
        # The farthest neighbour has almost no weight, so the fit is continuous where it changes.
        radius = 1.001 * distances[:, -1:] + 1e-12
        weights = self.weights[index] * (1 - (distances / radius) ** 3) ** 3
        offsets = [
            (site[index] - point[:, None]) / radius
            for site, point in zip(self.sites.T, points.T, strict=True)
        ]
        monomials = [
            math.prod(factors, start=np.ones(index.shape))
            for degree in range(self.degree + 1)
            for factors in combinations_with_replacement(offsets, degree)
        ]
        design = np.stack(monomials, axis=1)
        gram = (design * weights[:, None]) @ design.mT
        slopes = np.arange(1, len(monomials))
        gram[:, slopes, slopes] += self.slope_penalty * gram[:, :1, 0]
        intercept_row = np.linalg.inv(gram)[:, 0]
        fitted = np.einsum("ij,ijk,ik->i", intercept_row, design, weights * self.means[index])
        return np.column_stack([fitted, intercept_row[:, 0]])


@public("skrobust.smoothers")
class LocalPolynomialSmoother(BaseSmoother):
    """At each point, the polynomial that best fits its nearest rows under tricube weights.

    Leave-one-out error chooses the degree (0 to 2), the number of neighbours (6 to 256), and how
    many of the 6 most useful features to use. The model keeps those features of the training rows.

    Parameters
    ----------
    loss : {"squared", "absolute", "huber", "cauchy", "quantile"}, default="squared"
        What to estimate: the mean, the median, a robust mean (two kinds) or a quantile.
    quantile : float, default=0.5
        The level that `loss="quantile"` estimates.
    random_state : int, RandomState instance or None, default=None
        Seeds the ranking of the features and the sample of rows to tune on.

    Attributes
    ----------
    oof_prediction_ : ndarray of shape (n_samples,)
        The prediction for each training row from the other rows, or NaN if it was not used.

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust.smoothers import LocalPolynomialSmoother
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 3, (300, 1))
    >>> y = X[:, 0] ** 2 + rng.normal(scale=0.05, size=300)
    >>> LocalPolynomialSmoother(random_state=0).fit(X, y).predict([[1], [2]]).round(1)
    array([1., 4.])
    """

    def _smooth(self, rows: Rows, rng: np.random.Generator) -> Array:
        ranking = rank_features(rows, rng)[:MAX_FEATURES]
        sample = rows.take(sample_index(len(rows.y), TUNING_ROWS, rng))
        best_error = np.inf
        for n_columns in range(1, len(ranking) + 1):
            fit = LocalFit(rows, ranking[:n_columns], 0, 1)
            counts = np.unique(np.minimum(NEIGHBOURS, len(fit.sites))).tolist()
            for degree, count in product(range(3), counts):
                fit.degree, fit.n_neighbors = degree, count  # The sites and their tree are kept.
                error = sample.weights @ fit.held_out_residuals(sample) ** 2
                if error < best_error:
                    best_error, best = error, (fit.columns, degree, count)
        self.local_fit_ = LocalFit(rows, *best)
        return self.local_fit_.held_out_residuals(rows)

    def _evaluate(self, X: Array) -> Array:
        return self.local_fit_.evaluate(X)[0]
