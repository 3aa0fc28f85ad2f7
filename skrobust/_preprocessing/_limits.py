"""The size limits of a table, which are checked before it is converted or made dense."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from torch import Tensor

from skrobust._preprocessing._columns import check_eager, iterate_columns
from skrobust._preprocessing._containers import unmask

MAX_COLUMN_COUNT = 5000
MAX_CELL_COUNT = 10**9


def check_size(row_count: int, column_count: int) -> None:
    """Raise a ValueError if a float matrix of this shape is past the limits."""
    if column_count > MAX_COLUMN_COUNT or row_count * column_count > MAX_CELL_COUNT:
        raise ValueError(
            f"X has {row_count} rows and {column_count} encoded columns, counting any "
            f"missing-value indicators. The limit is {MAX_COLUMN_COUNT} columns and "
            f"{MAX_CELL_COUNT:,} cells in one call."
        )


def check_shape(X: Any, count_indicators: bool = False) -> None:
    """Apply `check_size` to an array, sparse matrix or frame, with no copy of more than a column.

    If `count_indicators`, a column with a missing value counts twice, as it does in a fit.
    """
    check_eager(X)
    if len(getattr(X, "shape", ())) == 2:
        row_count, column_count = X.shape
        check_size(row_count, column_count)
        if count_indicators:
            check_size(row_count, column_count + count_incomplete_columns(X))


def count_incomplete_columns(X: Any) -> int:
    """Return the number of columns of `X` that have a missing value."""
    if sparse.issparse(X):
        cells = X.tocoo()
        return np.unique(cells.col[np.isnan(cells.data)]).size
    columns = enumerate(X.T) if isinstance(X, np.ndarray | Tensor) else iterate_columns(X)
    return sum(bool(pd.isna(unmask(column)).any()) for _, column in columns)
