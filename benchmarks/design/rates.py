"""Chen's claims: the ℓ risk falls at the minimax rate, and irrelevant features cost little.

The minimax rate is for the hardest function of a class, so any one function may beat it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks._data import COMPOSED, Curve, Task, draw
from benchmarks._figures import log_rows, panels, trend
from benchmarks._measure import Record, Settings, assess
from benchmarks._tables import Table
from skrobust._utils._typing import Array
from skrobust.metrics import ell_risk
from skrobust.theory import composed_rate, holder_rate

_NOISE = 0.1
_SMOOTHNESS = 1.5


def _weierstrass(X: Array) -> Array:
    """Sum waves whose amplitudes decay just fast enough for `_SMOOTHNESS`, at every point."""
    octaves = np.arange(12)
    return np.sin(2 * np.pi * 2**octaves * X + octaves) @ 2 ** (-_SMOOTHNESS * octaves)


_RATES = {
    Curve("Hölder", _weierstrass, 1): partial(holder_rate, smoothness=_SMOOTHNESS, n_features=1),
    # Polynomials, a square root, then an analytic function. The root alone sets the rate.
    COMPOSED: partial(composed_rate, smoothness=[10, 0.5, 10], n_inputs=[3, 1, 2]),
}


def _slope(records: pd.DataFrame, field: str) -> float:
    log_n, log_risk = np.log(records["rows"]), np.log(records[field])
    return log_n.cov(log_risk) / log_n.var() if log_n.nunique() > 1 else np.nan


def _growing(records: pd.DataFrame) -> pd.DataFrame:
    return records.dropna(subset="minimax")


def _slopes(records: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (*labels, _slope(group, "ell_risk"), _slope(group, "minimax"))
            for labels, group in _growing(records).groupby(["data", "seed"], sort=False)
        ],
        columns=["data", "seed", "fitted", "minimax"],
    )


TABLES = [
    Table("ℓ risk by the number of rows.", ["data"], ["ell_risk"], "rows", prepare=_growing),
    Table("Slope of log risk against log rows.", ["data"], ["fitted", "minimax"], prepare=_slopes),
    Table(
        "Error on the composed function from 1,000 rows, as irrelevant features join its five.",
        ["irrelevant"],
        ["ell_risk", "rmse"],
    ),
]


def _risks(settings: Settings, task: Task) -> Record:
    model = settings.ltype(task.seed)
    errors = assess(model, task)
    risk = ell_risk(task.y_test, model.predict(task.X_test), sigma=_NOISE)
    return {"data": task.name, "seed": task.seed, "rows": len(task.y), "ell_risk": risk, **errors}


def run(settings: Settings) -> Iterator[Record]:
    for seed in settings.seeds(2):
        for curve, rate in _RATES.items():
            for n_rows in settings.sizes(250, 500, 1000, 2000, 4000):
                task = draw(curve, n_rows, seed, _NOISE)
                yield {**_risks(settings, task), "minimax": rate(n_rows)}
        for n_extra in settings.each([0, 10, 50], quick=2):
            curve = COMPOSED._replace(n_features=COMPOSED.n_features + n_extra)
            task = draw(curve, settings.size(1000), seed, _NOISE)
            yield {**_risks(settings, task), "irrelevant": n_extra}


def draw_figure(records: pd.DataFrame) -> Figure:
    figure, (left, right) = panels(1, 2, (10, 3.8))
    for index, (name, group) in enumerate(_growing(records).groupby("data", sort=False)):
        label = f"{name}: fitted slope {_slope(group, 'ell_risk'):.2f}"
        trend(left, group, "rows", "ell_risk", color=f"C{index}", label=label)
        # The rate holds up to a constant, so its line starts at the first measured risk.
        means = group.groupby("rows")[["ell_risk", "minimax"]].mean()
        line = means["minimax"] * (means["ell_risk"] / means["minimax"]).iloc[0]
        label = f"{name}: minimax slope {_slope(group, 'minimax'):.2f}"
        left.plot(line, "--", color=f"C{index}", label=label)
    log_rows(left, _growing(records)["rows"])
    left.set(xlabel="Training rows", ylabel="ℓ risk")
    figure.legend(loc="outside upper left", ncols=2, frameon=False)
    if "irrelevant" in records:
        trend(right, records, "irrelevant", "ell_risk", color="C1")
    right.set(xlabel="Irrelevant features of the composed function", ylabel="ℓ risk", ylim=0)
    return figure
