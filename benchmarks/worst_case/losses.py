"""The adversarial estimator's other losses: robust ones under heavy tails, and a quantile."""

from collections.abc import Iterator

import numpy as np

from benchmarks._data import SMOOTH, draw, draw_varying
from benchmarks._measure import Record, Settings, assess
from benchmarks._tables import Table

TABLES = [
    Table(
        "Largest error from 800 rows with Student-t noise of 2 degrees of freedom.",
        ["data"],
        ["largest"],
        "loss",
    ),
    Table("That error over the squared loss's.", ["data"], ["largest"], "loss", "squared"),
    Table(
        "Share of new targets below the fitted quantile, as the noise grows fourfold along x0.",
        ["quantile"],
        ["covered", "covered_in_quiet_half", "covered_in_noisy_half"],
    ),
]


def run(settings: Settings) -> Iterator[Record]:
    n_rows = settings.size(800)
    for seed in settings.seeds(2):
        task = draw(SMOOTH, n_rows, seed, degrees=2)
        for loss in settings.each(["squared", "huber", "absolute", "cauchy"], quick=2):
            errors = assess(settings.adversarial(seed, loss=loss), task)
            yield {"data": task.name, "loss": loss, "seed": seed, **errors}
        task, scales = draw_varying(n_rows, seed, slope=0.3)
        model = settings.adversarial(seed, loss="quantile", quantile=0.9).fit(task.X, task.y)
        below, noisy = task.y_test <= model.predict(task.X_test), scales > np.median(scales)
        yield {
            "quantile": model.quantile,
            "seed": seed,
            "covered": below.mean(),
            "covered_in_quiet_half": below[~noisy].mean(),
            "covered_in_noisy_half": below[noisy].mean(),
        }
