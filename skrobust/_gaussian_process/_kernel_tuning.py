"""Tuning of the Gaussian process's kernel by marginal likelihood, on blocks of rows."""

from itertools import product

import numpy as np
from scipy.optimize import minimize

from skrobust._gaussian_process._bspline import bspline_basis
from skrobust._gaussian_process._kernel import ROUNDING, Kernel, squared_distances_to
from skrobust._preprocessing._folds import sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._utils._linalg import inverse_root
from skrobust._utils._typing import Array

SAMPLE_SIZE = 256
BLOCK_SIZE = 420
MAX_BLOCKS = 12
WARP_SLOPES = 8
WARP_PENALTY = 4.0
WARP_SPREAD = 0.05
# For the logs of the two variances, the rate and the noise. A smooth function without noise is
# best explained by a huge variance and long scales, where the process nears a polynomial.
SHAPE_BOUNDS = [(-12, 14), (-28, 6), (-3, 7), (-26, 2)]
SLOPE_BOUNDS = (-10, 6)
NEGLIGIBLE_LOG_EFFECT = -2.5
STEP_CELLS = 4e6


def _block_cost(kernel: Kernel, block: Rows) -> tuple[float, Array, Array]:
    """Return minus the log likelihood of warped rows, and its gradient in the shape and rows."""
    points, y, weights = block
    distances = squared_distances_to(points)(points)
    smooth, rough, rough_slope = kernel.parts(distances)
    root = inverse_root(smooth + rough, kernel.noise / weights)
    whitened = root @ y
    dual = whitened @ root
    excess = root.T @ root - np.outer(dual, dual)
    by_noise = np.sum(excess.diagonal() / weights) * np.exp(kernel.log_shape)
    shape_gradient = [
        np.vdot(excess, smooth) + ROUNDING * by_noise[0],
        np.vdot(excess, rough) + ROUNDING * by_noise[1],
        np.vdot(excess * rough_slope, distances),
        by_noise[3],
    ]
    pull = excess * (rough_slope - 0.5 * smooth)
    point_gradient = 2 * (pull.sum(axis=1)[:, None] * points - pull @ points)
    cost = 0.5 * whitened @ whitened - np.log(root.diagonal()).sum()
    return cost, 0.5 * np.array(shape_gradient), point_gradient


def _optimize(start: Kernel, blocks: list[Rows], max_steps: int) -> tuple[Kernel, float]:
    """Maximise the posterior of the kernel, taking the blocks of rows as independent."""
    n_features, n_slopes = start.log_slopes.shape
    bases = [bspline_basis(block.X, n_slopes + 1) for block in blocks]

    def unpack(vector: Array) -> Kernel:
        return Kernel(vector[:4], vector[4:].reshape(n_features, n_slopes))

    def objective(vector: Array) -> tuple[float, Array]:
        kernel = unpack(vector)
        coefficients = kernel.warp_coefficients()
        bends = np.diff(kernel.log_slopes)
        total = 0.5 * WARP_PENALTY * np.sum(bends**2)
        shape_gradient, coefficient_gradient = np.zeros(4), np.zeros_like(coefficients)
        for block, basis in zip(blocks, bases, strict=True):
            points = np.einsum("ijk,jk->ij", basis, coefficients)
            cost, by_shape, by_point = _block_cost(kernel, block._replace(X=points))
            total += cost
            shape_gradient += by_shape
            coefficient_gradient += np.einsum("ijk,ij->jk", basis, by_point)
        slope_gradient = -coefficient_gradient.cumsum(axis=1)[:, :-1] * np.diff(coefficients)
        slope_gradient -= WARP_PENALTY * np.diff(bends, prepend=0, append=0)
        return total / scale, np.r_[shape_gradient, slope_gradient.ravel()] / scale

    # L-BFGS-B's first step is the gradient itself, which this keeps short.
    scale = sum(len(block.y) for block in blocks) / 2
    result = minimize(
        objective,
        np.r_[start.log_shape, start.log_slopes.ravel()],
        jac=True,
        method="L-BFGS-B",
        bounds=SHAPE_BOUNDS + [SLOPE_BOUNDS] * start.log_slopes.size,
        options={"maxfun": max_steps, "ftol": 0.02 / scale, "maxcor": 20},
    )
    return unpack(result.x), result.fun * scale


