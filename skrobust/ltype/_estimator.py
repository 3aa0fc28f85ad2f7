"""The ℓ-type regressor."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from skrobust._base import BaseNetRegressor
from skrobust._contamination._calibration import (
    ConformalCalibrator,
    calibrate_intervals,
    compute_lowest_value,
)
from skrobust._contamination._posterior import MAX_ROW_COUNT, ContaminationPrior
from skrobust._contamination._training_data import TrainingData, make_training_data
from skrobust._multioutput import per_target
from skrobust._neural_network._constraints import NetworkClass, output_range
from skrobust._neural_network._loop import FastNet
from skrobust._neural_network._network import Network
from skrobust._neural_network._trainer import Trainer
from skrobust._preprocessing._folds import sample_index
from skrobust._preprocessing._rows import Rows, merge_rows
from skrobust._preprocessing._table import EncodedTable
from skrobust._preprocessing._target import check_exposure, check_target
from skrobust._utils._persistence import public
from skrobust._utils._robust import residual_scale
from skrobust._utils._typing import Array, Seed
from skrobust._utils._validation import check_number
from skrobust._utils._warnings import LIBRARY_DIRECTORIES
from skrobust.exceptions import PlausibleOutliersWarning
from skrobust.ltype._ensemble import CrossFitter, StackedEnsemble
from skrobust.ltype._initial_fits import extend_fit, fit_initial_models
from skrobust.ltype._selection import EllTest

MAX_CONTAMINATION = 0.5
# A warning names plausible outliers that hold this share of the total of y, or of the rows.
MAX_SILENT_TOTAL_SHARE, MAX_SILENT_ROW_SHARE = 0.05, 1 / 3


class Assessment(NamedTuple):
    """What a fit says of each of its training targets."""

    expected: Array
    low: Array
    high: Array
    deviations: Array  # Signed, in scales of the noise
    log_odds: Array  # That the target is wrong


@public("skrobust")
class LTypeRegressor(BaseNetRegressor):
    """Neural regression that learns the right function when many rows are wrong.

    The targets are modeled as a mixture of flexible inliers and of errors with rigid signatures,
    and `predict` estimates the mean of the inliers. For densities p and q of y given x, Chen's
    test of a row is::

        t = 1{q(y) > p(y)} - P(q > p)

    with P taken under p, and T(p) is the largest mean of t over the challengers q. The mixture is
    fitted from several starts, and the likeliest fit whose T is within `epsilon` of the lowest is
    chosen. Networks and simpler models are then cross-fitted to its inliers. The same test admits
    them to a stack, which is weighted by out-of-fold error.

    Parameters
    ----------
    depth, width : int, default=None
        The number of hidden layers and their size. By default they follow the number of rows.
        A depth of 0 fits a high-breakdown line.
    epsilon : float or "auto", default="auto"
        The tolerance of the test, per row. "auto" is 3 / √n. 0 accepts only the minimizer of T,
        and 1 accepts every fit.
    sigma : float, default=None
        If given, the test is between Gaussians of this deviation, in the units of y. By default
        it is between the fitted densities.
    contamination : float or "auto", default="auto"
        An upper bound on the share of outliers, from 0 to 0.5. 0 keeps every row, and "auto"
        is 0.5.
    activation : {"silu", "gelu", "tanh", "relu"}, default="silu"
        "relu" gives plain piecewise-linear networks. The others also get periodic features.
    max_epochs : int, default=None
        The passes over the rows in each training run, of at least 20 steps each. By default the
        number of steps follows the number of rows.
    batch_size : int, default=None
        The rows in a step. By default it follows the number of rows.
    learning_rate : float, default=0.02
        The peak learning rate of a `module`. The built-in ensembles take a fixed multiple of it.
    module : torch.nn.Module or callable, default=None
        Your own network, from standardised features to one value per row. An instance is copied.
        A class or function is called, with the number of features if it takes an argument.
    constraints : NetworkClass, default=None
        Limits on the output, on the weights, and on how many weights are not zero.
    callbacks : list, default=None
        skorch callbacks. Each run that has held-out rows gets fresh copies of them.
    device : str, default="cpu"
        Where to train: "cpu", "cuda", or "auto" for a GPU if there is one.
    random_state : int or RandomState, default=None
        An integer makes the fit repeatable. The global generators are left alone.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    outliers_ : ndarray of bool, shape (n_samples,)
        The training rows that are more likely wrong than clean.
    inlier_proba_ : ndarray of shape (n_samples,)
        The probability that each training row is clean, or too near the fit to tell.
    oof_prediction_ : ndarray of shape (n_samples,)
        The prediction for each training row by the fits that did not train on it.
    contamination_ : float
        The estimated share of wrong rows: the weighted mean of ``1 - inlier_proba_``.
    scale_ : float
        `sigma`, or else a robust deviation of the clean rows' held-out errors.
    statistic_ : float
        T / n of the fitted density on out-of-fold rows, which is near 0 for a good fit. The
        challengers are few, so this is a lower bound on the paper's supremum.
    accounts_ : dict
        For each initial fit's name, its "statistic", and whether it was "chosen".
    candidates_ : dict
        For each candidate's name, its "statistic" and its "share" of the prediction.
    net_ : skorch.NeuralNetRegressor
        The net that `predict` uses, with the history of the leading candidate.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names.

    References
    ----------
    J. Chen (2023). Robust nonparametric regression based on deep ReLU neural networks.

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust import LTypeRegressor
    >>> rng = np.random.default_rng(1)
    >>> X = rng.uniform(-1, 1, (200, 1))
    >>> y = np.sin(3 * X[:, 0]) + rng.normal(0, 0.05, 200)
    >>> y[:3] = -999
    >>> model = LTypeRegressor(random_state=0).fit(X, y)
    >>> np.flatnonzero(model.outliers_)
    array([0, 1, 2])
    >>> model.predict([[0.5]]).round(1)
    array([1.])
    """

    _fits_lines = True

    def __init__(
        self,
        *,
        depth: int | None = None,
        width: int | None = None,
        epsilon: float | str = "auto",
        sigma: float | None = None,
        contamination: float | str = "auto",
        activation: str = "silu",
        max_epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 0.02,
        module: Callable | None = None,
        constraints: NetworkClass | None = None,
        callbacks: list | None = None,
        device: str = "cpu",
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.depth = depth
        self.width = width
        self.epsilon = epsilon
        self.sigma = sigma
        self.contamination = contamination
        self.activation = activation
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.module = module
        self.constraints = constraints
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        check_number(self.sigma, "sigma", Real, allow=[None])
        below = np.nextafter(MAX_CONTAMINATION, 1)
        check_number(
            self.contamination, "contamination", Real, zero=True, below=below, allow=["auto"]
        )

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Raw features. They may be missing, and in a frame they may be text, categories or dates.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Raw targets. Each of several gets a model of its own, in `estimators_`, and every
            result gains an axis for them after the one for the rows.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row. Only the ratios matter.
        groups : array-like of shape (n_samples,), default=None
            A label for rows that are not independent, such as one patient's visits. The rows of a
            group are held out together, so intervals are for rows of new groups.
        exposure : array-like of shape (n_samples,), default=None
            The positive amount, such as years insured, over which each target is a mean. A row
            with less of it is noisier, and has less weight in the fit.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit_atomically(
            X, y, sample_weight=sample_weight, groups=groups, exposure=exposure
        )

    def _fit(self, table: EncodedTable, trainer: Trainer) -> tuple[Network, FastNet | None]:
        is_line = self.depth == 0
        allow_log = trainer.is_smooth and not (is_line or trainer.is_restricted)
        rows, exposure, groups, positions = _split_by_exposure(table)
        data = make_training_data(
            rows,
            exposure,
            groups,
            table.standardize,
            trainer.rng,
            allow_log,
            np.bincount(positions[positions >= 0]),
        )
        bound = MAX_CONTAMINATION if self.contamination == "auto" else float(self.contamination)
        prior = ContaminationPrior(data.zero, data.point_values, bound, is_flexible=not is_line)
        sigma = self.sigma and self.sigma / (data.target.scale or 1)
        test = EllTest(sigma, None if isinstance(self.epsilon, str) else self.epsilon)

        # Which rows are outliers should not depend on the user's seed.
        index = sample_index(len(data.y), MAX_ROW_COUNT, np.random.default_rng(0))
        initial_fits = fit_initial_models(data.take(index), prior)
        initial_fit, self.accounts_ = test.select_initial_fit(initial_fits)
        if len(index) < len(data.y):
            initial_fit = extend_fit(initial_fit, index, data)
        fitter = CrossFitter(data, prior, initial_fit, trainer)
        stack, statistics = fitter.admit_candidates(fitter.cross_fit_candidates(), test)

        posterior, y = stack.posterior, rows.y[data.origins]
        low, high = output_range(trainer.limits)
        limits = max(low, compute_lowest_value(y[posterior.inlier_mask])), high
        network = fitter.build_network(stack, rows.X, limits)
        self._calibration = calibrate_intervals(
            posterior, stack.location_model, data, stack.oof_prediction, y
        )

        scale = residual_scale(data.y - stack.oof_prediction, stack.problem.weights)
        self.scale_ = self.sigma or data.target.scale * scale
        self.statistic_ = test.compute_statistic(posterior, stack.shifts)
        weights = dict(zip(stack.candidates, stack.weights.tolist(), strict=True))
        self.candidates_ = {
            name: {"statistic": statistic, "share": weights.get(name, 0.0)}
            for name, statistic in statistics.items()
        }
        self._describe_rows(table, positions, data, stack, network)
        _warn_of_plausible_outliers(table, self.outliers_)
        return network, stack.leading_net

    def _describe_rows(
        self,
        table: EncodedTable,
        positions: Array,
        data: TrainingData,
        stack: StackedEnsemble,
        network: Network,
    ) -> None:
        """Set the attributes that have an entry for each row that was given."""
        given, copy_counts = table.given, np.bincount(data.origins)

        def average_copies(values: Array) -> Array:
            return (np.bincount(data.origins, values) / copy_counts)[positions]

        prediction = data.target.centre + data.target.scale * stack.oof_prediction
        self.oof_prediction_ = average_copies(prediction).clip(*network.limits.numpy())
        self._log_odds = average_copies(stack.posterior.log_odds)
        if (unseen := positions < 0).any():
            X = self._encoder.transform(given.X[unseen])
            self.oof_prediction_[unseen] = prediction = network.predict(X)
            self._log_odds[unseen] = self._calibration.log_odds(
                X, given.y[unseen], prediction, table.exposure[unseen]
            )
        self.inlier_proba_ = expit(-self._log_odds)
        self.outliers_ = self.inlier_proba_ < 0.5
        outlier_share = float(np.average(1 - self.inlier_proba_, weights=given.weights))
        self.contamination_ = min(outlier_share, MAX_CONTAMINATION)

    def _std(self, X: Array, prediction: Array) -> Array:
        return self._calibration.std(X, prediction)

    def _assess(self, X: ArrayLike, y: ArrayLike, confidence_level: float = 0.95) -> Assessment:
        """Describe the rows that were given to `fit`, each by the fits that did not see it."""
        X, expected, calibration = self._encode(X), self.oof_prediction_, self._calibration
        deviations = calibration.deviations(X, check_target(y, X), expected)
        low, high = calibration.intervals(X, expected, confidence_level).T
        return Assessment(expected, low, high, deviations, self._log_odds)

    def _read_exposure(self, exposure: ArrayLike | None, X: Array) -> dict[str, Array]:
        """Return the calibrator's keyword for the `exposure` of the encoded rows `X`."""
        if exposure is None:
            return {}
        calibrator = self._calibration
        if not (
            isinstance(calibrator, ConformalCalibrator) and calibrator.exposure_scaler.is_given
        ):
            raise ValueError("exposure can only be used if fit was given an exposure that varies.")
        return {"exposure": check_exposure(exposure, len(X))}

    @per_target()
    def predict_interval(
        self, X: ArrayLike, confidence_level: float = 0.9, exposure: ArrayLike | None = None
    ) -> Array:
        """Predict where a new target falls, if it is an inlier.

        The intervals are quantiles of the inlier density, at levels that are calibrated on
        out-of-fold rows. They cover about `confidence_level` of new rows that are drawn like the
        training inliers, on average over rows. They are infinite if there are too few rows to
        support that level.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Raw features, as in `fit`.
        confidence_level : float, default=0.9
            The share of new targets to cover.
        exposure : array-like of shape (n_samples,), default=None
            The exposure of each new target, in the unit of that in `fit`. None stands for 1.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and upper ends.
        """
        check_number(confidence_level, "confidence_level", Real, below=1)
        X = self._encode(X)
        prediction, keywords = self.net_.module_.predict(X), self._read_exposure(exposure, X)
        return self._calibration.intervals(X, prediction, confidence_level, **keywords)

    @per_target()
    def predict_inlier_proba(
        self, X: ArrayLike, y: ArrayLike, exposure: ArrayLike | None = None
    ) -> Array:
        """Return the probability that each new row is an inlier. Below 0.5, it is an outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Raw features, as in `fit`.
        y : array-like of shape (n_samples,)
            The targets to judge.
        exposure : array-like of shape (n_samples,), default=None
            As in `predict_interval`.

        Returns
        -------
        proba : ndarray of shape (n_samples,)
            What `inlier_proba_` is for the training rows, except that each row is judged alone.
        """
        X = self._encode(X)
        prediction, keywords = self.net_.module_.predict(X), self._read_exposure(exposure, X)
        return expit(-self._calibration.log_odds(X, check_target(y, X), prediction, **keywords))


