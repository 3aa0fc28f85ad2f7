"""What it costs LTypeRegressor when a fifth of the targets are shifted by the same amount."""

from collections.abc import Iterator

import pandas as pd

from benchmarks._data import COMPOSED, SMOOTH, UNEVEN, Task, draw
from benchmarks._measure import Record, Settings, assess
from benchmarks._real import split
from benchmarks._tables import Table

_NOISY = SMOOTH._replace(name="smooth, five times the noise")


def _by_kind(records: pd.DataFrame) -> pd.DataFrame:
    groups = records.groupby(["kind", "seed"], sort=False)
    summary = {"cost": ("cost", "mean"), "worst_cost": ("cost", "max"), "found": ("found", "mean")}
    return groups.agg(**summary).reset_index()


TABLES = [
    Table(
        "The cost is the RMSE over that of a fit without the shifted rows, and `found` is the "
        "share of those rows that are flagged.",
        ["kind"],
        ["cost", "worst_cost", "found"],
        prepare=_by_kind,
    ),
    Table(
        "The same one by one, with the shift in units of the fit's `scale_`, its typical noise.",
        ["data"],
        ["shift", "cost", "found"],
    ),
]


def _tasks(settings: Settings, seed: int) -> Iterator[Task]:
    n_rows = settings.size(500)
    yield from (split(*table, n_rows, seed) for table in settings.tables().items())
    if not settings.own_tables:
        for curve, noise in settings.each(
            [(_NOISY, 0.5), (SMOOTH, 0.1), (UNEVEN, 0.1), (COMPOSED, 0.1)]
        ):
            yield draw(curve, n_rows, seed, noise)


def run(settings: Settings) -> Iterator[Record]:
    for seed in settings.seeds(2):
        for task in _tasks(settings, seed):
            shifted, model = task.corrupted("shift"), settings.ltype(seed)
            shifts = shifted.y - task.y
            clean = shifts == 0
            reference = assess(model, task._replace(X=task.X[clean], y=task.y[clean]))["rmse"]
            yield {
                "kind": "real tables" if isinstance(task.X, pd.DataFrame) else "simulated curves",
                "data": task.name,
                "seed": seed,
                "shift": shifts.max() / model.scale_,
                "cost": assess(model, shifted)["rmse"] / reference,
                "found": model.outliers_[~clean].mean(),
            }
