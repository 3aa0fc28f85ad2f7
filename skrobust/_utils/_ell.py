"""Chen's distance, test and ε-minimizers, on arrays that are already validated.

For densities p and q of y given x, the test of p against q in one row is
``t = 1{q(y) > p(y)} - P(q > p)``, with P taken under p. T(p) is the largest mean of t over the
challengers q, and the estimator is any p with ``T(p) <= inf T + ε``.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from skrobust._utils._typing import Array


class EpsilonMinimizers(NamedTuple):
    """T / n of each candidate, and whether it is within ε of the lowest."""

    statistics: Array
    accepted: Array


def row_distances(f: Array, g: Array, sigma: float) -> Array:
    """Return the total variation distance between N(f, σ²) and N(g, σ²)."""
    return 1 - 2 * ndtr(-np.abs(f - g) / (2 * sigma))


def row_tests(y: Array, f: Array, g: Array, sigma: float) -> Array:
    """Return t in closed form, for p = N(f, σ²) and q = N(g, σ²)."""
    # Comparing y with the midpoint stays exact when y is so large that y - f equals y - g.
    nearer = np.sign(g - f) * (y - (f + g) / 2) > 0
    return np.where(f == g, 0.0, nearer - ndtr(-np.abs(f - g) / (2 * sigma)))


def select_epsilon_minimizers[Density](
    densities: Sequence[Density],
    compute_tests: Callable[[Density, Density], Array],
    weights: Array,
    epsilon: float,
) -> EpsilonMinimizers:
    """Test each density against all the others. `compute_tests(p, q)` returns t for each row.

    The densities must be out of fold, as a fit that interpolates has T = 0.
    """
    weights = weights / weights.sum()
    means = [[weights @ compute_tests(p, q) for q in densities if q is not p] for p in densities]
    statistics = np.max(means, axis=1, initial=0)
    return EpsilonMinimizers(statistics, statistics <= statistics.min() + epsilon)
