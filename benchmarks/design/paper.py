"""An experiment in the manner of Imaizumi's. The functions and settings are ours."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsRegressor

from benchmarks._data import Curve, draw
from benchmarks._figures import log_rows, panels, trend
from benchmarks._measure import Record, Settings, assess
from benchmarks._tables import Table

TABLES = [
    Table(
        "Largest error on 10,000 points. All but the default are 3 x 40 ReLU nets, with radius 1/8 "
        "if adversarial, and three nearest neighbours if preprocessed.",
        ["data", "noise", "rows"],
        ["largest"],
        "method",
    )
]
_CURVES = [
    Curve("1 feature", lambda X: 0.3 * np.sin(4 * np.pi * X[:, 0]) + 0.5 - X[:, 0], 1),
    Curve("2 features", lambda X: np.sin(4 * np.pi * X[:, 0]) + np.cos(2 * np.pi * X[:, 1]), 2),
    Curve("7 features", lambda X: np.sin(X[:, :4].sum(1)) + X[:, 4] * np.exp(X[:, 5] - X[:, 6]), 7),
]
_NET = {"depth": 3, "width": 40, "activation": "relu"}
_METHODS = {
    "least squares": {**_NET, "preprocessor": None, "epsilon": 0},
    "ordinary adversarial": {**_NET, "preprocessor": None, "epsilon": 1 / 8},
    "preprocessed adversarial": {**_NET, "preprocessor": KNeighborsRegressor(3), "epsilon": 1 / 8},
    "default": {},
}


def run(settings: Settings) -> Iterator[Record]:
    curves, noises = settings.each(_CURVES), settings.each([0.1, 1.0])
    sizes = settings.sizes(400, 1600)
    for seed, curve, noise, n_rows in product(settings.seeds(1), curves, noises, sizes):
        task = draw(curve, n_rows, seed, noise)
        labels = {"data": curve.name, "noise": noise, "rows": n_rows, "seed": seed}
        for method, params in _METHODS.items():
            yield {**labels, "method": method, **assess(settings.adversarial(seed, **params), task)}


def draw_figure(records: pd.DataFrame) -> Figure:
    cells = records.groupby(["data", "noise"], sort=False)
    shape = records["data"].nunique(), records["noise"].nunique()
    figure, _ = panels(*shape, (9, 7.5), sharex=True, sharey="row")
    for ax, ((name, noise), cell) in zip(figure.axes, cells, strict=False):
        for method, group in cell.groupby("method", sort=False):
            trend(ax, group, "rows", "largest", label=method)
        log_rows(ax, records["rows"])
        ax.set_title(f"{name}, noise {noise:g}", fontsize="medium")
    figure.supxlabel("Training rows", fontsize="medium")
    figure.supylabel("Largest error", fontsize="medium")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)
    return figure
