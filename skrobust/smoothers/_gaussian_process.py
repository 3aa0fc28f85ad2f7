"""Gaussian-process regression at a cost that is linear in the number of rows."""

import numpy as np

from skrobust._gaussian_process._kernel import Kernel
from skrobust._gaussian_process._kernel_tuning import MAX_BLOCKS, tune_kernel
from skrobust._gaussian_process._low_rank import LowRankFit
from skrobust._preprocessing._rows import Rows
from skrobust._utils._linalg import allow_for_tuning
from skrobust._utils._persistence import public
from skrobust._utils._typing import Array
from skrobust.smoothers._base import BaseSmoother
from skrobust.smoothers._numerics._relevance import select_features

MAX_FEATURES = 64
MAX_CENTERS = 2500
MIN_CENTERS = 1400  # Where the operations run out, time grows with the rows instead.
MAX_OPERATIONS = 2e11


@public("skrobust.smoothers")
class GaussianProcessSmoother(BaseSmoother):
    """The posterior mean of a Gaussian process whose kernel maximises the marginal likelihood.

    The kernel is a Gaussian plus a Matérn 3/2, with a length scale for each of the 64 most useful
    features. The length scale varies along its feature where the data call for it. The kernel is
    tuned on blocks of nearby rows, and the fit on all rows rests on at most 2,500 centres.

    Parameters
    ----------
    loss : {"squared", "absolute", "huber", "cauchy", "quantile"}, default="squared"
        What to estimate: the mean, the median, a robust mean (two kinds) or a quantile.
    quantile : float, default=0.5
        The level that `loss="quantile"` estimates.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples of rows and the choice of features.

    Attributes
    ----------
    oof_prediction_ : ndarray of shape (n_samples,)
        The prediction for each training row from the other rows, or NaN if it was not used.

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust.smoothers import GaussianProcessSmoother
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (300, 2))
    >>> y = np.sin(X[:, 0] + X[:, 1]) + rng.normal(scale=0.02, size=300)
    >>> GaussianProcessSmoother(random_state=0).fit(X, y).gradient([[0, 0]]).round(1)
    array([[1., 1.]])
    """

    _most_centers, _most_blocks = MAX_CENTERS, MAX_BLOCKS

    def _smooth(self, rows: Rows, rng: np.random.Generator) -> Array:
        screened = select_features(rows, MAX_FEATURES, rng)
        self.kernel_, kept = tune_kernel(
            rows._replace(X=rows.X[:, screened]), rng, self._most_blocks
        )
        self.columns_ = screened[kept]
        affordable = max(int(np.sqrt(MAX_OPERATIONS / len(rows.y))), MIN_CENTERS)
        max_centers = min(affordable, self._most_centers)
        fit = LowRankFit(self.kernel_, rows._replace(X=self._warp(rows.X)), max_centers, rng)
        self.centers_, self.dual_coef_ = fit.centers, fit.dual_coef
        return allow_for_tuning(fit.held_out_residuals, 3 + 1.5 * len(kept), fit.degrees_of_freedom)

    @property
    def _prior(self) -> tuple[Kernel, Array]:
        """The kernel and its columns, which a `Posterior` borrows."""
        return self.kernel_, self.columns_

    def _warp(self, X: Array, derivative: int = 0) -> Array:
        return self.kernel_.warp(X[:, self.columns_], derivative)

    def _evaluate(self, X: Array) -> Array:
        return self.kernel_.expansion(self._warp(X), self.centers_, self.dual_coef_)

    def _differentiate(self, X: Array) -> Array:
        by_point = self.kernel_.expansion_gradient(self._warp(X), self.centers_, self.dual_coef_)
        gradient = np.zeros(X.shape)
        gradient[:, self.columns_] = by_point * self._warp(X, derivative=1)
        return gradient
