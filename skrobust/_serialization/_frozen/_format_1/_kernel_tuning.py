"""Format 1's maximization of the marginal likelihood, on independent blocks of rows."""

import numpy as np
from scipy.optimize import minimize

from skrobust._serialization._frozen._format_1._gaussian_process import (
    Kernel,
    compute_squared_distances,
)
from skrobust._serialization._frozen._format_1._numerics import (
    build_spline,
    compute_inverse_root,
    sample_indices,
)
from skrobust._utils._typing import Array

SAMPLE_SIZE = 256
MAX_BLOCK_SIZE = 420
MAX_BLOCKS = 12
WARP_SLOPE_COUNT = 8
WARP_PENALTY = 4.0

Block = tuple[Array, Array, Array]  # Points of the unit cube, their targets and their weights


def tune_kernel(points: Array, y: Array, weights: Array, rng: np.random.Generator) -> Kernel:
    """Tune on a sample, then on blocks of neighbors, and last try varying length scales."""
    feature_count = points.shape[1]
    sample = sample_indices(len(y), SAMPLE_SIZE, rng)
    starts = [
        Kernel(np.log([1, 0.1, 3, 0.1]), np.full((feature_count, 1), np.log(slope)))
        for slope in np.array([1.5, 5, 15]) / np.sqrt(feature_count)
    ]
    costs = [
        _compute_cost(start, start.warp_points(points[sample]), y[sample], weights[sample])[0]
        for start in starts
    ]
    blocks = [(points[sample], y[sample], weights[sample])]
    kernel, cost = _minimize_cost(starts[np.argmin(costs)], blocks, max_evaluations=20)
    if len(y) > SAMPLE_SIZE:
        parts = _partition_rows(kernel.warp_points(points), np.arange(len(y)))
        parts = [parts[index] for index in sample_indices(len(parts), MAX_BLOCKS, rng)]
        blocks = [(points[part], y[part], weights[part]) for part in parts]
        start = Kernel(
            np.maximum(kernel.log_shape, [-3, kernel.log_shape[3] - 1, -np.inf, -np.inf]),
            kernel.log_slopes.clip(min=kernel.log_slopes.max() - 3),
        )
        kernel, cost = _minimize_cost(start, blocks, max_evaluations=35)
    start = Kernel(kernel.log_shape, kernel.log_slopes.repeat(WARP_SLOPE_COUNT, axis=1))
    warped_kernel, warped_cost = _minimize_cost(start, blocks, max_evaluations=15)
    return warped_kernel if warped_cost < cost - 2 - 1.5 * feature_count else kernel


def _partition_rows(points: Array, indices: Array) -> list[Array]:
    """Bisect the rows at `indices` along their widest column, down to MAX_BLOCK_SIZE."""
    if len(indices) <= MAX_BLOCK_SIZE:
        return [indices]
    column = points[indices].var(axis=0).argmax()
    halves = np.array_split(indices[np.argsort(points[indices, column], kind="stable")], 2)
    return [part for half in halves for part in _partition_rows(points, half)]


def _compute_cost(
    kernel: Kernel, warped: Array, y: Array, weights: Array
) -> tuple[float, Array, Array]:
    """Return the negative log likelihood, and its gradients in `log_shape` and `warped`."""
    distances = compute_squared_distances(warped, warped)
    gaussian, matern, matern_slope = kernel.compute_terms(distances)
    root = compute_inverse_root(gaussian + matern, kernel.noise_variance / weights)
    whitened = root @ y
    dual = whitened @ root
    excess = root.T @ root - np.outer(dual, dual)
    shape_gradient = [
        np.vdot(excess, gaussian),
        np.vdot(excess, matern),
        np.vdot(excess * matern_slope, distances),
        kernel.noise_variance * np.sum(excess.diagonal() / weights),
    ]
    by_distance = excess * (matern_slope - 0.5 * gaussian)
    point_gradient = 2 * (by_distance.sum(axis=1)[:, None] * warped - by_distance @ warped)
    cost = 0.5 * whitened @ whitened - np.log(root.diagonal()).sum()
    return cost, 0.5 * np.array(shape_gradient), point_gradient


def _minimize_cost(
    start: Kernel, blocks: list[Block], max_evaluations: int
) -> tuple[Kernel, float]:
    basis = build_spline(np.eye(start.log_slopes.shape[1] + 1))
    designs = [basis(points) for points, _, _ in blocks]
    cost_unit = sum(len(y) for _, y, _ in blocks) / 2

    def unpack_kernel(vector: Array) -> Kernel:
        return Kernel(vector[:4], vector[4:].reshape(start.log_slopes.shape))

    def compute_objective(vector: Array) -> tuple[float, Array]:
        kernel = unpack_kernel(vector)
        coefficients, differences = kernel.compute_warp_coefficients(), np.diff(kernel.log_slopes)
        total = 0.5 * WARP_PENALTY * np.sum(differences**2)
        shape_gradient, coefficient_gradient = np.zeros(4), np.zeros_like(coefficients)
        for (_, y, weights), design in zip(blocks, designs, strict=True):
            warped = np.einsum("ijk,jk->ij", design, coefficients)
            cost, by_shape, by_point = _compute_cost(kernel, warped, y, weights)
            total += cost
            shape_gradient += by_shape
            coefficient_gradient += np.einsum("ijk,ij->jk", design, by_point)
        slope_gradient = -coefficient_gradient.cumsum(axis=1)[:, :-1] * np.diff(coefficients)
        slope_gradient -= WARP_PENALTY * np.diff(differences, prepend=0, append=0)
        return total / cost_unit, np.r_[shape_gradient, slope_gradient.ravel()] / cost_unit

    max_weight = max(weights.max() for _, _, weights in blocks)
    bounds = [(-12, 6), (-18, 6), (-3, 7), (-16 + np.log(max(max_weight, 1)), 2)]
    result = minimize(
        compute_objective,
        np.r_[start.log_shape, start.log_slopes.ravel()],
        jac=True,
        method="L-BFGS-B",
        bounds=bounds + [(-7, 6)] * start.log_slopes.size,
        options={"maxfun": max_evaluations, "ftol": 0.02 / cost_unit, "maxcor": 20},
    )
    return unpack_kernel(result.x), result.fun * cost_unit
