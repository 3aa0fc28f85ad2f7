"""The fitted function along one feature."""

from __future__ import annotations

from collections import Counter
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike

from skrobust._preprocessing._columns import check_eager
from skrobust._preprocessing._containers import column_names, numeric_columns, replace_columns
from skrobust._preprocessing._domain import feature_domain
from skrobust._preprocessing._target import check_target
from skrobust._utils._robust import residual_scale
from skrobust._utils._typing import Array
from skrobust._utils._validation import check_number, check_option
from skrobust.plotting._common import (
    LEGEND,
    get_axes,
    last_step,
    padded_limits,
    plain_text,
    scatter_rows,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULT_LEVELS = {"interval": 0.9, "band": 0.95}


class SliceDisplay:
    """The fitted function along one feature, with its uncertainty and the data.

    Rows that are off the scale show as triangles at its edge. Create it with
    :meth:`from_estimator`.

    Parameters
    ----------
    grid, y_pred : array-like of shape (n_points,)
        Values of the feature, and the predictions there.
    ends : array-like of shape (n_points, 2), default=None
        The lower and upper ends of the region to shade.
    points : array-like of shape (n_samples, 2), default=None
        The feature and the target of the rows to show.
    outliers : array-like of bool of shape (n_samples,), default=None
        Which of those rows to mark.
    feature_name, target_name, ends_name : str
        The labels of the two axes and of the shaded region.

    Attributes
    ----------
    line_ : matplotlib.lines.Line2D
        The fitted curve.
    ax_ : matplotlib.axes.Axes
        The axes that were drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from skrobust import LTypeRegressor
    >>> from skrobust.datasets import make_smooth
    >>> from skrobust.plotting import SliceDisplay
    >>> X, y = make_smooth(200, random_state=0)
    >>> model = LTypeRegressor(random_state=0).fit(X, y)
    >>> SliceDisplay.from_estimator(model, X, y, feature=1).ends.shape
    (300, 2)
    """

    def __init__(
        self,
        *,
        grid: ArrayLike,
        y_pred: ArrayLike,
        ends: ArrayLike | None = None,
        points: ArrayLike | None = None,
        outliers: ArrayLike | None = None,
        feature_name: str = "Feature",
        target_name: str = "Target",
        ends_name: str = "Uncertainty",
    ) -> None:
        self.grid, self.y_pred = np.asarray(grid), np.asarray(y_pred)
        self.ends = None if ends is None else np.asarray(ends)
        self.points = None if points is None else np.asarray(points)
        self.outliers = None if outliers is None else np.asarray(outliers, dtype=bool)
        self.feature_name, self.target_name, self.ends_name = feature_name, target_name, ends_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        feature: int | str | None = None,
        kind: str | None = "interval",
        confidence_level: float | None = None,
        grid_resolution: int = 300,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the predictions as one feature crosses its range and the others stay typical.

        Parameters
        ----------
        estimator : estimator
            A fitted regressor or pipeline.
        X : array-like or data frame of shape (n_samples, n_features)
            Raw features. The other columns are held at their median if they are numeric, and
            otherwise at their most common value.
        y : array-like of shape (n_samples,), default=None
            If given, the rows are drawn, each at its own residual from the curve. With one
            feature, that is the data as it is. Rows that the estimator flags are marked.
        feature : int or str, default=None
            The position or the name of a numeric column. By default, the first such column.
        kind : {"interval", "band"} or None, default="interval"
            Whether to shade `predict_interval`, `predict_band` or nothing.
        confidence_level : float, default=None
            By default, 0.9 for an interval and 0.95 for a band.
        grid_resolution : int, default=300
            The number of points on the curve.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : SliceDisplay
        """
        check_option(kind, "kind", [*_DEFAULT_LEVELS, None])
        check_number(grid_resolution, "grid_resolution", Integral)
        position, feature_name, values = _find_feature(X, feature)
        shown: dict[str, Any] = {"feature_name": feature_name}
        usual = present = ~np.isnan(values)
        if y is not None:
            targets = check_target(y, values)
            on_slice = estimator.predict(_slice_rows(X, position, values[present]))
            residuals = (targets - estimator.predict(X))[present]
            shown["points"] = np.column_stack([values[present], on_slice + residuals])
            name = getattr(y, "name", None) or "Target"
            shown["target_name"] = f"{name}" + ", other features held fixed" * (np.shape(X)[1] > 1)
            final, inputs = last_step(estimator, X)
            if hasattr(final, "predict_inlier_proba"):
                flagged = final.predict_inlier_proba(inputs, targets) < 0.5
                shown["outliers"] = flagged[present]
                usual = present & (~flagged | flagged[present].all())
        low, high = feature_domain(values[usual, None])
        grid = np.linspace(low[0], high[0], grid_resolution)
        rows = _slice_rows(X, position, grid)
        if kind is not None:
            level = _DEFAULT_LEVELS[kind] if confidence_level is None else confidence_level
            final, inputs = last_step(estimator, rows, needs=f"predict_{kind}")
            shown["ends"] = getattr(final, f"predict_{kind}")(inputs, confidence_level=level)
            shown["ends_name"] = f"{100 * level:g}% {kind}"
        return cls(grid=grid, y_pred=estimator.predict(rows), **shown).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        (self.line_,) = ax.plot(self.grid, self.y_pred, label="Prediction", zorder=3)
        low, high = padded_limits(self._heights_in_view(), margin=0.12)
        ax.set(xlim=padded_limits(self.grid, margin=0.02), ylim=(low, high))
        if self.ends is not None:
            lower, upper = self.ends.clip(low, high).T  # An infinite interval fills the view.
            color, label = self.line_.get_color(), plain_text(self.ends_name)
            ax.fill_between(self.grid, lower, upper, color=color, alpha=0.25, lw=0, label=label)
        if self.points is not None:
            x, y = self.points.T
            scatter_rows(ax, x, y, self.outliers, "Data" if self.outliers is None else "Kept")
        ax.set(xlabel=plain_text(self.feature_name), ylabel=plain_text(self.target_name))
        ax.legend(**LEGEND)
        return self

    def _heights_in_view(self) -> Array:
        """Return the curve, its ends, and the targets that are neither flagged nor wild."""
        heights = [self.y_pred]
        if self.ends is not None:
            heights.append(self.ends[np.isfinite(self.ends)])
        if self.points is not None:
            x, y = self.points.T
            errors = np.abs(y - np.interp(x, self.grid, self.y_pred))
            wild = errors > max(10 * residual_scale(errors), np.ptp(self.y_pred))
            heights.append(y[~(wild if self.outliers is None else self.outliers)])
        return np.concatenate(heights)


def _find_feature(X: Any, feature: int | str | None) -> tuple[int, str, Array]:
    """Return the position, the name and the values of a numeric column."""
    check_eager(X)
    if len(np.shape(X)) != 2:
        raise ValueError(f"X must have rows and columns, got the shape {np.shape(X)}.")
    positions, values = numeric_columns(X)
    names = column_names(X) or [f"x{index}" for index in range(np.shape(X)[1])]
    for position, column in zip(positions.tolist(), values.T, strict=True):
        key = names[position] if isinstance(feature, str) else position
        if feature in (key, None) and not np.isnan(column).all():
            return position, str(names[position]), column
    raise ValueError(
        f"feature must be the name or position of a column that holds numbers, got {feature!r}."
    )


def _slice_rows(X: Any, position: int, values: Array) -> Any:
    """Return a typical row for each of `values`, with that value in the column at `position`."""
    positions, numbers = numeric_columns(X)
    numeric = dict(zip(positions.tolist(), numbers.T, strict=True))

    def typical(index: int, column: Array) -> Array:
        """Repeat the number of a row that holds the typical value, so its type is kept."""
        if index in numeric:  # NaN sorts last.
            row = numeric[index].argsort()[np.isfinite(numeric[index]).sum() // 2]
        else:
            texts = [str(value) for value in column.tolist()]
            counts = Counter(texts)
            row = texts.index(max(sorted(counts), key=counts.__getitem__))
        return np.full(len(values), row)

    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        columns = [
            series[typical(i, series.to_numpy())] for i, series in enumerate(frame.iter_columns())
        ]
        rows = columns[0].to_frame().with_columns(columns[1:]).to_native()
    else:
        table = np.asarray(X, dtype=np.float64 if len(numeric) == np.shape(X)[1] else object)
        rows = np.column_stack([column[typical(i, column)] for i, column in enumerate(table.T)])
    return replace_columns(rows, np.array([position]), values[:, None])
