"""How LTypeRegressor's error and flags change as more rows go wrong, and under heavy tails."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_fscore_support

from benchmarks._data import SMOOTH, draw
from benchmarks._figures import panels, trend
from benchmarks._measure import Record, Settings, assess
from benchmarks._tables import Table
from skrobust.datasets import CORRUPTIONS, corrupt

TABLES = [
    Table(
        "Error over that of a fit to the clean rows alone, by the percentage of 500 rows spoiled.",
        ["corruption"],
        ["ratio"],
        "percent",
    ),
    Table("Precision of `outliers_`.", ["corruption"], ["precision"], "percent"),
    Table("Recall of `outliers_`.", ["corruption"], ["recall"], "percent"),
    Table(
        "Error over that under Gaussian noise of the same scale, and the share of rows flagged.",
        ["noise"],
        ["ratio", "flagged"],
    ),
]
_NOISES = {"Gaussian": None, "Cauchy": 1, "Student-t, 2 degrees": 2, "Student-t, 4 degrees": 4}


def run(settings: Settings) -> Iterator[Record]:
    n_rows = settings.size(500)
    for seed in settings.seeds(1):
        model, gaussian = settings.ltype(seed), None
        for noise, degrees in settings.each(list(_NOISES.items()), quick=2):
            rmse = assess(model, draw(SMOOTH, n_rows, seed, degrees=degrees))["rmse"]
            gaussian = gaussian or rmse
            found = {"rmse": rmse, "ratio": rmse / gaussian, "flagged": model.outliers_.mean()}
            yield {"noise": noise, "seed": seed, **found}
        yield from _corrupted(settings, n_rows, seed)


def _corrupted(settings: Settings, n_rows: int, seed: int) -> Iterator[Record]:
    task, model = draw(SMOOTH, n_rows, seed), settings.ltype(seed)
    for percent in settings.each([0, 10, 20, 30, 40, 45], quick=2):
        # A seed picks the same rows for every kind, so one reference fit serves them all.
        spoiled = corrupt(task.X, task.y, share=percent / 100, random_state=seed)[2]
        clean = task._replace(X=task.X[~spoiled], y=task.y[~spoiled])
        rmse = reference = assess(model, clean)["rmse"]
        for kind in settings.each(CORRUPTIONS, quick=2):
            found = {}
            if percent:
                rmse = assess(model, task.corrupted(kind, percent / 100))["rmse"]
                precision, recall, *_ = precision_recall_fscore_support(
                    spoiled, model.outliers_, average="binary", zero_division=np.nan
                )
                found = {"precision": precision, "recall": recall}
            found |= {"rmse": rmse, "ratio": rmse / reference}
            yield {"corruption": kind, "percent": percent, "seed": seed, **found}


def draw_figure(records: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 3, (11, 3.6), sharex=True)
    records = records.reindex(columns=["corruption", "percent", "ratio", "precision", "recall"])
    for kind, group in records.groupby("corruption", sort=False):
        for ax, field in zip(axes, ["ratio", "precision", "recall"], strict=True):
            trend(ax, group, "percent", field, label=kind if field == "ratio" else None)
    axes[0].set_yscale("log", base=2)
    axes[0].yaxis.set_major_formatter("{x:g}×")
    axes[0].set_title("Error over a fit to the clean rows alone")
    axes[1].set(title="Precision of the flags", ylim=(-0.03, 1.03))
    axes[2].set(title="Recall of the flags", ylim=(-0.03, 1.03))
    figure.supxlabel("Percentage of rows spoiled", fontsize="medium")
    figure.legend(loc="outside right center", frameon=False)
    return figure
