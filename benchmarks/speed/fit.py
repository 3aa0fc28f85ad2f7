"""The time to fit, against CatBoost and a single RealMLP."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from benchmarks._measure import ADVERSARIAL, LTYPE, Record, Settings
from benchmarks._tables import Table
from benchmarks.rivals.nets import realmlp
from benchmarks.rivals.trees import stock_catboost
from benchmarks.speed._inputs import INPUTS, bare_catboost
from benchmarks.speed._timing import timed_fit, warm_up

_CASE = ["data", "rows"]
TABLES = [
    Table("Seconds to fit.", _CASE, ["seconds"], "model"),
    Table("That time over LTypeRegressor's.", _CASE, ["seconds"], "model", LTYPE),
    Table("The RMSE reached, over LTypeRegressor's.", _CASE, ["rmse"], "model", LTYPE),
]
_SMALL, _LARGE = 1000, 10_000


def run(settings: Settings) -> Iterator[Record]:
    net = partial(realmlp, device="cpu")
    warm_up(*Settings(quick=True).estimators().values(), stock_catboost, partial(net, n_epochs=1))
    cases = [*product(INPUTS, [_SMALL]), *product(INPUTS[:2], [_LARGE])]
    for seed, (make, n_rows) in product(settings.seeds(1), settings.each(cases)):
        task = make(settings.size(n_rows), seed)
        models = {LTYPE: settings.ltype(seed), "CatBoost": bare_catboost(task)}
        if n_rows == _SMALL:  # RealMLP on the large inputs would double the run.
            models |= {"RealMLP": net(seed), ADVERSARIAL: settings.adversarial(seed)}
        for name, model in models.items():
            labels = {"data": task.name, "rows": len(task.y), "model": name, "seed": seed}
            yield labels | timed_fit(model, task)
