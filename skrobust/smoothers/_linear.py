"""A ridge regression, which few noisy rows favour over anything more flexible."""

import numpy as np
from sklearn.linear_model import RidgeCV

from skrobust._preprocessing._rows import Rows
from skrobust._utils._persistence import public
from skrobust._utils._typing import Array
from skrobust.smoothers._base import BaseSmoother

PENALTIES = np.logspace(-6, 4, 21)


@public("skrobust.smoothers")
class LinearSmoother(BaseSmoother):
    """scikit-learn's `RidgeCV`, as a member of the blend."""

    def _smooth(self, rows: Rows, rng: np.random.Generator) -> Array:
        X, y, weights = rows
        ridge = RidgeCV(PENALTIES, store_cv_results=True).fit(X, y, weights)
        self.x_mean_, self.coef_ = np.average(X, axis=0, weights=weights), ridge.coef_
        squares = ridge.cv_results_[:, PENALTIES.searchsorted(ridge.alpha_)] / weights
        # Leaving a row out enlarges its residual, and keeps the sign.
        return np.copysign(np.sqrt(squares), y - ridge.predict(X))

    def _evaluate(self, X: Array) -> Array:
        return (X - self.x_mean_) @ self.coef_

    def _differentiate(self, X: Array) -> Array:
        return np.broadcast_to(self.coef_, X.shape)
