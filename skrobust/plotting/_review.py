"""The most suspect rows of a table, as a map of their cells."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skrobust._utils._typing import Seed
from skrobust._utils._validation import check_number
from skrobust.inspection._examine import examine
from skrobust.plotting._common import get_axes, plain_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_USUAL, _EXTREME = 2.0, 20.0  # In deviations: where the colour starts to show, and is full
_LONGEST_LABEL = 24


class ReviewDisplay:
    """The most suspect rows of a table, as a map of their cells.

    A cell is red if it is higher than the rest of its row suggests, blue if it is lower, and grey
    if it is missing. The cell to blame is framed in each row.
    Create it with :meth:`from_data`.

    Parameters
    ----------
    values, deviations : array-like of shape (n_rows, n_columns)
        The cells, and how far each lies from what is expected, in sizes of the noise.
    blamed : array-like of int of shape (n_rows,)
        The position of the cell to blame in each row.
    row_labels, column_labels : sequence
        The names to show.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes that were drawn on.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from skrobust.datasets import make_smooth
    >>> from skrobust.plotting import ReviewDisplay
    >>> X, y = make_smooth(200, random_state=0)
    >>> y[7] += 100
    >>> ReviewDisplay.from_data(X, y, n_rows=5, random_state=0).row_labels[0]
    7
    """

    def __init__(
        self,
        *,
        values: ArrayLike,
        deviations: ArrayLike,
        blamed: ArrayLike,
        row_labels: Sequence[Any],
        column_labels: Sequence[Any],
    ) -> None:
        self.values, self.deviations = np.asarray(values), np.asarray(deviations)
        self.blamed = np.asarray(blamed)
        self.row_labels, self.column_labels = list(row_labels), list(column_labels)

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: ArrayLike,
        *,
        n_rows: int = 15,
        n_columns: int = 10,
        estimator: Any = None,
        groups: ArrayLike | None = None,
        random_state: Seed = None,
        ax: Axes | None = None,
    ) -> Self:
        """Review a table, and draw the rows that come first.

        Parameters
        ----------
        X, y : array-like or data frame
            The table, as for :func:`~skrobust.inspection.review`.
        n_rows, n_columns : int, default=15 and 10
            The most to show. The columns that are blamed most often in those rows are kept.
        estimator, groups, random_state : default=None
            As for :func:`~skrobust.inspection.review`.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : ReviewDisplay
        """
        check_number(n_rows, "n_rows", Integral)
        check_number(n_columns, "n_columns", Integral)
        findings = examine(X, y, estimator, groups, random_state, verbose=0)
        top = findings.order[:n_rows]
        rows = findings.positions[top]
        deviations, blamed = findings.verdict.deviations[rows], findings.blamed[rows]
        n_blamed = np.bincount(blamed, minlength=len(findings.names))
        by_interest = np.lexsort([-np.nansum(np.abs(deviations), axis=0), -n_blamed])
        shown = np.sort(by_interest[:n_columns])
        return cls(
            values=findings.values[rows][:, shown],
            deviations=deviations[:, shown],
            blamed=np.where(np.isin(blamed, shown), np.searchsorted(shown, blamed), -1),
            row_labels=(X.index[top] if isinstance(X, pd.DataFrame) else top).tolist(),
            column_labels=[findings.names[index] for index in shown],
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.ax_ = ax = get_axes(ax)
        self.figure_ = ax.figure
        from matplotlib import colors, patches

        scale = colors.SymLogNorm(_USUAL, linscale=0.1, vmin=-_EXTREME, vmax=_EXTREME)
        ax.set_facecolor("0.8")
        image = ax.imshow(self.deviations, cmap="RdBu_r", norm=scale, aspect="auto")
        ticks = [-_EXTREME, -5, 0, 5, _EXTREME]
        ax.figure.colorbar(image, ax=ax, ticks=ticks, format="%g", label="Deviations from expected")
        for (row, column), value in np.ndenumerate(self.values):
            if not np.isnan(value):
                colour = "white" if abs(self.deviations[row, column]) > _EXTREME / 3 else "black"
                ax.text(column, row, f"{value:.4g}", ha="center", va="center", size=7, c=colour)
        for row in np.flatnonzero(self.blamed >= 0).tolist():
            corner = self.blamed[row] - 0.5, row - 0.5
            ax.add_patch(patches.Rectangle(corner, 1, 1, fill=False, linewidth=1.5, clip_on=False))
        ax.set_xticks(*_ticks(self.column_labels), rotation=40, ha="right")
        ax.set_yticks(*_ticks(self.row_labels))
        return self


def _ticks(labels: list[Any]) -> tuple[range, list[str]]:
    return range(len(labels)), [plain_text(str(label)[:_LONGEST_LABEL]) for label in labels]
