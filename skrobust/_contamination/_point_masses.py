"""Values that many targets share: zeros, caps, and sentinels that stand for "missing"."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax
from scipy.stats import poisson

from skrobust._contamination._data import OutOfFoldData
from skrobust._contamination._mixture import FIRST_COPY, TINY, ContaminationMixture
from skrobust._contamination._ramps import RampModel, RampSelector
from skrobust._utils._robust import weighted_quantile
from skrobust._utils._typing import Array

MAX_MASS_COUNT = 4
MIN_SHARE = 0.005  # Rarer repeats do not disturb a density.
MIN_CONTINUOUS_COUNT = 4
PROMINENCE = 3.0  # A point mass is this many times as common as the values beside it,
SIGNIFICANCE = 0.02  # and its count has at most this p-value.
INLIER_LOG_ODDS = 3.0  # Of a point mass that touches the other inliers
GAP_LEVEL = 0.02  # It touches them if this share lie within one deviation.
MIN_DENSITY_RATIO = 0.6  # Above 0.5, so that an imperfect density is no evidence of a sentinel
MAX_LOG_ODDS = 30


@dataclass(frozen=True)
class PointMass:
    """A value, and the log odds of it among the rows that are at no earlier point mass."""

    value: float
    gate: RampModel
    error_log_odds: float  # That it is a sentinel
    share: float  # Of all rows


def find_resolution(values: Array) -> float:
    """Return the step between values that are counts or ratings, and otherwise 0."""
    distinct, counts = np.unique(values, return_counts=True)
    repeated = distinct[counts > 1]
    if len(repeated) < 2:
        return 0.0
    gaps = np.diff(repeated, prepend=-np.inf, append=np.inf)
    steps = np.zeros(len(distinct))
    steps[counts > 1] = np.minimum(gaps[:-1], gaps[1:])
    # Each value near the repeated ones has a vote, and a few point masses cannot outvote the rest.
    reach = np.median(steps[counts > 1])
    is_near = (repeated[0] - reach <= distinct) & (distinct <= repeated[-1] + reach)
    votes = is_near * np.minimum(counts, (len(repeated) - 1) ** 2)
    return float(weighted_quantile(steps, 0.5, votes))


def find_point_masses(y: Array, weights: Array, resolution: float, zero: float) -> Array:
    """Return the values of `y` that are far more common than the repeated values near them."""
    distinct, index, counts = np.unique(y, return_inverse=True, return_counts=True)
    shares = (np.bincount(index, weights) / weights.sum())[counts > 1]
    values, counts = distinct[counts > 1], counts[counts > 1]
    is_adjacent = np.diff(values, prepend=-np.inf) < max(1.5 * resolution, 0.5)
    below, above = np.roll(shares, 1) * is_adjacent, np.roll(shares * is_adjacent, -1)
    neighbors = np.maximum(np.maximum(below, above), 1 / len(y))
    is_significant = poisson.sf(counts - 1, counts * neighbors / shares) < SIGNIFICANCE
    is_exact_zero = (values == zero) & (resolution == 0)  # Continuous values do not hit it twice.
    is_mass = is_significant & (shares > PROMINENCE * neighbors) | is_exact_zero
    is_mass &= shares > MIN_SHARE
    largest = np.flatnonzero(is_mass)[np.argsort(-shares[is_mass], stable=True)[:MAX_MASS_COUNT]]
    # The other rows must be enough to fit a density to. Beside zeros, rare amounts are common.
    min_count = MIN_CONTINUOUS_COUNT / (1 + (zero in values[largest]))
    return values[largest] if len(y) - counts[largest].sum() >= min_count else values[:0]


def fit_point_masses(
    values: Array, data: OutOfFoldData, mixture: ContaminationMixture, inlier_y: Array
) -> tuple[PointMass, ...]:
    """Fit each of `values`. `inlier_y` holds the inliers that are at no point mass."""
    masses, remaining = [], data
    for value in values:
        membership, weights = 1.0 * (remaining.y == value), remaining.weights
        selector = RampSelector(remaining.covariates, membership, remaining.independence)
        gate, evidence = selector.fit_gate(membership, weights)
        if evidence <= 0:
            gate = RampModel(
                np.log([(weights @ membership + 0.5) / (weights @ (1 - membership) + 0.5)])
            )
        log_odds = _compute_sentinel_log_odds(value, remaining, mixture, inlier_y, max(evidence, 0))
        share = float(np.average(data.y == value, weights=data.weights))
        log_odds = np.clip(log_odds if share < 0.5 else -np.inf, -MAX_LOG_ODDS, MAX_LOG_ODDS)
        masses.append(PointMass(float(value), gate, float(log_odds), share))
        remaining = remaining.take(membership == 0)
    return tuple(masses)


def _compute_sentinel_log_odds(
    value: float, data: OutOfFoldData, mixture: ContaminationMixture, inlier_y: Array, trend: float
) -> float:
    """Return the log odds that `value` is a sentinel, given the `trend` of its rate, in nats.

    A sentinel lies far from the inliers, or it falls on rows regardless of their density there.
    Zero has a meaning of its own, so no distance outweighs a trend.
    """
    distances = np.maximum(np.abs(inlier_y - value) - np.median(data.resolution), 0)
    gap = np.quantile(distances, GAP_LEVEL) / (inlier_y.std() + TINY)
    gap = max(gap - 2 / len(inlier_y), 0)  # Few rows leave gaps of about that size by chance.
    log_odds = INLIER_LOG_ODDS * (gap**2 - 1)
    if value == mixture.zero:
        return min(log_odds, INLIER_LOG_ODDS) - 2 * trend
    if value < mixture.zero <= inlier_y.min():
        return np.inf
    density = np.exp(mixture.compute_log_density(np.array([value]), mixture.locate(data)))
    ratios = density / (np.average(density, weights=data.weights) + np.finfo(float).tiny)
    mismatch = -(data.weights * (data.y == value)) @ np.log(MIN_DENSITY_RATIO + ratios / 2)
    # An offset or a factor also moves the point masses of the inliers.
    rows = data.take(data.y == value)
    probas = softmax(mixture.compute_log_joint(rows, mixture.locate(rows)), axis=0).mean(axis=1)
    copy_proba = (mixture.error_probas * probas)[FIRST_COPY:].sum()
    return max(log_odds + max(mismatch, 0) - trend, float(logit(min(copy_proba, 1))))


def compute_mass_probas(
    masses: tuple[PointMass, ...], covariates: Array, threshold: float
) -> Array:
    """Return the probability that an inlier is at each point mass, and last, that it is at none.

    A point mass is a sentinel if its log odds of that exceed `threshold`.
    """
    probas, remaining = [], np.ones(len(covariates))
    for mass in masses:
        rate = expit(mass.gate.predict(covariates)) * (mass.error_log_odds <= threshold)
        probas.append(remaining * rate)
        remaining = remaining - probas[-1]
    return np.array([*probas, remaining])
