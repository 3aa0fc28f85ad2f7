"""The worst error near each row, for a model that offers nothing but `predict`."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from skrobust._preprocessing._columns import check_eager
from skrobust._preprocessing._containers import (
    column_names,
    numeric_columns,
    replace_columns,
    take_rows,
)
from skrobust._preprocessing._domain import feature_domain, is_continuous
from skrobust._preprocessing._rows import check_weights
from skrobust._utils._ball import Ball, check_norm
from skrobust._utils._typing import Array
from skrobust._utils._validation import check_number
from skrobust.metrics._inputs import check_vectors, choose_rows

Truth = Callable[[Any], ArrayLike]

_N_STARTS = 64
_N_STEPS = 3
_CELLS_PER_PREDICT = 2_000_000


def adversarial_risk(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    epsilon: float = 0.05,
    norm: float = np.inf,
    truth: Truth | None = None,
    features: Sequence[int | str] | None = None,
    max_samples: int | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean over rows of the largest squared error within `epsilon` of the row.

    Numeric columns with more than two values are moved, inside their range in `X`. A column of
    whole numbers moves in whole steps, and missing values stay missing. The search is seeded and
    uses only `predict`, so it may miss the worst point: the result is an estimate from below.

    Without `truth`, the target stays put while the row moves. That charges a model for its slope
    even where the slope is right, and so favours flat models.

    Parameters
    ----------
    estimator : estimator
        A fitted regressor or pipeline. It receives the same kind of container as `X`.
    X : array-like or dataframe of shape (n_samples, n_features)
        The rows to attack.
    y : array-like of shape (n_samples,), default=None
        Their targets. Needed unless `truth` is given.
    epsilon : float, default=0.05
        The radius, as a share of each column's range. Far-out values do not stretch a range.
    norm : {numpy.inf, 2, 1}, default=numpy.inf
        The norm that measures the radius.
    truth : callable, default=None
        The true function, which maps rows like those of `X` to targets. If given, it takes the
        place of `y`, and the target moves with the row.
    features : sequence of int or str, default=None
        The positions or names of the only columns that may move. Use it to protect numbers that
        are really labels.
    max_samples : int, default=None
        The most rows to use, drawn with a fixed seed. If None, it is 2,000 for up to 20 features,
        and falls with their number to 200.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    float
        The risk. Lower is better. If nothing can move, it is the mean squared error.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skrobust.metrics import adversarial_risk
    >>> X, y = [[0.0], [0.5], [1.0]], [0, 5, 10]
    >>> round(adversarial_risk(LinearRegression().fit(X, y), X, y, epsilon=0.2), 6)
    4.0
    """
    check_attack(epsilon, norm, max_samples)
    if y is None and truth is None:
        raise ValueError("Either y or truth is needed.")
    check_eager(X)
    (targets,) = check_vectors(y=y) if y is not None else [np.zeros(np.shape(X)[0])]
    check_consistent_length(X, targets)
    weights = check_weights(sample_weight, len(targets))
    # A gradient costs one prediction per feature, so wider tables get fewer rows.
    affordable = np.clip(40_000 // np.shape(take_rows(X, np.array([0])))[-1], 200, 2000)
    index = choose_rows(weights, max_samples or affordable)

    attack = _Attack(estimator, take_rows(X, index), targets[index], truth, features)
    errors = attack.worst_errors(epsilon, norm, weights[index])
    return float(np.average(errors**2, weights=weights[index]))


def check_attack(epsilon: float, norm: float, max_samples: int | None) -> None:
    """Raise a ValueError for a bad setting of the attack."""
    check_number(epsilon, "epsilon", Real, zero=True)
    check_norm(norm)
    check_number(max_samples, "max_samples", Integral, allow=[None])


class _Attack:
    """A model's error as a function of the movable columns, and the search for its extremes."""

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Array,
        truth: Truth | None,
        features: Sequence[int | str] | None,
    ) -> None:
        self.estimator, self.X, self.y, self.truth = estimator, X, y, truth
        positions, values = numeric_columns(X)
        movable = is_continuous(values) & ~np.isinf(values).any(axis=0)
        if features is not None:
            movable &= np.isin(positions, _find_features(features, X, positions))
        self.positions, self.centres = positions[movable], values[:, movable]
        self.whole = ~(self.centres > np.floor(self.centres)).any(axis=0)

    def worst_errors(self, epsilon: float, norm: float, weights: Array) -> Array:
        """Return the largest absolute error found near each row."""
        if epsilon == 0 or not self.positions.size:
            return np.abs(self._errors(self.X, self.y))
        low, high = feature_domain(self.centres, weights)
        ball = Ball(self.centres, epsilon, norm, high - low, low, high)
        draws = np.vstack([ball.centres[None], ball.sample(_N_STARTS, np.random.default_rng(0))])
        errors, rows = self._errors_at(draws), np.arange(len(self.y))
        # Climbing the absolute error would only ever explore the side that it starts on.
        above = self._climb(ball, draws[errors.argmax(axis=0), rows], sign=1)
        below = self._climb(ball, draws[errors.argmin(axis=0), rows], sign=-1)
        return np.maximum(above, below)

    def _climb(self, ball: Ball, starts: Array, sign: int) -> Array:
        reach = ball.radius * ball.scale
        lowest = np.maximum(ball.centres - reach, ball.low)
        highest = np.minimum(ball.centres + reach, ball.high)

        def objective(points: Array) -> tuple[Array, Array]:
            # Long secants see the steps of a tree, where a derivative would be 0.
            far_ends = np.where(highest - points > points - lowest, highest, lowest)
            probes, here = (points + far_ends) / 2, sign * self._errors_at(points[None])[0]
            rises = sign * self._errors_by_column(points, probes) - here[:, None]
            runs = probes - points
            return here, np.divide(rises, runs, out=np.zeros_like(runs), where=np.abs(runs) > 0)

        return ball.ascend(objective, starts, _N_STEPS)[1]

    def _errors_by_column(self, points: Array, probes: Array) -> Array:
        """Return the errors, shaped like `points`, when one column at a time takes its probe."""
        switches = np.eye(points.shape[1], dtype=bool)[:, None]
        size = max(_CELLS_PER_PREDICT // points.size, 1)
        batches = np.split(switches, range(size, len(switches), size))
        return np.vstack([self._errors_at(np.where(batch, probes, points)) for batch in batches]).T

    def _errors_at(self, points: Array) -> Array:
        """Return the errors for several copies of the movable columns, stacked on axis 0."""
        if self.whole.any():
            moves = np.round(points - self.centres, 9)
            points = np.where(self.whole, self.centres + np.trunc(moves), points)
        rows = np.tile(np.arange(len(self.y)), len(points))
        X = replace_columns(take_rows(self.X, rows), self.positions, points.reshape(len(rows), -1))
        return self._errors(X, self.y[rows]).reshape(len(points), -1)

    def _errors(self, X: Any, y: Array) -> Array:
        targets = y if self.truth is None else self.truth(X)
        return np.subtract(*check_vectors(y_pred=self.estimator.predict(X), truth=targets))


def _find_features(features: Sequence[int | str], X: Any, numeric: Array) -> list[int]:
    by_name: dict[int | str, int] = {name: i for i, name in enumerate(column_names(X))}
    lookup = {key: i for key, i in by_name.items() if i in numeric} | {i: i for i in numeric}
    if unknown := [feature for feature in features if feature not in lookup]:
        raise ValueError(f"features must be numeric columns of X, but these are not: {unknown}.")
    return [lookup[feature] for feature in features]
