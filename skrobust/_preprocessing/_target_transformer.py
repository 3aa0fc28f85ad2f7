"""The monotone transforms under which a target can be fitted."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from torch import Tensor

from skrobust._utils._typing import Array

# sinh of this is 1e130, which leaves room for any unit before double precision overflows.
MAX_EXPONENT = 300.0


@dataclass(frozen=True)
class TargetTransformer:
    """The identity, or asinh(y / linear_width): linear within that width, and a log beyond it."""

    linear_width: float | None = None

    def transform(self, y: Array) -> Array:
        """Return the transformed targets."""
        if self.linear_width is None:
            return y
        with np.errstate(over="ignore"):
            return np.arcsinh(y / self.linear_width).clip(-MAX_EXPONENT, MAX_EXPONENT)

    def inverse_transform(self, values: Array) -> Array:
        """Undo `transform`."""
        if self.linear_width is None:
            return values
        return self.linear_width * np.sinh(np.clip(values, -MAX_EXPONENT, MAX_EXPONENT))

    def compute_inverse_derivative(self, y: Array) -> Array:
        """Return the derivative of `inverse_transform` at the points that it maps to `y`."""
        return np.ones_like(y) if self.linear_width is None else np.hypot(y, self.linear_width)

    def inverse_transform_tensor(self, values: Tensor) -> Tensor:
        """Undo `transform`, in operations that ONNX Runtime has for double precision."""
        if self.linear_width is None:
            return values
        values = values.clamp(-MAX_EXPONENT, MAX_EXPONENT)
        return values.new_tensor(self.linear_width / 2) * (values.exp() - (-values).exp())


@dataclass(frozen=True)
class BoundedTransformer:
    """The logit of a target that lies between `low` and `high`, such as a proportion."""

    low: float
    high: float

    @classmethod
    def from_values(cls, y: Array, resolution: float, zero: float) -> "BoundedTransformer":
        """Put each bound close to an extreme of `y` if values pile up there, and otherwise far.

        `resolution` is the step between values. If none is below `zero`, the low bound is near it.
        """
        levels = [0, 0.03, 0.25, 0.75, 0.97, 1]
        lowest, low, lower, upper, high, highest = np.quantile(np.unique(y), levels)
        tails = np.array([low - lowest, highest - high])
        margins = tails * np.clip(10 * tails / (upper - lower + 1e-9), 1, 30) ** 2
        if lowest >= zero:
            margins[0] = min(margins[0], lowest - zero + tails[0])
        margins += resolution + 1e-7 * (abs(lowest) + abs(highest) + 1)  # y has single precision.
        return cls(float(lowest - margins[0]), float(highest + margins[1]))

    def transform(self, y: Array) -> Array:
        """Return the transformed targets, which are ±MAX_EXPONENT outside the bounds."""
        with np.errstate(divide="ignore"):
            y = np.clip(y, self.low, self.high)
            return (np.log(y - self.low) - np.log(self.high - y)).clip(-MAX_EXPONENT, MAX_EXPONENT)

    def inverse_transform(self, values: Array) -> Array:
        """Undo `transform`."""
        return self.low + (self.high - self.low) * expit(values)

    def compute_inverse_derivative(self, y: Array) -> Array:
        """Return the derivative of `inverse_transform` at the points that it maps to `y`.

        It is huge outside the bounds, where the density is 0.
        """
        derivative = (y - self.low) * (self.high - y) / (self.high - self.low)
        return np.where(derivative > 0, derivative, 1e100)


IDENTITY = TargetTransformer()

type Transformer = TargetTransformer | BoundedTransformer
