"""The risks as scikit-learn scorers."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest, MethodMetadataRequest

from skrobust._utils._persistence import public
from skrobust._utils._validation import check_number, check_option
from skrobust.metrics._adversarial import Truth, adversarial_risk, check_attack
from skrobust.metrics._ell import ell_risk
from skrobust.metrics._sigma import estimate_sigma
from skrobust.metrics._sup import sup_risk


@public("skrobust.metrics")
class RiskScorer:
    """Minus a risk that needs the features, which `sklearn.metrics.make_scorer` withholds.

    The `make_*_scorer` functions return one.
    """

    def __init__(self, name: str, **options: Any) -> None:
        if options["truth"] is not None and not callable(options["truth"]):
            raise ValueError("truth must be a function from rows to targets, or None.")
        self._name, self._options = name, options
        self._weight_request: bool | str | None = None

    def __call__(
        self, estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Score a fitted `estimator` on the rows (X, y). Higher is better."""
        return -_RISKS[self._name](estimator, X, y, sample_weight=sample_weight, **self._options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_name", "_options", "_weight_request")}

    def __repr__(self) -> str:
        given = (f"{key}={value!r}" for key, value in self._options.items() if value is not None)
        return f"{self._name}({', '.join(given)})"

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether metadata routing passes weights to this scorer, or under which alias."""
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs sklearn.set_config(enable_metadata_routing=True)."
            )
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata that this scorer asks for."""
        request = MetadataRequest(owner=repr(self))
        request.score = MethodMetadataRequest(repr(self), "score", {"sample_weight": None})
        request.score.add_auto_request("sample_weight")
        if self._weight_request is not None:
            request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        # Without routing, a weighted search calls this on every scorer of a dict.
        return True


def make_ell_scorer(*, sigma: float | None = None, truth: Truth | None = None) -> RiskScorer:
    """Make a scorer that wrong targets cannot dominate: minus the :func:`ell_risk`.

    Parameters
    ----------
    sigma : float, default=None
        The noise scale. If None, :func:`estimate_sigma` finds it from the scored rows, so it is
        the same for every model on a fold. Give it to compare scores across folds or data sets.
    truth : callable, default=None
        The true function, from rows to targets. If given, predictions are compared with it.

    Returns
    -------
    callable
        A scorer, `scorer(estimator, X, y, sample_weight=None)`, with values from -1 to 0.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from skrobust.datasets import make_smooth
    >>> from skrobust.metrics import make_ell_scorer
    >>> grid = {"n_neighbors": [5, 100]}
    >>> search = GridSearchCV(KNeighborsRegressor(), grid, scoring=make_ell_scorer(), cv=2)
    >>> search.fit(*make_smooth(400, random_state=0)).best_params_
    {'n_neighbors': 5}
    """
    if sigma is not None:
        check_number(sigma, "sigma", Real)
    return RiskScorer("make_ell_scorer", sigma=sigma, truth=truth)


def make_sup_scorer(*, smooth: bool = True, truth: Truth | None = None) -> RiskScorer:
    """Make a scorer of the largest error: minus the :func:`sup_risk`.

    Parameters
    ----------
    smooth : bool, default=True
        Whether to smooth the residuals over the scored rows first. Use False for targets with
        little or no noise.
    truth : callable, default=None
        The true function, from rows to targets. If given, predictions are compared with it, and
        nothing is smoothed.

    Returns
    -------
    callable
        A scorer, `scorer(estimator, X, y, sample_weight=None)`, in the unit of the targets.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from skrobust.metrics import make_sup_scorer
    >>> X, y = [[0], [1], [2]], [0, 0, 3]
    >>> make_sup_scorer(smooth=False)(DummyRegressor().fit(X, y), X, y)
    -2.0
    """
    check_option(smooth, "smooth", [True, False])
    return RiskScorer("make_sup_scorer", smooth=smooth, truth=truth)


def make_adversarial_scorer(
    *,
    epsilon: float = 0.05,
    norm: float = np.inf,
    truth: Truth | None = None,
    features: Sequence[int | str] | None = None,
    max_samples: int | None = None,
) -> RiskScorer:
    """Make a scorer of the error under attack: minus the :func:`adversarial_risk`.

    Parameters
    ----------
    epsilon : float, default=0.05
        The radius, as a share of each column's range. An `epsilon` of the estimator is not read.
    norm : {numpy.inf, 2, 1}, default=numpy.inf
        The norm that measures the radius.
    truth : callable, default=None
        The true function, from rows to targets. If given, the target moves with the row.
    features : sequence of int or str, default=None
        The positions or names of the only columns that may move.
    max_samples : int, default=None
        The most rows to attack. If None, from 200 to 2,000 by the number of features.

    Returns
    -------
    callable
        A scorer, `scorer(estimator, X, y, sample_weight=None)`, in the squared unit of the targets.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skrobust.metrics import make_adversarial_scorer
    >>> X, y = [[0.0], [0.5], [1.0]], [0, 5, 10]
    >>> round(make_adversarial_scorer()(LinearRegression().fit(X, y), X, y), 6)
    -0.25
    """
    check_attack(epsilon, norm, max_samples)
    return RiskScorer(
        "make_adversarial_scorer",
        epsilon=epsilon,
        norm=norm,
        truth=truth,
        features=features,
        max_samples=max_samples,
    )


def _ell_risk_of(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    sigma: float | None,
    truth: Truth | None,
) -> float:
    if sigma is None:
        sigma = estimate_sigma(X, y, sample_weight=sample_weight)
    targets = y if truth is None else truth(X)
    return ell_risk(targets, estimator.predict(X), sigma=sigma, sample_weight=sample_weight)


def _sup_risk_of(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    smooth: bool,
    truth: Truth | None,
) -> float:
    targets, smooth_over = (y, X if smooth else None) if truth is None else (truth(X), None)
    return sup_risk(targets, estimator.predict(X), X=smooth_over, sample_weight=sample_weight)


_RISKS: dict[str, Callable[..., float]] = {
    "make_ell_scorer": _ell_risk_of,
    "make_sup_scorer": _sup_risk_of,
    "make_adversarial_scorer": adversarial_risk,
}
