"""Read and rewrite the columns of an array or a frame, and keep its kind of container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import torch
from pandas.api.types import infer_dtype
from scipy import sparse

from skrobust._preprocessing._columns import (
    Column,
    as_floats,
    frame_columns,
    kind_of,
    series_values,
    wrap_frame,
)
from skrobust._utils._typing import Array


def unmask(X: Any) -> Any:
    """Return a masked array or a tensor as a plain array, with NaN for masked entries.

    Other containers pass through.
    """
    X = convert_tensor(X)
    return np.ma.filled(X.astype(np.float64), np.nan) if np.ma.isMaskedArray(X) else X


def convert_tensor(X: Any) -> Any:
    """Return a tensor as a NumPy array, which has no bfloat16. Other containers pass through."""
    if not isinstance(X, torch.Tensor):
        return X
    return (X.float() if X.dtype == torch.bfloat16 else X).numpy(force=True)


def take_rows(X: Any, index: Array) -> Any:
    """Return the rows of `X` at the positions `index`."""
    if isinstance(wrapped := wrap_frame(X), nw.DataFrame | nw.Series):
        return wrapped[index].to_native()
    if sparse.issparse(X):
        return X.tocsr()[index]
    return X[index] if hasattr(X, "shape") else [X[row] for row in index]


def column_names(X: Any) -> list[str]:
    """Return the names of a frame's columns, and no names for other containers."""
    return wrapped.columns if isinstance(wrapped := wrap_frame(X), nw.DataFrame) else []


def numeric_columns(X: Any) -> tuple[Array, Array]:
    """Return the positions of the columns that hold numbers, and those columns as floats."""
    if sparse.issparse(X):
        raise ValueError("The features of a sparse X cannot be moved: pass X.toarray().")
    numeric = {i: c for i, c in enumerate(split_columns(X)) if _holds_numbers(c)}
    values = np.array([as_floats(column) for column in numeric.values()])
    return np.array(list(numeric), dtype=np.intp), values.reshape(len(numeric), len(X)).T


def split_columns(X: Any) -> list[Column]:
    """Return the columns of a frame, an array or a list of rows."""
    if (columns := frame_columns(X)) is not None:
        return [column for _, column in columns]
    array = _as_array(unmask(X))
    return list(array.reshape(len(array), -1).T)


def replace_columns(X: Any, positions: Array, values: Array) -> Any:
    """Return a copy of `X` with `values` in the numeric columns at `positions`.

    Missing values stay missing. Integers become floats only if the new values need that.
    """
    if isinstance(frame := wrap_frame(X), nw.DataFrame):
        pairs = zip(positions, values.T, strict=True)
        columns = [_replace_values(frame[:, int(position)], new) for position, new in pairs]
        return frame.with_columns(columns).to_native()
    original = _as_array(X)
    array: Array = original.reshape(len(original), -1)
    widen = array.dtype.kind in "biu" and not _fit_among(values, array[:, positions])
    array = array.astype(np.float64 if widen else array.dtype)
    old = array[:, positions]
    floats = old.astype(np.float64)
    array[:, positions] = np.where(np.isnan(floats), old, _round_back(values, floats, array.dtype))
    array = array.reshape(original.shape)
    return array.tolist() if isinstance(X, list | tuple) else array


def replace_target(y: Any, values: Array) -> Any:
    """Return `values` in the container and the shape of `y`."""
    wrapped = wrap_frame(y)
    if isinstance(wrapped, nw.DataFrame):
        return replace_columns(y, np.array([0]), values[:, None])
    if isinstance(wrapped, nw.Series):
        return _replace_values(wrapped, values).to_native()
    return values.reshape(np.shape(y))


def _as_array(X: Any) -> Array:
    array = np.asarray(convert_tensor(X))
    # numpy turns the numbers of a list into text if there is any text beside them.
    return np.array(X, dtype=object) if array.dtype.kind == "U" else array


def _holds_numbers(column: Column) -> bool:
    """Say whether a column holds numbers. Booleans can't be given other values."""
    return kind_of(column) == "numbers" and infer_dtype(column) != "boolean"


def _fit_among(values: Array, integers: Array) -> bool:
    """Say whether `values` are sure to suit the type that holds `integers`."""
    inside = (integers.min(axis=0) <= values) & (values <= integers.max(axis=0))
    return bool(np.all(inside & (values == np.trunc(values))))


def _round_back(values: Array, old: Array, dtype: Any) -> Array:
    """Round `values` to a narrower float towards the `old` ones, so that no move grows."""
    if np.dtype(dtype).kind != "f":
        return values
    rounded = values.astype(dtype)
    overshot = np.abs(rounded - old) > np.abs(values - old)
    return np.where(overshot, np.nextafter(rounded, old.astype(dtype)), rounded)


def _replace_values(series: nw.Series[Any], values: Array) -> nw.Series[Any]:
    old = as_floats(series_values(series))
    present, backend = ~np.isnan(old), series.implementation
    if isinstance(native := series.to_native(), pd.Series) and not series.dtype.is_numeric():
        series = nw.from_native(pd.Series(old, native.index, name=native.name), series_only=True)
    if series.dtype.is_float():
        values = _round_back(values, old, str(series.dtype).lower())
    elif not _fit_among(values[present], old[present]):
        series = series.cast(nw.Float64)
    new = nw.new_series(series.name, np.where(present, values, 0), backend=backend)
    missing = nw.new_series("missing", ~present, backend=backend)
    return series.zip_with(missing, new.cast(series.dtype))
