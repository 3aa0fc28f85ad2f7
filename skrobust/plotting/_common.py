"""What the displays share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline

from skrobust._utils._typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KEPT: dict[str, Any] = {"color": "0.35", "alpha": 0.55, "s": 12, "linewidths": 0}
_FLAGGED: dict[str, Any] = {"color": "C3", "alpha": 0.8, "s": 18, "linewidths": 0}
LEGEND: dict[str, Any] = {"loc": "best", "fontsize": "small", "framealpha": 0.7}


def get_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("skrobust.plotting needs matplotlib: pip install matplotlib.") from error
    return pyplot.subplots(layout="constrained")[1]


def plain_text(text: object) -> str:
    """Keep matplotlib from reading "$" as mathematics, or a leading "_" as "hide this label"."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def padded_limits(values: Array, margin: float = 0.05) -> tuple[float, float]:
    padding = margin * (np.ptp(values) or np.abs(values).max() or 1)
    return values.min() - padding, values.max() + padding


def scatter_rows(ax: Axes, x: Array, y: Array, outliers: Array | None, label: str) -> None:
    """Draw rows. Those beyond a fixed limit become triangles that point to where they are."""
    flagged = np.zeros(len(x), dtype=bool) if outliers is None else outliers
    at_x = x.clip(*ax.get_xlim())
    at_y = y if ax.get_autoscaley_on() else y.clip(*ax.get_ylim())
    markers = np.select([y > at_y, y < at_y, x > at_x, x < at_x], list("^v><"), "o")
    for rows, style, name in (~flagged, _KEPT, label), (flagged, _FLAGGED, "Flagged"):
        for index, marker in enumerate(sorted(set(markers[rows]), key="o^v><".index)):
            part = rows & (markers == marker)
            dots = ax.scatter(at_x[part], at_y[part], marker=marker, clip_on=marker == "o", **style)
            if marker != "o":
                dots.set_sizes([45])
            if index == 0:  # One entry in the legend, which is a dot if there are any.
                dots.set_label(f"{name} ({rows.sum():,})")


def last_step(estimator: Any, X: Any, needs: str = "predict") -> tuple[Any, Any]:
    """Return the regressor at the end of any pipelines, and `X` as it receives it."""
    while isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        estimator = estimator[-1]
    if not hasattr(estimator, needs):
        raise ValueError(f"This plot needs {needs}, which {type(estimator).__name__} lacks.")
    return estimator, X
