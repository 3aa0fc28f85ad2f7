"""LTypeRegressor on a few dozen rows, against BoTorch's robust Gaussian process."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from benchmarks._data import SMOOTH, Curve, Task, draw
from benchmarks._leads import Leads, LeadsByData
from benchmarks._measure import LTYPE, Record, Settings, compare
from benchmarks.rivals.classic import svr
from benchmarks.rivals.processes import RelevancePursuit, gaussian_process

TABLES = [
    Leads("The lead in RMSE against the true function.", "rmse", LTYPE),
    LeadsByData("The same, curve by curve.", "rmse", LTYPE),
]
_CURVES = [
    Curve("damped wave", lambda X: np.exp(-2 * X[:, 0]) * np.sin(12 * X[:, 0]), 1),
    SMOOTH,
    Curve("ridge", lambda X: np.sin(3 * X[:, 0] + 2 * X[:, 1] * X[:, 2]) + X[:, 2] ** 2, 3),
]
_CLEAN = {"relevance pursuit": RelevancePursuit, "Gaussian process": gaussian_process}
# One target that is a thousand times too large can wreck the pursuit, so the farthest are clipped.
_DIRTY = {"relevance pursuit": partial(RelevancePursuit, clip=5), "SVR": svr}


def _tasks(settings: Settings) -> Iterator[Task]:
    cases = settings.seeds(3), settings.each(_CURVES), settings.each([30, 100])
    for seed, curve, n_rows in product(*cases):
        task = draw(curve._replace(name=f"{curve.name}, {n_rows} rows"), n_rows, seed)
        yield from (task, task.corrupted("mixed"))


def run(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), {LTYPE: settings.ltype})


def run_rivals(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), _CLEAN, _DIRTY)
