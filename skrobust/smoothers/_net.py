"""A trimmed mean of small nets that are trained to second order."""

import numpy as np

from skrobust._preprocessing._folds import assign_folds, sample_index
from skrobust._preprocessing._rows import Rows
from skrobust._utils._linalg import allow_for_tuning
from skrobust._utils._persistence import public
from skrobust._utils._stacking import risk
from skrobust._utils._typing import Array
from skrobust.smoothers._base import BaseSmoother
from skrobust.smoothers._numerics._levenberg import NetFit
from skrobust.smoothers._numerics._relevance import select_features
from skrobust.smoothers._numerics._small_net import random_net

MAX_FEATURES = 32
SEARCH_ROWS = 3000
MAX_WEIGHTS = 500
MOST_STEPS = 100
N_FOLDS = 8
# The widths and activations to start from. They suit bumps, cliffs, ridges and kinks, in turn.
# The small ones end in sines, which carry a wave on into the corners that hold no rows.
DESIGNS = (
    ([8, 6], ["tanh", "softplus"]),
    ([8, 6], ["softplus", "tanh"]),
    ([8, 6], ["sin", "softplus"]),
    ([8, 5, 4], ["softplus", "softplus", "softplus"]),
    ([4], ["sin"]),
    ([8], ["sin"]),
    ([6, 4], ["sin", "sin"]),
    ([4, 4], ["tanh", "sin"]),
)


