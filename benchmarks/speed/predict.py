"""The time to predict one row and 100,000 rows, against CatBoost."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from sklearn.utils import resample

from benchmarks._measure import Record, Settings
from benchmarks._tables import Table
from benchmarks.speed._inputs import INPUTS, bare_catboost
from benchmarks.speed._timing import repeated

_CASE = ["data", "rows"]
TABLES = [
    Table("Milliseconds to predict, after a fit to 1,000 rows.", _CASE, ["milliseconds"], "model"),
    *(
        Table(
            f"That time over CatBoost's, for {label}.",
            ["data"],
            ["milliseconds"],
            "model",
            "CatBoost",
            lambda records, single=single: records[(records["rows"] == 1) == single],
        )
        for label, single in (("one row", True), ("100,000 rows", False))
    ),
]


def run(settings: Settings) -> Iterator[Record]:
    for seed, make in product(settings.seeds(1), settings.each(INPUTS, quick=2)):
        task = make(settings.size(1000), seed)
        models = {name: factory(seed) for name, factory in settings.estimators().items()}
        calls = {name: model.fit(task.X, task.y).predict for name, model in models.items()}
        # CatBoost predicts on every core, whatever it was given to fit.
        calls["CatBoost"] = partial(bare_catboost(task).fit(task.X, task.y).predict, thread_count=1)
        many = resample(task.X_test, n_samples=settings.size(100_000), random_state=seed)
        for X, (name, predict) in product([many[:1], many], calls.items()):
            typical = np.median(repeated(predict, X, fill=0 if settings.quick else 0.5))
            labels = {"data": task.name, "rows": len(X), "model": name, "seed": seed}
            yield labels | {"milliseconds": 1000 * typical}
