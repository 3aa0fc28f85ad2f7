"""What a second thread saves in a fit to 100,000 rows. It needs two idle cores."""

from collections.abc import Iterator

from benchmarks._measure import Record, Settings
from benchmarks._runner import limited_to
from benchmarks._tables import Table
from benchmarks.speed._inputs import simulated
from benchmarks.speed._timing import timed_fit, warm_up

TABLES = [
    Table(
        "A fit of LTypeRegressor to 100,000 simulated rows of five features.",
        ["threads"],
        ["seconds", "speed_up", "rmse"],
    )
]


def run(settings: Settings) -> Iterator[Record]:
    warm_up(Settings(quick=True).ltype)
    for seed in settings.seeds(1):
        task, single = simulated(settings.size(100_000), seed), None
        for n_threads in (1, 2):
            with limited_to(n_threads):
                record = timed_fit(settings.ltype(seed), task)
            single = single or record["seconds"]
            speed_up = single / record["seconds"]
            yield {"threads": n_threads, "seed": seed, **record, "speed_up": speed_up}
