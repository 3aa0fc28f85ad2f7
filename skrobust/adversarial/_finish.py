"""The second-order finish: an exchange method for the largest gap between net and smoother.

Each epoch takes a few Levenberg-Marquardt steps on a set of points, in the end in double precision.
The adversarial search then finds where the gap is largest, and those points join the set.
"""

import numpy as np
import torch

from skrobust._neural_network._loop import Batch
from skrobust._neural_network._stack import BatchedMLP
from skrobust._preprocessing._rows import Rows
from skrobust._utils._typing import Array
from skrobust.adversarial._objective import AdversarialObjective
from skrobust.adversarial._twin import Twin
from skrobust.smoothers._numerics._levenberg import Descent

_STEPS_PER_EPOCH = 8
_POINTS_PER_WEIGHT = 3
_FEWEST_POINTS = 900
_CHORD_POINTS = 120
_CHORD_WEIGHT = 0.05
# An epoch that leaves more than this share of the error shows a net that is short of units.
_STALLED = 0.7
# Besides its Gram matrix, a step takes as long as this many more weights would.
_OVERHEAD = 300
_OVERDRAFT = 6  # Times the budget
# A gap that so many epochs leave above this share of its earlier best has stopped falling.
_PATIENCE = 3
_LEAST_FALL = 0.8
_GROWTH_COST = 10  # Two epochs of the next wider net take as long as this many of the present one.
# Single precision is quicker, and resolves a mean squared error down to this.
_SINGLE_PRECISION_ERROR = 1e-6


class ExchangeRefiner:
    """Trains until the largest gap is within `tolerance`, or `budget` multiplications are spent.

    While the gap is above `urgent`, the net and not the smoother limits the accuracy, and it may
    overdraw the budget. It may not once the gap has stopped falling above `failed`: the smoother
    then has a jump, which no amount of training copies.
    """

    def __init__(
        self,
        objective: AdversarialObjective,
        tolerance: float,
        urgent: float,
        failed: float,
        budget: float,
    ) -> None:
        self.objective, self.tolerance, self.budget = objective, tolerance, budget
        self.urgent, self.failed, self.overdraft = urgent, failed, _OVERDRAFT * budget
        self.gap = self.error = np.inf
        self.gaps: list[float] = []  # After each epoch at the present width
        self.is_stalled = self.can_grow = False
        # Points between the rows keep the net from swinging freely where no ball reaches.
        chords = objective.labelled(objective.chord_points(_CHORD_POINTS))
        self.points = chords._replace(weights=_CHORD_WEIGHT * chords.weights)
        self._add(objective.spread_points(_FEWEST_POINTS))
        self.descent: Descent[Twin] | None = None

    @property
    def is_over(self) -> bool:
        return self.gap <= self.tolerance or self._funds <= 0 or self.should_grow

    @property
    def should_grow(self) -> bool:
        """Whether a wider net is needed, and its first epochs can be paid for."""
        affordable = self.is_stalled and self._funds > _GROWTH_COST * self._epoch_cost()
        return self.can_grow and affordable and self.gap > self.tolerance

    @property
    def _funds(self) -> float:
        may_overdraw = self.gap > self.urgent and not self._is_hopeless
        return self.budget + (self.overdraft if may_overdraw else 0)

    @property
    def _is_hopeless(self) -> bool:
        earlier, recent = self.gaps[:-_PATIENCE], self.gaps[-_PATIENCE:]
        return bool(earlier) and min(recent) > max(_LEAST_FALL * min(earlier), self.failed)

    def move_to(self, stack: BatchedMLP) -> None:
        """Go on in a wider `stack`, which starts as the same function."""
        assert self.descent is not None
        self.descent.net.write_to(stack)
        self.descent, self.is_stalled, self.gaps = None, False, []

    def run_epoch(self, stack: BatchedMLP) -> Batch:
        objective, twin = self.objective, Twin.of(stack)
        if (lacking := _POINTS_PER_WEIGHT * len(twin.coef) - len(self.points.y)) > 0:
            self._add(objective.spread_points(lacking))
        # The descent keeps its double-precision weights, unless a callback has changed the stack.
        if self.descent is None or not np.allclose(twin.coef, self.descent.net.coef, 1e-6, 1e-12):
            self.descent, self.error = Descent(twin), np.inf
        descent = self.descent
        precision = np.float64 if self.error < _SINGLE_PRECISION_ERROR else np.float32
        descent.aim(self.points, precision, damping=0.01)
        for _ in range(_STEPS_PER_EPOCH):
            # This is a unit Gaussian prior on each weight, with the misfit taken for noise.
            descent.penalties[:] = descent.error + 1e-12
            if not descent.descend(descent.curvature(objective.rng)):
                break
        descent.net.write_to(stack)
        self.budget -= self._epoch_cost() * (1 if precision is np.float64 else 0.6)
        self.is_stalled, self.error = descent.error > _STALLED * self.error, descent.error

        X, y = (objective.trainer.tensor(values)[None] for values in self.points[:2])
        worst, self.gap = objective.largest_gap(stack)
        self.gaps.append(self.gap)
        self._add(worst)
        return Batch(X, y, torch.arange(y.shape[1])[None])

    def _add(self, points: Array) -> None:
        pairs = zip(self.points, self.objective.labelled(points), strict=True)
        self.points = Rows(*map(np.concatenate, pairs))

    def _epoch_cost(self) -> float:
        assert self.descent is not None
        n_weights = len(self.descent.net.coef)
        return _STEPS_PER_EPOCH * len(self.points.y) * n_weights * (n_weights + _OVERHEAD)