def _neighbourhoods(points: Array, index: Array) -> list[Array]:
    """Halve the rows at `index` along their widest direction until each part is a block."""
    if len(index) <= BLOCK_SIZE:
        return [index]
    widest = points[index].var(axis=0).argmax()
    halves = np.array_split(index[np.argsort(points[index, widest], kind="stable")], 2)
    return [block for half in halves for block in _neighbourhoods(points, half)]


def _first_guesses(sample: Rows) -> list[Kernel]:
    """Return the likeliest of a few kernels for noisy rows, and of a few for exact ones.

    The likelihood often has a peak for each reading: fast detail can pass for noise.
    """
    n_features = sample.X.shape[1]

    def likeliest(shapes: list[list[float]], slopes: list[float]) -> Kernel:
        guesses = [
            Kernel(np.log(shape), np.full((n_features, 1), np.log(slope / np.sqrt(n_features))))
            for shape, slope in product(shapes, slopes)
        ]
        return min(guesses, key=lambda k: _block_cost(k, sample._replace(X=k.warp(sample.X)))[0])

    return [
        likeliest([[1, 0.1, 3, 0.1]], [1.5, 5, 15]),
        likeliest([[1, 1e-6, 3, 1e-3], [1, 1e-9, 3, 1e-7]], [1.5, 3, 6, 12, 24]),
    ]


def _n_steps(blocks: list[Rows]) -> int:
    """Return how many evaluations of the likelihood to spend: more where they are cheap."""
    return int(np.clip(STEP_CELLS / sum(len(block.y) ** 2 for block in blocks), 25, 80))


def _useful_columns(kernel: Kernel) -> Array:
    """Return the columns along which the function moves by more than a trace of the noise."""
    log_effects = kernel.log_slopes[:, 0] + 0.5 * np.log(kernel.variance / kernel.noise)
    return np.flatnonzero(log_effects >= min(log_effects.max(), NEGLIGIBLE_LOG_EFFECT))


def tune_kernel(
    rows: Rows, rng: np.random.Generator, max_blocks: int = MAX_BLOCKS
) -> tuple[Kernel, Array]:
    """Return a kernel that suits `rows`, and the columns that matter to it.

    A random sample finds the broad scales. Blocks of rows that are close at those scales then
    show the fine ones. Last, the length scales may vary, if that raises the likelihood enough.
    """
    n_rows = len(rows.y)
    blocks = [rows.take(sample_index(n_rows, SAMPLE_SIZE, rng))]
    peaks = [_optimize(guess, blocks, _n_steps(blocks)) for guess in _first_guesses(blocks[0])]
    kernel, cost = min(peaks, key=lambda peak: peak[1])
    if n_rows > SAMPLE_SIZE:
        parts = _neighbourhoods(kernel.warp(rows.X), np.arange(n_rows))
        blocks = [rows.take(parts[index]) for index in sample_index(len(parts), max_blocks, rng)]
        # A feature or a part of the kernel that the sample switched off gets a second chance.
        revived = Kernel(
            np.maximum(kernel.log_shape, [-3, kernel.log_shape[3] - 1, -np.inf, -np.inf]),
            kernel.log_slopes.clip(min=kernel.log_slopes.max() - 3),
        )
        kernel, cost = _optimize(revived, blocks, _n_steps(blocks) + 10)

    columns = _useful_columns(kernel)
    kernel = Kernel(kernel.log_shape, kernel.log_slopes[columns])
    blocks = [block._replace(X=block.X[:, columns]) for block in blocks]
    flexible = Kernel(kernel.log_shape, kernel.log_slopes.repeat(WARP_SLOPES, axis=1))
    warped, warped_cost = _optimize(flexible, blocks, _n_steps(blocks) - 10)
    if warped_cost >= cost - 2 - 1.5 * len(columns):
        return kernel, columns
    return _wary_of_cusps(warped), columns


def _wary_of_cusps(kernel: Kernel) -> Kernel:
    """Limit how much longer than its shortest a feature's length scale may be.

    Under noise, a stretch that looks slow may hold a cusp, and the likelihood would smooth it
    away. A shorter scale there costs little while the features are few.
    """
    spread = WARP_SPREAD * len(kernel.log_slopes) ** 2 / np.sqrt(kernel.noise)
    lowest = kernel.log_slopes.max(axis=1, keepdims=True) - spread
    return Kernel(kernel.log_shape, np.maximum(kernel.log_slopes, lowest))
