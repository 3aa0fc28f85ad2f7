"""The two estimators together: a small largest error from rows of which a fifth are wrong."""

from collections.abc import Iterator
from itertools import product

from benchmarks._data import COMPOSED, SMOOTH, UNEVEN, draw
from benchmarks._measure import Record, Settings, assess
from benchmarks._tables import Table

_CLEAN, _DIRTY = "default, clean rows", "`preprocessor=LTypeRegressor()`, 20% gross errors"
TABLES = [
    Table("Largest error on 10,000 points, from 800 rows.", ["data"], ["largest"], "fit"),
    Table("That error over the default's on clean rows.", ["data"], ["largest"], "fit", _CLEAN),
]


def run(settings: Settings) -> Iterator[Record]:
    for seed, curve in product(settings.seeds(2), settings.each([SMOOTH, UNEVEN, COMPOSED])):
        task, labels = draw(curve, settings.size(800), seed), {"data": curve.name, "seed": seed}
        yield {**labels, "fit": _CLEAN, **assess(settings.adversarial(seed), task)}
        model = settings.adversarial(seed, preprocessor=settings.ltype(seed))
        yield {**labels, "fit": _DIRTY, **assess(model, task.corrupted("gross"))}
