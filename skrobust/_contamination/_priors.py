"""The priors of a `ContaminationMixture`, as penalties in nats on its log likelihood."""

import numpy as np

from skrobust._contamination._mixture import (
    GROSS,
    PRIMARY,
    SWAPPED,
    ContaminationMixture,
    Noise,
)
from skrobust._utils._typing import Array

PRIMARY_PSEUDO_COUNT = 8.0
SYMMETRY_PSEUDO_COUNT = 10.0  # On each side of the mode
TAIL_PENALTY = 10.0  # Over the degrees of freedom
LOCATION_PARAMETER_COUNT = 1.5  # The intercept of the mode, and its slope, which has a prior
SWAP_OVERLAP_PENALTY = 0.15  # For each row, as many true swaps lie near the fit
GROSS_OVERLAP_PENALTY = 1.0  # For each row that the primary component could explain too


def compute_penalty(
    mixture: ContaminationMixture, noise: Noise, responsibilities: Array, weights: Array
) -> float:
    """Return the penalty of all parameters, for rows with the given `weights`."""
    typical_scale = np.median(mixture.compute_target_scale(noise))
    return float(
        compute_component_penalties(mixture, responsibilities, weights).sum()
        + GROSS_OVERLAP_PENALTY / 2 * weights @ responsibilities[[PRIMARY, GROSS]].prod(axis=0)
        + mixture.scale_model.penalty
        + TAIL_PENALTY / mixture.shape.degrees_of_freedom
        + SYMMETRY_PSEUDO_COUNT * np.arctanh(mixture.shape.skew) ** 2 / 2
        - LOCATION_PARAMETER_COUNT * np.log(typical_scale)
        - PRIMARY_PSEUDO_COUNT * np.log(mixture.weights[PRIMARY])
    )


def compute_component_penalties(
    mixture: ContaminationMixture, responsibilities: Array, weights: Array
) -> Array:
    """Return the penalty of each optional component, and 0 for the others.

    It is BIC plus, as in the integrated completed likelihood, the overlap with the primary
    component. A rigid error could otherwise win by mending the shape of that component.
    """
    indices, is_fitted = np.arange(len(mixture.weights)), mixture.is_fitted
    shifts = mixture.collect(lambda copy: copy.shift)
    factors = mixture.collect(lambda copy: copy.factor)
    overlaps = responsibilities @ (responsibilities[PRIMARY] * weights)
    overlap_penalties = np.where(indices == SWAPPED, SWAP_OVERLAP_PENALTY, ~is_fitted) * overlaps
    # A fitted copy has a location and a width besides its weight, and a far location is unlikely.
    bic = 1 + (1 + 2 * is_fitted) * np.log(weights.sum() + 1) / 2
    bic += is_fitted * np.log1p(np.abs(shifts) + np.abs(factors - 1))
    # A table with errors of one kind is likely to have others. That excludes the factors that
    # shrink a target, whose errors would match any real values near 0.
    error_counts = (responsibilities @ weights - overlaps) * (~is_fitted & (indices >= GROSS))
    is_discounted = ~is_fitted & ~((factors > 0) & (factors < 1))
    bic /= 1 + is_discounted * (error_counts.sum() - error_counts) / 2
    return (1 + bic + overlap_penalties) * ((indices >= SWAPPED) & (mixture.weights > 0))
