"""Cross-fits the candidates, and stacks those that Chen's test admits."""

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from skrobust._contamination._location import LocationModel, compute_location_weights
from skrobust._contamination._posterior import (
    ContaminationPrior,
    OutlierPosterior,
    fit_outlier_posterior,
)
from skrobust._contamination._training_data import TrainingData
from skrobust._neural_network._loop import FastNet
from skrobust._neural_network._network import Network
from skrobust._neural_network._recipes import (
    detailed_recipe,
    effort_for,
    lone_recipe,
    pilot_recipe,
    stiff_recipe,
)
from skrobust._neural_network._trainer import Trainer
from skrobust._preprocessing._folds import N_FOLDS
from skrobust._preprocessing._rows import effective_size
from skrobust._utils._stacking import blend_shares
from skrobust._utils._typing import Array
from skrobust.ltype._candidates import Candidate, MeanProblem
from skrobust.ltype._closed_forms import fit_closed_forms, fit_line
from skrobust.ltype._initial_fits import InitialFit
from skrobust.ltype._networks import refit_ensemble, train_ensemble
from skrobust.ltype._selection import EllTest

MEMBER_COUNT = 4  # The networks in a whole stack. A prediction takes time in proportion to them.
MAX_ROW_COUNT = 20_000  # Enough to measure a total
MAX_NOISE_RATIO = 300  # Between any row and the median one, when candidates are weighted
MAX_MEMBER_VARIANCE = 0.2  # Members that differ by more are fitting noise, which their mean shares.
MIN_PRIMARY_SHARE = 0.9  # With less, no single factor leads from a log scale back to the mean.


@dataclass(frozen=True)
class StackedEnsemble:
    """Weighted candidates, and the contamination model under their out-of-fold prediction."""

    candidates: dict[str, Candidate]
    weights: Array
    oof_prediction: Array
    location_model: LocationModel
    posterior: OutlierPosterior
    problem: MeanProblem

    @property
    def leading_net(self) -> FastNet | None:
        """The training run with the largest weight, if there was any."""
        pairs = zip(self.weights, self.candidates.values(), strict=True)
        return max(pairs, key=lambda pair: (pair[1].net is not None, pair[0]))[1].net

    @property
    def shifts(self) -> Array:
        """How far each candidate lies from the stack, on the scale of the mixture."""
        model = self.location_model
        predictions = [self.oof_prediction, *(c.oof_prediction for c in self.candidates.values())]
        transformed = model.transformer.transform(np.array(predictions)).clip(*model.limits)
        return transformed[1:] - transformed[0]


