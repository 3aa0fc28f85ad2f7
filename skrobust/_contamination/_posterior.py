"""The posterior probability that each row is an outlier, and the weights that follow from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, logsumexp, ndtri, softmax, stdtrit

from skrobust._contamination._classification import classify_swaps
from skrobust._contamination._data import OutOfFoldData, dither_targets
from skrobust._contamination._em import MixtureEM
from skrobust._contamination._mixture import PRIMARY, SWAPPED, TINY, ContaminationMixture, Noise
from skrobust._contamination._point_masses import PointMass, compute_mass_probas, fit_point_masses
from skrobust._contamination._search import make_starts, search_mixture
from skrobust._preprocessing._target_transformer import BoundedTransformer, Transformer
from skrobust._utils._robust import weighted_quantile
from skrobust._utils._typing import Array

MAX_ROW_COUNT = 1500  # Enough for a mixture of a few dozen parameters
BOUNDS_PENALTY = 3.0  # In nats beyond BIC, as each bound is fitted to the most extreme row
MIN_WEIGHT = 1e-9  # Unlike 0, it keeps every average defined.
ZERO_WEIGHT_PROBA, FULL_WEIGHT_PROBA = 0.15, 0.9


@dataclass(frozen=True)
class ContaminationModel:
    """The whole distribution of a target: point masses, and a mixture for the other values."""

    mixture: ContaminationMixture
    point_masses: tuple[PointMass, ...]
    threshold: float = 0.0  # Subtracted from the log odds, to bound the share of outliers

    def compute_log_odds(self, data: OutOfFoldData) -> Array:
        """Return the log odds that each row is an outlier."""
        mixture = self.mixture
        log_joint = mixture.compute_log_joint(data, mixture.locate(data))
        errors = mixture.error_probas[:, None]
        log_odds = logsumexp(log_joint, 0, b=errors) - logsumexp(log_joint, 0, b=1 - errors)
        swap_rate = mixture.weights[SWAPPED] * mixture.swap_error_proba
        probas = compute_mass_probas(self.point_masses, data.covariates, threshold=0)
        for mass, proba in zip(self.point_masses, probas, strict=False):
            # A swapped target is at a point mass as often as any row is.
            swap_proba = np.minimum(swap_rate * mass.share / (proba + TINY), 0.99)
            mass_log_odds = np.maximum(logit(swap_proba), mass.error_log_odds)
            log_odds = np.where(data.y == mass.value, mass_log_odds, log_odds)
        return log_odds.clip(-1 / TINY, 1 / TINY) - self.threshold


@dataclass(frozen=True)
class ContaminationPrior:
    """What is known about the standardized targets before any fit."""

    zero: float  # A raw target of 0
    point_values: Array
    max_contamination: float  # An upper bound on the share of outliers
    is_flexible: bool = True  # Whether anything but the location may depend on x


@dataclass(frozen=True)
class OutlierPosterior:
    """A fitted mixture, and what it says of each row of `data`."""

    data: OutOfFoldData
    prior: ContaminationPrior
    mixture: ContaminationMixture
    score: float  # The penalized log likelihood of the rows that are at no point mass

    @cached_property
    def is_continuous(self) -> Array:
        """The rows that are at no point mass."""
        return ~np.isin(self.data.y, self.prior.point_values)

    @cached_property
    def responsibilities(self) -> Array:
        """The probability of each component of the mixture, of shape (k, n)."""
        return softmax(self.mixture.compute_log_joint(self.data, self.noise), axis=0)

    @property
    def continuous_inliers(self) -> Array:
        """The targets of the inliers that are at no point mass."""
        outlier_proba = (self.mixture.error_probas @ self.responsibilities)[self.is_continuous]
        return self.data.y[self.is_continuous][outlier_proba <= max(0.5, np.median(outlier_proba))]

    @cached_property
    def model(self) -> ContaminationModel:
        """The mixture with the point masses, and the threshold that `prior` calls for."""
        data, prior = self.data, self.prior
        masses = fit_point_masses(
            prior.point_values, subsample(data), self.mixture, self.continuous_inliers
        )
        membership = self.responsibilities[SWAPPED] * self.is_continuous
        mixture = (
            classify_swaps(self.mixture, data, membership) if prior.is_flexible else self.mixture
        )
        log_odds = ContaminationModel(mixture, masses).compute_log_odds(data)
        level = 1 - prior.max_contamination * (1 - TINY)
        threshold = max(float(weighted_quantile(log_odds, level, data.weights)), 0)
        return ContaminationModel(mixture, masses, threshold if level < 1 else np.inf)

    @cached_property
    def log_odds(self) -> Array:
        """The log odds that each row is an outlier."""
        return self.model.compute_log_odds(self.data)

    @property
    def inlier_proba(self) -> Array:
        """The probability that each row is an inlier."""
        return expit(-self.log_odds)

    @property
    def inlier_mask(self) -> Array:
        """The rows that are at least as likely inliers as outliers."""
        return self.log_odds <= 0

    @property
    def robustness_weights(self) -> Array:
        """A factor on each row's weight in a fit, which is linear in `inlier_proba`."""
        return compute_robustness_weights(self.inlier_proba)

    @cached_property
    def noise(self) -> Noise:
        """The mode and the scale of the primary component."""
        return self.mixture.locate(self.data)

    @property
    def primary_proba(self) -> Array:
        """The probability that each row comes from the primary component."""
        return self.responsibilities[PRIMARY] * self.is_continuous

    @property
    def winsorized_targets(self) -> Array:
        """The targets, with the primary component's tails cut where a Gaussian's would end."""
        mixture, y = self.mixture, self.data.y
        quartile_ratio = stdtrit(mixture.shape.degrees_of_freedom, 0.75) / ndtri(0.75)
        reach = np.sqrt(2 * np.log(len(y) + 100)) * quartile_ratio * self.noise.compute_scale()
        ends = self.noise.mode + np.outer(mixture.shape.skew + np.array([-1, 1]), reach)
        clipped = y.clip(*mixture.transformer.inverse_transform(ends))
        share = self.primary_proba / np.maximum(self.inlier_proba, TINY)
        return np.where(self.inlier_mask, y + np.minimum(share, 1) * (clipped - y), clipped)


