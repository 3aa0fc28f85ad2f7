"""The density of a target that is no point mass: flexible inliers, and rigid errors.

On the scale of a monotone transform, the *primary* component is a two-piece Student's t whose
location and scale vary with x. A `Copy` is its image under a shift or a factor. The other
components are a draw from the marginal density (a swapped target) and a gross error of any size.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from skrobust._contamination._data import OutOfFoldData
from skrobust._contamination._ramps import RampModel
from skrobust._preprocessing._target_transformer import Transformer
from skrobust._utils._student import TwoPieceStudent
from skrobust._utils._typing import Array

# The order of `ContaminationMixture.weights`. One entry follows for each copy.
PRIMARY, GROSS, SWAPPED, FIRST_COPY = range(4)
GROSS_SHAPE = TwoPieceStudent(degrees_of_freedom=4.0)
TINY = 1e-9  # Keeps a quotient or a logarithm finite
MIN_SCALE = 2e-3  # Of the targets' own scale. No fit is more exact than this.
ROUNDING_SCALE = 0.3  # The deviation of a rounding error, in steps
HIGH_LEVERAGE_Z = 8.0  # A feature this many deviations out is as likely wrong as right.


@dataclass(frozen=True)
class Copy:
    """The distribution of ``factor * y + shift``, where y is primary with more noise."""

    shift: float = 0.0
    factor: float = 1.0
    extra_scale: float = 0.0  # Of that noise, on the transformed scale
    is_fitted: bool = False  # Whether the parameters are estimated, unlike a power of ten
    error_proba: float = 1.0  # The probability that it is an error, and not inlier structure
    gate: RampModel | None = None  # The log odds of its rate, where that depends on x

    def move(self, step: float) -> "Copy":
        """Return the copy with `step` added to its shift, or else to the log of its factor."""
        if self.shift:
            return replace(self, shift=self.shift + step)
        return replace(self, factor=self.factor * float(np.exp(np.clip(step, -1, 1))))


PRIMARY_COPY = Copy()


class Noise(NamedTuple):
    """The primary component at each row, on the transformed scale."""

    mode: Array
    scale: Array  # From the scale model
    floor: Array  # From the resolution of the targets

    def compute_scale(self, extra_scale: float = 0.0) -> Array:
        """Return the total scale, with an independent noise of `extra_scale` added."""
        return np.sqrt(self.scale**2 + self.floor**2 + extra_scale**2)


@dataclass(frozen=True)
class ContaminationMixture:
    """The parameters of the mixture. Targets are standardized, and `zero` is a raw target of 0."""

    transformer: Transformer
    zero: float
    location_coef: Array  # Of a constant, the estimated location and the scale, for the mode
    scale_model: RampModel  # The log of the scale
    shape: TwoPieceStudent
    weights: Array
    copies: tuple[Copy, ...]
    gross_center: float  # asinh of the size of a gross error has this center and scale.
    gross_scale: float
    marginal: tuple[Array, Array]  # A grid of transformed targets, and their density on it
    swap_error_proba: float = 1.0
    # These are fields, and not constants, so that a saved model keeps them.
    gross_shape: TwoPieceStudent = GROSS_SHAPE
    min_scale: float = MIN_SCALE
    rounding_scale: float = ROUNDING_SCALE
    high_leverage_z: float = HIGH_LEVERAGE_Z

    def locate(self, data: OutOfFoldData) -> Noise:
        """Return the mode and the scale of the primary component."""
        scale = np.exp(self.scale_model.predict(data.covariates))
        intercept, slope, skew = self.location_coef
        mode = intercept + slope * data.location + skew * scale
        derivative = self.transformer.compute_inverse_derivative(
            self.transformer.inverse_transform(mode)
        )
        floor = np.maximum(self.rounding_scale * data.resolution / derivative, self.min_scale)
        return Noise(mode, scale * data.std_inflation, floor)

    def compute_target_scale(self, noise: Noise) -> Array:
        """Return the scale of the primary component, in the units of the standardized targets."""
        mode = self.transformer.inverse_transform(noise.mode)
        return noise.compute_scale() * self.transformer.compute_inverse_derivative(mode)

    def undo(self, copy: Copy, y: Array) -> Array:
        """Return the values that `copy` maps to `y`."""
        return self.zero + (y - self.zero - copy.shift) / copy.factor

    def compute_residuals(self, y: Array, noise: Noise, copy: Copy = PRIMARY_COPY) -> Array:
        """Return the residuals under `copy`, in units of its scale."""
        transformed = self.transformer.transform(self.undo(copy, y))
        return (transformed - noise.mode) / noise.compute_scale(copy.extra_scale)

    def compute_log_density(self, y: Array, noise: Noise, copy: Copy = PRIMARY_COPY) -> Array:
        """Return the log density of `copy` at `y`."""
        residuals = self.compute_residuals(y, noise, copy)
        derivative = self.transformer.compute_inverse_derivative(self.undo(copy, y))
        factor = np.where(y == self.zero, 1, abs(copy.factor))  # A zero is no sign of any factor.
        unit = noise.compute_scale(copy.extra_scale) * derivative * factor
        return self.shape.compute_log_density(residuals) - np.log(unit)

    def compute_values(self, residuals: Array, noise: Noise, copy: Copy) -> Array:
        """Undo `compute_residuals`."""
        values = self.transformer.inverse_transform(
            noise.mode + noise.compute_scale(copy.extra_scale) * residuals
        )
        return self.zero + copy.shift + copy.factor * (values - self.zero)

    def compute_log_densities(self, y: Array, noise: Noise) -> Array:
        """Return the log density of each component, of shape (k, *y.shape)."""
        transformer = self.transformer
        marginal = np.interp(transformer.transform(y), *self.marginal, left=0, right=0)
        errors = y - transformer.inverse_transform(noise.mode)
        sides = [
            (np.arcsinh(sign * errors) - self.gross_center) / self.gross_scale for sign in (-1, 1)
        ]
        gross = np.exp(self.gross_shape.compute_log_density(np.array(sides))).mean(axis=0)
        return np.array(
            [
                self.compute_log_density(y, noise),
                np.log(gross / (self.gross_scale * np.hypot(1, errors))),
                np.log(marginal / transformer.compute_inverse_derivative(y) + 1e-300),
                *(self.compute_log_density(y, noise, copy) for copy in self.copies),
            ]
        )

    def compute_log_joint(self, data: OutOfFoldData, noise: Noise) -> Array:
        """Return the log of each component's weight times its density, of shape (k, n)."""
        return np.log(self.compute_rates(data) + 1e-300) + self.compute_log_densities(data.y, noise)

    def sample(self, rates: Array, noise: Noise, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` targets for each row, of shape (count, n)."""
        shape, invert = (count, len(noise.mode)), self.transformer.inverse_transform
        uniforms = rng.random(shape) * rates.sum(axis=0)
        sizes = self.gross_center + self.gross_scale * self.gross_shape.sample(shape, rng)
        gross = invert(noise.mode) + rng.choice([-1, 1], shape) * np.sinh(sizes.clip(-30, 30))
        swapped_rows = rng.integers(shape[1], size=shape)
        residuals = self.shape.sample(shape, rng)
        primary, *copies = (
            self.compute_values(residuals, noise, copy) for copy in (PRIMARY_COPY, *self.copies)
        )
        draws = np.array([primary, gross, primary[0, swapped_rows], *copies])
        components = (uniforms > rates.cumsum(axis=0)[:-1, None]).sum(axis=0)
        return np.take_along_axis(draws, components[None], axis=0)[0]

    def compute_rates(self, data: OutOfFoldData) -> Array:
        """Return the weight of each component at each row, of shape (k, n)."""
        rates = np.repeat(self.weights[:, None], len(data.y), axis=1)
        # With a wrong feature value, the target is unrelated to what the row shows.
        rates[SWAPPED] += (data.leverage > self.high_leverage_z) / 3
        for index, copy in enumerate(self.copies, FIRST_COPY):
            if copy.gate is not None:
                gate = expit(copy.gate.predict(data.covariates))
                rates *= (1 - gate) / (1 - rates[index])
                rates[index] = gate
        return rates

    def collect(self, get_value: Callable[[Copy], float]) -> Array:
        """Return a value for each component. Those that are no copies get the primary's."""
        return np.array([get_value(copy) for copy in (PRIMARY_COPY,) * FIRST_COPY + self.copies])

    @property
    def is_fitted(self) -> Array:
        """Whether each component is a copy with fitted parameters."""
        return self.collect(lambda copy: copy.is_fitted)

    @property
    def error_probas(self) -> Array:
        """The probability that each component is an error."""
        return np.array([0, 1, self.swap_error_proba, *(copy.error_proba for copy in self.copies)])