class _Search:
    """Nets trained on one set of rows, with the risk of each."""

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self.rows = rows
        self.rng = rng
        n_rows, n_features = rows.X.shape
        self.n_steps = int(np.interp(n_rows, [20, 200, 500], [16, 40, 70]))
        self.extra_steps = MOST_STEPS - self.n_steps
        self.n_repeats = N_FOLDS if 400 < n_rows <= 2000 and n_features <= 12 else N_FOLDS // 2
        self.risks: dict[NetFit, float] = {}

    def ranking(self) -> list[NetFit]:
        """Return the nets so far, the best first."""
        return sorted(self.risks, key=self.risks.__getitem__)

    def explore(self) -> None:
        """Train each design, then widen the best while it seems short of weights."""
        for design in DESIGNS:
            self._finish(self._start(*design), self.n_steps)
        while (best := self.ranking()[0]).degrees_of_freedom > 0.4 * len(best.net.coef):
            wider = self._start(
                [3 * width // 2 for width in best.net.sizes[1:]], best.net.activations
            )
            if len(wider.net.coef) > min(MAX_WEIGHTS, len(self.rows.y) / 4):
                break
            self._finish(wider, self.n_steps)
            if self.risks[wider] > 0.98 * self.risks[best]:
                break

    def exploit(self) -> float:
        """Train more nets like the best, and return the ratio of true to linearised risk.

        Leave-one-out residuals linearise a net, and so miss how it bent itself around single
        rows. To measure that, each net here meets a fold of the rows only late in its training.
        """
        X, y, weights = self.rows
        fold = assign_folds(len(y), self.rng, n_folds=N_FOLDS)
        true, linearised = np.zeros((2, len(y)))
        for index in range(self.n_repeats):
            model = self.ranking()[index % 2].net
            fit = self._start(model.sizes[1:], model.activations)
            late = fold == index
            fit.train(
                self.rows.take(~late), 3 * self.n_steps // 4, self.rng, 3 * self.extra_steps // 4
            )
            true[late] = y[late] - fit.net.forward(X[late].T)[0]
            self._finish(fit, self.n_steps // 4)
            linearised[late] = fit.held_out_residuals[late]
        return float(risk(true, weights) / risk(linearised, weights))

    def _start(self, widths: list[int], activations: list[str]) -> NetFit:
        return NetFit(random_net([self.rows.X.shape[1], *widths], activations, self.rng))

    def _finish(self, fit: NetFit, n_steps: int) -> None:
        fit.train(self.rows, n_steps, self.rng, self.extra_steps * n_steps // self.n_steps)
        residuals = allow_for_tuning(fit.held_out_residuals, fit.degrees_of_freedom)
        self.risks[fit] = float(risk(residuals, self.rows.weights))

    def best(self) -> list[NetFit]:
        """Return the best four nets, and up to four more that are as good."""
        ranked = self.ranking()
        close = 1.01 * self.risks[ranked[0]]
        return ranked[:4] + [fit for fit in ranked[4:8] if self.risks[fit] < close]


def _trimming_shares(values: Array) -> Array:
    """Return the weights that average the middle half of each column of `values`."""
    ranks = values.argsort(axis=0).argsort(axis=0)
    cut = len(values) // 4
    return ((ranks >= cut) & (ranks < len(values) - cut)) / (len(values) - 2 * cut)


@public("skrobust.smoothers")
class NetSmoother(BaseSmoother):
    """Small nets that minimise squared error plus weight penalties set by the evidence.

    It suits cliffs, ridges and kinks that run across the features. Nets of several designs are
    trained by Levenberg-Marquardt on the 32 most useful features. The prediction is a trimmed
    mean of the best 4 to 8, so that one net that strays in an empty corner does no harm.

    Parameters
    ----------
    loss : {"squared", "absolute", "huber", "cauchy", "quantile"}, default="squared"
        What to estimate: the mean, the median, a robust mean (two kinds) or a quantile.
    quantile : float, default=0.5
        The level that `loss="quantile"` estimates.
    random_state : int, RandomState instance or None, default=None
        Seeds the first weights, the samples of rows and the choice of features.

    Attributes
    ----------
    oof_prediction_ : ndarray of shape (n_samples,)
        The prediction for each training row from the other rows, or NaN if it was not used.

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust.smoothers import NetSmoother
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((300, 3))
    >>> y = np.abs(X[:, 0] - X[:, 1]) + rng.normal(scale=0.01, size=300)
    >>> NetSmoother(random_state=0).fit(X, y).predict([[0.8, 0.3, 0.5]]).round(1)
    array([0.5])
    """

    def _smooth(self, rows: Rows, rng: np.random.Generator) -> Array:
        self.columns_ = select_features(rows, MAX_FEATURES, rng)
        X = rows.X[:, self.columns_]
        # The floor keeps a rare 0/1 column from becoming a huge input.
        self.x_mean_, self.x_scale_ = X.mean(axis=0), X.std(axis=0).clip(min=0.15)
        rows = rows._replace(X=self._inputs(rows.X).T)
        # More rows can tell larger nets apart, and a search on too few would cap the accuracy.
        n_searched = int(SEARCH_ROWS * max(len(X) / (10 * SEARCH_ROWS), 1) ** 0.5)
        search = _Search(rows.take(sample_index(len(X), n_searched, rng)), rng)
        search.explore()
        optimism = search.exploit()
        fits = search.best()
        if len(X) > n_searched:
            fits = fits[:4]
            for fit in fits:
                fit.train(rows, 20, rng)
        self.nets_ = [fit.net for fit in fits]
        residuals = np.array([fit.held_out_residuals for fit in fits])
        # The measured optimism is noisy, so it never falls below what Gaussian noise gives.
        usual = 0.5 * np.mean([fit.degrees_of_freedom for fit in fits])
        missed = max(usual, (optimism - 1) * len(search.rows.y))
        return allow_for_tuning((_trimming_shares(residuals) * residuals).sum(axis=0), missed)

    def _inputs(self, X: Array) -> Array:
        return ((X[:, self.columns_] - self.x_mean_) / self.x_scale_).T

    def _evaluate(self, X: Array) -> Array:
        inputs = self._inputs(X)
        outputs = np.array([net.forward(inputs)[0] for net in self.nets_])
        return (_trimming_shares(outputs) * outputs).sum(axis=0)

    def _differentiate(self, X: Array) -> Array:
        inputs = self._inputs(X)
        outputs, _, slopes = zip(*(net.forward(inputs) for net in self.nets_), strict=True)
        members = zip(self.nets_, slopes, _trimming_shares(np.array(outputs)), strict=True)
        by_input = np.sum([net.backward(slope, share)[0] for net, slope, share in members], axis=0)
        gradient = np.zeros(X.shape)
        gradient[:, self.columns_] = by_input.T / self.x_scale_
        return gradient
