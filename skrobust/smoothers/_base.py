"""What the smoothers share: validation, scaling, losses, prediction and gradients."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from skrobust._preprocessing._columns import check_eager
from skrobust._preprocessing._folds import assign_folds, in_batches, sample_index
from skrobust._preprocessing._rows import Rows, check_weights, merge_rows
from skrobust._preprocessing._target import NumericTargetRegressorMixin, check_target
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._losses import LOSSES, quantile_level
from skrobust._utils._persistence import SavedEstimator
from skrobust._utils._robust import weighted_quantile
from skrobust._utils._threads import one_thread
from skrobust._utils._typing import Array, Seed
from skrobust._utils._validation import check_number, check_option, make_rng
from skrobust.smoothers._numerics._fisher import fit_under_loss
from skrobust.smoothers._numerics._replicates import count_replicates
from skrobust.smoothers._numerics._scaling import (
    CubeScaler,
    clip_wild_values,
    round_to_single,
    standardize,
)

MAX_ROWS = 1_000_000
MAX_CELLS = 20_000_000
# With fewer rows than this for each feature, tuning alone can fit the noise. Leave-one-out formulas
# do not see that, so the smoother is refitted for each fold. No smoother tunes over 100 features.
FEWEST_ROWS_PER_FEATURE = 6
MOST_TUNED_FEATURES = 100


def finite_differences(predict: Callable[[Array], Array], X: Array, step: ArrayLike) -> Array:
    """Return the gradient of `predict` at each row of `X`, by central differences.

    `step` is one number or one per feature. A feature with a step of 0 gets a slope of 0.
    """
    steps = np.broadcast_to(step, X.shape[1])
    gradient = np.zeros(X.shape)
    for column in np.flatnonzero(steps):
        shift = steps * (np.arange(X.shape[1]) == column)
        rise = np.ravel(predict(X + shift) - predict(X - shift))
        gradient[:, column] = rise / (2 * steps[column])
    return gradient


class BaseSmoother(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    AutoRequestMixin,
    NumericTargetRegressorMixin,
    SavedEstimator,
    ABC,
):
    """A regressor that only has to solve weighted least squares on the unit cube.

    A subclass gives `_smooth` and `_evaluate`, and `_differentiate` if it knows its gradient.
    """

    intercept_: float
    y_scale_: float
    link_ = TargetTransformer()  # The scale of y on which the smoother works

    def __init__(
        self, *, loss: str = "squared", quantile: float = 0.5, random_state: Seed = None
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.random_state = random_state

    @abstractmethod
    def _smooth(self, rows: Rows, rng: np.random.Generator) -> Array:
        """Fit a target of mean 0 and variance 1, and return its held-out residuals."""

    @abstractmethod
    def _evaluate(self, X: Array) -> Array:
        """Return the fitted function at points of the unit cube."""

    def _differentiate(self, X: Array) -> Array:
        """Return the gradient of `_evaluate`."""
        return finite_differences(self._evaluate, X, 1e-4)

    @one_thread()
    @config_context(array_api_dispatch=False)
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Tune the smoother and fit it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers, in any units.
        y : array-like of shape (n_samples,)
            The target. Durations are read as seconds.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.
        groups : array-like of shape (n_samples,), default=None
            A label for rows that are not independent. They are held out together.

        Returns
        -------
        self : object
            The fitted smoother.
        """
        self._check_parameters()
        # Nothing is recorded until the data has passed, so that an earlier fit stays usable.
        check_eager(X)
        features = check_array(X, dtype=np.float64, estimator=self, input_name="X")
        target = check_target(y, features)
        weights = check_weights(sample_weight, len(target))
        labels = None if groups is None else _number_groups(groups, weights)
        rng = make_rng(self.random_state)
        validate_data(self, X, y, skip_check_array=True)

        rows, position = merge_rows(features, target, weights)
        counts = count_replicates(rows)
        copies = np.repeat(np.arange(len(counts)), counts)
        used = copies[sample_index(len(copies), min(MAX_ROWS, MAX_CELLS // rows.X.shape[1]), rng)]
        folds = None
        if labels is not None:
            folds = assign_folds(len(used), rng, _merged_labels(labels, position)[used])
        elif len(used) < FEWEST_ROWS_PER_FEATURE * min(count_varied(rows.X), MOST_TUNED_FEATURES):
            folds = assign_folds(len(used), rng)
        rows = rows._replace(weights=rows.weights / counts).take(used)
        held_out = np.full(len(counts) + 1, np.nan)  # The extra entry serves position -1.
        held_out[used] = self._fit_rows(rows, rng, folds)
        self.oof_prediction_ = held_out[position]
        self._n_features_out = 1
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the smoothed target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points to predict at.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The fitted function, which is constant beyond a margin around the training range.
        """
        return self._predict(self._check_points(X))

    def _predict(self, points: Array) -> Array:
        if self.y_scale_ == 0:
            return self.link_.inverse_transform(np.full(len(points), self.intercept_))
        values = in_batches(lambda batch: self._evaluate(self.scaler_.transform(batch)), points)
        return self.link_.inverse_transform(self.intercept_ + self.y_scale_ * values)

    def transform(self, X: ArrayLike) -> Array:
        """Return the smoothed target as a feature.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points to predict at.

        Returns
        -------
        column : ndarray of shape (n_samples, 1)
            The values of `predict`.
        """
        return self.predict(X)[:, None]

    def gradient(self, X: ArrayLike) -> Array:
        """Return the gradient of `predict`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The points to differentiate at.

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features)
            The slope along each feature, in the units of the data.
        """
        points = self._check_points(X)
        gradient = self._gradient_on_link(points)
        if self.link_.linear_width:
            gradient *= self.link_.compute_inverse_derivative(self._predict(points))[:, None]
        return gradient

    def _gradient_on_link(self, points: Array) -> Array:
        """Return the gradient on the scale of `link_`, which needs no prediction."""
        gradient = np.zeros(points.shape)
        if self.y_scale_ > 0:
            scaler = self.scaler_
            gradient[:, scaler.columns] = self.y_scale_ * in_batches(
                lambda batch: self._differentiate(scaler.transform(batch)) * scaler.slopes(batch),
                points,
            )
        return gradient

    def _check_parameters(self) -> None:
        check_option(self.loss, "loss", LOSSES)
        check_number(self.quantile, "quantile", Real, below=1)

    @config_context(array_api_dispatch=False)
    def _check_points(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        check_eager(X)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _fit_rows(self, rows: Rows, rng: np.random.Generator, folds: Array | None) -> Array:
        """Fit rows in the units of the data, and return held-out predictions."""
        return self._fit_on_scales(rows, CubeScaler(rows.X), TargetTransformer(), rng, folds)

    def _fit_on_scales(
        self,
        rows: Rows,
        scaler: CubeScaler,
        link: TargetTransformer,
        rng: np.random.Generator,
        folds: Array | None = None,
    ) -> Array:
        """Do the same, on the given scales of the features and of y."""
        self.scaler_ = scaler
        scaled = Rows(
            in_batches(scaler.transform_rounded, rows.X), link.transform(rows.y), rows.weights
        )
        held_out = self._fit_loss(scaled, rng, folds)
        self.link_ = link
        if link.linear_width:
            # Under noise, the inverse of a mean logarithm falls short of the mean by a factor.
            shares = rows.weights / rows.weights.max() / len(rows.y)
            mean, fitted = shares @ rows.y, shares @ self._predict(rows.X)
            if np.sign(mean) * np.sign(fitted) > 0:
                self.link_ = TargetTransformer(link.linear_width * float(mean / fitted))
        return self.link_.inverse_transform(held_out)

    def _fit_loss(self, rows: Rows, rng: np.random.Generator, folds: Array | None) -> Array:
        """Fit rows in the unit cube under the chosen loss, and return held-out predictions."""
        weights = round_to_single(rows.weights / rows.weights.max()).clip(min=1e-12)
        if self.loss != "squared":
            # These losses ignore how wild a value is, but it would swamp the others' digits.
            rows = rows._replace(y=clip_wild_values(rows.y))
        y, center, scale = standardize(rows.y, weights)
        rows = Rows(rows.X, y, weights / weights.mean())
        smooth = partial(self._fit_squared, rng=rng, folds=folds)
        if self.loss == "squared" or scale == 0:
            held_out = smooth(rows)
        else:
            rough = partial(self._fit_roughly, rng=rng)
            held_out = fit_under_loss(rows, self.loss, self.quantile, rough, smooth)
        level = quantile_level(self.loss, self.quantile)
        # The intercept that is best on held-out rows gives the quantile its coverage.
        shift = 0.0 if level is None else float(weighted_quantile(y - held_out, level, weights))
        self.intercept_ = center + scale * (self.intercept_ + shift)
        self.y_scale_ *= scale
        return center + scale * (held_out + shift)

    def _fit_roughly(self, rows: Rows, rng: np.random.Generator) -> Array:
        """Return held-out predictions for a step on the way to a robust fit."""
        return self._fit_squared(rows, rng)

    def _fit_squared(
        self, rows: Rows, rng: np.random.Generator, folds: Array | None = None
    ) -> Array:
        """Fit rows in the unit cube by least squares, and return held-out predictions."""
        X, y, weights = rows
        self.intercept_ = float(np.average(y, weights=weights))
        centered = y - self.intercept_
        if len(y) < 3 or X.shape[1] == 0 or np.ptp(y) == 0:
            self.y_scale_ = 0.0
            return y - centered / (1 - weights / weights.sum()).clip(min=1e-12)
        self.y_scale_ = float(np.sqrt(np.average(centered**2, weights=weights)))
        standardized = Rows(X, centered / self.y_scale_, weights)
        return y - self.y_scale_ * self._smooth_with_folds(standardized, rng, folds)

    def _smooth_with_folds(
        self, rows: Rows, rng: np.random.Generator, folds: Array | None
    ) -> Array:
        """Do what `_smooth` does. Given `folds`, the residuals come from a fit without each."""
        return self._refit_folds(self._smooth(rows, rng), rows, rng, folds)

    def _refit_folds(
        self, residuals: Array, rows: Rows, rng: np.random.Generator, folds: Array | None
    ) -> Array:
        """Replace the `residuals` of `_smooth` by those of a fit without each of the `folds`."""
        if folds is None or np.ptp(folds) == 0:
            return residuals
        for held in np.unique(folds)[:, None] == folds:
            other = copy.copy(self)
            other._fit_squared(rows.take(~held), rng)
            residuals[held] = rows.y[held] - other.intercept_
            if other.y_scale_:
                residuals[held] -= other.y_scale_ * in_batches(other._evaluate, rows.X[held])
        return residuals


def count_varied(X: Array) -> int:
    """Return the number of columns that are not constant."""
    return int((X.min(axis=0) < X.max(axis=0)).sum())


def _number_groups(groups: ArrayLike, weights: Array) -> Array:
    check_consistent_length(groups, weights)
    labels = np.unique(column_or_1d(groups), return_inverse=True)[1]
    if np.ptp(labels[weights > 0]) == 0:
        raise ValueError("groups must hold at least 2 labels, so that one can be held out.")
    return labels


def _merged_labels(labels: Array, position: Array) -> Array:
    """Return a label for each merged row: the lowest of its copies', in any row order."""
    merged = np.full(position.max() + 1, labels.max())
    np.minimum.at(merged, position[position >= 0], labels[position >= 0])
    return merged
