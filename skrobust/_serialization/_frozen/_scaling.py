"""The feature scaler and the target transforms that the frozen evaluators hold."""

from dataclasses import dataclass

import numpy as np

from skrobust._utils._typing import Array

MAX_SCALED_TARGET = 1e6
MAX_EXPONENT = 300.0


def soft_clip(values: Array, limit: float) -> Array:
    """Map `values` smoothly into (-limit, limit)."""
    return values / np.sqrt(np.sqrt(1 + np.square(np.square(values / limit))))


@dataclass(frozen=True)
class FeatureScaler:
    """Standardizes encoded rows, and appends indicators of missing values."""

    center: Array
    gain: Array
    span: Array  # The length of each continuous column's domain, and 0 for the other columns
    indicator_columns: Array
    max_magnitudes: Array  # Of each output, inside the domain
    limits: tuple[float, float, float]  # Of the soft clip, the hard clip and `transform`
    # A column with a positive width becomes asinh(x / width). Format 1 has no such key.
    linear_widths: Array | None = None

    def transform(self, X: Array) -> Array:
        """Return the standardized rows in single precision."""
        if self.linear_widths is not None:
            X, columns = X.copy(), np.flatnonzero(self.linear_widths)
            X[:, columns] = np.arcsinh(
                (X[:, columns] / self.linear_widths[columns]).clip(-1e18, 1e18)
            )
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = ((X - self.center) * self.gain).clip(-self.limits[2], self.limits[2])
        is_missing = np.isnan(scaled)
        parts = [np.where(is_missing, 0, scaled), 2 * is_missing[:, self.indicator_columns]]
        return np.hstack(parts).astype(np.float32)

    def clip_inputs(self, scaled: Array, is_smooth: bool) -> Array:
        """Return the bounded inputs of a network. A long tail keeps a small slope."""
        soft_limit, hard_limit, _ = self.limits
        inputs = (
            soft_clip(scaled, soft_limit) if is_smooth else scaled.clip(-hard_limit, hard_limit)
        )
        inverses = 1 / self.max_magnitudes
        tail_slopes = inverses * soft_limit * np.maximum(1 - inverses * hard_limit, 0)
        return inputs + tail_slopes * scaled.clip(-self.max_magnitudes, self.max_magnitudes)


@dataclass(frozen=True)
class TargetScaler:
    """Standardizes targets. A `scale` of 0 means that they were constant."""

    center: float
    scale: float

    def transform(self, y: Array) -> Array:
        """Return the standardized targets, rounded to single precision."""
        with np.errstate(over="ignore"):
            scaled = (y - self.center) / (self.scale or 1)
        return scaled.clip(-MAX_SCALED_TARGET, MAX_SCALED_TARGET).astype(np.float32).astype(float)


@dataclass(frozen=True)
class TargetTransformer:
    """The identity, or asinh(y / linear_width)."""

    linear_width: float | None

    def transform(self, y: Array) -> Array:
        """Return the transformed targets."""
        if self.linear_width is None:
            return y
        with np.errstate(over="ignore"):
            return np.arcsinh(y / self.linear_width).clip(-MAX_EXPONENT, MAX_EXPONENT)

    def inverse_transform(self, z: Array) -> Array:
        """Undo `transform`."""
        if self.linear_width is None:
            return z
        return self.linear_width * np.sinh(z.clip(-MAX_EXPONENT, MAX_EXPONENT))

    def compute_inverse_derivative(self, z: Array) -> Array:
        """Return the derivative of `inverse_transform` at `z`."""
        if self.linear_width is None:
            return np.ones_like(z)
        return np.hypot(self.inverse_transform(z), self.linear_width)
