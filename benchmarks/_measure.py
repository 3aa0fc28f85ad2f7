"""The settings of a run, and the measurements of accuracy that the benchmarks share."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

from benchmarks._data import Task
from benchmarks._real import HELD_OUT, load
from skrobust import AdversarialPreprocessedRegressor, LTypeRegressor
from skrobust._utils._validation import check_number
from skrobust.exceptions import PlausibleOutliersWarning

LTYPE, ADVERSARIAL = "LTypeRegressor", "AdversarialPreprocessedRegressor"

Record = dict[str, Any]
Factory = Callable[[int], Any]  # From a seed to an unfitted regressor
Models = Mapping[str, Factory]
T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    """What the command line asked for. A quick run shrinks every size that passes through it."""

    quick: bool = False
    n_seeds: int | None = None
    n_jobs: int = 1
    own_tables: dict[str, pd.DataFrame] | None = None

    def __post_init__(self) -> None:
        check_number(self.n_seeds, "--seeds", Integral, allow=[None])
        check_number(self.n_jobs, "--jobs", Integral)

    def seeds(self, default: int) -> range:
        return range(self.n_seeds or (1 if self.quick else default))

    def size(self, full: int, quick: int = 120) -> int:
        return min(full, quick) if self.quick else full

    def sizes(self, *full: int) -> Sequence[int]:
        return (60, 120) if self.quick else full

    def each(self, values: Sequence[T], quick: int = 1) -> Sequence[T]:
        return values[:quick] if self.quick else values

    def tables(self) -> dict[str, pd.DataFrame]:
        names = self.each(list(HELD_OUT))
        return self.own_tables or {name: load(name, HELD_OUT[name]) for name in names}

    def ltype(self, seed: int, **params: Any) -> LTypeRegressor:
        return LTypeRegressor(random_state=seed, **params | self._brief)

    def adversarial(self, seed: int, **params: Any) -> AdversarialPreprocessedRegressor:
        return AdversarialPreprocessedRegressor(random_state=seed, **params | self._brief)

    def estimators(self) -> dict[str, Factory]:
        return {LTYPE: self.ltype, ADVERSARIAL: self.adversarial}

    @property
    def _brief(self) -> dict[str, int]:
        return {"max_epochs": 1} if self.quick else {}


def assess(model: Any, task: Task) -> Record:
    """Fit `model`, and return its test errors."""
    with warnings.catch_warnings(action="ignore", category=PlausibleOutliersWarning):
        model.fit(task.X, task.y)
    errors = np.abs(model.predict(task.X_test) - task.y_test)
    return {"rmse": np.sqrt(np.mean(errors**2)), "mae": errors.mean(), "largest": errors.max()}


def compare(
    settings: Settings, tasks: Iterable[Task], clean: Models, dirty: Models | None = None
) -> Iterator[Record]:
    """Assess each model on each task. Corrupted tasks get the `dirty` models, if any are given."""
    fits = (
        delayed(_record)(name, factory, task)
        for task in tasks
        for name, factory in (dirty if dirty and task.corruption != "clean" else clean).items()
    )
    with parallel_config("loky", inner_max_num_threads=1):
        yield from Parallel(settings.n_jobs, return_as="generator", batch_size=1)(fits)


def _record(name: str, factory: Factory, task: Task) -> Record:
    errors = assess(factory(task.seed), task)
    return {**task.labels, "checksum": task.checksum, "model": name, **errors}