def _split_by_exposure(table: EncodedTable) -> tuple[Rows, Array, Array | None, Array]:
    """Split the merged rows of `table` whose copies differ in exposure.

    Return the rows, their exposures, their groups, and the position of each given row among them.
    """
    parts, positions = merge_rows(table.positions[:, None], table.exposure, table.given.weights)
    index = parts.X[:, 0]
    shares = parts.weights / np.bincount(index, parts.weights)[index]
    rows = table.rows.take(index)
    groups = None if table.groups is None else table.groups[index]
    return rows._replace(weights=rows.weights * shares), parts.y, groups, positions


def _warn_of_plausible_outliers(table: EncodedTable, outlier_mask: Array) -> None:
    """Report outliers that lie within half a range of the inliers, and so may be real."""
    y, weights = table.given.y, table.given.weights * table.exposure
    inlier_y = y[~outlier_mask & (weights > 0)]
    margin = np.ptp(inlier_y) / 2
    clipped = y.clip(
        max(inlier_y.min() - margin, compute_lowest_value(inlier_y)), inlier_y.max() + margin
    )
    is_in_range = (clipped == y) & (weights > 0)
    is_plausible, amounts = outlier_mask & is_in_range, weights * np.abs(clipped) * is_in_range
    total_share = amounts[is_plausible].sum() / (amounts.sum() or 1)
    row_share = np.average(is_plausible, weights=weights)
    if total_share > MAX_SILENT_TOTAL_SHARE or row_share > MAX_SILENT_ROW_SHARE:
        warnings.warn(
            f"{is_plausible.sum()} outliers with plausible targets, starting with the rows "
            f"{np.flatnonzero(is_plausible)[:5].tolist()}, were left out. They hold "
            f"{total_share:.0%} of the total of y. If they are real, add a feature that explains "
            "them, or set contamination=0.",
            PlausibleOutliersWarning,
            skip_file_prefixes=LIBRARY_DIRECTORIES,
        )
