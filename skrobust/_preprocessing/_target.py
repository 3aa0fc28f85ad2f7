"""Validation of the target, and its conversion to numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import _safe_indexing, check_array, check_consistent_length, column_or_1d

from skrobust._utils._typing import Array

_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


class NumericTargetRegressorMixin(RegressorMixin):
    """A regressor whose `score` converts `y` as `check_target` does."""

    @config_context(array_api_dispatch=False)
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the coefficient of determination, R², averaged over the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Features, as in `fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, as in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        score : float
            R² of `predict(X)` against `y`.
        """
        columns = split_targets(y) if count_targets(y) > 1 else [y]
        targets = np.column_stack([check_numbers(column, "y") for column in columns])
        return r2_score(targets, self.predict(X), sample_weight=sample_weight)


def check_target(y: ArrayLike, X: Array) -> Array:
    """Return `y` as one finite float for each row of `X`."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    targets = check_numbers(y, "y")
    check_consistent_length(X, targets)
    return column_or_1d(targets, warn=True)


def check_exposure(exposure: ArrayLike | None, row_count: int) -> Array:
    """Return one positive float for each row. None stands for ones."""
    values = np.ones(row_count) if exposure is None else check_numbers(exposure, "exposure")
    if values.shape != (row_count,):
        raise ValueError(f"exposure has shape {values.shape}, expected ({row_count},).")
    if values.min() <= 0:
        raise ValueError(f"exposure must be positive in every row, got {values.min()}.")
    return values


def check_numbers(values: ArrayLike, name: str) -> Array:
    """Return one column of `values` as finite floats. Errors quote its `name`.

    Durations become seconds, and dates seconds since 1970 in UTC, whatever their storage unit.
    """
    array = np.asanyarray(values)
    column = pd.Series(np.ravel(array)).infer_objects()
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - _EPOCH
    if column.dtype.kind == "m":
        if column.hasnans:
            raise ValueError(f"Input {name} contains NaT, a missing date or duration.")
        column = column.dt.total_seconds()
    numbers = column.to_numpy().reshape(array.shape)
    try:
        numbers = numbers if np.iscomplexobj(numbers) else numbers.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold a number in every row: {error}") from error
    return check_array(numbers, ensure_2d=False, input_name=name)


def count_targets(y: Any) -> int:
    """Return the number of columns of `y`, which is 1 unless it has two dimensions."""
    shape = _as_table(y).shape
    return shape[1] if len(shape) == 2 else 1


def split_targets(y: Any, expected_count: int | None = None) -> list:
    """Return the columns of a two-dimensional `y`, each with its own dtype."""
    y = _as_table(y)
    if expected_count and y.shape[1:] != (expected_count,):
        raise ValueError(
            f"y must have {expected_count} columns, as in fit, but its shape is {y.shape}."
        )
    return [_safe_indexing(y, index, axis=1) for index in range(y.shape[1])]


def _as_table(y: Any) -> Any:
    return y if hasattr(y, "columns") else np.asanyarray(y)