def compute_robustness_weights(proba: Array) -> Array:
    """Return MIN_WEIGHT at ZERO_WEIGHT_PROBA, 1 at FULL_WEIGHT_PROBA, and a line between them."""
    return np.interp(proba, [ZERO_WEIGHT_PROBA, FULL_WEIGHT_PROBA], [MIN_WEIGHT, 1.0])


def fit_outlier_posterior(
    data: OutOfFoldData,
    transformer: Transformer,
    prior: ContaminationPrior,
    previous: ContaminationMixture | None = None,
    is_thorough: bool = True,
) -> OutlierPosterior:
    """Fit the mixture to a sample of the rows of `data` that are at no point mass.

    A `previous` mixture is one more start, and unless `is_thorough`, it is the only one.
    """
    is_continuous = ~np.isin(data.y, prior.point_values)
    rows = dither_targets(subsample(data.take(is_continuous)))
    point_rows = subsample(data.take(~is_continuous))
    odds = data.weights[~is_continuous].sum() / data.weights[is_continuous].sum()
    weight = odds * rows.weights.sum() / max(len(point_rows.y), 1)
    point_rows = replace(point_rows, weights=np.full(len(point_rows.y), weight))

    residuals = transformer.transform(rows.y) - rows.location
    em = MixtureEM(rows, residuals - np.median(residuals), prior.is_flexible)
    starts = [] if previous is None else [previous]
    if is_thorough:
        plain, rigid = make_starts(rows, transformer, prior.zero, residuals)
        starts += [plain, rigid] if prior.max_contamination else [plain]
    mixture, _, score = search_mixture(em, point_rows, starts, is_thorough)
    if isinstance(transformer, BoundedTransformer):
        score -= np.log(len(rows.y)) + BOUNDS_PENALTY
    return OutlierPosterior(data, prior, mixture, score)


def subsample(data: OutOfFoldData) -> OutOfFoldData:
    """Return at most MAX_ROW_COUNT rows, whose weights sum to their effective count."""
    data = data.take(slice(None, None, math.ceil(len(data.y) / MAX_ROW_COUNT) or 1))
    return replace(
        data, weights=data.weights * data.weights.sum() / (data.weights @ data.weights or 1)
    )
