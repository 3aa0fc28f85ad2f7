"""The adversarial estimator as a surrogate of deterministic simulators, against kriging."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from benchmarks._data import Task
from benchmarks._leads import Leads, LeadsByData
from benchmarks._measure import ADVERSARIAL, Record, Settings
from benchmarks._simulators import SIMULATORS, largest_error, simulate
from benchmarks._tables import Table
from benchmarks.rivals.processes import SURROGATES

TABLES = [
    Leads("The lead in the largest error on 10,000 points.", "largest", ADVERSARIAL),
    LeadsByData("The largest error, over the output's standard deviation.", "largest", ADVERSARIAL),
    Table("Rank correlation of the standard error with the true error.", ["model"], ["rank"]),
    Table(
        "The net's largest error over its smoother's, the share of fits whose 95% band held the "
        "whole function, and the band's mean half-width over the largest error.",
        ["model"],
        ["over_smoother", "band_held", "band_width"],
    ),
]


def _tasks(settings: Settings) -> Iterator[Task]:
    cases = settings.seeds(2), settings.each(SIMULATORS), settings.each([15, 60])
    for seed, simulator, size in product(*cases):
        yield simulate(simulator, size * simulator.n_features, seed)


def _assess(name: str, model: Any, task: Task) -> Record:
    prediction, std = model.fit(task.X, task.y).predict(task.X_test, return_std=True)
    record = {**task.labels, "checksum": task.checksum, "model": name}
    record["largest"] = largest_error(prediction, task)
    if np.ptp(std) > 0:
        record["rank"] = spearmanr(std, np.abs(prediction - task.y_test)).statistic
    return record


def run(settings: Settings) -> Iterator[Record]:
    for task in _tasks(settings):
        model, X, X_test, y_test = settings.adversarial(task.seed), task.X, task.X_test, task.y_test
        record = _assess(ADVERSARIAL, model, task)
        smoothed = model.preprocessor_.predict((X_test - X.min(axis=0)) / np.ptp(X, axis=0))
        low, high = model.predict_band(X_test).T
        yield record | {
            "over_smoother": record["largest"] / largest_error(smoothed, task),
            "band_held": float(np.all((low <= y_test) & (y_test <= high))),
            "band_width": np.mean(high - low) / 2 / np.abs(model.predict(X_test) - y_test).max(),
        }


def run_rivals(settings: Settings) -> Iterator[Record]:
    for task, (name, factory) in product(_tasks(settings), SURROGATES.items()):
        yield _assess(name, factory(task.seed), task)
