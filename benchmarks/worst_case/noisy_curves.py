"""AdversarialPreprocessedRegressor against its rivals, on the largest error from noisy rows."""

from collections.abc import Iterator
from itertools import product

from benchmarks import rivals
from benchmarks._data import COMPOSED, SMOOTH, UNEVEN, Task, draw
from benchmarks._measure import ADVERSARIAL, Record, Settings, compare
from benchmarks._tables import Table
from benchmarks.rivals.classic import neighbours
from benchmarks.rivals.processes import gaussian_process
from benchmarks.rivals.trees import catboost

TABLES = [
    Table("Largest error on 10,000 points, from 1,000 noisy rows.", ["data"], ["largest"], "model"),
    Table("Each rival's largest error over ours.", ["data"], ["largest"], "model", ADVERSARIAL),
]
_RIVALS = {"Gaussian process": gaussian_process, "CatBoost": catboost, "neighbours": neighbours}


def _tasks(settings: Settings) -> Iterator[Task]:
    for seed, curve in product(settings.seeds(3), settings.each([SMOOTH, UNEVEN, COMPOSED])):
        yield draw(curve, settings.size(1000), seed)


def run(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), {ADVERSARIAL: settings.adversarial})


def run_rivals(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), _RIVALS)


def run_gpu_rivals(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), rivals.CLEAN_ON_GPU)
