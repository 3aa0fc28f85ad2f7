"""How often the 95% band holds the whole function, and how wide it is."""

from collections.abc import Iterator

from benchmarks._measure import Record, Settings
from benchmarks._tables import Table
from benchmarks.band import CASES, simulate

TABLES = [
    Table(
        "The share of simulated data sets in which the 95% band held the whole function, and its "
        "width over that of a Gaussian process's simultaneous band.",
        ["case", "features", "rows", "data_sets"],
        ["coverage", "width_ratio"],
    )
]


def run(settings: Settings) -> Iterator[Record]:
    repeats = settings.size(30, quick=1)
    for name, case in settings.each(list(CASES.items())):
        sizes = {"features": case.n_features, "rows": case.n_rows, "data_sets": repeats}
        yield {"case": name, **sizes, "seed": 0, **simulate(case, repeats)}
