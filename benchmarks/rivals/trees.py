"""Boosting and forests. They take arrays and raw frames."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline

from benchmarks.rivals._adapter import Adapter, Tidy, categories, deviation, on_numbers
from skrobust._utils._typing import Array


def stock_catboost(seed: int, **params: Any) -> Any:
    """Return CatBoost with its defaults, on one thread and silent."""
    from catboost import CatBoostRegressor

    quiet = {"allow_writing_files": False, "verbose": 0}
    return CatBoostRegressor(random_seed=seed, thread_count=1, **quiet, **params)


class _SquaredCatBoost(Adapter):
    def fit(self, X: pd.DataFrame, y: Array) -> Self:
        self.model_ = stock_catboost(self.seed, cat_features=categories(X)).fit(X, y)
        return self


class _AbsoluteCatBoost(Adapter):
    """The mean of five fits with absolute loss, each stopped by the fold that it leaves out.

    By default a leaf takes the median of its rows, so a leaf of one or two wrong rows copies their
    error. A gradient step is bounded, but ignores the target's unit, so the target is scaled.
    """

    def fit(self, X: pd.DataFrame, y: Array) -> Self:
        self.scale_, self.models_ = deviation(y), []
        params = {"loss_function": "MAE", "leaf_estimation_method": "Gradient"}
        for train, held in KFold(5, shuffle=True, random_state=self.seed).split(X):
            model = stock_catboost(
                self.seed, learning_rate=0.1, cat_features=categories(X), **params
            )
            fitted, watched = ((X.iloc[rows], y[rows] / self.scale_) for rows in (train, held))
            self.models_.append(model.fit(*fitted, eval_set=watched, early_stopping_rounds=40))
        return self

    def predict(self, X: pd.DataFrame) -> Array:
        return self.scale_ * np.mean([model.predict(X) for model in self.models_], axis=0)


def catboost(seed: int) -> Pipeline:
    return make_pipeline(Tidy(), _SquaredCatBoost(seed))


def catboost_mae(seed: int) -> Pipeline:
    return make_pipeline(Tidy(), _AbsoluteCatBoost(seed))


def boosting(seed: int, loss: str = "absolute_error", rate: float = 0.05) -> Any:
    """Return scikit-learn's boosting, for arrays."""
    return HistGradientBoostingRegressor(
        loss,
        learning_rate=rate,
        max_iter=round(20 / rate),
        early_stopping=True,
        n_iter_no_change=round(1.5 / rate),
        random_state=seed,
    )


def extra_trees(seed: int) -> Pipeline:
    return on_numbers(ExtraTreesRegressor(min_samples_leaf=2, max_features=0.5, random_state=seed))
