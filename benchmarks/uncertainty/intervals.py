"""predict_interval beside MAPIE, on the same training rows."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from scipy.stats import norm

from benchmarks._data import Task, draw_varying
from benchmarks._measure import LTYPE, Record, Settings
from benchmarks._tables import Table
from benchmarks.rivals.conformal import mapie_cross, mapie_quantile
from skrobust._utils._typing import Array

TABLES = [
    Table(
        "90% intervals from 1,000 rows, clean or with 20% gross errors: the share of clean new "
        "rows covered, overall and where x0 is above 0.5, and the mean width over the ideal one.",
        ["noise", "corruption", "model"],
        ["covered", "covered_in_upper_half", "width"],
        prepare=lambda records: records.sort_values(["noise", "corruption"], kind="stable"),
    )
]
_LEVEL = 0.9
_SLOPES = {"constant": 0.0, "fourfold along x0": 0.3}


def _ours(settings: Settings, task: Task) -> Iterator[tuple[str, Array]]:
    for name, factory in settings.estimators().items():
        if task.corruption == "clean" or name == LTYPE:  # Only it is for dirty rows.
            model = factory(task.seed).fit(task.X, task.y)
            yield name, model.predict_interval(task.X_test, _LEVEL)


def _mapie(settings: Settings, task: Task) -> Iterator[tuple[str, Array]]:
    for name, fit in ("MAPIE cross-conformal", mapie_cross), ("MAPIE quantile", mapie_quantile):
        model = fit(task.X, task.y, _LEVEL, task.seed)
        yield name, model.predict_interval(task.X_test)[1][..., 0]


def run(settings: Settings) -> Iterator[Record]:
    return _assess(settings, _ours)


def run_rivals(settings: Settings) -> Iterator[Record]:
    return _assess(settings, _mapie)


def _assess(settings: Settings, intervals: Callable[..., Iterator]) -> Iterator[Record]:
    cases = settings.each(list(product(_SLOPES, ["gross", "clean"])))
    for seed, (noise, kind) in product(settings.seeds(2), cases):
        task, scales = draw_varying(settings.size(1000), seed, _SLOPES[noise])
        ideal = 2 * norm.ppf((1 + _LEVEL) / 2) * scales.mean()
        for name, ends in intervals(settings, task.corrupted(kind)):
            covered = (ends[:, 0] <= task.y_test) & (task.y_test <= ends[:, 1])
            yield {
                "noise": noise,
                "corruption": kind,
                "model": name,
                "seed": seed,
                "covered": covered.mean(),
                "covered_in_upper_half": covered[task.X_test[:, 0] > 0.5].mean(),
                "width": np.diff(ends).mean() / ideal,
            }
