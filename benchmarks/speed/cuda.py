"""A fit with `device="cuda"`, against one thread of the same machine."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from benchmarks._measure import ADVERSARIAL, LTYPE, Record, Settings
from benchmarks._tables import Table
from benchmarks.speed._inputs import simulated
from benchmarks.speed._timing import timed_fit, warm_up

NEEDS_GPU = True
_CASE = ["model", "rows"]
TABLES = [
    Table("Seconds to fit simulated rows of five features.", _CASE, ["seconds"], "device"),
    Table("The processor's time over the GPU's.", _CASE, ["seconds"], "device", "cuda"),
    Table("The RMSE reached.", _CASE, ["rmse"], "device"),
]
DEVICES = ("cpu", "cuda")
_CASES = [*product([1000, 10_000], [LTYPE, ADVERSARIAL]), (100_000, LTYPE)]


def run(settings: Settings) -> Iterator[Record]:
    for factory, device in product(Settings(quick=True).estimators().values(), DEVICES):
        warm_up(partial(factory, device=device))
    for seed, (n_rows, name) in product(settings.seeds(1), settings.each(_CASES, quick=2)):
        task = simulated(settings.size(n_rows), seed)
        for device in DEVICES:
            model = settings.estimators()[name](seed).set_params(device=device)
            labels = {"model": name, "rows": len(task.y), "device": device, "seed": seed}
            yield labels | timed_fit(model, task)
