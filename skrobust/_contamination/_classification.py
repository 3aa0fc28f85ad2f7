"""Decides which components of a fitted mixture are errors, and which are inlier structure.

An error has a rigid signature, at a rate that does not depend on x. So a component is inlier
structure if its rate depends on x, if it adjoins the inliers, or if it is diffuse and lies inside
their range. Each of those has a probability, so that a small table averages over both answers.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax
from sklearn.neighbors import NearestNeighbors

from skrobust._contamination._data import OutOfFoldData
from skrobust._contamination._em import MixtureEM, MixtureFit
from skrobust._contamination._mixture import (
    FIRST_COPY,
    PRIMARY,
    SWAPPED,
    TINY,
    ContaminationMixture,
    Noise,
)
from skrobust._contamination._ramps import NULL_EVIDENCE, RampModel, RampSelector
from skrobust._utils._robust import weighted_quantile
from skrobust._utils._typing import Array

# The rate of a real error may depend on x a little: by this many nats for each of its rows.
RATE_TOLERANCE = 0.03
SWAP_RATE_TOLERANCE = 0.05  # Which swaps can be seen depends on x too.
PLAUSIBLE_DEVIATION = 25.0  # Targets further from the median need more evidence to be inliers.
OTHER_ERROR_PENALTY = 2.0
COMPRESSION_Z = 5.0  # Residuals beyond this many deviations are compared on a log scale.
GROUP_LEVELS = (0.02, 0.98)
MAX_QUERY_COUNT = 3000


class SoftThreshold(NamedTuple):
    """A probability that passes 0.5 at `center`, and gains one in log odds for each `width`."""

    center: float
    width: float

    def __call__(self, value: float) -> float:
        return float(expit((value - self.center) / self.width))


IS_TREND = SoftThreshold(-1.0, 0.5)  # Of the evidence in nats. A balanced case keeps its rows.
IS_SEPARATE = SoftThreshold(1.9, 1 / 6)  # Of the distance of two centers, over their deviations
IS_DIFFUSE = SoftThreshold(np.log(1.8), 1 / 6)  # Of the log of a copy's width over the primary's
IS_COARSE = SoftThreshold(1.5, 0.1)  # Of the step between targets, over their deviation
IS_INSIDE = SoftThreshold(0.8, 0.05)  # Of the share of a copy that is in the inliers' range


def classify_copies(fit: MixtureFit, em: MixtureEM, all_rows: OutOfFoldData) -> MixtureFit:
    """Give each copy its probability of being an error, and its gate if its rate depends on x.

    `all_rows` are those of `em`, and then those that are at a point mass.
    """
    mixture, responsibilities, score = fit
    copies = list(mixture.copies)
    magnitudes = np.abs(mixture.compute_residuals(em.data.y, mixture.locate(em.data)))
    log_joint = mixture.compute_log_joint(all_rows, mixture.locate(all_rows))
    for index, membership in (
        enumerate(softmax(log_joint, 0)[FIRST_COPY:]) if em.is_flexible else ()
    ):
        gate, evidence = _fit_copy_trend(em, all_rows, membership, responsibilities, magnitudes)
        score += max(evidence, 0)
        error_proba = 1 - IS_TREND(evidence)
        copies[index] = replace(
            copies[index], error_proba=error_proba, gate=gate if error_proba < 0.5 else None
        )
    mixture = _classify_shapes(replace(mixture, copies=tuple(copies)), responsibilities, em.data)
    return MixtureFit(mixture, responsibilities, score)


def _fit_copy_trend(
    em: MixtureEM,
    all_rows: OutOfFoldData,
    membership: Array,
    responsibilities: Array,
    magnitudes: Array,
) -> tuple[RampModel, float]:
    """Return the gate of a copy, and the evidence that its rate depends on x.

    `membership` is for `all_rows`, as an offset also moves the point masses.
    """
    membership, point_membership = np.split(membership, [len(em.data.y)])
    y, weights = em.data.y, membership + TINY
    # Which errors of a wide group a copy holds depends on x, so all in its range are tested.
    low, high = weighted_quantile(y, GROUP_LEVELS, weights)
    is_in_range = np.abs(y - (low + high) / 2) <= 0.75 * (high - low)
    is_in_range &= magnitudes >= weighted_quantile(magnitudes, GROUP_LEVELS[0], weights) / 2
    other_proba = 1 - responsibilities[PRIMARY] - responsibilities[SWAPPED]
    group = np.maximum(membership, is_in_range * other_proba)
    gate, evidence = _fit_trend(em.selector, group, em.data.weights)
    if evidence > NULL_EVIDENCE and len(point_membership):
        # Where most inliers are at a point mass, errors are a larger share of the other rows.
        group = np.append(group, point_membership)
        selector = RampSelector(all_rows.covariates, group, all_rows.independence)
        evidence = min(evidence, _fit_trend(selector, group, all_rows.weights)[1])
    remoteness = np.log(np.maximum(np.abs(y - np.median(y)) / PLAUSIBLE_DEVIATION, 1))
    evidence -= float(np.average((2 * remoteness) ** 2, weights=weights))
    # Among many other errors, a few rows are likely to be more of them.
    other_ratio = (other_proba - membership) @ em.data.weights / (weights @ em.data.weights)
    return gate, evidence - OTHER_ERROR_PENALTY * float(np.log1p(max(other_ratio, 0) ** 2))


def _classify_shapes(
    mixture: ContaminationMixture, responsibilities: Array, data: OutOfFoldData
) -> ContaminationMixture:
    """Lower the error probability of each fitted copy that lacks the signature of an error."""
    masses = responsibilities * data.weights + TINY**2
    counts, error_probas = masses.sum(axis=1), mixture.error_probas
    noise, copies = mixture.locate(data), list(mixture.copies)
    other_error_count = (error_probas * ~mixture.is_fitted) @ counts
    offsets = masses @ mixture.compute_residuals(data.y, noise) / counts
    # The nearest come first, as a copy may adjoin the inliers through another.
    fitted_indices = np.flatnonzero(mixture.is_fitted).tolist()
    for index in sorted(fitted_indices, key=lambda index: abs(offsets[index])):
        copy, is_nearer = copies[index - FIRST_COPY], np.abs(offsets) < abs(offsets[index])
        is_inlier = (error_probas < 0.5) & (is_nearer | ~mixture.is_fitted)
        separations = _compute_separations(mixture, data, noise, masses, index)
        scale = np.median(noise.compute_scale())
        log_width = np.log(np.hypot(1, copy.extra_scale / scale)) - counts[index] ** -0.5
        inlier_y = data.y[is_inlier @ responsibilities >= min(0.5, responsibilities[PRIMARY].max())]
        is_inside = (inlier_y.min() <= data.y) & (data.y <= inlier_y.max())
        diffuse_proba = IS_DIFFUSE(log_width) * IS_INSIDE(masses[index] @ is_inside / counts[index])
        # In a table that has errors, a diffuse group is likely to be more of them.
        diffuse_proba *= np.exp(-((other_error_count / counts[index]) ** 2))
        error_probas[index] *= IS_SEPARATE(separations[is_inlier].min()) * (1 - diffuse_proba)
        copies[index - FIRST_COPY] = replace(copy, error_proba=float(error_probas[index]))
    return replace(mixture, copies=tuple(copies))


def _compute_separations(
    mixture: ContaminationMixture, data: OutOfFoldData, noise: Noise, masses: Array, index: int
) -> Array:
    """Return each component's distance from the copy at `index`, over the sum of their deviations.

    An offset is measured on the raw scale. Rounding to counts adds half a step to a distance.
    """
    if mixture.copies[index - FIRST_COPY].shift:
        residuals = data.y - mixture.transformer.inverse_transform(noise.mode)
        step = np.median(data.resolution)
    else:
        residuals = mixture.transformer.transform(data.y) - noise.mode
        step = np.median(noise.floor) / mixture.rounding_scale
    shares = masses / masses.sum(axis=1, keepdims=True)
    unit = COMPRESSION_Z * np.sqrt(shares[PRIMARY] @ residuals**2) + TINY
    residuals = unit * np.arcsinh(residuals / unit)
    centers = shares @ residuals
    variances = np.sum(shares * (residuals - centers[:, None]) ** 2, axis=1)
    deviations = np.sqrt(variances.clip(variances[PRIMARY])) + TINY
    return (np.abs(centers - centers[index]) - step / 2) / (deviations + deviations[index])


def classify_swaps(
    mixture: ContaminationMixture, data: OutOfFoldData, membership: Array
) -> ContaminationMixture:
    """Set the probability that the rows which look swapped are errors.

    A swap says nothing of a row's neighbor. So besides the covariates, the rate of this component
    may depend on the neighbor's `membership`, which shows detail that the location has missed.
    Among a few coarse values, such as 0 and 1, a swap cannot be told from noise.
    """
    if not mixture.weights[SWAPPED]:
        return mixture
    index = np.arange(len(data.y))[:: -(-len(data.y) // MAX_QUERY_COUNT)]
    pairs = NearestNeighbors(n_neighbors=2).fit(data.features).kneighbors(data.features[index])[1]
    neighbors = np.where(pairs[:, 0] == index, pairs[:, 1], pairs[:, 0])
    covariates = np.column_stack([data.covariates[index], membership[neighbors]])
    selector = RampSelector(covariates, membership[index], data.independence[index])
    gain = selector.fit_gate(membership[index], data.weights[index])[1]
    tolerance = SWAP_RATE_TOLERANCE * data.weights[index] @ membership[index]
    evidence = gain - tolerance + IS_TREND.center
    coarseness = float(np.median(data.resolution) / (data.y.std() + TINY))
    return replace(mixture, swap_error_proba=(1 - IS_TREND(evidence)) * (1 - IS_COARSE(coarseness)))


def _fit_trend(
    selector: RampSelector, membership: Array, weights: Array
) -> tuple[RampModel, float]:
    """Return a component's gate, and the log of its Bayes factor against a constant rate."""
    gate, gain = selector.fit_gate(membership, weights)
    return gate, gain - RATE_TOLERANCE * float(weights @ membership)
