"""Chen's test against the control: choosing by likelihood alone."""

from collections.abc import Iterator
from itertools import product

from benchmarks._data import SMOOTH, UNEVEN, draw
from benchmarks._measure import Record, Settings, assess
from benchmarks._real import HELD_OUT, load, split
from benchmarks._tables import Table

_TASK = ["data", "corruption"]
TABLES = [
    Table(
        "RMSE from 500 rows, with 30% shifted, 45% swapped or 40% of the signs lost.",
        _TASK,
        ["rmse"],
        "variant",
    ),
    Table(
        "The error over that of choosing by likelihood.", _TASK, ["rmse"], "variant", "likelihood"
    ),
]
# No statistic exceeds 1, so that tolerance accepts every fit and leaves the choice to its score.
_EPSILONS = {"likelihood": 1, "default": "auto", "test alone": 0}
_REAL = ["geepack/dietox", "ggplot2/txhousing"]
_CORRUPTIONS = [("clean", 0), ("shift", 0.3), ("swap", 0.45), ("sign", 0.4)]


def run(settings: Settings) -> Iterator[Record]:
    n_rows = settings.size(500)
    for seed in settings.seeds(2):
        tasks = [draw(curve, n_rows, seed) for curve in (SMOOTH, UNEVEN)]
        tasks += [split(name, load(name, HELD_OUT[name]), n_rows, seed) for name in _REAL]
        for clean, (kind, share) in settings.each(list(product(tasks, _CORRUPTIONS))):
            task = clean.corrupted(kind, share=share)
            for variant, epsilon in _EPSILONS.items():
                errors = assess(settings.ltype(seed, epsilon=epsilon), task)
                yield {**task.labels, "variant": variant, **errors}
