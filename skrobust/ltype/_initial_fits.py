"""Initial fits: a location and its mixture, alternated from a fixed list of starts."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skrobust._contamination._location import LocationFit, compute_location_weights, fit_location
from skrobust._contamination._posterior import (
    FULL_WEIGHT_PROBA,
    MIN_WEIGHT,
    ContaminationPrior,
    OutlierPosterior,
    compute_robustness_weights,
    fit_outlier_posterior,
)
from skrobust._contamination._search import INLIER_Z_THRESHOLD
from skrobust._contamination._training_data import TrainingData, TransformedData
from skrobust._gaussian_process._line import Line, trimmed_rows, tune_line
from skrobust._preprocessing._target_transformer import IDENTITY, BoundedTransformer, Transformer
from skrobust._utils._typing import Array

MAX_ITER = 4
TOL = 0.03  # The alternation stops once less than this share of the excluded weight changes.
DUPLICATE_TOL = 0.09  # The same share, between a fit and a likelier one that it would end at
# A start is abandoned if this many times its last gain would leave it this far behind, in nats.
GAIN_FACTOR, MAX_DEFICIT = 4.0, 5.0
KEPT_SHARES = (0.93, 0.86, 0.79, 0.72)  # Of the inliers, in each concentration step
OPTIMISM_ROW_COUNT = 150
MAX_NEGATIVE_SHARE, NEGATIVE_PENALTY = 0.05, 2.0  # The second is in nats for each further inlier.
UNPENALIZED_LINE = Line(1e3)


@dataclass(frozen=True)
class InitialFit:
    """A location, and the posterior under its out-of-fold values."""

    location: LocationFit
    posterior: OutlierPosterior

    @property
    def score(self) -> float:
        """The leave-one-out score, moved towards the marginal likelihood on few rows.

        There, a flexible location could win by excluding the rows that it happens to miss.
        """
        weight = 1 / (1 + (self.posterior.is_continuous.sum() / OPTIMISM_ROW_COUNT) ** 2)
        score = self.posterior.score - weight * self.location.complexity_penalty
        if self.location.view.transformer.linear_width is None:
            return score
        # A log scale is for a quantity whose negative values are errors.
        is_negative = self.posterior.continuous_inliers < 0
        return score - NEGATIVE_PENALTY * max(np.sum(is_negative - MAX_NEGATIVE_SHARE), 0)


class Start(NamedTuple):
    """The first fit of a location. With no `line`, the basis is that of a Gaussian process."""

    view: TransformedData
    transformer: Transformer
    weights: Array
    line: Line | None = None
    max_deviation: float = 1e3


def fit_initial_models(data: TrainingData, prior: ContaminationPrior) -> dict[str, InitialFit]:
    """Return the fit from each start, by its name. Later starts build on the likeliest so far."""
    fits: dict[str, InitialFit] = {}

    def add_fit(name: str, start: Start) -> InitialFit:
        fits[name] = iterate_reweighting(data, prior, start, list(fits.values()))
        return max(fits.values(), key=lambda fit: fit.score)

    if not prior.is_flexible:
        return {"line": add_fit("line", _make_line_start(data, data.views[0]))}
    for view in data.views[::-1]:
        clipped = Start(view, view.transformer, data.weights, max_deviation=INLIER_Z_THRESHOLD)
        add_fit(f"{view.name}mixture", clipped)
        best = add_fit(f"{view.name}line", _make_line_start(data, view))
    view = best.location.view
    if best.posterior.primary_proba[best.posterior.is_continuous].min() < FULL_WEIGHT_PROBA:
        best = add_fit("plain", Start(view, view.transformer, data.weights))
    if any(copy.factor == -1 for copy in best.posterior.mixture.copies):
        best = add_fit("sign", _make_sign_start(data, view))
    best = add_fit("trimmed", _make_trimmed_start(data, best))
    add_fit("bounded", _make_bounded_start(data, best))
    return fits


def iterate_reweighting(
    data: TrainingData, prior: ContaminationPrior, start: Start, earlier_fits: list[InitialFit]
) -> InitialFit:
    """Alternate between the location and the mixture, while that may beat the `earlier_fits`."""
    view, transformer, weights, line, max_deviation = start
    fit_weighted = partial(fit_location, data, view, transformer)
    location = fit_weighted(weights, line=line, max_deviation=max_deviation)
    fit = InitialFit(location, fit_outlier_posterior(location.data, transformer, prior))
    line = None if prior.is_flexible else line
    best_score = max((earlier.score for earlier in earlier_fits), default=-np.inf)
    for iteration in range(MAX_ITER):
        likelier = [earlier.posterior for earlier in earlier_fits if earlier.score > fit.score]
        if any(_is_close(fit.posterior, other, DUPLICATE_TOL) for other in likelier):
            break
        previous, weights = fit, compute_location_weights(fit.posterior)
        location = fit_weighted(weights, location.hyperparameters, line=line)
        posterior = fit_outlier_posterior(
            location.data, transformer, prior, fit.posterior.mixture, is_thorough=iteration % 2 == 0
        )
        fit = InitialFit(location, posterior)
        reachable_score = fit.score + GAIN_FACTOR * abs(fit.score - previous.score)
        if reachable_score < best_score - MAX_DEFICIT or _is_close(
            posterior, previous.posterior, TOL
        ):
            break
    return fit


def _is_close(first: OutlierPosterior, second: OutlierPosterior, tol: float) -> bool:
    """Return whether two posteriors differ in under `tol` of the rows that either sets aside."""
    weights = compute_robustness_weights(np.array([first.primary_proba, second.primary_proba]))
    return np.abs(np.diff(weights, axis=0)).sum() < tol * (1 - weights.min(axis=0)).sum() + 0.5


def extend_fit(fit: InitialFit, index: Array, data: TrainingData) -> InitialFit:
    """Apply a `fit` of the rows at `index` to all of `data`."""
    view = next(view for view in data.views if view.name == fit.location.view.name)
    basis = fit.location.model.posterior.basis
    fit_weighted = partial(
        fit_location,
        data,
        view,
        fit.location.model.transformer,
        hyperparameters=fit.location.hyperparameters,
        line=basis if isinstance(basis, Line) else None,
        is_tuned=True,
    )
    # The first pass judges the new rows, and the second learns from them.
    location = fit_weighted(
        np.bincount(index, compute_location_weights(fit.posterior), len(data.y))
    )
    location = fit_weighted(compute_location_weights(replace(fit.posterior, data=location.data)))
    return InitialFit(location, replace(fit.posterior, data=location.data))


def _make_line_start(data: TrainingData, view: TransformedData) -> Start:
    """Start from the half of the rows that a line fits best: least trimmed squares."""
    inputs, z = Line().inputs(view.scaler, view.scaled), view.transformer.transform(data.y)
    is_used = ~np.isin(data.y, data.point_values)
    centered = z[is_used] - np.median(z[is_used])
    rng = np.random.default_rng(0)
    is_used[is_used] = trimmed_rows(inputs[is_used], centered, data.weights[is_used], rng)
    # A ridge that is tuned on outliers would shrink the line until they fit.
    is_determined = len(z) >= 2 * inputs.shape[1]
    line = UNPENALIZED_LINE if is_determined else tune_line(inputs, z, data.weights)
    return Start(view, view.transformer, data.weights * np.maximum(is_used, MIN_WEIGHT), line)


def _make_sign_start(data: TrainingData, view: TransformedData) -> Start:
    """Start from the rows that have the sign of the mean, which is that of the local majority.

    Targets with a lost sign form as smooth a curve as the others, so a fit may cross over to it.
    """
    mean = fit_location(data, view, IDENTITY, data.weights, max_deviation=INLIER_Z_THRESHOLD)
    is_kept = (mean.data.location > data.zero) == (data.y > data.zero)
    return Start(view, view.transformer, data.weights * np.maximum(is_kept, MIN_WEIGHT))


def _make_trimmed_start(data: TrainingData, fit: InitialFit) -> Start:
    """Start from the rows that a process fits best. The others are dropped a few at a time."""
    location, view = fit.location, fit.location.view
    z, is_inlier = (
        view.transformer.transform(data.y),
        np.isin(data.y, fit.posterior.continuous_inliers),
    )
    for share in KEPT_SHARES:
        errors = np.abs(z - location.data.location) / location.data.std_inflation
        is_kept = errors <= np.quantile(errors[is_inlier], share)
        weights = data.weights * np.maximum(is_kept, MIN_WEIGHT)
        if share > KEPT_SHARES[-1]:
            location = fit_location(data, view, view.transformer, weights, location.hyperparameters)
    return Start(view, view.transformer, weights)


def _make_bounded_start(data: TrainingData, fit: InitialFit) -> Start:
    """Start from the inliers of `fit`, under a transform that is bounded where they pile up."""
    inlier_y = fit.posterior.continuous_inliers
    transformer = BoundedTransformer.from_values(
        inlier_y, fit.posterior.data.resolution.max(), data.zero
    )
    weights = data.weights * np.maximum(np.isin(data.y, inlier_y), MIN_WEIGHT)
    return Start(fit.location.view, transformer, weights)
