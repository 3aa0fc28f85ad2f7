"""The time of every public call that takes rows, on a small and a large input."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmarks._data import SMOOTH, Task, draw
from benchmarks._figures import panels
from benchmarks._measure import Record, Settings
from benchmarks._tables import Table
from benchmarks.speed._inputs import bare_catboost, diamonds
from benchmarks.speed._timing import repeated, seconds
from skrobust import datasets, metrics, plotting, smoothers
from skrobust.inspection import review

Call = tuple[str, Callable[[], object]]


def _slow_at_first(records: pd.DataFrame) -> pd.DataFrame:
    return records[records["first"] > 0.05 + 3 * records["seconds"]]


TABLES = [
    Table(
        "Seconds for a call, by the rows that it and the fit receive. The array has two features, "
        "and the frame is `diamonds`, with six numbers and three strings.",
        ["call"],
        ["seconds"],
        "input",
    ),
    Table(
        "Seconds for the first call, where that is much slower than the later ones.",
        ["call"],
        ["first"],
        "input",
        prepare=_slow_at_first,
    ),
    Table("Seconds to start Python and import.", ["modules"], ["seconds"]),
]
_IMPORTS = ["skrobust", "sklearn.ensemble, skorch"]  # The second is what any such package pays.
_METHODS = ["predict", "predict_interval", "transform", "gradient"]


def _methods(model: Any, X: Any, y: Any) -> Iterator[Call]:
    """Yield the calls that `model` has. Its fit comes first, as the others need it."""
    name = type(model).__name__
    arguments = {"fit": (X, y), **dict.fromkeys(_METHODS, (X,)), "predict_inlier_proba": (X, y)}
    for method, args in arguments.items():
        if hasattr(model, method):
            yield f"`{name}.{method}`", partial(getattr(model, method), *args)


def _of_estimator(model: Any, X: Any, y: Any) -> Iterator[Call]:
    name = type(model).__name__
    yield from _methods(model, X, y)
    yield f"`{name}.predict`, with `return_std`", partial(model.predict, X, return_std=True)
    for method in (model.attack, model.predict_bounds):
        yield f"`{name}.{method.__name__}`, 1 row in 20", partial(method, X[::20])
    if hasattr(model, "predict_band") and isinstance(X, np.ndarray):  # The frame is too wide.
        yield f"`{name}.predict_band`", partial(model.predict_band, X)
    if hasattr(model, "suggest"):
        yield f"`{name}.suggest`, 10 inputs", partial(model.suggest, 10)
    yield f"`{name}.to_torch`", model.to_torch
    yield f"`{name}`, saved and loaded", lambda: pickle.loads(pickle.dumps(model))


def _plot(draw_on: Callable[..., object], *args: Any, **params: Any) -> None:
    draw_on(*args, **params, ax=panels(1, 1, (6, 4))[1])


def _on_any_input(settings: Settings, task: Task) -> Iterator[Call]:
    X, y = task.X, task.y
    models = ltype, adversarial = [make(task.seed) for make in settings.estimators().values()]
    yield "CatBoost's `fit`, for comparison", partial(bare_catboost(task).fit, X, y)
    for model in models:
        yield from _of_estimator(model, X, y)
    yield "`review`", partial(review, X, y, estimator=settings.ltype(task.seed), random_state=0)
    for display, model in [
        (plotting.OutlierDisplay, ltype),
        (plotting.SliceDisplay, ltype),
        (plotting.AttackDisplay, adversarial),
    ]:
        yield f"`{display.__name__}`", partial(_plot, display.from_estimator, model, X, y)
    for make in (metrics.make_ell_scorer, metrics.make_sup_scorer, metrics.make_adversarial_scorer):
        yield f"`{make.__name__}()`, called", partial(make(), adversarial, X, y)
    for call in (
        partial(metrics.adversarial_risk, adversarial, X, y),
        partial(metrics.estimate_sigma, X, y),
        partial(metrics.select_by_ell_test, models, X, y),
        partial(datasets.corrupt, X, y),
    ):
        yield f"`{call.func.__name__}`", call


def _on_arrays(settings: Settings, task: Task) -> Iterator[Call]:
    X, y, truth = task.X, task.y, SMOOTH.function(task.X)
    yield from _on_any_input(settings, task)
    # Nearly all of this one is `review`, which the frame's calls have timed already.
    params = {"estimator": settings.ltype(task.seed), "random_state": 0}
    yield "`ReviewDisplay`", partial(_plot, plotting.ReviewDisplay.from_data, X, y, **params)
    for name in smoothers.__all__:
        if name.endswith("Smoother"):
            yield from _methods(getattr(smoothers, name)(), X, y)
    for call in (
        partial(metrics.ell_risk, y, truth, sigma=0.1),
        partial(metrics.ell_statistic, y, truth, -truth, sigma=0.1),
        partial(metrics.sup_risk, y, truth, X=X),
        *(
            partial(make, len(y))
            for make in (datasets.make_smooth, datasets.make_composed, datasets.make_uneven)
        ),
    ):
        yield f"`{call.func.__name__}`", call


def _timings(settings: Settings, seed: int) -> Iterator[Record]:
    inputs = {"array": (partial(draw, SMOOTH), _on_arrays), "frame": (diamonds, _on_any_input)}
    sizes = settings.each([settings.size(300), 5000])
    for (kind, (make, calls)), n_rows in product(inputs.items(), sizes):
        for name, call in calls(settings, make(n_rows, seed)):
            first, *later = repeated(call, fill=0 if settings.quick else 0.1)
            if not later and first < 2 and not settings.quick:  # A first call may fill a cache.
                later = [seconds(call)]
            times = {"seconds": np.median(later or first), "first": first}
            yield {"call": name, "input": f"{kind}, {n_rows:,}", "seed": seed, **times}


def run(settings: Settings) -> Iterator[Record]:
    if not settings.quick:
        list(_timings(Settings(quick=True), 0))  # Gets the imports of first calls out of the way
    for seed in settings.seeds(1):
        yield from _timings(settings, seed)
        for modules in settings.each(_IMPORTS):
            elapsed = seconds(subprocess.check_call, [sys.executable, "-c", f"import {modules}"])
            yield {"modules": modules, "seed": seed, "seconds": elapsed}
