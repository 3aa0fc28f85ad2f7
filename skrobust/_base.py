"""What both estimators share: validation, prediction and saved state."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from skrobust._contamination._calibration import ConformalCalibrator
from skrobust._multioutput import fit_targets, per_target
from skrobust._neural_network._attack import attack
from skrobust._neural_network._callbacks import check_callbacks
from skrobust._neural_network._certificate import certify
from skrobust._neural_network._constraints import NetworkClass, check_limits, limits_weights
from skrobust._neural_network._export import Exported, numeric_input, write_onnx
from skrobust._neural_network._fitted import FittedNet
from skrobust._neural_network._loop import FastNet
from skrobust._neural_network._network import Network
from skrobust._neural_network._routing import bind_module_argument, update_callback
from skrobust._neural_network._stack import ACTIVATIONS
from skrobust._neural_network._trainer import Trainer
from skrobust._preprocessing._columns import check_eager
from skrobust._preprocessing._folds import in_batches
from skrobust._preprocessing._table import EncodedTable, read_table
from skrobust._preprocessing._target import NumericTargetRegressorMixin, count_targets
from skrobust._utils._fit_tasks import FitTask, report_fit
from skrobust._utils._persistence import SavedEstimator
from skrobust._utils._threads import one_thread, own_generators
from skrobust._utils._typing import Array, Seed
from skrobust._utils._validation import check_number, check_option, make_rng

_MOST_ROWS_ON_ONE_THREAD = 20_000


class BaseNetRegressor(
    CallbackSupportMixin, AutoRequestMixin, NumericTargetRegressorMixin, SavedEstimator, ABC
):
    """A regressor whose prediction is a `Network`, held in the skorch net `net_`.

    A subclass fits and describes one target. For several, `estimators_` holds a model of each, and
    `per_target` makes a public method join their results. To add a parameter to `fit`, a subclass
    overrides it and passes the parameter to `_fit_atomically`.
    """

    depth: int | None
    width: int | None
    epsilon: float | str
    activation: str
    max_epochs: int | None
    batch_size: int | None
    learning_rate: float
    module: Callable | None
    constraints: NetworkClass | None
    callbacks: list | None
    device: str
    random_state: Seed
    verbose: int

    _calibration: ConformalCalibrator
    _fits_lines = False  # Whether a depth of 0 has a meaning

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Raw features. They may be missing, and in a frame they may be text, categories or dates.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Raw targets. Each of several gets a model of its own, in `estimators_`, and every
            result gains an axis for them after the one for the rows. Durations are read as seconds.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row. Only the ratios matter, except that a
            preprocessor of your own gets the weights as they are.
        groups : array-like of shape (n_samples,), default=None
            A label for rows that are not independent, such as one patient's visits. The rows of a
            group are held out together, so intervals are for rows of new groups.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit_atomically(X, y, sample_weight=sample_weight, groups=groups)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, among them skorch's nested ones.

        Parameters
        ----------
        **params : dict
            As in scikit-learn. ``module__<argument>`` is passed to the `module` when it is built,
            and ``callbacks__<name>__<parameter>`` is set on a copy of that callback.

        Returns
        -------
        self : object
            The estimator.
        """
        routed_keys = [key for key in params if key.startswith(("module__", "callbacks__"))]
        super().set_params(**{key: params[key] for key in params if key not in routed_keys})
        for key in sorted(routed_keys):  # A callback is replaced before its parameters are set.
            owner, _, name = key.partition("__")
            if owner == "module":
                self.module = bind_module_argument(self.module, name, params[key])
            else:
                self.callbacks = update_callback(self.callbacks, name, params[key])
        return self

    def _fit_atomically(self, X: ArrayLike, y: ArrayLike, **fit_params: Any) -> Self:
        """Fit, or on any exception restore the attributes. `read_table` gets the `fit_params`."""
        self._check_params()
        previous_attributes = dict(vars(self))
        try:
            with (
                config_context(transform_output="default", array_api_dispatch=False),
                torch.inference_mode(False),
            ):
                self._fit_with_callbacks(X, y, **fit_params)
        except BaseException:
            self.__dict__ = previous_attributes
            raise
        return self

    @with_callbacks
    def _fit_with_callbacks(self, X: ArrayLike, y: ArrayLike, **fit_params: Any) -> None:
        weights, target_count = fit_params["sample_weight"], count_targets(y)
        if target_count > 1:
            with report_fit(self, X, y, weights, subtask_count=target_count) as task:
                fit_targets(self, X, y, task, **fit_params)
        else:
            with report_fit(self, X, y, weights, subtask_count=None) as task:
                self._fit_target(X, y, task, **fit_params)

    def _fit_target(self, X: ArrayLike, y: ArrayLike, task: FitTask, **fit_params: Any) -> None:
        """Fit one column `y`, and report each training run as a child of `task`."""
        self.__dict__.pop("estimators_", None)
        rng = make_rng(self.random_state)
        table = read_table(X, y, rng=rng, **fit_params)
        validate_data(self, X, y, skip_check_array=True)
        self._encoder = table.encoder
        with (
            one_thread(blas_only=len(table.rows.y) > _MOST_ROWS_ON_ONE_THREAD),
            self._trainer(rng, table.varied, task) as trainer,
        ):
            network, trained = self._fit(table, trainer)
        self.net_ = FittedNet.from_run(network, trained)
        self._fitted_module = self.module  # A saved model needs it, whatever set_params does later.

    @abstractmethod
    def _fit(self, table: EncodedTable, trainer: Trainer) -> tuple[Network, FastNet | None]:
        """Set the fitted attributes. Return the prediction, and the net that trained most of it."""

    @abstractmethod
    def _std(self, X: Array, prediction: Array) -> Array:
        """Return the standard error of `prediction`, which was made for the encoded rows `X`."""

    def _intervals(self, X: Array, prediction: Array, confidence_level: float) -> Array:
        return self._calibration.intervals(X, prediction, confidence_level)

    def _has_intervals(self) -> bool:
        """Return whether `predict_interval` can work: for the fit, or else for the parameters."""
        return True

    @property
    def _models(self) -> list[Self]:
        """The model of each target."""
        return getattr(self, "estimators_", [self])

    def _offers_intervals(self) -> bool:
        return self._models[0]._has_intervals()

    def _offers_bounds(self) -> bool:
        if getattr(self._models[0], "_fitted_module", self.module) is not None:
            raise AttributeError("predict_bounds can only prove bounds for the built-in module.")
        return True

    def _check_params(self) -> None:
        check_number(self.depth, "depth", Integral, zero=self._fits_lines, allow=[None])
        for name in ("width", "max_epochs", "batch_size"):
            check_number(getattr(self, name), name, Integral, allow=[None])
        check_number(self.epsilon, "epsilon", Real, zero=True, allow=["auto"])
        check_number(self.learning_rate, "The learning rate, learning_rate,", Real, below=2)
        check_number(self.verbose, "verbose", Integral, zero=True)
        check_option(self.activation, "activation", ACTIVATIONS)
        if str(self.device) not in ("cpu", "auto"):
            gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
            options = ["cpu", "auto", *(["cuda", *gpus] if gpus else [])]
            check_option(str(self.device), "device", options)
        check_callbacks(self.callbacks)
        if not (self.module is None or callable(self.module)):
            raise ValueError(f"module must be a torch module or build one, got {self.module!r}.")
        if self.constraints is not None:
            check_limits(self.constraints)
            if self.module is not None and limits_weights(self.constraints):
                raise ValueError("constraints cannot limit the weights of your own module.")

    @contextmanager
    def _trainer(
        self, rng: np.random.Generator, continuous: Array, task: FitTask
    ) -> Iterator[Trainer]:
        if (device := str(self.device)) == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        own_module = self.module is not None
        with own_generators(int(rng.integers(2**31)), device) if own_module else nullcontext():
            yield Trainer(
                rng,
                continuous,
                device=device,
                depth=self.depth,
                width=self.width,
                activation=self.activation,
                max_epochs=self.max_epochs,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                module=self.module,
                callbacks=self.callbacks,
                limits=self.constraints or NetworkClass(),
                task=task,
            )

    def _framed(self, X: Any) -> Any:
        """Put a frame's values back in a frame: tools such as shap pass on the bare array."""
        check_is_fitted(self, "net_")
        is_mixed = isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2
        if not (is_mixed and self._models[0]._encoder.converted):
            return X
        validate_data(self, X, reset=False, skip_check_array=True)
        return pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None)).infer_objects()

    def _read(self, X: Any) -> Array:
        check_eager(X)
        X = self._framed(X)
        encoder, names = self._models[0]._encoder, getattr(self, "feature_names_in_", None)
        # Where the columns match, scikit-learn's check would only slow down a single row.
        if not hasattr(X, "columns"):  # An array's shape is checked before its width.
            values = encoder.read(X)
            if names is not None or values.shape[1] != self.n_features_in_:
                validate_data(self, values, reset=False, skip_check_array=True)
            return values
        if names is None or list(X.columns) != names.tolist():
            validate_data(self, X, reset=False, skip_check_array=True)
        return encoder.read(X)

    def _encode(self, X: ArrayLike) -> Array:
        values = self._read(X)
        return self._encoder.transform(values)

    @per_target()
    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Predict the target.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Raw features, as in `fit`.
        return_std : bool, default=False
            Whether to return `std` too.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions.
        std : ndarray of the same shape
            How unsure the fit is of the function at each row. It leaves out the noise of a new
            target, which `predict_interval` includes. Only returned if `return_std` is true.
        """
        if return_std:
            X = self._encode(X)
            prediction = self.net_.module_.predict(X)
            return prediction, self._std(X, prediction)
        values, network = self._read(X), self.net_.module_
        # Encoded rows can be many times as wide as those that were read.
        return in_batches(lambda rows: network.predict(self._encoder.transform(rows)), values)

    @available_if(_offers_intervals)
    @per_target()
    def predict_interval(self, X: ArrayLike, confidence_level: float = 0.9) -> Array:
        """Predict where a clean new target falls.

        The intervals are conformal, on held-out residuals scaled by the local noise. They cover
        about `confidence_level` of new rows that are drawn like the clean training rows, on
        average over rows. They are infinite if there are too few rows to support that level.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Raw features, as in `fit`.
        confidence_level : float, default=0.9
            The share of new targets to cover.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and upper ends.
        """
        check_number(confidence_level, "confidence_level", Real, below=1)
        X = self._encode(X)
        return self._intervals(X, self.net_.module_.predict(X), confidence_level)

    @available_if(_offers_bounds)
    @per_target()
    def predict_bounds(self, X: ArrayLike, epsilon: float = 0.02) -> Array:
        """Prove a range of `predict` over the L∞ ball around each row.

        This is a statement about the fitted function alone, and assumes nothing of the data. An
        estimator with a `module` of your own does not have this method.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The centres of the balls. Missing values, categories and two-valued columns stay put.
        epsilon : float, default=0.02
            The radius, as a share of each column's training range.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            No point of the ball has a prediction outside these.
        """
        check_number(epsilon, "epsilon", Real, zero=True)
        X = self._encode(X)
        return certify(self.net_.module_, X, epsilon)

    @per_target(list)
    @torch.inference_mode(False)
    def attack(self, X: ArrayLike, epsilon: float = 0.02) -> tuple[Any, Any]:
        """Search the L∞ ball around each row for the lowest and the highest prediction.

        The search may miss the extremes. For a guarantee, use `predict_bounds`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The centres of the balls, as in `predict_bounds`.
        epsilon : float, default=0.02
            The radius, as a share of each column's training range.

        Returns
        -------
        X_low, X_high : ndarray or data frame of shape (n_samples, n_features)
            The inputs that were found, ready for `predict`. A frame gives frames. With several
            targets, each is a list with one entry for each.
        """
        check_number(epsilon, "epsilon", Real, zero=True)
        X = self._framed(X)
        encoded = self._encode(X)
        network = self.net_.module_
        low, high = attack(network, encoded, epsilon)
        moved = network.span.numpy() > 0
        return self._encoder.write(X, low, moved), self._encoder.write(X, high, moved)

    @torch.inference_mode(False)
    def to_torch(self) -> Exported:
        """Return a differentiable copy of `predict`.

        Returns
        -------
        module : torch.nn.Module
            Maps the rows of `to_numeric` to predictions. If all features are numbers, those are
            the raw rows. Its attribute `inputs` describes each column of its input.
        """
        check_is_fitted(self, "net_")
        names = list(getattr(self, "feature_names_in_", range(self.n_features_in_)))
        return Exported([(model._encoder, model.net_.module_) for model in self._models], names)

    @torch.inference_mode(False)
    def to_onnx(self, path: str | os.PathLike, dtype: torch.dtype = torch.float64) -> None:
        """Write the module from `to_torch` to one ONNX file. This needs the extra `onnx`.

        Parameters
        ----------
        path : str or path-like
            The file to write. Its input, "X", takes the rows of `to_numeric`.
        dtype : torch.dtype, default=torch.float64
            The type of the input and the output. The model computes in double precision.
        """
        write_onnx(self.to_torch(), path, dtype)

    def to_numeric(self, X: ArrayLike) -> Array:
        """Return the input for `to_torch` and `to_onnx`: a number for each cell.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Raw features, as in `fit`.

        Returns
        -------
        rows : ndarray of shape (n_samples, n_inputs)
            Numbers as they are, dates and durations in seconds, and each level's place in its
            list, or -1 if it is unknown. A missing cell is NaN. Text that may be either numbers or
            codes gives two columns.
        """
        values = self._read(X)
        return numeric_input(self._models[0]._encoder, values, self.n_features_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags
