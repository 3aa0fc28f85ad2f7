"""LTypeRegressor against its rivals, on real tables that no default was tuned on."""

from collections.abc import Iterator
from itertools import product

from benchmarks import rivals
from benchmarks._data import Task
from benchmarks._leads import Leads, LeadsByData
from benchmarks._measure import LTYPE, Record, Settings, compare
from benchmarks._real import split

TABLES = [
    Leads("The lead in root mean squared error (RMSE).", "rmse", LTYPE),
    Leads("The lead in mean absolute error, which large test targets sway less.", "mae", LTYPE),
    LeadsByData("RMSE, table by table.", "rmse", LTYPE),
]


def _tasks(settings: Settings) -> Iterator[Task]:
    for seed, (name, table) in product(settings.seeds(3), settings.tables().items()):
        task = split(name, table, settings.size(1000), seed)
        yield from (task, task.corrupted("mixed"))


def run(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), {LTYPE: settings.ltype})


def run_rivals(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), rivals.CLEAN, rivals.DIRTY)


def run_gpu_rivals(settings: Settings) -> Iterator[Record]:
    return compare(settings, _tasks(settings), rivals.CLEAN_ON_GPU, rivals.DIRTY_ON_GPU)
