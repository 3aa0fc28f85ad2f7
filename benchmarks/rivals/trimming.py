"""The usual cure for wrong targets: drop the rows that a robust fit misses by far, then refit."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks._measure import Factory
from benchmarks.rivals._adapter import Adapter, deviation, on_numbers
from benchmarks.rivals.trees import boosting
from skrobust._utils._typing import Array

_MOST_DEVIATIONS = 3


class Trimmed(Adapter):
    """Fits a rival to the rows that lie near the held-out predictions of median boosting."""

    def __init__(self, factory: Factory, seed: int = 0) -> None:
        self.factory, self.seed = factory, seed

    def fit(self, X: Any, y: Array) -> Self:
        folds = KFold(3, shuffle=True, random_state=self.seed)
        expected = cross_val_predict(on_numbers(boosting(self.seed, rate=0.15)), X, y, cv=folds)
        # One limit for all rows would cut off the top of a skewed target, whose noise is larger.
        fifths = np.searchsorted(np.quantile(expected, [0.2, 0.4, 0.6, 0.8]), expected)
        errors = pd.Series(y - expected)
        limits = _MOST_DEVIATIONS * errors.groupby(fifths).transform(deviation)
        kept = (errors.abs() <= limits).to_numpy()
        self.model_ = self.factory(self.seed).fit(X[kept], y[kept])
        return self
