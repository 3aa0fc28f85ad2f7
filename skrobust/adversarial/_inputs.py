"""The inputs that a model may be asked about, in the form that `fit` got them."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skrobust._preprocessing._columns import frame_columns
from skrobust._preprocessing._domain import feature_domain
from skrobust._preprocessing._table import EncodedTable
from skrobust._utils._typing import Array


@dataclass(frozen=True)
class Axis:
    """One of the user's columns: a range of numbers, or else a few `choices`."""

    name: Any
    dtype: str
    low: float = 0.0
    high: float = 0.0
    knee: float = 0.0  # If positive, values are spread evenly on the scale of asinh(x / knee).
    choices: list | None = None
    is_category: bool = False

    def at(self, shares: Array) -> Any:
        """Return the values that lie these `shares` of the way along the axis."""
        if self.choices is not None:
            places = (shares * len(self.choices)).astype(int).clip(max=len(self.choices) - 1)
            values = np.array(self.choices, dtype=object)[places].astype(self.dtype)
            return pd.Categorical(values) if self.is_category else values
        ends = np.array([self.low, self.high])
        if self.knee:
            values = self.knee * np.sinh(np.interp(shares, [0, 1], np.arcsinh(ends / self.knee)))
        else:
            values = np.interp(shares, [0, 1], ends)
        values = values.clip(*ends)
        return (values if np.dtype(self.dtype).kind == "f" else values.round()).astype(self.dtype)


@dataclass(frozen=True)
class InputSpace:
    """The product of the columns' ranges."""

    axes: list[Axis]
    library: Any  # The name of the frame's library, or None for an array
    parsed: list  # The names of the columns of dates or written numbers, which have no axis

    @classmethod
    def from_table(cls, table: EncodedTable, knees: Array) -> "InputSpace":
        """Describe the columns of `table`. The net puts those with `knees` on a log scale."""
        encoder, X = table.encoder, table.original
        columns = frame_columns(X)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        library = frame.implementation.value if isinstance(frame, nw.DataFrame) else None
        if columns is None:
            dtype = getattr(X, "dtype", None) or np.asarray(X).dtype
            columns = [(index, np.empty(0, dtype)) for index in range(table.rows.X.shape[1])]
        ranges = enumerate(zip(*feature_domain(table.rows.X, table.rows.weights), strict=True))
        axes, continuous = [], table.standardize.span.numpy() > 0
        for index, (name, column) in enumerate(columns):
            if index in encoder.levels:
                axes.append(_axis_of_levels(name, column, encoder.levels[index].words))
            elif index not in encoder.parsers:
                place, (low, high) = next(ranges)
                dtype = np.dtype(getattr(column.dtype, "numpy_dtype", column.dtype))
                ends = float(low), float(high)
                choices = None if continuous[place] else list(ends)
                kind = dtype.name if dtype.kind in "biuf" else "float64"
                axes.append(Axis(name, kind, *ends, float(knees[place]), choices))
        return cls(axes, library, [columns[index][0] for index in encoder.parsers])

    def at(self, shares: Array) -> Any:
        """Return inputs for points of the unit cube."""
        if self.parsed:
            raise ValueError(
                f"Inputs cannot be suggested for {self.parsed}, which hold dates or numbers as "
                "text: convert them to numbers, and fit again."
            )
        values = {
            axis.name: axis.at(column) for axis, column in zip(self.axes, shares.T, strict=True)
        }
        if self.library is None:
            return np.column_stack(list(values.values()))
        if self.library == "pandas":
            return pd.DataFrame(values)
        plain = {name: np.asarray(column) for name, column in values.items()}
        return nw.from_dict(
            {k: v.tolist() if v.dtype == object else v for k, v in plain.items()},
            backend=self.library,
        ).to_native()


def _axis_of_levels(name: Any, column: Any, words: list[str]) -> Axis:
    """Return the levels that the model knows, as the type that the column held them in."""
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    dtype = column.categories.dtype if is_category else np.dtype(object)
    if dtype.kind in "iuf":
        choices = [float(word) for word in words] or [0.0]
        return Axis(name, np.dtype(dtype.type).name, choices=choices, is_category=True)
    return Axis(name, "object", choices=list(words) or [None], is_category=is_category)
