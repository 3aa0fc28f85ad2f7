"""What the rivals share: a base class, and the preparation of a raw frame."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.compose import TransformedTargetRegressor, make_column_selector
from sklearn.compose import make_column_transformer as by_columns
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, RobustScaler

from skrobust._utils._typing import Array


class Adapter(RegressorMixin, BaseEstimator):
    """A rival that can only be put together once the data is known."""

    model_: Any

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def predict(self, X: Any) -> Array:
        return self.model_.predict(X)


class Tidy(TransformerMixin, BaseEstimator):
    """Turns dates into numbers, and other strings into categories of which a gap is one."""

    def fit(self, X: Any, y: object = None) -> Self:
        text = pd.DataFrame(X).select_dtypes(exclude=["number", "bool"]).astype(object)
        self.dates_ = [name for name in text if _days(text[name]).count() == text[name].count()]
        self.levels_ = {
            name: sorted({"", *text[name].fillna("")}) for name in text.columns.drop(self.dates_)
        }
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        columns = {}
        for name, column in pd.DataFrame(X).reset_index(drop=True).items():
            if levels := self.levels_.get(name):
                known = column.astype(object).where(column.isin(levels), "")
                columns[str(name)] = pd.Categorical(known, levels)
            else:
                columns[str(name)] = _days(column) if name in self.dates_ else column.astype(float)
        return pd.DataFrame(columns)


def _days(column: pd.Series) -> pd.Series:
    dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
    return (dates - pd.Timestamp("1970-01-01", tz="UTC")) / pd.Timedelta(days=1)


def categories(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes("category"))


def without_gaps(*scalers: Any, levels: Any = "passthrough") -> Any:
    """Return a step that fills the numbers of a tidy frame with medians, and marks where."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), *scalers)
    step = by_columns((numbers, make_column_selector(dtype_include="number")), remainder=levels)
    return step.set_output(transform="pandas")


def on_numbers(model: Any, *scalers: Any) -> Pipeline:
    """Give `model` a raw frame as numbers, with a column for each level of a string."""
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=100, sparse_output=False)
    return make_pipeline(Tidy(), without_gaps(*scalers, levels=levels), model)


def on_scaled_target(model: Any) -> TransformedTargetRegressor:
    return TransformedTargetRegressor(model, transformer=RobustScaler())


def deviation(values: Array) -> float:
    """Return a standard deviation that wrong values hardly move."""
    return float(median_abs_deviation(values, scale="normal") or np.std(values) or 1)
