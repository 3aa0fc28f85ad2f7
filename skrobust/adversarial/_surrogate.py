"""The surrogate output: a smoother's prediction, on the scales that the net works on."""

from functools import partial
from typing import Any

import numpy as np

from skrobust._neural_network._network import value_and_gradient
from skrobust._preprocessing._rows import Rows
from skrobust._preprocessing._scaling import FeatureScaler
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._typing import Array
from skrobust.adversarial._preprocessor import predict
from skrobust.smoothers._base import BaseSmoother, finite_differences
from skrobust.smoothers._numerics._scaling import STRAIGHT

_MOST_DIFFERENCES = 4


class UnitCube:
    """Maps the domain of the standardised features to [0, 1], where the smoothers work."""

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high
        self.span = np.where(high > low, high - low, 1.0)

    def transform(self, scaled: Array) -> Array:
        """Return standardised rows in the cube's units."""
        return (scaled - self.low) / self.span


class Surrogate:
    """A fitted smoother's values and slopes, at points that `standardize` has scaled.

    The net adopts the scales that a built-in smoother has chosen, on which the function is simple:
    the smoother's `link` for y, and a logarithm for each feature whose tail it draws in. `plain`
    scaled the `rows` before `cube` mapped them to the smoother's units.
    """

    def __init__(self, smoother: Any, cube: UnitCube, plain: FeatureScaler, rows: Rows) -> None:
        self.smoother, self.cube, self.plain = smoother, cube, plain
        self.movable = np.pad(plain.span.numpy() > 0, (0, len(plain.flagged)))
        self.link, self.knees = TargetTransformer(), np.zeros(rows.X.shape[1])
        if isinstance(smoother, BaseSmoother):
            self.link, scaler = smoother.link_, smoother.scaler_
            used = self.movable[scaler.columns] & (scaler.strength > STRAIGHT)
            columns = scaler.columns[used]
            scaled = cube.low[columns] + cube.span[columns] * scaler.knees()[used]
            centre, gain = _centre_and_gain(plain, columns)
            self.knees[columns] = np.abs(centre + scaled / gain)
        self.standardize = plain.warped(rows.X, rows.weights, self.knees)

    def values(self, points: Array) -> Array:
        """Return the smoother's prediction, on the scale of `link`."""
        return self.link.transform(predict(self.smoother, self.to_units(points)[0]))

    def slopes(self, points: Array, radius: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the gradient of `values`, and a mask of the features for which it is known."""
        smoother, known = self.smoother, self.movable
        units, rates = self.to_units(points)
        if self.link.linear_width:  # Only a built-in smoother has a link.
            slopes = smoother._gradient_on_link(units)
        elif hasattr(smoother, "gradient"):
            slopes = smoother.gradient(units)
        elif hasattr(smoother, "to_torch"):
            slopes = value_and_gradient(smoother.to_torch(), units)[1]
        else:
            # Each difference costs two predictions, so a step moves only a few features.
            chosen = rng.permutation(np.flatnonzero(known))[:_MOST_DIFFERENCES]
            known = np.isin(np.arange(len(known)), chosen)
            slopes = finite_differences(partial(predict, smoother), units, known * radius / 8)
        return slopes * rates, known

    def to_units(self, points: Array) -> tuple[Array, Array]:
        """Return the points as the smoother takes them, and the derivative of each entry."""
        columns = np.flatnonzero(self.knees)
        scaled, rates = points.astype(np.float64), np.ones(points.shape)
        log_centre, log_gain = _centre_and_gain(self.standardize, columns)
        centre, gain = _centre_and_gain(self.plain, columns)
        logs = points[:, columns] / log_gain + log_centre
        scaled[:, columns] = (self.knees[columns] * np.sinh(logs) - centre) * gain
        rates[:, columns] = self.knees[columns] * np.cosh(logs) * gain / log_gain
        return self.cube.transform(scaled), rates / self.cube.span


def _centre_and_gain(standardize: FeatureScaler, columns: Array) -> tuple[Array, Array]:
    return standardize.centre.numpy()[columns], standardize.gain.numpy()[columns]
