"""Turns a user's table into a matrix of floats."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from skrobust._preprocessing._columns import (
    Column,
    as_words,
    frame_columns,
    kind_of,
    only_row,
    unreadable,
)
from skrobust._preprocessing._containers import replace_columns, unmask
from skrobust._preprocessing._levels import FEW_LEVELS, Levels
from skrobust._preprocessing._limits import check_shape, check_size, count_incomplete_columns
from skrobust._preprocessing._lookup import LookupPlan
from skrobust._preprocessing._numbers import NumberFormat, infer_number_format
from skrobust._preprocessing._rows import Rows, check_weights
from skrobust._preprocessing._times import (
    Dates,
    Durations,
    cycle_features,
    find_periods,
    infer_date_format,
)
from skrobust._utils._typing import Array

Parser = NumberFormat | Dates | Durations

_PLAIN_NUMBERS = NumberFormat()


class TableEncoder:
    """Passes numbers through, parses dates and written numbers, and looks categories up.

    `read` gives one float for each cell: first the columns of numbers, then those in `parsers`,
    then the codes of those in `levels`. Text that may be codes or measurements is in both.
    `transform` adds the cycles of the dates, and replaces each code by a row of a lookup table.
    """

    parsers: dict[int, Parser]  # By the position of the user's column
    levels: dict[int, Levels]
    cycles: list[tuple[int, float]]  # A column of `read`, and a period in seconds
    tables: list[Array]  # For each of `levels`, with a row for each code

    def __init__(self) -> None:
        self.parsers, self.levels, self.cycles, self.tables = {}, {}, [], []

    @property
    def converted(self) -> list[int]:
        """The positions of the user's columns that did not hold numbers."""
        return sorted(self.parsers.keys() | self.levels.keys())

    def learn(self, X: Any, sample_weight: ArrayLike | None) -> tuple[Array, Array]:
        """Decide how to read each column, from the rows that have weight.

        Return `read(X)`, and the checked weights.
        """
        columns = frame_columns(X)
        if not columns or not len(X):
            values = self.read(X)
            return values, check_weights(sample_weight, len(values))
        weights = check_weights(sample_weight, len(X))
        used = weights > 0
        for index, (name, column) in enumerate(columns):
            parser, levels = learn_column(name, column[used], weights[used])
            if parser is not None:
                self.parsers[index] = parser
            if levels is not None:
                self.levels[index] = levels
        # A row of weight 0 may have any format.
        return self.read(X, validate=False), weights

    def read(self, X: Any, validate: bool = True) -> Array:
        """Return `X` as floats. If `validate`, text in a new format raises a ValueError."""
        cells = None if self.parsers else only_row(X)
        if cells and (row := self._read_plain_row(cells)):
            return np.array([row], dtype=np.float64)
        check_shape(X)
        columns = frame_columns(X)
        if columns is None and self.converted:
            raise ValueError("X must be a data frame, as the model was fitted on text or dates.")
        if not columns or not len(columns[0][1]):  # scikit-learn words the error for no cells.
            return _read_array(X if columns is None else np.empty(X.shape))
        converted = set(self.converted)
        readers = [
            *((index, _PLAIN_NUMBERS) for index in range(len(columns)) if index not in converted),
            *self.parsers.items(),
            *self.levels.items(),
        ]
        matrix = np.array([reader.read(*columns[index], validate) for index, reader in readers]).T
        if np.isinf(matrix).any():
            name = columns[readers[np.isinf(matrix).any(axis=0).argmax()][0]][0]
            raise ValueError(f"Column {name!r} of X contains infinity.")
        return matrix

    def _read_plain_row(self, cells: Sequence[Any]) -> list[float] | None:
        """Read a row of numbers and known levels, or return None if it holds anything else.

        Taking a frame apart by column would cost a single row several times as much.
        """
        numbers = [cell for index, cell in enumerate(cells) if index not in self.levels]
        if not set(map(type, numbers)) <= {float, int, bool} or any(map(math.isinf, numbers)):
            return None
        for index, levels in self.levels.items():
            if type(word := cells[index]) is not str or word not in levels.by_spelling:
                return None
            numbers.append(levels.by_spelling[word])
        return numbers

    def fit_transform(self, rows: Rows, folds: Array, are_grouped: bool) -> tuple[Array, Array]:
        """Learn the tables. Return the encoded rows, and which columns did not come as numbers."""
        n_values = rows.X.shape[1] - len(self.levels)
        n_numbers = n_values - len(self.parsers)
        self.cycles = [
            (place, period)
            for place, parser in enumerate(self.parsers.values(), n_numbers)
            if isinstance(parser, Dates)
            for period in find_periods(rows.X[:, place])
        ]
        codes = list(rows.X[:, n_values:].T.astype(np.intp))
        plan = LookupPlan(
            codes, list(self.levels.values()), [i in self.parsers for i in self.levels]
        )
        others = rows._replace(X=self._join(rows.X, []))
        indicator_count = count_incomplete_columns(others.X)
        check_size(len(rows.y), others.X.shape[1] + plan.n_columns + indicator_count)
        self.tables, blocks = plan.fit(others, folds, are_grouped)
        if not (n_values or any(table.size for table in self.tables)):
            # A model needs some column.
            self.tables[0], blocks[0] = (
                np.zeros((len(self.tables[0]), 1)),
                np.zeros((len(rows.y), 1)),
            )
        X = self._join(rows.X, blocks)
        return X, np.arange(X.shape[1]) >= n_numbers

    def transform(self, X: Array) -> Array:
        """Encode rows that `read` returned."""
        if not (self.levels or self.cycles):
            return X
        added_count = 2 * len(self.cycles) + sum(table.shape[1] - 1 for table in self.tables)
        check_size(len(X), X.shape[1] + added_count)
        codes = X[:, X.shape[1] - len(self.levels) :].T.astype(np.intp)
        pairs = zip(self.tables, codes, strict=True)
        return self._join(X, [table.take(code, axis=0) for table, code in pairs])

    def _join(self, X: Array, blocks: list[Array]) -> Array:
        if not (self.levels or self.cycles):
            return X
        cycles = [cycle_features(X[:, place], period) for place, period in self.cycles]
        return np.concatenate([X[:, : X.shape[1] - len(self.levels)], *cycles, *blocks], axis=1)

    def write(self, X: Any, encoded: Array, changed: Array) -> Any:
        """Return a copy of the user's `X` with the `changed` columns of `encoded`."""
        if (columns := frame_columns(X)) is None:
            return encoded
        numeric = np.delete(np.arange(len(columns)), self.converted)
        moved = np.flatnonzero(changed)
        return replace_columns(X, numeric[moved], encoded[:, moved])


