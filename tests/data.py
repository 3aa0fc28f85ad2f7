"""Small data sets with a known answer."""

import numpy as np

GRID = np.random.default_rng(99).uniform(-0.95, 0.95, (1000, 2))


def truth(X):
    return np.sin(3 * X[:, 0]) + X[:, 1]


def base_data(n_rows=200, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 2))
    return X, truth(X) + noise * rng.normal(size=n_rows)


def rmse(predicted, expected):
    return np.sqrt(np.mean((predicted - expected) ** 2))


def error(model):
    return rmse(model.predict(GRID), truth(GRID))
