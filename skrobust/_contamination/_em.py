"""MAP-EM for a `ContaminationMixture`, from one start. It prunes the optional components."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from skrobust._contamination._data import OutOfFoldData, make_even_sequence
from skrobust._contamination._mixture import (
    FIRST_COPY,
    GROSS,
    PRIMARY,
    SWAPPED,
    TINY,
    ContaminationMixture,
    Copy,
    Noise,
)
from skrobust._contamination._priors import (
    GROSS_OVERLAP_PENALTY,
    LOCATION_PARAMETER_COUNT,
    PRIMARY_PSEUDO_COUNT,
    SYMMETRY_PSEUDO_COUNT,
    TAIL_PENALTY,
    compute_component_penalties,
    compute_penalty,
)
from skrobust._contamination._ramps import RampSelector
from skrobust._preprocessing._target_transformer import IDENTITY
from skrobust._utils._robust import shortest_half
from skrobust._utils._student import TwoPieceStudent
from skrobust._utils._typing import Array

MAX_ITER = 15
TOL = 1e-3  # In nats for each row
DELTA = 1e-7  # Of a finite difference
WARMUP_ITER = 3  # Before these have passed, no component is pruned and the shape is fixed.
MIN_LOG_RATIO = -60  # Smaller exponentials underflow, which is slow.
# Under a log, the first two would take in values that outweigh all the others.
DEGREES_OF_FREEDOM = (2.5, 4.0, 7.0, 15.0)
MARGINAL_EDGES = np.linspace(-3, 3, 121)  # Of asinh(standardized target)
SLOPE_PRECISION = 10.0  # The slope of the mode in the estimated location is about 1.
GROSS_CENTER, GROSS_SCALE = 2.0, 1.5  # The prior is three errors with this mean and deviation.
MIN_GROSS_SCALE = 0.7
GROSS_SHARE = 0.15  # For each slipped decimal point, the pseudo-count of errors of no known kind


class MixtureFit(NamedTuple):
    """A mixture, its responsibilities of shape (k, n), and its penalized log likelihood."""

    mixture: ContaminationMixture
    responsibilities: Array
    score: float


class MixtureEM:
    """Runs EM on `data`, whose weights sum to its effective row count.

    If not `is_flexible`, the scale is constant and the mode follows the location exactly.
    """

    def __init__(self, data: OutOfFoldData, residuals: Array, is_flexible: bool) -> None:
        self.data, self.is_flexible = data, is_flexible
        magnitudes = np.minimum(np.abs(residuals), 2 * np.median(np.abs(residuals)))
        self.selector = RampSelector(data.covariates, magnitudes, data.independence)

    def run(self, mixture: ContaminationMixture) -> MixtureFit:
        """Iterate from `mixture` until the score changes by less than TOL."""
        previous_score = -np.inf
        for iteration in range(MAX_ITER):
            noise = mixture.locate(self.data)
            fit = self.run_e_step(mixture, noise)
            is_warm = iteration >= WARMUP_ITER
            pruned = self._prune(fit) if is_warm else fit
            has_converged = abs(fit.score - previous_score) < TOL * self.data.weights.sum()
            if has_converged and pruned is fit and iteration > WARMUP_ITER + 1:
                break
            previous_score = fit.score
            mixture = self.run_m_step(pruned, noise, is_warm, may_grow=iteration % 2 == 1)
            if mixture.weights[SWAPPED] and (iteration + 1) % WARMUP_ITER == 0:
                mixture = replace(mixture, marginal=estimate_marginal(noise, self.data.weights))
        return fit

    def run_e_step(self, mixture: ContaminationMixture, noise: Noise) -> MixtureFit:
        """Return the responsibilities and the score of `mixture`."""
        log_joint = mixture.compute_log_joint(self.data, noise)
        largest = log_joint.max(axis=0)
        joint = np.exp(np.maximum(log_joint - largest, MIN_LOG_RATIO))
        responsibilities = joint / joint.sum(axis=0)
        log_likelihood = self.data.weights @ (largest + np.log(joint.sum(axis=0)))
        penalty = compute_penalty(mixture, noise, responsibilities, self.data.weights)
        return MixtureFit(mixture, responsibilities, float(log_likelihood - penalty))

    def run_m_step(
        self, fit: MixtureFit, noise: Noise, is_warm: bool, may_grow: bool
    ) -> ContaminationMixture:
        """Update each group of parameters once, given the others."""
        mixture, masses = fit.mixture, fit.responsibilities * self.data.weights
        counts = masses.sum(axis=1) * (mixture.weights > 0)
        # Rows that a heavier tail could explain are no evidence of gross errors.
        counts[GROSS] -= GROSS_OVERLAP_PENALTY * masses[GROSS] @ fit.responsibilities[PRIMARY]
        counts[GROSS] += 0.5 + GROSS_SHARE * (counts * ~mixture.is_fitted)[FIRST_COPY:].sum()
        counts[PRIMARY] = max(counts[PRIMARY] + PRIMARY_PSEUDO_COUNT, counts[GROSS:].sum())
        copies = tuple(
            self._update_copy(mixture, copy, noise, mass) if copy.is_fitted else copy
            for copy, mass in zip(mixture.copies, masses[FIRST_COPY:], strict=True)
        )
        mixture = replace(mixture, weights=counts / counts.sum(), copies=copies)
        mixture = self._update_gross_errors(mixture, noise, masses[GROSS])
        return self._update_primary(mixture, noise, masses[PRIMARY], is_warm, may_grow)

    def _prune(self, fit: MixtureFit) -> MixtureFit:
        """Drop the components that gain less than their penalty over the first two."""
        mixture, responsibilities, score = fit
        heirs = responsibilities[:SWAPPED] / mixture.weights[:SWAPPED, None]
        ratios = 1 - responsibilities + mixture.weights[:, None] * heirs[:, None]
        gains = np.min(-np.log(ratios + TINY) @ self.data.weights, axis=0)
        penalties = compute_component_penalties(mixture, responsibilities, self.data.weights)
        is_kept = (gains >= penalties) | (penalties == 0)
        if is_kept.all():
            return fit
        index = np.r_[:FIRST_COPY, FIRST_COPY + np.flatnonzero(is_kept[FIRST_COPY:])]
        copies = tuple(compress(mixture.copies, is_kept[FIRST_COPY:]))
        mixture = replace(mixture, weights=(mixture.weights * is_kept)[index], copies=copies)
        responsibilities = (responsibilities * is_kept[:, None])[index]
        return MixtureFit(mixture, responsibilities / responsibilities.sum(axis=0), score)

    def _update_gross_errors(
        self, mixture: ContaminationMixture, noise: Noise, mass: Array
    ) -> ContaminationMixture:
        errors = self.data.y - mixture.transformer.inverse_transform(noise.mode)
        pseudo_sizes = GROSS_CENTER + GROSS_SCALE * np.array([-1, 1])
        sizes = np.append(np.arcsinh(np.abs(errors)), pseudo_sizes)
        residuals = (sizes - mixture.gross_center) / mixture.gross_scale
        weights = np.append(mass, [1.5, 1.5]) * mixture.gross_shape.compute_precisions(residuals)
        center = max(np.average(sizes, weights=weights), 1)
        scale = max(np.sqrt(np.average((sizes - center) ** 2, weights=weights)), MIN_GROSS_SCALE)
        return replace(mixture, gross_center=float(center), gross_scale=float(scale))

    def _update_primary(
        self,
        mixture: ContaminationMixture,
        noise: Noise,
        mass: Array,
        is_warm: bool,
        may_grow: bool,
    ) -> ContaminationMixture:
        """Take a step of weighted least squares in the mode, and of Fisher scoring in the scale."""
        data, shape, scale = self.data, mixture.shape, noise.compute_scale()
        residuals = mixture.compute_residuals(data.y, noise)
        design = np.stack([np.ones(len(mass)), data.location, noise.scale / data.std_inflation])
        variances = (shape.compute_side_scales(residuals) * scale) ** 2
        weighted = design * mass * shape.compute_precisions(residuals) / variances
        prior = np.diag([TINY, SLOPE_PRECISION if self.is_flexible else 1 / TINY, 1])
        gradient = weighted @ (residuals * scale) - prior @ (mixture.location_coef - [0, 1, 0])
        step = np.linalg.solve(weighted @ design.T + prior, gradient)
        residuals = residuals - step @ design / scale

        if is_warm:
            candidates = DEGREES_OF_FREEDOM[0 if mixture.transformer == IDENTITY else 2 :]
            shape = _update_shape(shape, residuals, mass, candidates)
        modeled_mass = mass * (noise.scale / scale) ** 2
        squares = shape.compute_precisions(residuals) * shape.standardize(residuals) ** 2
        leverage = min(LOCATION_PARAMETER_COUNT / (mass.sum() + TINY), 0.5)
        scale_model = self.selector.update(
            mixture.scale_model,
            scores=modeled_mass * (squares - 1 + leverage),
            information=modeled_mass * 2 / (1 + 3 / shape.degrees_of_freedom),
            min_gain=0 if may_grow and self.is_flexible else None,
        )
        location_coef = mixture.location_coef + step
        return replace(mixture, location_coef=location_coef, scale_model=scale_model, shape=shape)

    def _update_copy(
        self, mixture: ContaminationMixture, copy: Copy, noise: Noise, mass: Array
    ) -> Copy:
        """Take a step of BHHH scoring in the shift or the factor, and update the extra noise."""
        shape, y = mixture.shape, self.data.y
        residuals = mixture.compute_residuals(y, noise, copy)
        squares = shape.compute_precisions(residuals) * shape.standardize(residuals) ** 2
        scale = np.median(noise.compute_scale())
        variance_ratio = (mass @ squares + 1) / (mass.sum() + 1)
        extra_variance = (scale**2 + copy.extra_scale**2) * variance_ratio - scale**2
        # A copy that is wider than the targets themselves would absorb gross errors.
        extra_scale = np.sqrt(np.clip(extra_variance, 0, max(np.var(noise.mode), 3 * scale**2)))

        before, after = (mixture.compute_log_density(y, noise, copy.move(h)) for h in (0, DELTA))
        scores = (after - before) / DELTA
        units = mixture.compute_target_scale(noise) * np.hypot(1, copy.extra_scale / scale)
        sizes = np.abs(mixture.transformer.inverse_transform(noise.mode) - mixture.zero) + TINY
        # Fisher's information bounds the step where rows are few, or have equal scores.
        information = (mass.sum() / 2 + 1) / np.median(units if copy.shift else units / sizes) ** 2
        step = mass @ scores / max(mass @ scores**2, information)
        return replace(copy.move(float(step)), extra_scale=float(extra_scale))


def _update_shape(
    shape: TwoPieceStudent, residuals: Array, mass: Array, candidates: tuple[float, ...]
) -> TwoPieceStudent:
    """Return the skew in closed form, and the likeliest degrees of freedom among `candidates`."""
    energy, count = mass * shape.compute_precisions(residuals) * residuals**2, mass.sum() + 1
    prior = SYMMETRY_PSEUDO_COUNT * energy.sum() / count + TINY
    lower, upper = np.cbrt(np.bincount(residuals >= 0, energy, minlength=2) + prior)
    skew = float((upper - lower) / (upper + lower))

    def compute_profile(candidate: TwoPieceStudent) -> float:
        squares = candidate.compute_precisions(residuals) * candidate.standardize(residuals) ** 2
        # The power is above 0.5, as one step of EM only goes part of the way to the best scale.
        scale = (mass @ squares / (mass.sum() + TINY) + TINY) ** 0.7
        log_densities = candidate.compute_log_density(residuals / scale) - np.log(scale)
        return mass @ log_densities - TAIL_PENALTY / candidate.degrees_of_freedom

    # The scale is itself an estimate, which on few rows makes the tails heavier.
    shapes = [TwoPieceStudent(float(1 / (1 / value + 1 / count)), skew) for value in candidates]
    return max(shapes, key=compute_profile)


def estimate_marginal(noise: Noise, weights: Array) -> tuple[Array, Array]:
    """Return a grid, and the density on it of the primary component at a random row.

    A density of the targets themselves would also explain what that component's shape lacks.
    """
    scale = noise.compute_scale()
    values = noise.mode + scale * ndtri(make_even_sequence(len(scale)))
    low, high = shortest_half(values, weights)
    center, unit = (low + high) / 2, max(high - low, float(np.median(scale)))
    step = MARGINAL_EDGES[1] - MARGINAL_EDGES[0]
    middles = MARGINAL_EDGES[1:] - step / 2
    counts = np.histogram(np.arcsinh((values - center) / unit), MARGINAL_EDGES, weights=weights)[0]
    bandwidth = 0.5 * weights.sum() ** -0.2
    density = gaussian_filter1d(counts / weights.sum(), bandwidth / step) / step
    return center + unit * np.sinh(middles), density / (unit * np.cosh(middles))
