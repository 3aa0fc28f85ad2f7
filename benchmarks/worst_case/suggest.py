"""Runs that `suggest` places, against a Latin hypercube and a Gaussian process's own choice."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from benchmarks._data import Curve, Task
from benchmarks._measure import Record, Settings
from benchmarks._simulators import SIMULATORS, largest_error, simulate
from benchmarks._tables import Table
from benchmarks.rivals.processes import Interpolating, OnLogs
from skrobust._utils._typing import Array

TABLES = [
    Table(
        "Largest error over the output's deviation, after 30 runs for each input.",
        ["data"],
        ["largest"],
        "design",
    ),
    Table("That error over the one with suggest.", ["data"], ["largest"], "design", "suggest"),
]


def _most_uncertain(model: Any, X: Array, size: int) -> Array:
    """Pick where a Gaussian process's variance is largest, allowing for the earlier picks."""
    candidates = np.random.default_rng(len(X)).uniform(X.min(0), X.max(0), (2000, X.shape[1]))
    covariance, picks = model.covariance(candidates), []
    for _ in range(size):
        picks.append(pick := covariance.diagonal().argmax())
        covariance -= np.outer(covariance[pick], covariance[pick]) / covariance[pick, pick]
    return candidates[picks]


def campaign(model: Any, choose: Callable[..., Array], simulator: Curve, task: Task) -> float:
    """Add three batches of five runs for each input, and return the largest error."""
    X = task.X
    for _ in range(3):
        X = np.r_[X, choose(model.fit(X, simulator.function(X)), X, 5 * simulator.n_features)]
    return largest_error(model.fit(X, simulator.function(X)).predict(task.X_test), task)


def _cases(settings: Settings) -> Iterator[tuple[Curve, Task]]:
    for seed, simulator in product(settings.seeds(1), settings.each(SIMULATORS)):
        yield simulator, simulate(simulator, 15 * simulator.n_features, seed)


def _record(simulator: Curve, task: Task, design: str, error: float) -> Record:
    return {"data": simulator.name, "design": design, "seed": task.seed, "largest": error}


def run(settings: Settings) -> Iterator[Record]:
    for simulator, task in _cases(settings):
        model = settings.adversarial(task.seed)
        error = campaign(model, lambda model, _, n: model.suggest(n), simulator, task)
        yield _record(simulator, task, "suggest", error)
        whole = simulate(simulator, 2 * len(task.y), task.seed)
        error = largest_error(model.fit(whole.X, whole.y).predict(task.X_test), task)
        yield _record(simulator, task, "Latin hypercube", error)


def run_rivals(settings: Settings) -> Iterator[Record]:
    for simulator, task in _cases(settings):
        plain, on_logs = Interpolating(task.seed), OnLogs(Interpolating, task.seed)
        for design, model in ("Gaussian process", plain), ("the same, log output", on_logs):
            yield _record(
                simulator, task, design, campaign(model, _most_uncertain, simulator, task)
            )
