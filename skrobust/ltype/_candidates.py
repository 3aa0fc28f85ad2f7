"""Candidates for the mean of the inliers, each with an out-of-fold prediction of every row."""

from dataclasses import dataclass, replace

import numpy as np

from skrobust._contamination._location import MAX_PRECISION_RATIO
from skrobust._contamination._posterior import OutlierPosterior
from skrobust._contamination._training_data import TrainingData, TransformedData
from skrobust._neural_network._loop import FastNet
from skrobust._neural_network._network import Branch
from skrobust._neural_network._stack import BatchedEnsemble
from skrobust._neural_network._trainer import TrainingConfig
from skrobust._preprocessing._scaling import TargetScale
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._typing import Array

HEADROOM = 2.0  # On a log scale, a prediction stops at this many times the largest inlier.
MIN_TARGET_SCALE = 2e-3
# In deviations of the targets. Beyond it, as near a pole, a row has inverse-variance weight.
MAX_INFORMATIVE_NOISE = 5.0


@dataclass(frozen=True)
class MeanProblem:
    """A weighted least-squares problem whose solution is the mean of the inliers."""

    data: TrainingData
    targets: Array  # Standardized and winsorized
    weights: Array  # Each row's weight in the mean, which is about 0 for an outlier
    noise: Array  # The deviation of each target

    @classmethod
    def from_posterior(cls, data: TrainingData, posterior: OutlierPosterior) -> "MeanProblem":
        """Weight the rows by `posterior`. Inliers of other components add to the noise."""
        targets = posterior.winsorized_targets
        weights = data.mean_weights * posterior.robustness_weights
        mode = posterior.mixture.transformer.inverse_transform(posterior.noise.mode)
        other_proba = (posterior.inlier_proba - posterior.primary_proba).clip(0)
        other_variance = np.average(other_proba * (targets - mode) ** 2, weights=weights)
        noise = (
            posterior.mixture.compute_target_scale(posterior.noise) / posterior.data.std_inflation
        )
        return cls(data, targets, weights, np.sqrt(noise**2 + other_variance))

    def transform(self, view: TransformedData) -> tuple[Array, Array, TargetScale]:
        """Return the targets of `view`, of mean 0 and variance 1, their weights and their scale."""
        z = view.transformer.transform(self.targets)
        # The noise is nearly even on a log scale that suits the targets.
        noise = np.ones(len(z)) if view.transformer.linear_width else self.noise
        precision = (np.median(noise) / noise).clip(1 / MAX_PRECISION_RATIO, MAX_PRECISION_RATIO)
        precision /= 1 + (noise / MAX_INFORMATIVE_NOISE) ** 2
        weights = self.weights * precision / np.average(precision, weights=self.weights)
        center = float(np.average(z, weights=weights))
        scale = max(np.average((z - center) ** 2, weights=weights) ** 0.5, MIN_TARGET_SCALE)
        return ((z - center) / scale).clip(-1e3, 1e3), weights, TargetScale(center, scale)


@dataclass(frozen=True)
class Candidate:
    """The function ``offset + ensemble + slopes @ x``, in the `unit` of the transformed targets."""

    view: TransformedData
    unit: TargetScale
    oof_output: Array
    offset: float = 0.0
    ensemble: BatchedEnsemble | None = None
    slopes: Array | None = None
    net: FastNet | None = None  # What trained the ensemble, unless it has a closed form
    config: TrainingConfig | None = None
    member_variance: Array | float = 0.0  # Between the members of the ensemble, at each row
    lift: float = 0.0  # On the transformed scale, from about the median to the mean
    ceiling: float = np.inf

    @property
    def oof_prediction(self) -> Array:
        """The out-of-fold prediction of the standardized targets."""
        z = self.unit.centre + self.lift + self.unit.scale * self.oof_output
        return self.view.transformer.inverse_transform(np.minimum(z, self.ceiling))

    @property
    def prediction_variance(self) -> Array:
        """`member_variance`, in the units of the standardized targets."""
        derivative = self.view.transformer.compute_inverse_derivative(self.oof_prediction)
        return self.member_variance * (self.unit.scale * derivative) ** 2

    def correct_mean(self, problem: MeanProblem) -> "Candidate":
        """Raise a fit on a log scale, which estimates about the median, until the totals agree."""
        transformer, weights = self.view.transformer, problem.weights
        if transformer.linear_width is None:
            return self
        largest = problem.targets[weights > weights.mean() / 1e3].max(
            initial=transformer.linear_width
        )
        corrected = replace(self, ceiling=float(transformer.transform(HEADROOM * largest)))
        for _ in range(3):
            totals = (
                np.array([problem.targets, corrected.oof_prediction.clip(0, largest)]) @ weights
            )
            step = -np.diff(np.log(totals.clip(1e-12))).item()
            corrected = replace(corrected, lift=corrected.lift + np.clip(step, -2, 2))
        return corrected

    def build_branch(self, target: TargetScale, is_smooth: bool) -> Branch:
        """Return the candidate as a module, in the user's units."""
        width = self.view.transformer.linear_width
        center, scale = self.unit.centre + self.lift, self.unit.scale
        if width is None:
            center, scale = target.centre + target.scale * center, target.scale * scale
        ensembles = [] if self.ensemble is None else [self.ensemble]
        return Branch(
            standardize=self.view.scaler,
            stacks=ensembles,
            shares=np.full(len(ensembles), scale),
            offset=center + scale * self.offset,
            smooth=is_smooth and self.net is not None,
            slopes=None if self.slopes is None else scale * self.slopes,
            link=TargetTransformer(width and width * target.scale),
            ceiling=self.ceiling,
        )
