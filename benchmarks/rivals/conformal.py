"""MAPIE's conformal intervals around scikit-learn's boosting."""

from typing import Any

from sklearn.model_selection import train_test_split

from benchmarks.rivals.trees import boosting
from skrobust._utils._typing import Array


def mapie_cross(X: Array, y: Array, level: float, seed: int) -> Any:
    """Fit five-fold conformal intervals around median boosting."""
    from mapie.regression import CrossConformalRegressor

    return CrossConformalRegressor(boosting(seed), level, random_state=seed).fit_conformalize(X, y)


def mapie_quantile(X: Array, y: Array, level: float, seed: int) -> Any:
    """Fit conformalised quantile boosting, whose width can follow the noise."""
    from mapie.regression import ConformalizedQuantileRegressor

    X_fit, X_held, y_fit, y_held = train_test_split(X, y, random_state=seed)
    model = ConformalizedQuantileRegressor(boosting(seed, "quantile"), level)
    return model.fit(X_fit, y_fit).conformalize(X_held, y_held)
