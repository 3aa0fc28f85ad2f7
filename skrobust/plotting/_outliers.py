"""Residuals, with the flagged rows marked."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skrobust._preprocessing._target import check_target
from skrobust.plotting._common import (
    LEGEND,
    get_axes,
    last_step,
    padded_limits,
    scatter_rows,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class OutlierDisplay:
    """Residuals against predictions, with the flagged rows marked.

    The residual axis is linear over the rows that are kept and logarithmic beyond them, so a
    wild target does not flatten the rest. Create it with :meth:`from_estimator`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The targets and their predictions.
    outliers : array-like of bool of shape (n_samples,)
        The rows to mark.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes that were drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from skrobust import LTypeRegressor
    >>> from skrobust.datasets import corrupt, make_smooth
    >>> from skrobust.plotting import OutlierDisplay
    >>> X, y, _ = corrupt(*make_smooth(200, random_state=0), kind="sentinel", random_state=0)
    >>> model = LTypeRegressor(random_state=0).fit(X, y)
    >>> display = OutlierDisplay.from_estimator(model, X, y)
    >>> bool(display.outliers[y == -999].all())
    True
    """

    def __init__(self, *, y_true: ArrayLike, y_pred: ArrayLike, outliers: ArrayLike) -> None:
        self.y_true, self.y_pred = np.asarray(y_true), np.asarray(y_pred)
        self.outliers = np.asarray(outliers, dtype=bool)

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None
    ) -> Self:
        """Judge some rows, and plot their residuals.

        Parameters
        ----------
        estimator : estimator
            A fitted `LTypeRegressor`, or a pipeline that ends in one.
        X : array-like or data frame of shape (n_samples, n_features)
            Raw features, of training rows or of new ones.
        y : array-like of shape (n_samples,)
            The targets to judge.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : OutlierDisplay
        """
        final, inputs = last_step(estimator, X, needs="predict_inlier_proba")
        outliers = final.predict_inlier_proba(inputs, y) < 0.5
        y_pred = final.predict(inputs)
        return cls(y_true=check_target(y, y_pred), y_pred=y_pred, outliers=outliers).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        residuals = self.y_true - self.y_pred
        kept = ~self.outliers | self.outliers.all()
        reach = np.quantile(np.abs(residuals[kept]), 0.99) or 1.0
        # The scale's ticks are powers of ten, so its linear part ends at one.
        linear = 10 ** np.round(np.log10(reach) + 0.2)
        ax.set_yscale("symlog", linthresh=linear, linscale=2.5)
        ax.yaxis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))
        ax.axhspan(-linear, linear, color="C0", alpha=0.08, linewidth=0)
        ax.axhline(0, color="C0", linewidth=1)
        ax.set_xlim(padded_limits(self.y_pred[kept]))
        scatter_rows(ax, self.y_pred, residuals, self.outliers, "Kept")
        ax.set(xlabel="Prediction", ylabel="Residual (logarithmic outside the shade)")
        ax.legend(**LEGEND)
        return self
