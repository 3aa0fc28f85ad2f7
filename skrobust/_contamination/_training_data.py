"""The training rows in standard units, under each transform that might suit them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skrobust._contamination._data import OutOfFoldData
from skrobust._contamination._point_masses import find_point_masses, find_resolution
from skrobust._preprocessing._folds import N_FOLDS, assign_folds
from skrobust._preprocessing._log_scales import feature_knees, scale_target
from skrobust._preprocessing._rows import Rows, cap_weights, differs_from_previous
from skrobust._preprocessing._scaling import SOFT_LIMIT, FeatureScaler, TargetScale
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._robust import weighted_quantile
from skrobust._utils._typing import Array

MAX_COPY_COUNT = 3000  # Enough to show that the means of a few cells need no shrinking
MIN_TUNING_ROW_COUNT = 50


class TransformedData(NamedTuple):
    """The standardized features, and the transform of the target that goes with them."""

    name: str
    scaler: FeatureScaler
    scaled: Array
    transformer: TargetTransformer


class ExposureScaler(NamedTuple):
    """Maps exposures to a feature of the contamination model, if they varied in training."""

    center: float  # Of the log exposure
    gain: float
    default_weight: float  # The sample weight that a new row is taken to have
    is_given: bool  # Whether the exposure itself varied, and not only the sample weight
    steps: tuple[float, float]  # Between targets that are counts, and between their totals

    def transform(self, exposure: Array) -> Array:
        """Return the feature, of shape (n, 1), or else an array of shape (n, 0)."""
        feature = ((np.log(exposure) - self.center) * self.gain).astype(np.float32)
        return feature[:, None][:, : int(self.gain > 0)]

    def compute_resolution(self, exposure: Array) -> Array:
        """Return the step between the possible targets of each row."""
        return np.maximum(self.steps[0], self.steps[1] / exposure)


@dataclass(frozen=True)
class TrainingData:
    """Standardized rows. The first of the `views` has no transform."""

    y: Array
    weights: Array  # For the contamination model. A few heavy rows cannot decide it.
    mean_weights: Array  # For the mean: the sample weight times the exposure
    exposure: Array  # The same product in the user's units, averaged over rows of equal x
    folds: Array
    independence: Array  # 1 over the size of each row's group
    tuning_priority: Array  # A prior is tuned on the rows for which this is lowest and finite.
    origins: Array  # The index of each among the given rows
    views: tuple[TransformedData, ...]
    target: TargetScale
    exposure_scaler: ExposureScaler
    point_values: Array

    @property
    def zero(self) -> float:
        """A raw target of 0."""
        return float(self.target.rounded(np.zeros(1))[0])

    @property
    def group_folds(self) -> Array | None:
        """The folds, if rows cannot be held out one at a time."""
        return self.folds if self.independence.min() < 1 else None

    @property
    def tuning_order(self) -> Array:
        """The rows that a prior may be tuned on, in random order."""
        return np.argsort(self.tuning_priority)[: np.isfinite(self.tuning_priority).sum()]

    def with_location(
        self, view: TransformedData, location: Array, inflation: Array
    ) -> OutOfFoldData:
        """Return the rows with an out-of-fold `location`, and its `inflation` of the noise."""
        features = np.hstack([view.scaled, self.exposure_scaler.transform(self.exposure)])
        resolution = self.exposure_scaler.compute_resolution(self.exposure)
        return OutOfFoldData(
            features, self.y, self.weights, location, inflation, resolution, self.independence
        )

    def take(self, index: Array) -> "TrainingData":
        """Return the rows at `index`."""
        names = "y weights mean_weights exposure folds independence tuning_priority origins"
        views = tuple(view._replace(scaled=view.scaled[index]) for view in self.views)
        arrays = {name: getattr(self, name)[index] for name in names.split()}
        return replace(self, views=views, **arrays)


def make_training_data(
    rows: Rows,
    exposure: Array,
    groups: Array | None,
    scaler: FeatureScaler,
    rng: np.random.Generator,
    allow_log: bool = True,
    merged_counts: Array | int = 1,
) -> TrainingData:
    """Standardize sorted, encoded `rows`. If `allow_log`, skewed columns get a second view."""
    starts = differs_from_previous(rows.X)
    copy_counts = _count_copies(
        np.maximum(rows.weights / rows.weights.min() + 1e-6, merged_counts), starts
    )
    origins = np.repeat(np.arange(len(starts)), copy_counts)
    weights, cells = (rows.weights / copy_counts)[origins], np.cumsum(starts)[origins] - 1
    # Users often pass exposure as the weight, so the noise may depend on either.
    cell_weights = (np.bincount(cells, weights) / np.bincount(cells))[cells]
    is_given = bool(np.ptp(exposure) > 0)
    exposure, mean_weights = exposure[origins] * cell_weights, exposure[origins] * weights
    log_exposure = np.log(exposure)
    gain = 1 / log_exposure.std() if np.ptp(log_exposure) > 1e-6 else 0.0
    weights = cap_weights(weights / np.sqrt(cell_weights))
    default_weight = float(weighted_quantile(cell_weights, 0.5, weights))

    target, transformer = scale_target(rows.y, rows.weights)
    y = target.rounded(rows.y)[origins]
    views = [_make_view("", scaler, TargetTransformer(), rows.X[origins], y, weights)]
    widths = feature_knees(rows.X, rows.weights) * (scaler.span.numpy() > 0)
    if allow_log and (transformer.linear_width or widths.any()):
        log_scaler = scaler.warped(rows.X, rows.weights, widths)
        views.append(_make_view("log ", log_scaler, transformer, rows.X[origins], y, weights))

    totals = np.clip(rows.y[origins] / (target.scale or 1), -1e15, 1e15) * exposure
    # Single precision hides the rounding error of that product.
    steps = (
        find_resolution(y),
        find_resolution(totals.astype(np.float32)) * (gain > 0),
    )
    exposure_scaler = ExposureScaler(
        float(log_exposure.mean()), float(gain), default_weight, is_given, steps
    )
    groups = None if groups is None else groups[origins]
    return TrainingData(
        y=y,
        weights=weights / weights.mean(),
        mean_weights=mean_weights / mean_weights.mean(),
        exposure=exposure,
        folds=assign_folds(len(y), rng, groups),
        independence=np.ones(len(y)) if groups is None else 1 / np.bincount(groups)[groups],
        tuning_priority=_draw_tuning_priority(groups, len(y)),
        origins=origins,
        views=tuple(views),
        target=target,
        exposure_scaler=exposure_scaler,
        point_values=find_point_masses(y, weights, steps[0], target.rounded(np.zeros(())).item()),
    )


def _make_view(
    name: str,
    scaler: FeatureScaler,
    transformer: TargetTransformer,
    X: Array,
    y: Array,
    weights: Array,
) -> TransformedData:
    """Scale `X`. A column keeps a slope along its tail if the targets there are extreme too."""
    scaled, z = scaler.rounded(X), transformer.transform(y)
    deviations = np.abs(z - weighted_quantile(z, 0.5, weights))
    is_extreme = deviations > 2 * weighted_quantile(deviations, 0.5, weights)
    has_tail = (weights * (is_extreme - 0.5)) @ (np.abs(scaled) > SOFT_LIMIT) > 1e-9
    return TransformedData(name, scaler.with_tails(has_tail), scaled, transformer)


def _count_copies(counts: Array, starts: Array) -> Array:
    """Count the copies that each merged row is split into, so that they fall in several folds.

    With few distinct x and few distinct y, one merged row is a whole outcome, such as "no claim".
    A fit that left it out could not learn the mean at that x.
    """
    shares_x = ~(starts & np.r_[starts[1:], True])
    counts = np.minimum(counts, max(N_FOLDS, MAX_COPY_COUNT / len(counts)))
    return np.where(shares_x, counts.astype(int), 1)


def _draw_tuning_priority(groups: Array | None, row_count: int) -> Array:
    """Rank one row of each group, or a few if groups are few, so their likeness is no signal."""
    priority = np.random.default_rng(0).random(row_count)  # Flags do not depend on the user's seed.
    if groups is None:
        return priority
    order = np.lexsort((priority, groups))
    ranks = np.arange(row_count) - np.searchsorted(groups[order], groups[order])
    priority[order[ranks >= MIN_TUNING_ROW_COUNT / len(np.unique(groups))]] = np.inf
    return np.random.default_rng(1).random(row_count) + np.where(np.isinf(priority), np.inf, 0)
