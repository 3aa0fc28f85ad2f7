"""Error against the radius of an attack."""

from __future__ import annotations

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skrobust._preprocessing._columns import check_eager
from skrobust._preprocessing._target import check_target
from skrobust._utils._typing import Array
from skrobust._utils._validation import check_number
from skrobust.plotting._common import (
    LEGEND,
    get_axes,
    last_step,
    plain_text,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class AttackDisplay:
    """The mean absolute error when each row moves to its worst point, against the radius.

    An attack may miss the worst point, so its curve is an estimate from below. The true worst
    case lies between it and the proven bound. Create it with :meth:`from_estimator`.

    Parameters
    ----------
    epsilons : array-like of shape (n_radii,)
        The radii, as shares of each feature's training range.
    errors : array-like of shape (n_radii,)
        The error that the attack reached at each.
    bounds : array-like of shape (n_radii,), default=None
        The error that no attack can exceed.
    name : str, default=None
        The estimator's name in the legend.

    Attributes
    ----------
    line_ : matplotlib.lines.Line2D
        The attack's curve.
    ax_ : matplotlib.axes.Axes
        The axes that were drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from skrobust import LTypeRegressor
    >>> from skrobust.datasets import make_smooth
    >>> from skrobust.plotting import AttackDisplay
    >>> X, y = make_smooth(200, random_state=0)
    >>> model = LTypeRegressor(random_state=0).fit(X, y)
    >>> display = AttackDisplay.from_estimator(model, X[:10], y[:10], bounds=True)
    >>> bool(display.errors[-1] <= display.bounds[-1])
    True
    """

    def __init__(
        self,
        *,
        epsilons: ArrayLike,
        errors: ArrayLike,
        bounds: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        self.epsilons, self.errors = np.asarray(epsilons), np.asarray(errors)
        self.bounds = None if bounds is None else np.asarray(bounds)
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        epsilons: ArrayLike = (0, 0.01, 0.02, 0.03, 0.04, 0.05),
        bounds: bool = False,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Attack some rows at each radius, and plot the error.

        Parameters
        ----------
        estimator : estimator
            A fitted skrobust regressor, or a pipeline that ends in one. In a pipeline, the
            features that move are those that the last step receives.
        X : array-like or data frame of shape (n_samples, n_features)
            The rows to attack. A few hundred are enough.
        y : array-like of shape (n_samples,)
            Their clean targets, which stay put as the rows move.
        epsilons : array-like of shape (n_radii,), default=(0, 0.01, 0.02, 0.03, 0.04, 0.05)
            The radii of the L∞ balls, as shares of each feature's training range.
        bounds : bool, default=False
            Whether to add the error that `predict_bounds` proves no attack can exceed.
        name : str, default=None
            The estimator's name in the legend, to tell several on one axes apart.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : AttackDisplay
        """
        check_eager(X)
        radii = np.unique(np.asarray(epsilons, dtype=np.float64))
        check_number(radii.size, "The number of epsilons", Integral)
        for radius in radii.tolist():
            check_number(radius, "Each of epsilons", Real, zero=True)
        final, inputs = last_step(estimator, X, needs="attack")
        targets = check_target(y, inputs)

        def worst_errors(ends: ArrayLike) -> Array:
            return np.abs(np.asarray(ends) - targets).max(axis=1)

        found = [[final.predict(rows) for rows in final.attack(inputs, r)] for r in radii]
        # A point that was found in a small ball is in every larger one too.
        errors = np.maximum.accumulate(worst_errors(found)).mean(axis=1)
        proven = None
        if bounds:
            proven = worst_errors([final.predict_bounds(inputs, r).T for r in radii]).mean(axis=1)
        return cls(epsilons=radii, errors=errors, bounds=proven, name=name).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        prefix = "" if self.name is None else f"{plain_text(self.name)}: "
        (self.line_,) = ax.plot(self.epsilons, self.errors, "o-", label=f"{prefix}attack")
        if self.bounds is not None:
            color = self.line_.get_color()
            ax.plot(self.epsilons, self.bounds, "--", color=color, label=f"{prefix}proven bound")
            ax.fill_between(self.epsilons, self.errors, self.bounds, color=color, alpha=0.15, lw=0)
        ax.update_datalim([(0, 0)])
        ax.autoscale_view()
        ax.xaxis.set_major_formatter(lambda radius, _: f"{100 * radius:g}%")
        ax.set(
            xlabel="Radius, as a share of each feature's range",
            ylabel="Mean absolute error at the worst point",
        )
        ax.legend(**LEGEND)
        return self
