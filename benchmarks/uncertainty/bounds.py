"""How much wider predict_bounds' proven range is than the range that an attack finds."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks._data import Curve, draw
from benchmarks._measure import Record, Settings
from benchmarks._tables import Table
from skrobust._utils._typing import Array

TABLES = [
    Table(
        "Proven width over the attack's range at radius 0.02, on 100 rows, and the number of rows "
        "at which the attack left the proven range.",
        ["model", "features"],
        ["median", "largest", "escapes"],
    )
]
_RADIUS = 0.02


def _uses_every_feature(X: Array) -> Array:
    return np.sin(5 * X.sum(axis=1) / X.shape[1] ** 0.5) + X[:, 0] * X[:, -1]


def run(settings: Settings) -> Iterator[Record]:
    cases = settings.seeds(2), settings.estimators().items(), settings.each([1, 2, 3, 4])
    for seed, (name, factory), n_features in product(*cases):
        task = draw(Curve("ridge", _uses_every_feature, n_features), settings.size(500), seed)
        model, X = factory(seed).fit(task.X, task.y), task.X_test[: settings.size(100, quick=5)]
        lowest, highest = map(model.predict, model.attack(X, _RADIUS))
        lower, upper = model.predict_bounds(X, _RADIUS).T
        ratios = (upper - lower) / (highest - lowest)
        yield {
            "model": name,
            "features": n_features,
            "seed": seed,
            "median": np.median(ratios),
            "largest": ratios.max(),
            "escapes": np.sum((lowest < lower) | (highest > upper)),
        }
