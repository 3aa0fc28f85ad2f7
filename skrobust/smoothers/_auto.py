"""A blend of the smoothers, weighted by their held-out errors."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skrobust._gaussian_process._kernel import Kernel
from skrobust._preprocessing._folds import sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._preprocessing._target_transformer import TargetTransformer
from skrobust._utils._persistence import public
from skrobust._utils._stacking import blend_shares, risk
from skrobust._utils._typing import Array, Seed
from skrobust.smoothers._base import BaseSmoother
from skrobust.smoothers._gaussian_process import GaussianProcessSmoother
from skrobust.smoothers._linear import LinearSmoother
from skrobust.smoothers._local_polynomial import LocalPolynomialSmoother
from skrobust.smoothers._net import NetSmoother
from skrobust.smoothers._numerics._scales import candidate_scales, deviance
from skrobust.smoothers._numerics._scaling import STRAIGHT, CubeScaler
from skrobust.smoothers._spline import SplineSmoother
from skrobust.smoothers._wavelet import WaveletSmoother

SMOOTHERS: dict[str, type[BaseSmoother]] = {
    "spline": SplineSmoother,
    "gaussian_process": GaussianProcessSmoother,
    "net": NetSmoother,
    "wavelet": WaveletSmoother,
    "local_polynomial": LocalPolynomialSmoother,
}
CANDIDATES: dict[str, type[BaseSmoother]] = {**SMOOTHERS, "linear": LinearSmoother}
TRIAL_ROWS = 1500
HOPELESS_RATIO = 1.25
# Refits seldom lower an error, so one that starts this far behind is not worth five of them. It is
# the wider ratio, since the errors of a small table are noisy.
HOPELESS_BEFORE_REFITS = 1.5
SHARED_ATTRIBUTES = {
    "scaler_",
    "link_",
    "intercept_",
    "y_scale_",
    "n_features_in_",
    "feature_names_in_",
}


class _QuickProcess(GaussianProcessSmoother):
    """A judge has only to rank the scales, so a third of the centres and of the blocks will do."""

    _most_centers, _most_blocks = 800, 4


# Two quick smoothers judge the scales on a few rows. Many rows then have to confirm a change,
# since only they can show a small bias.
JUDGES = (SplineSmoother, _QuickProcess)
JUDGED_ROWS = (250, 5000)


@public("skrobust.smoothers")
class AutoSmoother(BaseSmoother):
    """The blend of the built-in smoothers that has the smallest held-out error.

    It first chooses the scales on which held-out errors are smallest: y or its logarithm, and
    skewed features as they are or with their tails drawn in. On any scale it predicts the mean.

    The shares are positive, sum to 1 and minimise the mean of `abs(r) ** 3` over the held-out
    residuals `r`, so the worst errors count for more than they do in least squares. Under heavy
    tails the power falls towards 2. On more than 7,500 rows, a trial on 1,500 of them first drops
    the candidates that are far behind.

    Parameters
    ----------
    candidates : sequence of str, default=("spline", "gaussian_process", "net", "linear")
        The smoothers to blend, of which "linear" is a ridge regression. There are also
        "wavelet" and "local_polynomial".
    loss : {"squared", "absolute", "huber", "cauchy", "quantile"}, default="squared"
        What to estimate: the mean, the median, a robust mean (two kinds) or a quantile.
    quantile : float, default=0.5
        The level that `loss="quantile"` estimates.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples of rows and the nets.

    Attributes
    ----------
    weights_ : dict of str to float
        Each candidate's share, 0 if it was dropped. Empty if the fit is a constant.
    smoothers_ : dict of str to smoother
        The fitted candidates that have a share. Each predicts in the units of y.
    y_transform_ : {"identity", "log"}
        The scale on which they are fitted and summed. `predict` is their weighted mean on the
        identity scale, and in effect their weighted geometric mean on the log scale.
    oof_prediction_ : ndarray of shape (n_samples,)
        The prediction for each training row from the other rows, or NaN if it was not used.

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust.smoothers import AutoSmoother
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((300, 2))
    >>> y = np.tanh(20 * (X[:, 0] - X[:, 1])) + rng.normal(scale=0.02, size=300)
    >>> smoother = AutoSmoother(random_state=0).fit(X, y)
    >>> max(smoother.weights_, key=smoother.weights_.get)
    'net'
    >>> smoother.predict([[0.8, 0.2]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        *,
        candidates: Sequence[str] = ("spline", "gaussian_process", "net", "linear"),
        loss: str = "squared",
        quantile: float = 0.5,
        random_state: Seed = None,
    ) -> None:
        super().__init__(loss=loss, quantile=quantile, random_state=random_state)
        self.candidates = candidates

    def _check_parameters(self) -> None:
        super()._check_parameters()
        names = self.candidates
        if not (isinstance(names, list | tuple) and names and set(names) <= set(CANDIDATES)):
            raise ValueError(
                f"candidates must be a list of names from {tuple(CANDIDATES)}, got {names!r}."
            )

    @property
    def y_transform_(self) -> str:
        check_is_fitted(self)
        return "log" if self.link_.linear_width else "identity"

    def _fit_rows(self, rows: Rows, rng: np.random.Generator, folds: Array | None) -> Array:
        # A `Posterior` borrows the Gaussian process's kernel, even if that gets no share.
        self._prior: tuple[Kernel, Array] | None = None
        self.weights_: dict[str, float] = {}
        self.smoothers_: dict[str, BaseSmoother] = {}
        if self.loss == "squared":
            held_out = self._fit_on_scales(rows, *_best_scales(rows, rng, folds), rng, folds)
        else:  # The judges fit by least squares, which the outliers would decide.
            held_out = super()._fit_rows(rows, rng, folds)
        # With the blend's scaling, each member predicts on its own in the units of the data.
        for smoother in self.smoothers_.values():
            smoother.set_params(loss=self.loss, quantile=self.quantile)
            for name in vars(self).keys() & SHARED_ATTRIBUTES:
                setattr(smoother, name, getattr(self, name))
        return held_out

    def _fit_roughly(self, rows: Rows, rng: np.random.Generator) -> Array:
        return GaussianProcessSmoother()._fit_squared(rows, rng)

    def _smooth(self, rows: Rows, rng: np.random.Generator, folds: Array | None = None) -> Array:
        names = list(dict.fromkeys(self.candidates))
        members = {name: CANDIDATES[name]() for name in _contenders(names, rows, rng)}
        held_out: dict[str, Array] = {}
        least_risk = np.inf
        for name, member in members.items():
            own = member._smooth(rows, rng)
            if folds is None or not risk(own, rows.weights) > HOPELESS_BEFORE_REFITS * least_risk:
                held_out[name] = member._refit_folds(own, rows, rng, folds)
                least_risk = min(least_risk, float(risk(held_out[name], rows.weights)))
        residuals = np.array(list(held_out.values()))
        if isinstance(process := members.get("gaussian_process"), GaussianProcessSmoother):
            self._prior = process._prior
        shares = blend_shares(residuals, rows.weights)
        self.weights_ = dict.fromkeys(names, 0.0) | dict(
            zip(held_out, shares.tolist(), strict=True)
        )
        self.smoothers_ = {name: members[name] for name in members if self.weights_[name] > 0}
        return shares @ residuals

    _smooth_with_folds = _smooth  # Each member is refitted for the folds, and the blend is not.

    def _evaluate(self, X: Array) -> Array:
        members = self.smoothers_.items()
        return np.sum([self.weights_[name] * each._evaluate(X) for name, each in members], axis=0)

    def _differentiate(self, X: Array) -> Array:
        members = self.smoothers_.items()
        slopes = [self.weights_[name] * each._differentiate(X) for name, each in members]
        return np.sum(slopes, axis=0)


def _best_scales(
    rows: Rows, rng: np.random.Generator, folds: Array | None
) -> tuple[CubeScaler, TargetTransformer]:
    """Return the scales of the features and of y that give the judges the least held-out error."""
    candidates = candidate_scales(rows)
    for size in JUDGED_ROWS:
        if len(candidates) == 1:
            break
        index = sample_index(len(rows.y), size, rng)
        sample, its_folds = rows.take(index), None if folds is None else folds[index]
        costs = [_cost(sample, *scales, its_folds) for scales in candidates]
        best = int(np.argmin(costs))
        to_confirm = best > 0 and len(rows.y) > 4 * size and size != JUDGED_ROWS[-1]
        candidates = [candidates[0], candidates[best]] if to_confirm else [candidates[best]]
    return candidates[0]


def _cost(rows: Rows, scaler: CubeScaler, link: TargetTransformer, folds: Array | None) -> float:
    """Return the judges' mean log error. A warp of the features must gain more than luck can."""
    # With the same draws for all scales, only the scales make the errors differ.
    fits = [
        judge()._fit_on_scales(rows, scaler, link, np.random.default_rng(0), folds)
        for judge in JUDGES
    ]
    luck = (scaler.strength > STRAIGHT).any() / np.sqrt(len(rows.y))
    return float(np.mean(np.log([deviance(rows, held_out) for held_out in fits])) + luck)


def _contenders(names: list[str], rows: Rows, rng: np.random.Generator) -> list[str]:
    """Return the candidates that are worth fitting on all the rows."""
    if len(rows.y) <= 5 * TRIAL_ROWS or len(names) == 1:
        return names
    trial = rows.take(sample_index(len(rows.y), TRIAL_ROWS, rng))
    residuals = [trial.y - CANDIDATES[name]()._fit_squared(trial, rng) for name in names]
    risks = risk(np.array(residuals), trial.weights)
    return np.compress(risks <= HOPELESS_RATIO * risks.min(), names).tolist()
