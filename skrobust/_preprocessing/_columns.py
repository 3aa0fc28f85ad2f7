"""The columns of any frame, as arrays that pandas can work on, and what each one holds."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from skrobust._utils._typing import Array

Column = Any  # A numpy array or a pandas array
Kind = Literal["numbers", "text", "dates", "durations", "empty", "other"]

_KINDS: dict[Kind, str] = {
    "numbers": "integer floating mixed-integer-float integer-na decimal boolean",
    "text": "string bytes mixed mixed-integer",
    "dates": "datetime64 datetime date period",
    "durations": "timedelta64 timedelta",
    "empty": "empty",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}


def frame_columns(X: Any) -> list[tuple[Any, Column]] | None:
    """Return the name and the values of each column, or None if `X` is no data frame."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM" and X.ndim == 2:
        X = pd.DataFrame(X)
    is_frame = isinstance(X, pd.DataFrame) or isinstance(wrap_frame(X), nw.DataFrame)
    return list(iterate_columns(X)) if is_frame else None


def iterate_columns(X: Any) -> Iterator[tuple[Any, Column]]:
    """Yield the name and the values of each column of a frame, converting one at a time."""
    if isinstance(X, pd.DataFrame):
        yield from ((name, _pandas_values(series)) for name, series in X.items())
    elif isinstance(frame := wrap_frame(X), nw.DataFrame):
        yield from ((name, series_values(frame.get_column(name))) for name in frame.columns)


def only_row(X: Any) -> Sequence[Any] | None:
    """Return the cells of a data frame that has one row, and None for anything else."""
    if isinstance(X, pd.DataFrame):
        return X.to_numpy(object)[0].tolist() if len(X) == 1 else None
    frame = wrap_frame(X)
    return frame.row(0) if isinstance(frame, nw.DataFrame) and len(frame) == 1 else None


def wrap_frame(X: Any) -> Any:
    """Return a data frame or a series as a narwhals object, and anything else unchanged."""
    # narwhals is slow to find out that an array is no frame.
    return (
        X if isinstance(X, np.ndarray) else nw.from_native(X, allow_series=True, pass_through=True)
    )


def check_eager(X: Any) -> None:
    """Raise a ValueError if `X` is a lazy frame, whose shape and values are not computed yet."""
    if not isinstance(X, pd.DataFrame) and isinstance(wrap_frame(X), nw.LazyFrame):
        raise ValueError(f"X is a lazy frame ({type(X).__name__}): collect it first.")


def series_values(series: nw.Series[Any]) -> Column:
    """Return the values of one column."""
    if isinstance(native := series.to_native(), pd.Series):
        return _pandas_values(native)
    if (dtype := series.dtype).is_numeric():
        has_numpy_type = not isinstance(dtype, nw.Int128 | nw.UInt128)
        return (series if has_numpy_type else series.cast(nw.Float64)).to_numpy()
    values = series.to_numpy()
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(dtype.time_zone).array
    if isinstance(dtype, nw.Categorical | nw.Enum):
        return pd.Categorical(values)
    return values if values.ndim == 1 else pd.Series(list(values)).to_numpy()


def _pandas_values(series: pd.Series) -> Column:
    is_plain = isinstance(series.dtype, np.dtype | pd.SparseDtype)
    return series.to_numpy() if is_plain else series.array


def kind_of(column: Column) -> Kind:
    """Say what a column holds, whatever type it is stored in."""
    if column.dtype.kind in "biuf":
        return "numbers"
    if isinstance(column.dtype, pd.CategoricalDtype):
        stored = kind_of(column.categories.array)
        return stored if stored in ("dates", "durations") else "text"
    if column.dtype.kind not in "mM" and pd.isna(column).all():
        return "empty"
    if column.dtype != object:
        return _KIND_OF.get(infer_dtype(column), "text" if column.dtype.kind == "O" else "other")
    values = np.asarray(column)[~pd.isna(column)]
    kind = _KIND_OF.get(inferred := infer_dtype(values), "other")
    is_mixed = inferred in ("mixed", "mixed-integer")
    if is_mixed and not all(
        np.isscalar(value) and not isinstance(value, complex) for value in values
    ):
        return "other"
    return kind


def as_floats(column: Column) -> Array:
    """Return a column of numbers in double precision, with NaN where one is missing."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return column.astype(np.float64, copy=False)
    return pd.Series(column).to_numpy(np.float64, na_value=np.nan)


def as_words(column: Column) -> tuple[list[str], Array]:
    """Return the distinct values as text, and each row's place among them, or -1 if missing.

    Text is never put in a numpy array, where each cell would take the space of the longest.
    """
    if len(column) == 1:  # Hashing has a set-up cost, which a single row would feel.
        cells = np.asarray(column)
        places, values = (np.array([-1]), []) if pd.isna(cells[0]) else (np.array([0]), cells)
    else:
        places, values = pd.factorize(column)
    return [value if type(value) is str else _spell(value) for value in np.asarray(values)], places


def _spell(value: Any) -> str:
    # A missing value turns whole numbers into floats, which must not rename them.
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def unreadable(name: Any, column: Column, advice: str) -> ValueError:
    """Return an error that names a column, shows some of it and gives `advice`."""
    shown = ", ".join(f"{str(value)[:40]!r}" for value in column[~pd.isna(column)][:3])
    return ValueError(f"Column {name!r} holds values such as {shown}: {advice}.")
