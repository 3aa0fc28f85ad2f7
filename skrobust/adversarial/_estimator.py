"""The preprocessed adversarial regressor."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from skrobust._base import BaseNetRegressor
from skrobust._contamination._calibration import calibrate_inliers
from skrobust._gaussian_process._design import fill_cube
from skrobust._multioutput import per_target
from skrobust._neural_network._constraints import NetworkClass, output_range
from skrobust._neural_network._loop import FastNet
from skrobust._neural_network._network import Branch, Network
from skrobust._neural_network._trainer import Trainer
from skrobust._preprocessing._containers import take_rows
from skrobust._preprocessing._domain import feature_domain
from skrobust._preprocessing._rows import Rows
from skrobust._preprocessing._table import EncodedTable
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._ball import Ball, check_norm
from skrobust._utils._losses import LOSSES, named_loss
from skrobust._utils._persistence import public
from skrobust._utils._threads import one_thread
from skrobust._utils._typing import Array, Seed
from skrobust._utils._validation import check_number, check_option
from skrobust.adversarial._inputs import InputSpace
from skrobust.adversarial._objective import AdversarialObjective
from skrobust.adversarial._preprocessor import make_smoother
from skrobust.adversarial._radius import default_radius
from skrobust.adversarial._smoothing import Smoothing, held_out_of_net, rows_in_domain, smooth
from skrobust.adversarial._suggest import MOST_SUGGESTIONS, N_CANDIDATES, choose_batch
from skrobust.adversarial._surrogate import UnitCube
from skrobust.adversarial._training import train_copy
from skrobust.adversarial._uncertainty import Uncertainty, fit_uncertainty

_LOG_REACH = 100.0  # The largest prediction on a log scale, in largest targets


@public("skrobust")
class AdversarialPreprocessedRegressor(BaseNetRegressor):
    """Neural regression that keeps the largest error small.

    A smoother Ŷ is fitted to the data first. The network f then minimises::

        mean over rows i of  max over x in ball(x_i, epsilon) of  loss(Ŷ(x) - f(x))

    The target moves with the point, which removes the bias of ordinary adversarial training.

    Parameters
    ----------
    preprocessor : "auto", regressor, transformer or None, default="auto"
        The smoother. It sees the features encoded and scaled to [0, 1], and y as given. "auto" is
        `AutoSmoother` under the same `loss`. A transformer is the basis of a ridge regression.
        None keeps each row's own y as the target, which is ordinary adversarial training.
    epsilon : float or "auto", default="auto"
        The radius, as a share of each feature's range. "auto" starts from (log n / n) ** (1 / d)
        for d continuous features, at which the balls cover an even design, and halves that while
        they reach far from every row. The paper holds the radius fixed.
    norm : {numpy.inf, 2, 1}, default=numpy.inf
        The shape of the balls.
    loss : {"squared", "absolute", "huber", "cauchy", "quantile"}, default="squared"
        The loss. A `preprocessor` of your own must be fitted under the same one.
    quantile : float, default=0.5
        The level of the quantile loss.
    sample_split : bool, default=False
        Whether to fit the smoother on half of the rows and centre the balls on the others, as the
        paper's proof for general losses does. It costs accuracy.
    depth, width : int, default=None
        The number of hidden layers and their size. By default the net is widened while its gap to
        the smoother stays large.
    activation : {"silu", "gelu", "tanh", "relu"}, default="silu"
        "relu" gives a plain piecewise-linear network. The others also get periodic features.
    max_epochs : int, default=None
        The passes over the rows, of at least 20 steps each. By default, training goes on until
        the gap to the smoother is small or a budget is spent.
    batch_size : int, default=None
        The rows in a step. By default it follows the number of rows.
    learning_rate : float, default=0.02
        The peak learning rate.
    module : torch.nn.Module or callable, default=None
        Your own network, from standardised features to one value per row. An instance is copied.
        A class or function is called, with the number of features if it takes an argument.
    constraints : NetworkClass, default=None
        Limits on the output, on the weights, and on how many weights are not zero.
    callbacks : list, default=None
        skorch callbacks. The net trains with copies of them.
    memory : str or joblib.Memory, default=None
        Where to cache fitted smoothers, so that a search fits one for each fold.
    device : str, default="cpu"
        Where to train: "cpu", "cuda", or "auto" for a GPU if there is one.
    random_state : int or RandomState, default=None
        An integer makes the fit repeatable. The global generators are left alone.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    preprocessor_ : regressor or None
        The fitted smoother. For "auto", its `weights_` say which smoothers it blends.
    epsilon_ : float
        The radius that was used.
    largest_gap_ : float or None
        The largest distance between the net and the smoother that a search of the balls found, in
        the units of y. None without a preprocessor.
    ignored_ : ndarray of bool, of shape (n_samples,)
        The training rows that were left out for a feature value far from all others.
    net_ : skorch.NeuralNetRegressor
        The net that `predict` uses, with its history.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names.

    References
    ----------
    M. Imaizumi (2023). Sup-norm convergence of deep neural network estimator for nonparametric
    regression by adversarial training.

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust import AdversarialPreprocessedRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-1, 1, (200, 1))
    >>> y = np.sin(3 * X[:, 0]) + rng.normal(0, 0.05, 200)
    >>> model = AdversarialPreprocessedRegressor(random_state=0).fit(X, y)
    >>> grid = np.linspace(-0.95, 0.95, 500)
    >>> bool(np.abs(model.predict(grid[:, None]) - np.sin(3 * grid)).max() < 0.05)
    True
    """

    largest_gap_: float | None
    _uncertainty: Uncertainty | None
    _inputs: InputSpace | None

    def __init__(
        self,
        *,
        preprocessor: Any = "auto",
        epsilon: float | str = "auto",
        norm: float = np.inf,
        loss: str = "squared",
        quantile: float = 0.5,
        sample_split: bool = False,
        depth: int | None = None,
        width: int | None = None,
        activation: str = "silu",
        max_epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 0.02,
        module: Callable | None = None,
        constraints: NetworkClass | None = None,
        callbacks: list | None = None,
        memory: Any = None,
        device: str = "cpu",
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.preprocessor = preprocessor
        self.epsilon = epsilon
        self.norm = norm
        self.loss = loss
        self.quantile = quantile
        self.sample_split = sample_split
        self.depth = depth
        self.width = width
        self.activation = activation
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.module = module
        self.constraints = constraints
        self.callbacks = callbacks
        self.memory = memory
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        check_norm(self.norm)
        check_option(self.loss, "loss", LOSSES)
        check_number(self.quantile, "quantile", Real, below=1)
        check_option(self.sample_split, "sample_split", [False, True])

    def _fit(self, table: EncodedTable, trainer: Trainer) -> tuple[Network, FastNet]:
        inside = rows_in_domain(table)
        self.ignored_ = ~inside[table.positions] & (table.positions >= 0)
        for_smoother = for_net = np.flatnonzero(inside)
        self.preprocessor_ = self.largest_gap_ = self._uncertainty = self._inputs = None
        self._fitted_loss = self.loss
        if self.preprocessor is None:
            return self._fit_net(table, for_net, None, trainer)

        if self.sample_split:
            halves = np.array_split(trainer.rng.permutation(for_net), 2)
            for_smoother, for_net = map(np.sort, halves)
        # A fixed seed lets `memory` recognise the smoother when `random_state` is None.
        seed = 0 if self.random_state is None else int(trainer.rng.integers(2**31))
        smoother = make_smoother(self.preprocessor, self.loss, self.quantile, seed)
        smoothing = smooth(table, for_smoother, smoother, check_memory(self.memory), seed)
        self.preprocessor_ = smoothing.surrogate.smoother
        network, trained = self._fit_net(table, for_net, smoothing, trainer)

        rows = smoothing.rows
        held_out = held_out_of_net(network, rows, smoothing.fitted, smoothing.held_out)
        self._calibration = calibrate_inliers(
            rows, held_out, smoothing.groups, table.standardize, trainer.rng
        )
        surrogate, is_mean = smoothing.surrogate, self.loss == "squared"
        self._uncertainty = fit_uncertainty(
            self.preprocessor_,
            table.standardize,
            surrogate.cube,
            rows,
            smoothing.held_out,
            smoothing.groups,
            is_mean,
            trainer.rng,
        )
        self._inputs = InputSpace.from_table(table, surrogate.knees)
        return network, trained

    def _fit_net(
        self, table: EncodedTable, index: Array, smoothing: Smoothing | None, trainer: Trainer
    ) -> tuple[Network, FastNet]:
        """Train the net on balls around the rows at `index`."""
        surrogate = smoothing.surrogate if smoothing else None
        standardize = surrogate.standardize if surrogate else table.standardize
        link = surrogate.link if surrogate else TargetTransformer()
        X, y, weights = table.rows.take(index)
        rows = Rows(standardize.rounded(X), link.transform(y), weights)
        box = UnitCube(*feature_domain(rows.X, weights))
        flags = (0, len(standardize.flagged))
        movable = np.pad(standardize.span.numpy() > 0, flags)

        def make_ball(index: Array, radius: float) -> Ball:
            units = box.span * movable * np.pad(~np.isnan(X[index]), [(0, 0), flags])
            return Ball(rows.X[index], radius, self.norm, units, box.low, box.high)

        if isinstance(self.epsilon, str):
            self.epsilon_ = default_radius(len(y), make_ball, surrogate)
        else:
            self.epsilon_ = float(self.epsilon)
        objective = AdversarialObjective(
            rows,
            partial(make_ball, radius=self.epsilon_),
            partial(standardize.squash, smooth=trainer.is_smooth),
            surrogate,
            lambda residuals, scale: named_loss(self.loss, residuals, scale, self.quantile),
            trainer,
        )
        error = smoothing.error if smoothing else 0
        stack, trained = train_copy(objective, movable, error)
        if surrogate:
            self.largest_gap_ = objective.largest_gap(stack, climb=True)[1]
        centre, shares = objective.target.centre, np.array([objective.target.scale])
        branch = Branch(standardize, [stack], shares, centre, trainer.is_smooth, link=link)
        low, high = output_range(trainer.limits)
        if link.linear_width:  # Far from the rows, a small error on a log scale is a huge one in y.
            low, high = np.clip(
                _LOG_REACH * np.array([min(y.min(), 0), max(y.max(), 0)]), low, high
            )
        return Network([branch], limits=(low, high)), trained

    def _has_intervals(self) -> bool:
        if getattr(self, "preprocessor_", self.preprocessor) is None:
            raise AttributeError(
                "This method needs a preprocessor: without one, the fit is biased."
            )
        return True

    def _require_uncertainty(self) -> Uncertainty:
        if self._uncertainty is None:
            raise ValueError("return_std needs a preprocessor: without one, the fit is biased.")
        return self._uncertainty

    @one_thread(blas_only=True)
    def _std(self, X: Array, prediction: Array) -> Array:
        return self._require_uncertainty().std(X, prediction, self.preprocessor_)

    def _intervals(self, X: Array, prediction: Array, confidence_level: float) -> Array:
        """Also hold the smoother's own error, which between rows may exceed the held-out ones."""
        low, high = super()._intervals(X, prediction, confidence_level).T
        reach = ndtri((1 + confidence_level) / 2) * self._std(X, prediction)
        lowest, highest = (
            np.clip(prediction + step, *self._calibration.ends) for step in (-reach, reach)
        )
        return np.column_stack([np.fmin(low, lowest), np.fmax(high, highest)])

    def _offers_band(self) -> bool:
        model = self._models[0]
        if (loss := getattr(model, "_fitted_loss", self.loss)) != "squared":
            raise AttributeError(f"predict_band is for the mean, not for loss={loss!r}.")
        return self._offers_intervals()

    @available_if(_offers_band)
    @per_target()
    @one_thread(blas_only=True)
    def predict_band(self, X: ArrayLike, confidence_level: float = 0.95) -> Array:
        """Predict a band that holds the true mean function at all points of the domain at once.

        It assumes a smooth function of at most 10 features, with independent noise that has a
        variance, or with none. It exists for the squared loss and with a preprocessor.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Points inside the range of the training rows.
        confidence_level : float, default=0.95
            The share of training sets for which the band holds the whole function.

        Returns
        -------
        band : ndarray of shape (n_samples, 2)
            The lower and upper ends. They always hold `predict`.
        """
        check_number(confidence_level, "confidence_level", Real, below=1)
        X = self._encode(X)
        return self._require_uncertainty().limits(X, self.net_.module_.predict(X), confidence_level)

    @available_if(BaseNetRegressor._offers_intervals)
    @one_thread(blas_only=True)
    def suggest(self, n: int = 1) -> Any:
        """Return the inputs at which new runs should lower the largest error most.

        They lie where the fit is unsure, and apart from each other. With several targets, one
        batch serves them all. The same fit always gives the same inputs.

        Parameters
        ----------
        n : int, default=1
            The number of inputs, at most 1,024.

        Returns
        -------
        X : ndarray or data frame of shape (n, n_features)
            Inputs within the training range of each column, the most useful first, in the form
            that `fit` got. Integers stay integers, and categories take levels that are known.
        """
        check_number(n, "n", Integral, below=MOST_SUGGESTIONS + 1)
        models = self._models
        check_is_fitted(first := models[0], "net_")
        if first._inputs is None:
            raise ValueError("This model was saved before suggest existed: fit it again.")
        # A seed that follows the fit gives each round of a campaign other candidates.
        rng = np.random.default_rng(len(first.ignored_))
        candidates = first._inputs.at(fill_cube(N_CANDIDATES, len(first._inputs.axes), rng))
        X, index = np.unique(first._encode(candidates), axis=0, return_index=True)
        if len(X) < n:
            raise ValueError(f"The domain holds only {len(X)} distinct inputs, fewer than n={n}.")
        doubts = [
            model._require_uncertainty().covariance(
                encoded := model._encode(candidates)[index],
                model.net_.module_.predict(encoded),
                model.preprocessor_,
            )
            for model in models
        ]
        batch = take_rows(candidates, index[choose_batch(doubts, n)])
        return batch.reset_index(drop=True) if isinstance(batch, pd.DataFrame) else batch
