"""Clean tables of the kinds that tempt a robust fit to throw rows away, with their true means."""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.data import rmse

N_NEW = 2000


def _groups(X, rng):
    n_groups = rng.integers(2, 7)
    group = rng.choice(n_groups, len(X), p=rng.dirichlet(np.full(n_groups, 2.0)))
    means = np.exp(rng.normal(0, 1.5, n_groups))
    return np.c_[X, np.eye(n_groups)[group]], means[group] * (1 + 0.3 * X[:, 0])


def _long_tail(X, rng):
    amount = rng.lognormal(0, rng.uniform(0.5, 1.2), len(X))
    return np.c_[X, amount], amount ** rng.uniform(0.5, 1) * (1 + X[:, 0])


# Each returns the features, and a positive mean.
SHAPES = {
    "line": lambda X, rng: (X, 0.2 + X @ rng.random(X.shape[1])),
    "wave": lambda X, rng: (X, 1.5 + np.sin(rng.uniform(2, 9) * X[:, 0]) + X[:, -1] ** 2),
    "step": lambda X, rng: (
        X,
        1 + X[:, -1] + rng.uniform(1, 8) * (X[:, 0] > rng.uniform(0.5, 0.95)),
    ),
    "peak": lambda X, rng: (
        X,
        0.5 + 5 * np.exp(-(((X[:, 0] - 0.5) / rng.uniform(0.02, 0.15)) ** 2)),
    ),
    "growth": lambda X, rng: (X, np.exp(rng.uniform(1, 5) * X[:, 0] + X[:, -1])),
    "groups": _groups,
    "long tail": _long_tail,
}


def _skewed(X, mean, rng):
    deviation = rng.uniform(0.2, 1)
    return mean * rng.lognormal(-(deviation**2) / 2, deviation, len(X))


def _zeros(X, mean, rng):
    chance = rng.uniform(0.1, 0.8)
    return (rng.random(len(X)) < chance) * mean / chance * rng.gamma(4, 1 / 4, len(X))


def _uneven(X, mean, rng):
    sizes = np.where(X[:, -1] > rng.uniform(0.5, 0.9), rng.uniform(3, 20), 1)
    return mean + 0.05 * mean.std() * sizes * rng.normal(size=len(X))


# Each draws targets with the given mean.
NOISES = {
    "even": lambda X, mean, rng: (
        mean + mean.std() * rng.uniform(0.03, 0.6) * rng.normal(size=len(X))
    ),
    "uneven": _uneven,
    "counts": lambda X, mean, rng: rng.poisson(mean).astype(float),
    "skewed": _skewed,
    "zeros": _zeros,
}


class CleanTable(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray
    X_new: np.ndarray
    y_new: np.ndarray
    mean_new: np.ndarray


def clean_table(seed, most_rows=2000):
    rng = np.random.default_rng(seed)
    n_rows = round(np.exp(rng.uniform(np.log(5), np.log(most_rows))))
    shape, noise = rng.choice(list(SHAPES)), rng.choice(list(NOISES))
    plain = rng.random((n_rows + N_NEW, rng.integers(1, 7)))
    X, mean = SHAPES[shape](plain, rng)
    y = NOISES[noise](plain, mean, rng)
    name = f"{shape}, {noise}, {n_rows} x {X.shape[1]}"
    return CleanTable(name, X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], mean[n_rows:])


def error_ratio(model, table):
    """Return the RMSE of a fitted model on new rows, over the better of ridge's and boosting's."""
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 17)))
    leaf = int(np.clip(len(table.y) // 20, 2, 20))
    boosting = HistGradientBoostingRegressor(min_samples_leaf=leaf, random_state=0)
    rivals = [rival.fit(table.X, table.y).predict(table.X_new) for rival in (ridge, boosting)]
    best = min(rmse(prediction, table.y_new) for prediction in rivals)
    return rmse(model.predict(table.X_new), table.y_new) / best
