"""Chen's ℓ distance and test, and the choice of a model by that test."""

from collections.abc import Iterable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skrobust._preprocessing._rows import check_weights
from skrobust._utils._ell import row_distances, row_tests, select_epsilon_minimizers
from skrobust._utils._typing import Array
from skrobust._utils._validation import check_number
from skrobust.metrics._inputs import check_vectors
from skrobust.metrics._sigma import estimate_sigma


def ell_risk(
    y_true: ArrayLike, y_pred: ArrayLike, *, sigma: float, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean of 1 − 2Φ(−|y_true − y_pred| / 2σ), a loss between 0 and 1.

    For one row it is the total variation distance between two Gaussians of deviation σ. It grows
    like the absolute error at first and levels off, so no row can cost more than 1. Against
    targets with Gaussian noise of deviation σ, the true function scores 0.295, not 0.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Values of the true function, or observed targets.
    y_pred : array-like of shape (n_samples,)
        Predictions.
    sigma : float
        The noise scale. Risks are comparable only under one value: see :func:`estimate_sigma`.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    float
        The risk. Lower is better.

    Examples
    --------
    >>> from skrobust.metrics import ell_risk
    >>> ell_risk([1, 2, 3, -999], [1, 2, 3, 4], sigma=0.1)
    0.25
    """
    check_number(sigma, "sigma", Real)
    truth, predictions = check_vectors(y_true=y_true, y_pred=y_pred)
    weights = check_weights(sample_weight, len(truth))
    return float(np.average(row_distances(truth, predictions, sigma), weights=weights))


def ell_statistic(
    y: ArrayLike,
    f: ArrayLike,
    g: ArrayLike,
    *,
    sigma: float,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Measure the evidence that a challenger `g` gives against the predictions `f`.

    This is the mean of ``1{|y − g| < |y − f|} − Φ(−|f − g| / 2σ)``, with 0 where f = g: how often
    `g` is nearer to `y`, less how often it would be if `f` were true. Its expectation is 0 if `f`
    is true, and the ℓ distance between the two if `g` is. Spoiling a share of the targets moves it
    by at most that share.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Targets that neither model was trained on.
    f : array-like of shape (n_samples,)
        The predictions under test.
    g : array-like of shape (n_samples,)
        The challenger's predictions.
    sigma : float
        The standard deviation of the noise.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    float
        A value between -0.5 and 1. A large one speaks against `f`.

    Examples
    --------
    >>> from skrobust.metrics import ell_statistic
    >>> ell_statistic([0, 0, 0, 20], f=[5, 5, 5, 5], g=[0, 0, 0, 0], sigma=0.1)
    0.75
    """
    check_number(sigma, "sigma", Real)
    targets, tested, challenger = check_vectors(y=y, f=f, g=g)
    weights = check_weights(sample_weight, len(targets))
    return float(np.average(row_tests(targets, tested, challenger, sigma), weights=weights))


class EllSelection(NamedTuple):
    """The result of :func:`select_by_ell_test`.

    Attributes
    ----------
    best_estimator : estimator
        The chosen estimator, as it was given.
    best_index : int
        Its position among the estimators.
    statistics : ndarray of shape (n_estimators,)
        The largest :func:`ell_statistic` of each estimator against any of them.
    accepted : ndarray of bool of shape (n_estimators,)
        Which estimators are within `epsilon` of the lowest statistic.
    risks : ndarray of shape (n_estimators,)
        The :func:`ell_risk` of each estimator.
    sigma : float
        The noise scale that was used.
    """

    best_estimator: Any
    best_index: int
    statistics: Array
    accepted: Array
    risks: Array
    sigma: float


def select_by_ell_test(
    estimators: Iterable[Any],
    X: Any,
    y: ArrayLike,
    *,
    sigma: float | None = None,
    epsilon: float | None = None,
    sample_weight: ArrayLike | None = None,
) -> EllSelection:
    """Choose among fitted regressors on held-out rows, some of which may be wrong.

    Every estimator challenges every other. Those whose worst :func:`ell_statistic` is within
    `epsilon` of the lowest are accepted. The test exposes poor fits but ranks good ones badly,
    so the accepted estimator with the lowest :func:`ell_risk` is chosen.

    Parameters
    ----------
    estimators : iterable of estimators
        Fitted regressors or pipelines. Only their `predict` is used.
    X : array-like or dataframe of shape (n_samples, n_features)
        Rows that no estimator was trained on. One that has memorised them would always pass.
    y : array-like of shape (n_samples,)
        Their targets.
    sigma : float, default=None
        The standard deviation of the noise. If None, it comes from :func:`estimate_sigma`.
    epsilon : float, default=None
        The tolerance, per row. If None, it is 1 / √n, where n is the effective number of rows,
        (Σw)² / Σw². With 0, only the lowest statistic is accepted.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    EllSelection
        The choice, and the figures behind it.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from skrobust.datasets import make_smooth
    >>> from skrobust.metrics import select_by_ell_test
    >>> X, y = make_smooth(random_state=0)
    >>> models = [DummyRegressor(), KNeighborsRegressor()]
    >>> models = [model.fit(X[:700], y[:700]) for model in models]
    >>> selection = select_by_ell_test(models, X[700:], y[700:])
    >>> selection.best_estimator, selection.accepted
    (KNeighborsRegressor(), array([False,  True]))
    """
    candidates = list(estimators)
    if not candidates or not all(hasattr(candidate, "predict") for candidate in candidates):
        raise ValueError("estimators must hold one or more fitted regressors, each with a predict.")
    named = {f"estimators[{i}].predict(X)": model.predict(X) for i, model in enumerate(candidates)}
    targets, *predictions = check_vectors(y=y, **named)
    weights = check_weights(sample_weight, len(targets))
    if sigma is None:
        sigma = estimate_sigma(X, targets, sample_weight=weights)
    if epsilon is None:
        epsilon = float(np.linalg.norm(weights / weights.sum()))
    check_number(epsilon, "epsilon", Real, zero=True)

    risks = np.array(
        [ell_risk(targets, f, sigma=sigma, sample_weight=weights) for f in predictions]
    )
    statistics, accepted = select_epsilon_minimizers(
        predictions, partial(row_tests, targets, sigma=sigma), weights, epsilon
    )
    best = int(np.argmin(np.where(accepted, risks, np.inf)))
    return EllSelection(candidates[best], best, statistics, accepted, risks, sigma)
