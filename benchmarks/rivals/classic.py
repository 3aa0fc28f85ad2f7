"""Lines, support vectors and neighbours. They take arrays and raw frames."""

from typing import Any

import numpy as np
from sklearn.linear_model import HuberRegressor, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from benchmarks.rivals._adapter import on_numbers, on_scaled_target


def ridge(seed: int) -> Any:
    return on_numbers(RidgeCV(np.logspace(-2, 3, 11)), StandardScaler())


def huber(seed: int) -> Any:
    return on_scaled_target(on_numbers(HuberRegressor(alpha=1, max_iter=1000), StandardScaler()))


def svr(seed: int) -> Any:
    choices = {"C": [1, 10], "gamma": ["scale", 0.01, 1]}
    search = GridSearchCV(SVR(epsilon=0.05), choices, scoring="neg_mean_absolute_error", cv=3)
    return on_scaled_target(on_numbers(search, StandardScaler()))


def neighbours(seed: int) -> Any:
    return on_numbers(GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 3, 10, 30]}))