@dataclass(frozen=True)
class CrossFitter:
    """Fits candidates to the inliers, and refits the mixture as their prediction improves."""

    data: TrainingData
    prior: ContaminationPrior
    initial_fit: InitialFit
    trainer: Trainer

    def cross_fit_candidates(self) -> StackedEnsemble:
        """Return the stack of all candidates."""
        data, trainer, posterior = self.data, self.trainer, self.initial_fit.posterior
        problem = MeanProblem.from_posterior(data, posterior)
        if trainer.depth == 0:
            line = fit_line(problem, data.views[0], data.group_folds)
            return self.stack_candidates({"line": line}, posterior)
        view, row_count = self.initial_fit.location.view, effective_size(problem.weights)
        is_unimodal = (
            posterior.primary_proba.sum() > MIN_PRIMARY_SHARE * posterior.inlier_proba.sum()
        )
        view = view if is_unimodal else data.views[0]
        start = posterior.mixture.transformer.inverse_transform(posterior.noise.mode)
        config = pilot_recipe(row_count, trainer.is_restricted)
        warmup_trainer = trainer.without_callbacks() if trainer.is_restricted else trainer
        warmup = train_ensemble(problem, view, start, warmup_trainer, config)
        stack = self.stack_candidates({"warmup": warmup}, posterior)
        if trainer.is_restricted:
            net = train_ensemble(
                stack.problem, view, stack.oof_prediction, trainer, lone_recipe(row_count)
            )
            return self.stack_candidates({"net": net}, stack.posterior)

        effort = effort_for(_compute_relative_error(stack))
        config = detailed_recipe(row_count, effort)
        detailed = train_ensemble(stack.problem, view, stack.oof_prediction, trainer, config)
        candidates = {f"{view.name}detailed": detailed}
        stack = self.stack_candidates(stack.candidates | candidates, stack.posterior)
        candidates |= fit_closed_forms(stack.problem, trainer)
        config = stiff_recipe(row_count, effort)
        candidates[f"{view.name}stiff"] = train_ensemble(
            stack.problem, view, stack.oof_prediction, trainer, config, warmup.ensemble
        )
        return self.stack_candidates(candidates, stack.posterior)

    def stack_candidates(
        self, candidates: dict[str, Candidate], posterior: OutlierPosterior
    ) -> StackedEnsemble:
        """Weight the candidates under `posterior`, and refit the mixture under their stack."""
        problem = MeanProblem.from_posterior(self.data, posterior)
        weights = fit_stacking_weights(list(candidates.values()), problem)
        prediction = weights @ np.array([each.oof_prediction for each in candidates.values()])
        base = self.initial_fit.location
        model = base.model.fit_blend(base.data, prediction, compute_location_weights(posterior))
        rows = replace(base.data, location=model.blend(base.data.location, prediction))
        posterior = fit_outlier_posterior(rows, model.transformer, self.prior, posterior.mixture)
        problem = MeanProblem.from_posterior(self.data, posterior)
        return StackedEnsemble(candidates, weights, prediction, model, posterior, problem)

    def admit_candidates(
        self, stack: StackedEnsemble, test: EllTest
    ) -> tuple[StackedEnsemble, dict[str, float]]:
        """Return the stack of the ε-minimizers, and the statistic of every candidate."""
        statistics, accepted = test.select_shifts(stack.posterior, stack.shifts)
        names = np.array(list(stack.candidates))
        statistics_by_name = dict(zip(stack.candidates, statistics.tolist(), strict=True))
        if stack.weights[~accepted].any():
            admitted = {name: stack.candidates[name] for name in names[accepted].tolist()}
            stack = self.stack_candidates(admitted, stack.posterior)
        return stack, statistics_by_name

    def build_network(
        self, stack: StackedEnsemble, X: Array, limits: tuple[float, float]
    ) -> Network:
        """Refit the stack on all rows, and match its total over the encoded rows `X` to theirs."""
        data, weights = self.data, stack.weights[stack.weights > 0]
        candidates = compress(stack.candidates.values(), stack.weights)
        refitted = [
            refit_ensemble(candidate, math.ceil(weight * MEMBER_COUNT), stack.problem, self.trainer)
            for candidate, weight in zip(candidates, weights, strict=True)
        ]
        branches = [each.build_branch(data.target, self.trainer.is_smooth) for each in refitted]
        rows = slice(None, None, math.ceil(len(data.y) / MAX_ROW_COUNT))
        prediction = Network(branches, weights, limits).predict(X[data.origins[rows]])
        fitted, is_inlier = data.target.rounded(prediction), stack.posterior.inlier_mask[rows]
        row_weights, targets = stack.problem.weights[rows] * is_inlier, stack.problem.targets[rows]
        cuts, errors = row_weights * (data.y[rows] - targets), row_weights * (targets - fitted)
        # If outliers are more common than winsorized rows, those are likely to be errors too.
        cut_count = np.count_nonzero(cuts)
        excess = _shrink_sum(cuts) * cut_count / max(cut_count + np.sum(~is_inlier), 1)
        gap, total = errors.sum() + excess, row_weights @ fitted
        if data.zero == 0 and total > abs(gap):  # A quantity with a true zero is scaled.
            return Network(branches, weights * (1 + gap / total), limits)
        offset = data.target.scale * (_shrink_sum(errors) + excess) / row_weights.sum()
        for branch in (branch for branch in branches if branch.link.linear_width is None):
            branch.offset.add_(offset)
        return Network(branches, weights, limits)


def fit_stacking_weights(candidates: list[Candidate], problem: MeanProblem) -> Array:
    """Return a convex combination with a low out-of-fold error on the inliers."""
    noise = (problem.noise / np.median(problem.noise)).clip(1 / MAX_NOISE_RATIO, MAX_NOISE_RATIO)
    is_used = problem.weights > 1e-3 * problem.data.mean_weights
    weights = (problem.weights / noise**2)[is_used]
    residuals = np.array([problem.targets - each.oof_prediction for each in candidates])[:, is_used]
    # An out-of-fold row is predicted by one member, and a new row by the mean of all.
    variances = np.array([each.prediction_variance[is_used] for each in candidates])
    shares = (1 - 1 / N_FOLDS) * variances @ weights / (residuals**2 @ weights + 1e-300)
    return blend_shares(residuals, weights, 2, np.minimum(shares, MAX_MEMBER_VARIANCE))


def _shrink_sum(terms: Array) -> float:
    """Return the sum, shrunk to 0 if chance could give it, as in James and Stein's estimator."""
    total = terms.sum()
    return total and total * max(1 - 3 * terms @ terms / total**2, 0)


def _compute_relative_error(stack: StackedEnsemble) -> float:
    """Return the out-of-fold error of the inliers, over the deviation of their targets."""
    targets, weights = stack.problem.targets, stack.problem.weights
    mode = stack.location_model.transformer.inverse_transform(stack.posterior.noise.mode)
    predictions = [
        stack.oof_prediction,
        mode,
        np.full(len(targets), np.average(targets, weights=weights)),
    ]
    *errors, variance = (targets - np.array(predictions)) ** 2 @ weights
    return float(np.sqrt(min(errors) / (variance or 1)))
