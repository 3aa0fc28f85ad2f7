"""What the adversarial search adds to the same optimiser, as a way to copy one smoother."""

from collections.abc import Iterator
from itertools import product
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks._measure import Record, Settings
from benchmarks._simulators import SIMULATORS, largest_error, simulate
from benchmarks._tables import Table
from skrobust._neural_network._stack import BatchedEnsemble
from skrobust._utils._typing import Array
from skrobust.adversarial import _estimator
from skrobust.adversarial._objective import AdversarialObjective

TABLES = [
    Table("Largest gap to the smoother, over the output's deviation.", ["data"], ["gap"], "method"),
    Table("That gap over adversarial training's.", ["data"], ["gap"], "method", "adversarial"),
    Table(
        "Largest error against the true function, over adversarial training's.",
        ["data"],
        ["largest"],
        "method",
        "adversarial",
    ),
]


class _RandomPoints(AdversarialObjective):
    """Gives the finish as many new points as the search would, but draws them blindly."""

    def largest_gap(self, stack: BatchedEnsemble, climb: bool = False) -> tuple[Array, float]:
        worst, gap = super().largest_gap(stack, climb)
        return self._draw(len(worst))[1], gap


_METHODS = {"adversarial": AdversarialObjective, "random points": _RandomPoints}


def run(settings: Settings) -> Iterator[Record]:
    for seed, simulator in product(settings.seeds(1), settings.each(SIMULATORS)):
        task = simulate(simulator, settings.size(60 * simulator.n_features), seed)
        units = (task.X_test - task.X.min(axis=0)) / np.ptp(task.X, axis=0)
        with TemporaryDirectory() as cache:
            for method, objective in _METHODS.items():
                with patch.object(_estimator, "AdversarialObjective", objective):
                    model = settings.adversarial(seed, memory=cache).fit(task.X, task.y)
                prediction = model.predict(task.X_test)
                gap = np.abs(prediction - model.preprocessor_.predict(units)).max()
                yield {
                    **task.labels,
                    "method": method,
                    "gap": gap / task.y_test.std(),
                    "largest": largest_error(prediction, task),
                }