def learn_column(
    name: Any, column: Column, weights: Array, refuse: bool = True
) -> tuple[Parser | None, Levels | None]:
    """Return how to parse a column, and its levels. A column of numbers needs neither."""
    kind = kind_of(column)
    if kind == "other":
        raise unreadable(name, column, "convert it to numbers, text, categories or dates")
    if kind == "dates":
        return Dates.learn(column), None
    if kind != "text":
        return Durations() if kind == "durations" else None, None
    words = as_words(column)[0]
    # A few values that recur lose nothing as levels, and a category is one by the user's word.
    is_few = len(words) <= min(FEW_LEVELS, len(column) / 2)
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    refuse = refuse and not is_category
    if dates := infer_date_format(name, words, refuse):
        return dates, None
    numbers = infer_number_format(name, words, refuse and not is_few)
    if is_few or numbers is None:
        # The levels keep their number format, to check the values that are not among them.
        is_uniform = numbers is not None and not numbers.stray_fraction
        return None, Levels.learn(column, weights, numbers if is_uniform else None)
    has_levels = numbers.may_be_codes or is_category
    return numbers, Levels.learn(column, weights, None) if has_levels else None


def rank_column(column: Column) -> Array:
    """Number a column's distinct values in order, as a fit reads them. No column is refused."""
    if kind_of(column) == "other":
        column = np.array([str(value) for value in column], dtype=object)
    parser, levels = learn_column("", column, np.ones(len(column)), refuse=False)
    values = (parser or levels or _PLAIN_NUMBERS).read("", column, validate=False)
    return np.unique(values, return_inverse=True)[1]


def _read_array(X: Any) -> Array:
    # scikit-learn's check takes longer than the prediction of a row, so a sound array skips it.
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
    if is_matrix and not np.isinf(floats := X.astype(np.float64, copy=False)).any():
        return floats
    X = check_array(
        unmask(X),
        accept_sparse="csr",
        dtype=np.float64,
        ensure_all_finite="allow-nan",
        input_name="X",
    )
    return X.toarray() if sparse.issparse(X) else X
