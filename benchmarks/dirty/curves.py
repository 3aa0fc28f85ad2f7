"""LTypeRegressor against its rivals, on simulated functions, where the truth is known."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from benchmarks import rivals
from benchmarks._data import COMPOSED, UNEVEN, Task, draw
from benchmarks._leads import LeadsByData
from benchmarks._measure import LTYPE, Record, Settings, compare
from benchmarks.rivals.processes import gaussian_process
from benchmarks.rivals.trimming import Trimmed

TABLES = [LeadsByData("RMSE against the true function, from 1,000 noisy rows.", "rmse", LTYPE)]


def _tasks(settings: Settings) -> Iterator[Task]:
    for seed, curve in product(settings.seeds(3), settings.each([UNEVEN, COMPOSED])):
        task = draw(curve, settings.size(1000), seed)
        yield from (task, task.corrupted("mixed"))


def run(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), {LTYPE: settings.ltype})


def run_rivals(settings: Settings) -> Iterator[Record]:
    clean = {**rivals.CLEAN, "Gaussian process": gaussian_process}
    dirty = {**rivals.DIRTY, "Gaussian process, trimmed": partial(Trimmed, gaussian_process)}
    return compare(settings, _tasks(settings), clean, dirty)


def run_gpu_rivals(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), rivals.CLEAN_ON_GPU, rivals.DIRTY_ON_GPU)
