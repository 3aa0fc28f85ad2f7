"""What the figures share."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator


def panels(n_rows: int, n_columns: int, size: tuple[float, float], **shared: Any) -> Any:
    """Return a figure and its axes."""
    figure = Figure(size, layout="constrained")
    axes = figure.subplots(n_rows, n_columns, **shared)
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def trend(ax: Axes, records: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """Draw the mean over seeds, and shade their range."""
    summary = records.groupby(x)[y].agg(["mean", "min", "max"])
    (line,) = ax.plot(summary["mean"], marker="o", markersize=4, **style)
    color = line.get_color()
    ax.fill_between(summary.index, summary["min"], summary["max"], color=color, alpha=0.13, lw=0)


def log_rows(ax: Axes, n_rows: pd.Series) -> None:
    """Make both scales logarithmic, with a tick at each number of rows."""
    ax.set(xscale="log", yscale="log")
    ax.set_xticks(n_rows.unique(), [f"{count:,}" for count in n_rows.unique()])
    ax.set_xticks([], minor=True)
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set_yticks([], minor=True)


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
    print(f"Wrote {path}")
