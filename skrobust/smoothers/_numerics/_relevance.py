"""A quick ranking of the features, for smoothers that cannot afford them all."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from skrobust._preprocessing._folds import sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._utils._typing import Array


def rank_features(rows: Rows, rng: np.random.Generator) -> Array:
    """Return the columns, the most useful first, by their importance in a small forest."""
    sample = rows.take(sample_index(len(rows.y), 3000, rng))
    forest = ExtraTreesRegressor(
        20, min_samples_leaf=5, max_features=0.5, random_state=rng.integers(2**31)
    )
    return np.argsort(-forest.fit(*sample).feature_importances_, kind="stable")


def select_features(rows: Rows, limit: int, rng: np.random.Generator) -> Array:
    """Return every column, or the `limit` most useful if there are more."""
    if rows.X.shape[1] <= limit:
        return np.arange(rows.X.shape[1])
    return np.sort(rank_features(rows, rng)[:limit])
